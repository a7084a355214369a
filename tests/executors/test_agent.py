import asyncio
from decimal import Decimal

import pytest
from PIL import Image

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.replies import split_reply
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Example, Strategy, Turn
from strategy_search.running.in_process import open_account
from strategy_search.storage.store import Store
from tests.support.provider import KEY, Provider

pytestmark = pytest.mark.slow

RED = Picture.from_image(Image.new("RGB", (40, 20), "red"))
ITEM = Item(id="1", question="Which colour?", answer="red", images=(RED,), choices=("red", "blue"))
DONE = "<answer>A</answer> TERMINATE"


def code(text):
    return f"A thought.\n```python\n{text}\n```"


@pytest.fixture(scope="module")
def on_the_bench(tmp_path_factory):
    """One workbench for the whole file, since a sandbox server takes seconds to start."""
    with asyncio.Runner() as runner:
        opening = open_account(Store(tmp_path_factory.mktemp("home")), "test", SandboxSettings(), None)
        bench = runner.run(opening.__aenter__()).bench
        yield lambda job: runner.run(run_episode(bench, job))
        runner.run(opening.__aexit__(None, None, None))


@pytest.fixture
def play(on_the_bench, monkeypatch):
    """Run a strategy against scripted replies. Returns the episode and the calls that the provider got."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def play(replies, *, item=ITEM, fault=None, setup=None, **strategy):
        script = iter(replies)
        shades = iter(range(10, 250, 10))

        def respond(call):
            return Image.new("RGB", (8, 8), (next(shades), 0, 0)) if call.wants_picture else next(script)

        with Provider(respond, fault=fault) as provider:
            models = {role: Model(**provider.section("openai", role)) for role in ("reasoner", "generator")}
            frozen = Setup(**models | (setup or {}))
            job = Job(setup=frozen, strategy=pin(Strategy(name="test", **strategy), frozen), item=item)
            return on_the_bench(job), provider.calls

    return play


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Look.\n```python\nx = 1\n```", ("Look.", "x = 1")),
        ("```py\r\n  x = 1\r\n  y = 2\r\n```", ("", "x = 1\r\ny = 2")),
        ("```python\na\n```\nthen\n```Python\nb\n```", ("then", "a\nb")),
        ("```python\nprint('TERMINATE')\n```", ("", "print('TERMINATE')")),
        ("```python\nx\n```\nTERMINATE", ("TERMINATE", "x")),
        ("```python\nx\n```Then <answer>...</answer>, TERMINATE", ("Then <answer>...</answer>, TERMINATE", "x")),
        ("<answer>3</answer>? No TERMINATE yet.```ipython\nx\n```", ("<answer>3</answer>? No TERMINATE yet.", "x")),
        ("Look.\n```\ndisplay(image_1)\n```", ("Look.", "display(image_1)")),
        ("```\nf(1)\n```\n```python\nx\n```", ("```\nf(1)\n```", "x")),
        ("```py\nx\n```Then <answer> tags and TERMINATE.", ("Then <answer> tags and TERMINATE.", "x")),
        ("```py\nx\n```In <answer> and </answer>, TERMINATE", ("In <answer> and </answer>, TERMINATE", "x")),
        ("In `<answer>` tags later.\n```\nx=1\n```", ("In `<answer>` tags later.", "x=1")),
        ("```\nimage_1.size\n```", ("", "image_1.size")),
        ("```\nfrom PIL import Image\n```", ("", "from PIL import Image")),
        ("~~~python\nx\n~~~", ("", "x")),
        ("So ```python f(1)``` it is", ("So  it is", "f(1)")),
        ("Look.\n```python\nx\n", ("Look.", "x")),
        ("A ``` fence:\n```python\nx\n```", ("A ``` fence:", "x")),
        ("````python title=a\nx = '```'\n````", ("", "x = '```'")),
    ],
)
def test_code_is_told_from_words(reply, expected):
    assert split_reply(reply) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "I ran\n```python\nx\n```\n<answer>3</answer> TERMINATE",
        "I ran\n```python\nx\n```\n<answer>3 TERMINATE",
        "```python\nx\n<answer>3</answer>",
        "It is\n```\nB\n```",
        "```\nf(x) = 2x\n```\n<answer>2</answer>",
        "```json\n{}\n```\nso f(x)\n```text\n1\n```",
    ],
)
def test_what_an_answer_quotes_is_not_run(reply):
    assert split_reply(reply) == (reply, "")


def test_a_reasoner_that_writes_code_is_told_its_turns_and_the_true_sizes(play):
    _, (call,) = play([DONE], max_turns=3, setup={"image_edge": 32})
    assert "image_1 is 40 x 20 pixels" in call.messages[0].text
    assert "You have 3 turns" in call.messages[0].text


def test_examples_show_no_code_to_a_reasoner_that_writes_none(play):
    turns = (Turn(thought="I will crop.", code="crop()", observation="cropped", images=(RED,)), Turn(thought="Red."))
    example = Example(question="Old?", images=(RED, RED), turns=turns, answer="B")
    _, (call,) = play([DONE], examples=(example,), setup={"writes_code": False}, show_inputs=False)
    asked, answered, _ = call.messages
    assert ("cropped" in asked.text, answered.text, len(call.images)) == (True, "Red.\n<answer>B</answer>", 2)
    assert not any(word in call.text for word in ("```", "I will crop", "turns"))


def test_variables_persist_and_a_mistake_is_an_observation(play):
    episode, calls = play([code("half = crop(image_1, 0, 0, 0.5, 1)\nhalf.nope"), code("display(half)"), DONE])
    assert (episode.outcome, episode.reply) == ("scored", DONE)
    assert "AttributeError" in calls[1].messages[-1].text
    assert [image.size for image in calls[2].images] == [(40, 20), (20, 20)]
    assert episode.cost_usd == sum(step.cost_usd for step in episode.steps) == sum(call.billed for call in calls)
    assert "(A) red\n(B) blue" in calls[0].text
    assert "crop_to_colour(image, colour, margin=0.1)" in calls[0].system


@pytest.mark.parametrize(("show_inputs", "sizes"), [(True, [(40, 20), (20, 40)]), (False, [(20, 40)])])
def test_the_opening_joins_the_first_message(play, show_inputs, sizes):
    episode, (call,) = play([DONE], opening="print('turned')\ndisplay(rotate(image_1, 90))", show_inputs=show_inputs)
    assert [image.size for image in call.images] == sizes
    assert "\nturned" in call.messages[0].text
    assert [step.opening for step in episode.steps] == [True, False]


def test_the_opening_sees_the_question_and_its_choices(play):
    episode, _ = play([DONE], opening="print(question, choices)")
    assert episode.steps[0].observation == "Which colour? ['red', 'blue']"


@pytest.mark.parametrize(("size", "sent"), [((200, 16000), (32, 1536)), ((900, 1), (900, 32)), ((90, 30), (90, 30))])
def test_a_thin_strip_is_padded(play, size, sent):
    item = ITEM.model_copy(update={"images": (Picture.from_image(Image.new("RGB", size, "red")),)})
    _, (call,) = play([DONE], item=item)
    assert (call.images[0].size, call.images[0].getpixel((0, 0))) == (sent, (255, 0, 0))


def test_when_the_opening_crashes_the_inputs_are_shown_after_all(play):
    episode, (call,) = play([DONE], opening="display(crop_to_colour(image_1, 'green'))", show_inputs=False)
    assert (episode.outcome, episode.opening_crashed, len(call.images)) == ("scored", True, 1)


def test_what_changes_least_comes_first(play):
    example = Example(question="Old?", images=(RED,), turns=(Turn(code="print(1)", observation="1"),), answer="B")
    _, (bare,) = play([DONE])
    _, (call,) = play([DONE], guidance="Squint.", examples=(example,))
    assert call.system.startswith(bare.system)
    assert "Squint." in call.system
    assert [turn.role for turn in call.messages] == ["user", "assistant", "user", "assistant", "user"]
    assert call.messages[3].text.startswith("<answer>B</answer>")
    assert call.messages[4].text == bare.messages[0].text


def test_a_model_that_writes_no_code_hears_of_no_tools_and_has_none_run(play):
    episode, (call,) = play([code("print(1)")], setup={"writes_code": False}, opening="display(trim(image_1))")
    assert (call.system, len(episode.steps), len(call.images)) == ("", 2, 2)
    assert "trim" not in call.text


def test_running_out_of_turns_is_a_failure_that_was_warned_of(play):
    episode, calls = play([code("x = 1"), code("x = 2")], max_turns=2)
    assert (episode.outcome, episode.reply) == ("failed", "")
    assert ["last turn" in call.text for call in calls] == [False, True]


@pytest.mark.parametrize(
    ("fault", "outcome"),
    [
        *[(fault, "failed") for fault in ("blocked", "refusal", "overflow", "cut_off")],
        *[(fault, "errored") for fault in ("server_error", "empty", "cut_body")],
    ],
)
def test_the_models_doing_fails_and_the_infrastructures_errors(play, fault, outcome):
    episode, calls = play(["Let me think about it"] * 9, fault=lambda call: fault)
    assert episode.outcome == outcome
    assert (len(calls) == 1) == (outcome == "failed")


def test_an_episode_ends_before_it_can_pass_its_limit(play):
    replies = [code(f"display(generate_image('Draw {number}', image_1))") for number in range(20)]
    episode, calls = play(replies, max_turns=20, setup={"max_episode_usd": Decimal("0.3")})
    assert episode.outcome == "failed"
    assert "max_episode_usd" in episode.problem
    assert Decimal("0.05") < sum(call.billed for call in calls) <= Decimal("0.3")


def test_the_reasoners_model_keeps_the_closest_of_the_samples(play):
    opening = "display(generate_image('Darken it', image_1))"
    episode, calls = play(["Sample 1 is off. <answer>3</answer>", DONE], opening=opening, image_samples=3)
    judging = calls[3]
    assert [call.wants_picture for call in calls] == [True, True, True, False, False]
    assert len(judging.images) == 4
    assert episode.steps[0].images[0].open().getpixel((0, 0)) == judging.images[3].getpixel((0, 0))


def test_asking_again_for_a_picture_draws_again_and_no_picture_is_an_observation(play):
    opening = "for _ in range(3): display(generate_image('Again', image_1))"
    episode, _ = play([DONE], opening=opening, fault=lambda call: "no_image" if call.number == 2 else None)
    assert len(set(episode.steps[0].images)) == 2
    assert "returned no picture" in episode.steps[0].observation


def test_generator_calls_are_bounded(play):
    opening = "while True: generate_image('More', image_1)"
    episode, calls = play([DONE], opening=opening, setup={"max_episode_usd": Decimal(100)})
    assert sum(call.wants_picture for call in calls) == 12
    assert "used up" in episode.steps[0].observation


def test_without_a_generator_the_tool_is_absent(play):
    episode, calls = play([code("generate_image('x')"), DONE], setup={"generator": None})
    assert "generate" not in calls[0].text
    assert "NameError" in episode.steps[0].observation


def test_a_large_picture_is_scaled_for_the_provider_and_not_for_the_toolkit(play):
    item = ITEM.model_copy(update={"images": (Picture.from_image(Image.new("RGB", (4000, 1000), "red")),)})
    episode, (call,) = play([DONE], item=item, opening="print(image_1.size)")
    assert (episode.steps[0].observation.strip(), call.images[0].size) == ("(4000, 1000)", (1536, 384))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"toolkits": ["paint"]}, "no toolkit 'paint'"),
        ({"opening": "generate_image('x')"}, r"needs a \[generator\]"),
        ({"opening": "trim(image_1)", "toolkits": []}, "must include 'edit'"),
    ],
)
def test_a_strategy_that_cannot_run_is_refused_before_any_episode(fields, cause):
    with pytest.raises(BadInput, match=cause):
        pin(Strategy(name="x", **fields), Setup(reasoner=Model(provider="local")))


def test_samples_that_no_episode_could_afford_are_refused():
    generator = Model(provider="openai-compatible", model="x", base_url="http://127.0.0.1", price={"image": "0.1"})
    setup = Setup(reasoner=Model(provider="local"), generator=generator)
    assert pin(Strategy(name="x", image_samples=4), setup).image_samples == 4
    with pytest.raises(BadInput, match="6 image_samples can cost"):
        pin(Strategy(name="x", image_samples=6), setup)
