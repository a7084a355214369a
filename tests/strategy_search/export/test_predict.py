"""`predict`: a row for each input, under a budget, in memory that does not grow."""

import base64
import csv
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from PIL import Image

import strategy_search as ss
from strategy_search.config import load_config
from strategy_search.reports.results import results
from strategy_search.storage.journal import Journal
from strategy_search.using import pixels, predicting
from strategy_search.using.prediction import plan_prediction
from tests.support import scenario
from tests.support.crashes import query, wait_for
from tests.support.manual import example
from tests.support.provider import Provider
from tests.support.runs import config_for, paid_twice

COLUMNS = ["id", "images", "question", "answer", "cost_usd", "problem"]
COLUMNS += ["confidence", "accepted", "answered_by", "checked", "choice", "choices", "predicted"]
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
def provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
    assert run.prediction.model_dump(exclude={"sha256"}) == {
        "file": str(Path("answers.csv").absolute()),
        "inputs": 9,
        "answered": 6,
        "accepted": 6,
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
        ["'@a", "photos/000.png", "'=Sum?", "'=1+1"],
        ["b", '["photos/001.png", "photos/002.png"]', "Red?", "-8"],
        ["b", "photos/002.png", "Red?", "größer"],
        ["c", "photos/gone.png", "Red?", ""],
    ]
    assert Path("answers.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert (run.prediction.scored, run.prediction.score) == (2, 0.5)


def test_only_the_inputs_in_flight_are_read(provider, store, monkeypatch):
    write_shades("photos", range(40))
    taken, leads, load = [], [], predicting.Input.loaded
    monkeypatch.setattr(predicting.Input, "loaded", lambda one: taken.append(1) or load(one))
    provider.latency = lambda call: leads.append(len(taken) - len(leads)) or 0.3 * (shade_of(call) < 4)
    provider.hold = lambda call: provider.peak_in_flight < 4
    run = predict()
    assert (provider.peak_in_flight, len(leads)) == (4, 40)
    assert max(leads) <= 8
    assert Journal(store, predict().run).earlier_looks() == 0 and run.status == "finished"


def test_an_outage_stops_it_and_rejected_inputs_do_not(provider, monkeypatch):
    monkeypatch.setattr(predicting, "ERRORS_IN_A_ROW", 3)
    monkeypatch.setattr("strategy_search.executors.gateway.MAX_FAULTS", {"rejected": 1, "transient": 1})
    write_shades("photos", range(30))
    provider.hold = lambda call: shade_of(call) >= 4 and not any(other.delivered for other in provider.calls)
    provider.fault = lambda call: "rejected" if shade_of(call) >= 4 else None
    assert predict().prediction.problems == 26
    provider.fault = lambda call: "server_error"
    with pytest.warns(match="3 inputs in a row"):
        run = predict(force=True)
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
        return plan_prediction(strategy, ["photos"], load_config("config.toml")).plan.estimated_usd

    assert estimated("open-reasoner") == 1 != estimated("another")


def test_an_opening_that_raises_is_told_on_its_row(provider):
    write_shades("photos", [0, 1])
    run = predict(ss.Strategy(name="x", opening="1 / image_1.getpixel((0, 0))[0]"), question="Red?")
    assert "On 1 of the inputs" in run.notes[0] and "ZeroDivisionError" in run.notes[0]
    crashed, whole = rows()
    assert (crashed["answer"], crashed["accepted"], whole["accepted"], whole["problem"]) == ("0", "false", "true", "")
    assert "ZeroDivisionError" in crashed["problem"]


@pytest.mark.parametrize("before", ["\nmine,yours\n1,2\n", "", "corrected"])
def test_a_file_that_is_not_as_predict_wrote_it_is_replaced_only_by_force(provider, before):
    write_shades("photos", [1])
    predict()
    file = Path("answers.csv")
    file.write_text(mine := file.read_text().replace("Red?,1,", "Red?,2,") if before == "corrected" else before)
    with pytest.raises(ss.BadInput, match="did not write it"):
        predict()
    assert file.read_text() == mine
    assert predict(force=True).prediction.answered == 1 == int(rows()[0]["answer"])


def test_a_file_that_is_edited_during_the_run_stays(provider):
    write_shades("photos", [1])
    provider.latency = lambda call: Path("answers.csv").write_text("mine") * 0
    with pytest.warns(match="changed while"):
        run = predict()
    assert (Path("answers.csv").read_text(), rows(run.prediction.file)[0]["answer"]) == ("mine", "1")


def test_a_stopped_run_is_written_beside_a_finished_one_until_it_has_finished(provider):
    write_shades("photos", range(12))
    predict()
    finished = Path("answers.csv").read_bytes()
    provider.thinking_tokens = 1000
    with pytest.warns():
        run = predict(question="Again?", budget="0.08")
    assert 0 < run.prediction.answered < 12 == len(rows(run.prediction.file))
    assert Path("answers.csv").read_bytes() == finished
    ss.resume(run.run, budget=10)
    assert {row["question"] for row in rows() if row["answer"]} == {"Again?"}
    assert [path.name for path in Path().glob("*.csv")] == ["answers.csv"]


def test_every_file_that_may_be_a_picture_has_a_row(provider):
    write_shades("photos", [1, 2])
    Path("photos/002.png").rename("photos/bare")
    for name in ("scan.dcm", "scan.jp2", "scan.pgm", "README.md"):
        Path("photos", name).write_bytes(b"odd")
    Image.effect_noise((2000, 40), 50).save("photos/cut.png")
    Path("photos/cut.png").write_bytes(Path("photos/cut.png").read_bytes()[:-900])
    with pytest.warns(match="no row: photos/README.md"):
        predict()
    assert {row["id"][7:]: (row["answer"], bool(row["problem"])) for row in rows()} == {
        "001.png": ("1", False),
        "bare": ("2", False),
        **dict.fromkeys(["cut.png", "scan.dcm", "scan.jp2", "scan.pgm"], ("", True)),
    }


def test_a_table_that_is_rewritten_meanwhile_loses_no_row(provider):
    write_shades("photos", range(20))
    embedded = base64.b64encode(Path("photos/019.png").read_bytes()).decode()
    lines = [f"photos/{number:03}.png,{'x' * 2000}\n" for number in range(19)]
    Path("new.csv").write_text("".join(["image,note\n", *lines, f"{embedded},\n"]))
    provider.latency = lambda call: Path("new.csv").write_text("image\n") * 0
    predict(inputs="new.csv")
    assert [row["answer"] for row in rows()] == list(map(str, range(20)))
    assert Image.open(rows()[-1]["images"]).getpixel((0, 0)) == (19, 0, 0)


def test_a_folder_that_vanishes_leaves_rows_that_say_so(provider):
    write_shades("photos", range(20))
    provider.latency = lambda call: shutil.rmtree("photos", ignore_errors=True) or 0
    run = predict()
    assert (run.status, len(rows()), rows()[0]["answer"]) == ("finished", 20, "0")
    assert "No such file" in rows()[-1]["problem"]


def test_a_resume_keeps_its_list_and_its_answers_but_for_pictures_that_changed(provider):
    write_shades("photos", range(20))
    provider.thinking_tokens = 1000
    with pytest.warns(match="budget"):
        run = predict(budget="0.12")
    moved, changed, *_ = (row for row in rows() if row["answer"])
    Path(moved["id"]).unlink()
    write_shades("photos", [99])
    shutil.copy("photos/099.png", changed["id"])
    ss.resume(run.run, budget=10)
    expected = {f"photos/{number:03}.png": str(number) for number in range(20)} | {changed["id"]: "99"}
    assert {row["id"]: row["answer"] for row in rows()} == expected


def test_the_command_resumes_into_the_file_that_it_wrote_and_a_refusal_changes_nothing(provider, tmp_path):
    write_shades("photos", range(3))
    with pytest.warns(match="budget"):
        run = predict(budget="0.001").run
    command = scenario.Cli(tmp_path, provider.env)
    Path("mine.csv").write_text("my own")
    assert "there already" in command("resume", run, "--budget", 10, "--out", "mine.csv", code=2).stderr
    assert command.json("show", run)["status"] == "stopped"
    command("resume", run, "--budget", 10, "--out", "answers.csv")
    assert [row["answer"] for row in rows()] == ["0", "1", "2"]


def test_large_pictures_take_turns(provider, monkeypatch):
    monkeypatch.setattr(pixels, "MOST_IN_FLIGHT", 2 * 8 * 8)
    write_shades("photos", range(8))
    provider.latency, provider.hold = 0.05, lambda call: provider.peak_in_flight < 2
    assert (predict().prediction.answered, provider.peak_in_flight) == (8, 2)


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
    monkeypatch.setattr(provider, "fault", lambda call: "stall" if call.number >= before + 12 else None)
    process = elsewhere.start(*command)
    wait_for(lambda: len(provider.calls) >= before + 25 or process.poll() is not None)
    wait_for(lambda: query(elsewhere.home, "select count(*) from calls where state = 'completed'") == [(12,)])
    process.kill()
    process.communicate()
    recorded = elsewhere.json("costs")
    monkeypatch.setattr(provider, "fault", None)

    run = elsewhere.json(*command)

    assert 0 < run["calls"] == 25 - (recorded["calls"] - recorded["failed_calls"]) < 25
    assert any(call.body in searched.scored for call in provider.calls[before:])
    assert (run["prediction"]["scored"], run["prediction"]["score"], len(rows("a.csv"))) == (24, 1, 25)


def test_the_manuals_server(elsewhere, colour, capsys):
    exec(example("using.md", "runtime"), {})
    assert capsys.readouterr().out.split() == [colour, "user"]


@pytest.mark.parametrize(
    ("metric", "said", "answer"),
    [
        ("fields", '{"name": "Ann", "answer": "yes"}', None),
        ("fields", '{"shop": "Café “Zur Post”"}', None),
        ("fields", '```json\n{"total": 3}\n```', '{"total": 3}'),
        ("exact", '{"why": "It is ajar.", "answer": "yes"}', "yes"),
        ("exact", "你好\uff0c世界\uff01", None),
        ("mine.py:same", '{"name": "Ann", "answer": "yes"}', None),
        ("judge", "a\tb\n    c", None),
    ],
)
def test_an_answer_comes_back_whole(provider, metric, said, answer):
    write_shades("photos", [1])
    provider.respond = lambda call: f"<answer>{said}</answer>"
    predict(ss.Strategy(name="x", toolkits=(), provenance={"question": "What?", "metric": metric}), out="a.jsonl")
    assert rows("a.jsonl")[0]["answer"] == (answer or said)
