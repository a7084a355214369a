"""An opening that answers, and one that asks the reasoner."""

import json

import pytest
from PIL import Image

from strategy_search.executors.toolkits.program_host import answer_in
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import strategy_from
from tests.support.methods import close_sandboxes, play

pytestmark = pytest.mark.slow
teardown_module = close_sandboxes

STRIPES = Image.new("RGB", (480, 40), "white")
for left in (40, 200, 440):
    STRIPES.paste("red", (left, 0, left + 40, 40))
ITEM = Item(id="1", question="How many red squares?", answer="3", images=(Picture.from_image(STRIPES),))
TILES = "[image_1.crop((x, 0, x + 40, 40 - x // 40)) for x in range(0, 480, 40)]"


def run(store, opening, respond=lambda call: "<answer>7</answer>", **options):
    return play(store, {"opening": opening, "toolkits": []}, ITEM, respond, **options)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("np.float32(3)", "3"),
        ("2.5", "2.5"),
        ("True", "yes"),
        ("'no idea, 3?'", "no idea, 3?"),
        ("{'total': np.int64(4), 'names': ('é', None)}", '{"total": 4, "names": ["é", null]}'),
    ],
)
def test_code_answers_with_no_call(store, value, text):
    episode, calls = run(store, f"final_answer({value}, 0.75)\nprint('never')")
    assert (episode.reply, episode.confidence, episode.answered_by) == (f"<answer>{text}</answer>", 0.75, "code")
    assert episode.is_final and not calls and not episode.opening_crashed and not episode.steps[0].observation


def test_an_answer_stands_though_the_code_catches_everything(store):
    episode, calls = run(store, "try:\n    final_answer(3)\nexcept:\n    final_answer(0)")
    assert (episode.reply, calls) == ("<answer>3</answer>", [])


@pytest.mark.parametrize("given", ["None", "float('nan')", "image_1", "3, 90"])
def test_what_is_no_answer_is_a_crash_and_the_reasoner_goes_on(store, given):
    episode, _ = run(store, f"final_answer({given})")
    assert (episode.opening_crashed, episode.answered_by, episode.reply) == (True, "model", "<answer>7</answer>")


def test_questions_about_tiles_come_back_in_order_and_are_paid_for(store):
    def respond(call):
        return "Yes." if call.images[0].getpixel((5, 5))[1] < 100 else "I would say no"

    opening = f"said = ask_each('Red?', {TILES}, choices=['yes', 'no'])\nfinal_answer(said.count('yes'))"
    episode, calls = run(store, opening, respond)
    assert (episode.reply, episode.answered_by, len(calls)) == ("<answer>3</answer>", "model", 12)
    assert [at for at, one in enumerate(episode.steps[0].asked) if one.answer == "yes"] == [1, 5, 11]
    assert episode.cost_usd == episode.steps[0].cost_usd


def test_an_unsure_block_leaves_no_trace_in_the_request(store):
    cheap = "with only_if_sure(0.8):\n    print('hm')\n    display(image_1)\n    final_answer(3, {})\nprint('Look.')"
    assert run(store, cheap.format(0.8)).episode.answered_by == "code"
    assert len(run(store, "print('Look.')").calls) == 1
    episode, _ = run(store, cheap.format(0.79))
    assert (episode.reply, episode.steps[0].observation, episode.steps[0].images) == ("<answer>7</answer>", "Look.", ())


def test_an_unsure_block_gives_back_the_inputs_and_tools_whose_names_it_took(store):
    cheap = "with only_if_sure(0.8):\n    image_1 = ask = image_1.crop((0, 0, 9, 9))\n    kept = 1\n    final_answer(3)"
    episode, _ = run(store, f"{cheap}\nfinal_answer([image_1.width, callable(ask), kept])")
    assert episode.reply == "<answer>[480, true, 1]</answer>"


def test_what_an_unsure_block_draws_on_an_input_is_undone(store):
    cheap = "before = image_1.tobytes()\nwith only_if_sure(0.8):\n    images[0].paste('pink', (0, 0, 9, 9))"
    ending = "    drawn = image_1.tobytes()\nfinal_answer([drawn == before, image_1.tobytes() == before])"
    episode, _ = run(store, f"{cheap}\n{ending}")
    assert episode.reply == "<answer>[false, true]</answer>"


def test_tiles_that_are_alike_are_asked_about_once(store):
    episode, calls = run(
        store, "final_answer(ask_each('Red?', [image_1.crop((x, 0, x + 40, 40)) for x in (0, 40, 80)]))"
    )
    assert (episode.reply, len(calls)) == ('<answer>["7", "7", "7"]</answer>', 2)


def test_a_question_that_is_asked_again_is_answered_afresh(store):
    opening = "final_answer([ask('How many?', image_1), *ask_each('How many?', [image_1] * 2)])"
    replies = iter("123")
    episode, calls = run(store, opening, lambda call: next(replies))
    assert sorted(json.loads(episode.reply[8:-9])) == ["1", "2", "3"] and len(calls) == 3


@pytest.mark.parametrize(
    ("reply", "choices", "answer"),
    [
        ("**3**.", (), "3"),
        ("Let me see. <answer>1.5</answer>", (), "1.5"),
        ("It is dark red.", ("red", "dark red"), "dark red"),
        ("red or blue", ("red", "blue"), "red or blue"),
        ("U.S.", ("U.S.", "U.K."), "U.S."),
    ],
)
def test_an_answer_is_made_bare(reply, choices, answer):
    assert answer_in(reply, choices) == answer


def test_a_later_releases_strategy_asks_for_an_upgrade():
    framing = {"system": "", "answer_instruction": "", "image_edge": 64, "tools_offered": False, "phrases": {}}
    with pytest.raises(BadInput, match="upgrade"):
        strategy_from({"name": "new", "framing": framing | {"revision": 99}}, None, "faulty")
