"""Any agent, or a Python function, as the proposer."""

import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path
from statistics import fmean

import pytest
from skills_ref import validate

import strategy_search as ss
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture
from strategy_search.proposers.brief_text import brief_files
from strategy_search.proposers.written import Written
from strategy_search.reports.summary import report
from strategy_search.running.driver import DriverOptions
from strategy_search.running.external import TryOptions, current_brief, try_strategy
from strategy_search.selection.race import Race
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.tasks import task_from_items
from tests.support.runs import resume, search
from tests.support.scenario import COLOURS, Cli, dot_items, is_proposer, respond, write_items

CROP = {"name": "crop", "opening": "print(question); display(trim(image_1))"}
COLOUR = "colour = components(image_1)[0]['colour']\n"
RIGHT = {"name": "right", "opening": COLOUR + "final_answer(colour)"}
NEVER_RED = {"name": "never-red", "opening": COLOUR + "final_answer(colour.replace('red', 'blue'), 0.8)"}
EXTERNAL = {"proposer": {"kind": "external"}}


def tried(store, run, fields, items=3, with_model=True, **options):
    options = TryOptions(items=items, no_model=not with_model, **options)
    return try_strategy(store, run.run, Written.of(fields), options, DriverOptions())


def test_no_mark_of_a_dev_or_test_item_reaches_a_brief_or_a_tryout(store, provider, one_turn):
    items = dot_items()
    for number, item in enumerate(items):
        if (split := ("train", "dev", "test")[number % 3]) != "train":
            item |= {"id": f"SECRET{number}", "question": f"SECRET {number}?", "answer": f"SECRET{number}"}
            item["category"] = item["group"] = f"SECRET{number}"
        item["split"] = split
    provider.respond = lambda call: "<answer>SECRET</answer>" if "SECRET" in call.text else respond(call)
    run = search(store, one_turn(**EXTERNAL), task=(task := task_from_items(items)))
    crashes_off_train = {"name": "picky", "opening": "assert 'dot' in question, question"}
    run = resume(store, run, candidates=[Written.of(CROP), Written.of(crashes_off_train)])
    assert (run.stop_reason, run.candidates) == ("awaiting_candidates", 2)

    tryout, pictures = tried(store, run, CROP | {"opening": "print(question); display(image_1)"}, items=99)
    assert len(tryout.items) == sum(item["split"] == "train" for item in items)
    seen = [*brief_files(current_brief(store, run.run)).values(), tryout.model_dump_json().encode(), *pictures.values()]
    assert not any(b"secret" in content.lower() for content in seen)
    hidden = {
        picture.open().tobytes()
        for item in task.load([e.id for e in task.entries if e.split != "train"])
        for picture in item.images
    }
    shown = {Picture.from_bytes(data).open().tobytes() for data in seen if data.startswith(b"\x89PNG")}
    assert shown and not shown & hidden


def test_a_tryout_is_paid_from_the_budget_and_its_items_leave_the_ranking(store, provider, one_turn):
    run = search(store, one_turn(search={"train": 16}, **EXTERNAL), budget="0.3")
    calls = len(provider.calls)
    free, pictures = tried(store, run, CROP, with_model=False)
    assert (len(provider.calls), free.spent_usd, len(pictures)) == (calls, 0, 3 + 3)
    assert {(item.answer, item.score, item.error) for item in free.items} == {(None, None, None)}

    paid, _ = tried(store, run, CROP, items=12)
    assert all(item.score == 1 and item.answer == item.gold for item in paid.items)
    assert 0 < paid.spent_usd == report(store, run.run).spent_usd - run.spent_usd
    assert "ZeroDivisionError" in tried(store, run, {"name": "x", "opening": "1 / 0"}, 1, False)[0].items[0].error

    provider.thinking_tokens = 3900
    cut_short, _ = tried(store, run, CROP | {"guidance": "Dear."}, items=16)
    assert cut_short.stop_reason == "budget" and 0 < len(cut_short.items) < 16
    assert cut_short.left_usd == Decimal("0.3") - provider.spent
    assert provider.spent <= Decimal("0.3")
    provider.thinking_tokens = 40
    run = resume(store, run, budget=20, candidates=[Written.of(CROP)], finish=True)
    raced = {trial.item for wave in Journal(store, run.run).waves() if wave.kind != "traces" for trial in wave.trials}
    assert run.winner.name == "crop" and not raced & {item.id for item in paid.items}


def test_an_opening_alone_is_scored_on_new_items_or_named_ones_or_the_last_failures(store, provider, one_turn):
    run = search(store, one_turn(search={"train": 16, "learn": 0}, **EXTERNAL))
    calls = len(provider.calls)
    first, second = (tried(store, run, NEVER_RED, 8, with_model=False)[0] for _ in range(2))
    items = [*first.items, *second.items]
    assert len({item.id for item in items}) == 16 and len(provider.calls) == calls
    assert first.score == fmean(item.gold != "red" for item in first.items)
    assert {(item.answered_by, item.confidence) for item in items} == {("code", 0.8)}

    red = {item.id for item in items if item.gold == "red"}
    assert tried(store, run, NEVER_RED, 1, False, failures=True)[0].items[0].id in {one.id for one in second.items}
    assert {item.id for item in tried(store, run, RIGHT, 99, False, failures=True)[0].items} == red
    with pytest.raises(BadInput, match="no item was missed"):
        tried(store, run, RIGHT, 99, False, failures=True)
    assert [item.id for item in tried(store, run, RIGHT, ids=[min(red)])[0].items] == [min(red)]
    with pytest.raises(BadInput, match="not among the train items"):
        tried(store, run, RIGHT, ids=[Journal(store, run.run).items_of("test")[0].id])


@pytest.mark.parametrize("ending", ["final_answer(colour)", "display(Image.new('RGB', (9, 9), COLOURS[colour]))"])
def test_a_brief_shows_the_leaders_failures_though_its_newest_traces_have_none(store, one_turn, monkeypatch, ending):
    red, usual = {item["id"] for item in dot_items(80) if item["answer"] == "red"}, Race.trace_wave
    monkeypatch.setattr(Race, "trace_wave", lambda race: [trial for trial in usual(race) if trial.item not in red])
    run = search(store, one_turn(search={"train": 40, "dev": 2}, **EXTERNAL), task=task_from_items(dot_items(80)))
    opening = f"COLOURS = {COLOURS}\n{COLOUR}colour = colour.replace('red', 'blue')\n{ending}"
    run = resume(store, run, candidates=[Written.of({"name": "never-red", "opening": opening})])
    failures = [trace for trace in current_brief(store, run.run).traces if not trace.success]
    assert {(trace.strategy, trace.item.answer) for trace in failures} == {("never-red", "red")}


def test_an_opening_that_pays_is_checked_on_one_item_whatever_it_calls_its_tools(store, provider, one_turn):
    run = search(store, one_turn(**EXTERNAL))
    asking = {"name": "asks", "opening": "final_answer(globals()['a' + 'sk'](question, trim(image_1)))"}
    free = {"name": "free", "opening": "# No generate_image here.\ndisplay(trim(image_1))"}
    resume(store, run, candidates=[Written.of(asking), Written.of(free)], finish=True)
    checked = Counter(trial.candidate for trial in Journal(store, run.run).episodes("experiment"))
    assert list(checked.values()) == [1, 3]


def test_the_race_begins_with_the_openings_that_were_seen_to_answer(store, one_turn):
    run = search(store, one_turn(**EXTERNAL))
    answers = {"name": "answers", "opening": COLOUR + "globals()['final_' + 'answer'](colour)"}
    shows = {"name": "shows", "opening": "# No final_answer here.\ndisplay(trim(image_1))"}
    resume(store, run, candidates=[Written.of(shows), Written.of(answers)], finish=True)
    first = next(wave for wave in Journal(store, run.run).waves() if wave.kind == "round")
    assert {trial.candidate for trial in first.trials} == {"answers"}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([{"name": "x", "opening": "crop(nothing)"}], "NameError"),
        ([{"name": "x", "guidence": "?"}], "unknown key"),
        ([CROP | {"name": "twin"}], "the same as 'crop'"),
        ([{"name": "a", "guidance": "a"}, {"name": "b", "guidance": "b"}], "at most 2 candidates"),
    ],
)
def test_a_bad_candidate_leaves_the_run_as_it_was(store, one_turn, bad, cause):
    run = search(store, one_turn(**EXTERNAL))
    with pytest.raises(BadInput, match=cause):
        resume(store, run, budget=7, candidates=list(map(Written.of, [CROP, *bad])))
    assert report(store, run.run) == run
    assert resume(store, run).stop_reason == "awaiting_candidates"


def test_a_candidate_that_holds_train_answers_is_flagged(store, one_turn):
    items = [item | {"answer": f"code{number:04}"} for number, item in enumerate(dot_items())]
    run = search(store, one_turn(**EXTERNAL), task=task_from_items(items))
    crib = {"name": "crib", "guidance": " or ".join(current_brief(store, run.run).golds)}
    run = resume(store, run, candidates=[Written.of(crib)], finish=True)
    assert any(note.startswith("crib holds the answers of 6 train items") for note in run.notes)


def test_a_python_function_is_the_proposer(provider, one_turn, tmp_path):
    one_turn(search={"rounds": 3})
    briefs = []

    def propose(brief):
        briefs.append(brief)
        return [CROP, ss.Strategy(name="broken", opening="1 / 0")] if brief.round == 1 else None

    options = {"config": tmp_path / "config.toml", "budget": 5, "out": tmp_path / "out", "hints": ["Look closely."]}
    run = ss.search(write_items(tmp_path / "dots"), proposer=propose, **options)
    assert (run.status, run.winner.name, run.test.verdict, run.candidates) == ("finished", "crop", "better", 1)
    assert len(briefs) == 2 and "ZeroDivisionError" in briefs[1].text and "Look closely." in briefs[0].text
    assert any("cannot check what it read" in note for note in run.notes)
    assert not any(map(is_proposer, provider.calls))
    assert runs.get(Store(), run.run).spec["origin"]["name_or_path"] == str(tmp_path / "dots" / "items.jsonl")


@pytest.mark.slow
def test_the_whole_loop_through_the_commands(provider, one_turn, tmp_path):
    one_turn()
    cli, items = Cli(tmp_path, provider.env), write_items(tmp_path / "dots")
    skill = Path(cli.json("skill", "install")["skill"])
    assert validate(skill.parent) == []
    run = cli.json(
        "search", "--task", items, "--config", "config.toml", "--budget", 5, "--proposer", "external", code=3
    )
    assert (run["status"], run["stop_reason"]) == ("stopped", "awaiting_candidates")
    assert not (tmp_path / "strategies").exists()

    brief = cli.json("brief", run["run"], "--out", "brief")
    links = re.findall(r"!\[\]\((.+)\)", Path(brief["brief"]).read_text())
    assert (brief["round"], brief["wanted"]) == (1, 2)
    assert links and all((tmp_path / "brief" / link).is_file() for link in links)

    (tmp_path / "crop.json").write_text(json.dumps(CROP))
    (tmp_path / "bad.json").write_text("{")
    (item,) = cli.json("try", run["run"], "crop.json", "--items", 1, "--out", "shown")["items"]
    assert (item["score"], Path(item["images"][0]).parent) == (1, tmp_path / "shown")
    assert "bad.json" in cli("resume", run["run"], "--strategy", "crop.json", "bad.json", code=2).stderr
    run = cli.json("resume", run["run"], "--strategy", "crop.json", "--finish")
    assert (run["stop_reason"], run["winner"]["name"], run["test"]["verdict"]) == (None, "crop", "better")
    assert run["spent_usd"] == float(provider.spent)


def test_a_candidate_may_extend_one_that_is_handed_in_with_it(store, one_turn):
    child = {"name": "child", "extends": "crop", "guidance": "Look harder."}
    run = resume(store, search(store, one_turn(**EXTERNAL)), candidates=[Written.of(CROP), Written.of(child)])
    row = Journal(store, run.run).candidate_row("child")
    assert (row.parent, row.strategy["opening"]) == ("crop", CROP["opening"])
