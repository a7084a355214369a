"""Searches whose candidates learn from the labelled items."""

import json
import random

import numpy as np
import pytest
from PIL import Image

from strategy_search import Runtime
from strategy_search.export import export_run
from strategy_search.kernel.strategy import Strategy, load_strategy
from strategy_search.running.fitting import Fitter
from strategy_search.running.learning_ideas import by_learning
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.provider import Provider
from tests.support.runs import config_for, search
from tests.support.scenario import COLOURS, respond
from tests.support.tiny_encoder import tiny_encoders
from tests.support.tiny_specialists import require_weights

pytestmark = pytest.mark.slow
SEARCH = {"rounds": 1, "candidates": 1, "train": 8, "dev": 8, "test": 16, "learn": 24}
CHEQUERS = Image.fromarray((np.indices((4, 4)).sum(0) % 2 * 255).astype(np.uint8).repeat(16, 0).repeat(16, 1))


def blotch(colour, seed):
    noise = np.random.default_rng(seed).normal(0, 25, (8, 8, 3))
    return Image.fromarray((noise + COLOURS[colour]).clip(0, 255).astype(np.uint8)).resize((64, 64))


def blotches(count=48):
    names = list(COLOURS)
    return [
        {"id": f"b{at}", "question": "Which colour?", "answer": names[at % 4], "images": [blotch(names[at % 4], at)]}
        for at in range(count)
    ]


@pytest.fixture
def searched(store, tmp_path, monkeypatch):
    def guessing(call):
        return respond(call) if "You design" in call.system else "<answer>purple</answer>"

    with Provider(guessing) as provider:

        def searched(opening, items=None, encoder=None):
            encoders = {"encoders": {"real": encoder}} if encoder else tiny_encoders()
            config = config_for(provider, tmp_path, monkeypatch, search=SEARCH, specialists=encoders)
            strategy = Strategy(name="learner", opening=opening, toolkits=("learn",))
            run = search(store, config, task=task_from_items(items or blotches()), strategies=[strategy])
            return run, Journal(store, run.run), config, provider

        yield searched


def test_the_final_fit_is_tested_exported_as_plain_arrays_and_used_with_no_model(
    searched, store, tmp_path, monkeypatch
):
    require_weights(encoder := "facebook/dinov2-small")
    run, journal, config, provider = searched("final_answer(recognise(image_1))", encoder=encoder)
    assert (run.winner.name, run.test.winner, run.test.verdict, run.test.code_share) == ("learner", 1, "better", 1)
    assert (run.test.probe, run.learning.items) == (1, 32)
    export_run(store, run.run, folder := tmp_path / "recipe")
    fields = json.loads((folder / "strategy.json").read_text())
    assert (fields["format"], fields["learnt"]["items"]) == (2, 32)
    assert all(array.dtype != object for array in np.load(folder / fields["learnt"]["arrays"]).values())

    monkeypatch.setenv("STRATEGY_SEARCH_HOME", str(tmp_path / "fresh"))
    calls = len(provider.calls)
    with Runtime(load_strategy(folder), config, budget=0) as runtime:
        answer, stranger = runtime.answer(blotch("blue", 999)), runtime.answer(CHEQUERS)
    assert (answer.answer, answer.answered_by, len(provider.calls)) == ("blue", "code", calls)
    assert answer.steps[0].guesses[0].confidence > 0.8 and stranger.steps[0].guesses[0].is_unfamiliar
    assert journal.items_of("learn")


def test_no_item_retrieves_itself_its_group_or_what_a_proposer_must_not_see(searched):
    labels = random.Random(0).choices(list(COLOURS), k=24)
    items = [
        item
        | {
            "id": f"{item['id']}-{copy}",
            "group": item["id"],
            "answer": label,
            "images": [item["images"][0].resize((size, size))],
        }
        for item, label in zip(blotches(24), labels, strict=True)
        for copy, size in enumerate((64, 60))
    ]
    _, journal, _, _ = searched("final_answer(similar(image_1, 16)[0].answer)", items)
    rows = {row.id: row for row in journal.items()}
    episodes = {trial: row for trial, row in journal.episodes().items() if trial.candidate == "learner"}
    assert len(episodes) >= 8
    for trial, episode in episodes.items():
        found = [rows[one.item] for one in journal.trace(episode).steps[0].guesses[0].neighbours]
        assert found and rows[trial.item].unit not in {row.unit for row in found}
        assert {row.split for row in found} <= {"train", "learn", *(["dev"] if episode.phase == "test" else [])}


def test_a_call_may_build_on_an_earlier_guess_and_follow_an_answer(searched):
    opening = (
        "red, green, blue = np.asarray(image_1).mean((0, 1))\n"
        "first = recognise({'red': red, 'green': green})\n"
        "if first.answer == 'red':\n    final_answer(first)\n"
        "final_answer(choose([{'text': name, 'said': float(name == first.answer)} for name in first.scores]))"
    )
    run, journal, _, _ = searched(opening)
    learnt = journal.strategy(journal.candidate_row("learner")).learnt
    assert [head.function for head in learnt.heads] == ["recognise", "choose"] and run.test.winner == 1


def test_fields_are_fitted_in_one_pass_that_pays_for_nothing_and_a_record_is_right_only_as_a_whole(
    searched, monkeypatch
):
    passes, lessons = [], Fitter._lessons

    async def counted(*arguments):
        passes.append(len(calls := await lessons(*arguments)))
        return calls

    monkeypatch.setattr(Fitter, "_lessons", counted)
    items = [
        item | {"answer": json.dumps({"luck": random.Random(at).choice("abc"), "colour": item["answer"]})}
        for at, item in enumerate(blotches())
    ]
    opening = (
        "tones = {'rgb': np.asarray(image_1).mean((0, 1))}\n"
        "guesses = {name: recognise(tones, name=name) for name in ('luck', 'colour')}\n"
        "ask('Well?', image_1)\n"
        "final_answer({name: guess.answer for name, guess in guesses.items()})"
    )
    run, _, _, _ = searched(opening, items)
    assert passes == [2, 0, 2, 0]
    assert run.learning.items == 32 and run.learning.accuracy < 0.7


def test_an_opening_that_pays_before_it_learns_is_fitted_on_train_alone(searched):
    _, journal, _, _ = searched(
        "ask('Well?', image_1)\nfinal_answer(recognise({'rgb': np.asarray(image_1).mean((0, 1))}))"
    )
    assert journal.strategy(journal.candidate_row("learner")).learnt.items == SEARCH["train"]


def test_items_marked_as_dev_join_only_the_final_fit(searched):
    items = [item | {"split": ("train", "dev", "dev", "test")[at // 4 % 4]} for at, item in enumerate(blotches(32))]
    _, journal, _, _ = searched("final_answer(similar(image_1, 16)[0].answer)", items)
    found = {phase: set() for phase in ("search", "test")}
    for phase, episodes in found.items():
        for row in (row for trial, row in journal.episodes(phase).items() if trial.candidate == "learner"):
            episodes |= {journal.item(one.item).split for one in journal.trace(row).steps[0].guesses[0].neighbours}
    assert journal.items_of("learn") and found == {"search": {"train"}, "test": {"train", "dev"}}


def test_an_experiment_that_learns_is_told_its_score_on_all_the_learning_items(store, tmp_path, monkeypatch):
    opening = "final_answer(recognise({'colour': np.asarray(image_1).mean((0, 1))}))"
    asked = {"experiments": [{"opening": opening, "toolkits": ["learn"]}]}

    def experimenting(call):
        return json.dumps(asked) if "You design" in call.system and len(call.messages) == 1 else respond(call)

    with Provider(experimenting) as provider:
        config = config_for(provider, tmp_path, monkeypatch, search=SEARCH, proposer={"experiments": 1})
        search(store, config, task=task_from_items(blotches()))
    assert any("In folds of 24 labelled items, the learner is right on 100%" in call.text for call in provider.calls)


def test_readings_with_a_unit_or_a_decimal_comma_are_learnt_as_amounts(store, tmp_path, monkeypatch):
    items = [
        {"question": "Pressure?", "answer": (f"{at / 10} bar", f"{at // 10},{at % 10}")[at % 2]}
        | {"images": [Image.new("RGB", (9, 9), (at, 0, 0))]}
        for at in range(10, 58)
    ]
    opening = "final_answer(recognise({'red': image_1.getpixel((0, 0))[0]}))"
    with Provider(lambda call: respond(call) if "You design" in call.system else "<answer>99</answer>") as provider:
        config = config_for(provider, tmp_path, monkeypatch, search=SEARCH)
        strategy = Strategy(name="learner", opening=opening, toolkits=("learn",))
        run = search(store, config, task=task_from_items(items, metric="number"), strategies=[strategy])
    assert (run.winner.name, run.test.winner) == ("learner", 1)


def test_a_few_questions_about_one_picture_are_learnt_apart(store, tmp_path, monkeypatch):
    monkeypatch.setattr("strategy_search.running.free_ideas._sources", lambda _: [("learning", by_learning)])
    items = [
        item
        | {"id": f"{item['id']} {colour}", "question": f"Is it {colour}?", "group": item["id"]}
        | {"answer": "yes" if item["answer"] == colour else "no"}
        for item in blotches(40)
        for colour in list(COLOURS)[:2]
    ]
    settings = SEARCH | {"free_first": True, "learn": 56}
    with Provider(lambda call: "<answer>no</answer>") as provider:
        config = config_for(provider, tmp_path, monkeypatch, search=settings, specialists=tiny_encoders())
        run = search(store, config, task=task_from_items(items))
    assert (run.winner.name, run.test.winner) == ("recognise-by-tiny-each", 1)
