"""Ideas that cost no model call come before any proposal."""

import json
import random

import pytest
from PIL import Image, ImageDraw

from strategy_search.proposers.ideas import Found
from strategy_search.running.external import current_brief
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.runs import resume, search
from tests.support.scenario import dot_items, is_proposer

FREE = {"free_first": True, "train": 36, "learn": 0}


@pytest.fixture(autouse=True)
def without_ocr(monkeypatch):
    monkeypatch.setattr("strategy_search.proposers.screening.probes.ocr_probes", lambda *_: ())


def dots(mislabelled_every=1000):
    items = dot_items(100)
    for item in items[1::mislabelled_every][1:]:
        item["answer"] = "red" if item["answer"] == "green" else "green"
    return task_from_items(items)


def test_a_task_that_code_solves_pays_no_proposer(store, provider, one_turn):
    run = search(store, one_turn(search=FREE), task=dots())
    assert (run.status, run.candidates, run.test.winner, run.test.verdict) == ("finished", 1, 1, "better")
    assert not any(map(is_proposer, provider.calls))
    own = [row for trial, row in Journal(store, run.run).episodes().items() if trial.candidate == run.winner.name]
    assert {(row.answered_by, row.cost_usd) for row in own} == {("code", 0)}


@pytest.mark.parametrize("off", [{"free_first": False}, {"selection": "paper"}])
def test_they_can_be_left_out(store, one_turn, off):
    run = search(store, one_turn(search=FREE | off, proposer={"kind": "external"}), task=dots())
    assert [one.name for one in current_brief(store, run.run).tried] == ["baseline"]


def test_the_brief_shows_what_they_reached_and_where_they_fail_and_they_are_raced_with_no_proposal(store, one_turn):
    run = search(store, one_turn(search=FREE, proposer={"kind": "external"}), task=dots(mislabelled_every=5))
    brief = current_brief(store, run.run)
    best = brief.screening.best
    assert 0.6 < brief.screening.score < 0.95
    assert f'"{best}" scored {100 * brief.screening.score:.0f}% on 36' in brief.text
    missed = [trace for trace in brief.traces if trace.strategy == best]
    assert missed and all(int(trace.item.id[4:]) % 5 == 1 and trace.episode.score == 0 for trace in missed)
    assert resume(store, run, finish=True).winner.name in brief.screening.entered


def test_measurements_tell_together_what_none_tells_alone(store, one_turn, monkeypatch):
    monkeypatch.setattr("strategy_search.running.free_ideas.by_learning", nothing)
    chance, items = random.Random(0), []
    for number in range(70):
        image, counts = Image.new("RGB", (100, 100), "white"), (chance.randint(1, 4), chance.randint(1, 4))
        for row, (colour, count) in enumerate(zip(("red", "blue"), counts, strict=True)):
            for column in range(count):
                left, top = 20 + 16 * column + chance.randint(0, 3), 20 + 30 * row + chance.randint(0, 20)
                ImageDraw.Draw(image).rectangle((left, top, left + 6, top + 6), colour)
        verdict = "pass" if counts[0] % 2 == counts[1] // 3 else "fail"
        items.append({"id": str(number), "question": "Is it good?", "answer": verdict, "images": [image]})
    settings = {"free_first": True, "train": 50, "dev": 4, "test": 4}
    run = search(store, one_turn(search=settings, proposer={"kind": "external"}), task=task_from_items(items))
    screening = current_brief(store, run.run).screening
    assert screening.best == "measurements-together" and screening.score > 0.85


@pytest.fixture
def documents(monkeypatch):
    """A page's number is its colour, and OCR misreads its total."""

    def pieces(engine, image, unit):
        number = image.getpixel((0, 0))[0]
        lines = [
            f"Ref K{number + 30}",
            f"Tax {number % 7}.20",
            f"Total {number + 10},5O",
            f"Paid {number * 7 % 40 + 10}.00",
        ]
        tops = [(row + number) % 4 / 4 for row in range(4)]
        return [
            {"text": text, "score": 1, "slope": 0, "box": [0.1, top, 0.9, top + 0.1]}
            for text, top in zip(lines, tops, strict=True)
        ]

    monkeypatch.setattr("strategy_search.executors.toolkits.read_host._pieces", pieces)
    monkeypatch.setattr("strategy_search.executors.toolkits.read_host._engine", lambda cores: None)
    return [
        (
            {
                "images": [Image.new("RGB", (9, 9), (at, 0, 0))],
                "split": "train" if at < 16 else ("dev", "test")[at % 2],
            },
            {"ref": f"K{at + 30}", "total": f"{at + 10}.50"},
        )
        for at in range(22)
    ]


def test_each_field_of_a_document_is_chosen_among_its_words_and_repaired(store, one_turn, documents):
    items = [page | {"question": "Ref and total?", "answer": json.dumps(fields)} for page, fields in documents]
    run = search(store, one_turn(search={"free_first": True, "train": 16}), task=task_from_items(items))
    assert (run.winner.name, run.test.winner, run.test.code_share) == ("choose-printed-text", 1, 1)


def test_each_of_a_few_questions_about_a_document_is_learnt_apart(store, one_turn, documents):
    questions = {"ref": "Which order is it?", "total": "How much?"}
    items = [
        page | {"question": questions[name], "answer": fields[name]} for page, fields in documents for name in fields
    ]
    run = search(store, one_turn(search={"free_first": True, "train": 32}), task=task_from_items(items))
    assert (run.winner.name, run.test.winner, run.test.code_share) == ("choose-for-each-question", 1, 1)
    assert (run.learning.items, run.learning.accuracy) == (38, 1)


async def nothing(*_):
    return Found()
