"""`predict`: a row for each input, under a budget, in memory that does not grow."""

import asyncio
import csv
import json
import time
from decimal import Decimal
from pathlib import Path

import pytest
from PIL import Image

import strategy_search as ss
from strategy_search.config import load_config
from strategy_search.reports.results import results
from strategy_search.running import predicting
from strategy_search.storage.journal import Journal
from tests.support import scenario
from tests.support.manual import example
from tests.support.provider import Provider
from tests.support.runs import config_for, paid_twice

COLUMNS = ["id", "images", "question", "answer", "cost_usd", "problem"]
PETS = ss.Strategy(
    name="pets", toolkits=(), provenance={"question": "Pet?", "choices": ["cat", "dog"], "metric": "choice"}
)


def shade_of(call):
    return call.images[0].getpixel((0, 0))[0]


def write_shades(folder, numbers):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        Image.new("RGB", (8, 8), (number, 0, 0)).save(f"{folder}/{number:03}.png")


def rows(path="answers.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))


def predict(strategy="no-tools", inputs="photos", **options):
    defaults = {"out": "answers.csv", "config": "config.toml", "budget": 10}
    return ss.predict(strategy, inputs, **defaults | ({"question": "Red?"} if strategy == "no-tools" else {}) | options)


@pytest.fixture
def provider(tmp_path, monkeypatch, quick_retries, shared_sandboxes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("strategy_search.executors.workbench.Sandboxes", lambda settings: shared_sandboxes)
    monkeypatch.setattr(shared_sandboxes, "close", lambda: asyncio.sleep(0))
    with Provider(lambda call: f"<answer>{shade_of(call)}</answer>") as provider:
        config_for(provider, tmp_path, monkeypatch, "openai-compatible", generator=None, search={"concurrency": 4})
        yield provider


def test_rows_come_in_input_order_and_a_bad_one_ends_nothing(provider, store):
    write_shades("photos", range(8))
    Path("photos/003.png").write_bytes(b"not a picture")
    provider.latency = lambda call: 0.2 if shade_of(call) == 0 else 0
    provider.fault = lambda call: {5: "refusal", 6: "rejected"}.get(shade_of(call))

    run = predict(inputs=["photos/007.png", "photos"])

    written = rows()
    assert list(written[0]) == COLUMNS
    assert [row["id"] for row in written] == [row["images"] for row in written]
    assert [row["id"] for row in written] == [f"photos/00{number}.png" for number in (7, *range(8))]
    assert [row["answer"] for row in written] == ["7", "0", "1", "2", "", "4", "", "", "7"]
    assert [bool(row["problem"]) for row in written] == [not row["answer"] for row in written]
    assert sum(Decimal(row["cost_usd"]) for row in written[1:]) == run.spent_usd == provider.spent
    assert (run.status, run.kind) == ("finished", "predict")
    assert dict(run.prediction) == {
        "file": str(Path("answers.csv").absolute()),
        "inputs": 9,
        "answered": 6,
        "problems": 3,
        "scored": 0,
        "score": None,
    }
    assert not list((store.home / "images").iterdir())
    assert not paid_twice(provider)


def test_a_budget_stops_it_and_either_way_on_pays_only_for_the_rest(provider, monkeypatch, tmp_path):
    write_shades("photos", range(30))
    provider.thinking_tokens = 1000
    with pytest.warns(match="budget"):
        first = predict(budget="0.16")
        answered = sum(bool(row["answer"]) for row in rows())
        assert (first.status, first.stop_reason, len(rows())) == ("stopped", "budget", 30)
        assert 0 < answered == first.prediction.answered == len(provider.calls) < 30
        assert "stopped" in rows()[-1]["problem"]
        again = predict(budget="0.16")
    assert answered < again.prediction.answered < 30

    monkeypatch.chdir("photos")
    assert ss.resume(again.run, budget=10).status == "finished"
    assert [row["answer"] for row in rows(str(tmp_path / "answers.csv"))] == list(map(str, range(30)))
    assert len(provider.calls) == 30


def test_class_folders_are_scored_and_the_misses_can_be_seen(provider, store):
    write_shades("photos/cat", [0, 1, 2])
    write_shades("photos/dog", [3])
    write_shades("photos/unsorted", [4])
    provider.respond = lambda call: ["A", "(B)", "A fish.", "It is a dog.", "cat"][shade_of(call)]

    run = predict(PETS, out="answers.jsonl")

    assert all("Pet?\n(A) cat\n(B) dog\n" in call.text for call in provider.calls)
    assert [row["answer"] for row in rows("answers.jsonl")] == ["cat", "dog", None, "dog", "cat"]
    assert (run.prediction.scored, run.prediction.score) == (4, 0.5)
    missed = [(row.id, row.gold, row.answer) for row in results(store, run.run).items if row.score == 0]
    assert missed == [("photos/cat/001.png", "cat", "dog"), ("photos/cat/002.png", "cat", None)]


def test_a_table_may_have_answers_for_some_rows_and_its_text_stays_text(provider):
    write_shades("photos", range(3))
    provider.respond = lambda call: ["=1+1", "-8", "größer"][shade_of(call)]
    Path("photos/new.csv").write_text(
        "id,image,question,answer\n@a,000.png,=Sum?,\nb,001.png|002.png,,-8\nb,002.png,,less\nc,gone.png,,1\n"
    )
    run = predict(inputs="photos/new.csv")
    assert [list(row.values())[:4] for row in rows()] == [
        ["'@a", "000.png", "'=Sum?", "'=1+1"],
        ["b", '["001.png", "002.png"]', "Red?", "-8"],
        ["b", "002.png", "Red?", "größer"],
        ["c", "gone.png", "Red?", ""],
    ]
    assert Path("answers.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert (run.prediction.scored, run.prediction.score) == (2, 0.5)


def test_only_the_inputs_in_flight_are_read(provider, store, monkeypatch):
    write_shades("photos", range(40))
    taken, leads, add = [], [], predicting.predictions.add_input
    monkeypatch.setattr(predicting.predictions, "add_input", lambda *given: taken.append(1) or add(*given))
    provider.latency = lambda call: leads.append(len(taken) - len(leads)) or (shade_of(call) < 4)
    run = predict()
    assert (provider.peak_in_flight, len(leads)) == (4, 40)
    assert max(leads) <= 8
    assert Journal(store, predict().run).earlier_looks() == 0 and run.status == "finished"


def test_an_outage_stops_it_and_rejected_inputs_do_not(provider, monkeypatch):
    monkeypatch.setattr(predicting, "ERRORS_IN_A_ROW", 3)
    monkeypatch.setattr("strategy_search.executors.gateway.MAX_FAULTS", {"rejected": 1, "transient": 1})
    write_shades("photos", range(30))
    provider.latency = lambda call: 0 if shade_of(call) < 4 else 0.05
    provider.fault = lambda call: "rejected" if shade_of(call) >= 4 else None
    assert predict().prediction.problems == 26
    provider.fault = lambda call: "server_error"
    with pytest.warns(match="3 inputs in a row"):
        run = predict()
    assert (run.stop_reason, run.prediction.answered, len(rows())) == ("provider", 4, 30)
    assert run.prediction.problems < 26


def test_a_stop_before_any_answer_leaves_the_earlier_file(provider):
    write_shades("photos", [1])
    predict()
    provider.fault = lambda call: "bad_key"
    with pytest.warns(match="stopped"):
        run = predict(question="Another?")
    assert (run.prediction.file, rows()[0]["answer"]) == (None, "1")


def test_the_estimate_is_the_exports_own_cost_under_the_same_model(provider):
    write_shades("photos", range(4))

    def estimated(model):
        provenance = {"question": "Red?", "cost_per_item_usd": 0.25, "models": {"reasoner": {"model": model}}}
        strategy = ss.Strategy(name="x", provenance=provenance)
        return predicting.draft_prediction(strategy, ["photos"], load_config("config.toml")).plan.estimated_usd

    assert estimated("open-reasoner") == 1 != estimated("another")


def test_an_opening_that_raises_is_noted(provider):
    write_shades("photos", [0, 1])
    run = predict(ss.Strategy(name="x", opening="1 / image_1.getpixel((0, 0))[0]"), question="Red?")
    assert "raised on 1 of the inputs" in run.notes[0] and "ZeroDivisionError" in run.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "answers.txt"}, ".csv or .jsonl"),
        ({"out": "mine.csv"}, "did not write it"),
        ({"out": "mine.csv", "inputs": "mine.csv", "force": True}, "read as an input"),
        ({"out": "photos/items.csv"}, "read as an input"),
        ({"out": "mine.csv/answers.csv"}, "cannot write"),
        ({"inputs": "nowhere"}, "No such file"),
        ({"inputs": []}, "at least one"),
        ({"question": None}, "--question"),
        ({"choices": ["only"]}, "choices"),
        ({"budget": None}, "budget"),
    ],
)
def test_bad_input_is_named_before_any_call(provider, options, cause):
    write_shades("photos", [1])
    Path("mine.csv").write_text("image\nphotos/001.png\n")
    with pytest.raises(ss.BadInput, match=cause):
        predict(**options)
    assert not provider.calls and Path("mine.csv").read_text().startswith("image")


@pytest.mark.slow
def test_the_command_sends_what_was_scored_and_finishes_after_a_kill(searched, elsewhere, monkeypatch):
    scenario.write_items(Path("new"), 24, seed=5)
    provider, before = searched.provider, len(searched.provider.calls)
    command = ("predict", "out", "photo.png", "new", "--out", "a.csv", "--config", "config.toml", "--budget", 10)
    monkeypatch.setattr(provider, "fault", lambda call: "stall" if len(provider.calls) > before + 12 else None)
    process = elsewhere.start(*command)
    while len(provider.calls) < before + 25 and process.poll() is None:
        time.sleep(0.1)
    time.sleep(1)
    process.kill()
    process.communicate()
    recorded = elsewhere.json("costs")
    monkeypatch.setattr(provider, "fault", None)

    run = elsewhere.json(*command)

    assert 0 < run["calls"] == 25 - (recorded["calls"] - recorded["failed_calls"]) < 25
    assert any(call.body in searched.scored for call in provider.calls[before:])
    assert (run["prediction"]["scored"], run["prediction"]["score"], len(rows("a.csv"))) == (24, 1, 25)


def test_the_manuals_server(elsewhere, colour, capsys):
    exec(example("predict.md", "runtime"), {})
    assert capsys.readouterr().out.split() == [colour, "user"]


@pytest.mark.parametrize(
    ("metric", "said", "answer"),
    [
        ("fields", '{"name": "Ann", "answer": "yes"}', None),
        ("fields", '{"shop": "Café “Zur Post”"}', None),
        ("fields", '```json\n{"total": 3}\n```', '{"total": 3}'),
        ("exact", '{"why": "It is ajar.", "answer": "yes"}', "yes"),
        ("exact", "你好\uff0c世界\uff01", None),
        ("judge", "a\tb\n    c", None),
    ],
)
def test_an_answer_comes_back_whole(provider, metric, said, answer):
    write_shades("photos", [1])
    provider.respond = lambda call: f"<answer>{said}</answer>"
    predict(ss.Strategy(name="x", toolkits=(), provenance={"question": "What?", "metric": metric}), out="a.jsonl")
    assert rows("a.jsonl")[0]["answer"] == (answer or said)
