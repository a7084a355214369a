"""Failures, winners that code answers, a wanted accuracy and cascades, through the command."""

import json
import random
import re
from decimal import Decimal

import pytest

from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.summary import report
from strategy_search.running.driver import drive
from strategy_search.running.preparing import prepare_search
from strategy_search.running.resuming import requeue
from strategy_search.running.run import Callables
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.crashes import outcome_of
from tests.support.scenario import COLOURS, Cli, dot_items

READ_THE_DOT = (
    "r, g, b = trim(image_1, 0).getpixel((2, 2))\n"
    "hue = 'yellow' if r > 99 < g else 'red' if r > 99 else 'green' if g > 99 else 'blue'\n"
)
UNSURE_OF_SOME = READ_THE_DOT + (
    "number = int(question.split('#')[1])\n"
    "final_answer('red' if number % 8 == 1 else hue, 0.3 + number / 1000 + 0.5 * (number % 8 != 1))"
)


def luck(*key):
    return random.Random(repr(key)).random()


def number_in(call):
    return int(re.search(r"#(\d+)", call.text)[1])


def reply(call, is_right):
    return f"<answer>{list(COLOURS)[(number_in(call) + (not is_right)) % len(COLOURS)]}</answer>"


@pytest.fixture
def command(provider, tmp_path):
    """Runs a command on numbered dots. A search has one round, whose only candidate is `mine`."""

    def run(name, mine, *options, items=140, writes_code=False, **search):
        rows = []
        for number, item in enumerate(dot_items(items)):
            item["images"][0].save(tmp_path / f"{number}.png")
            rows.append(item | {"images": [f"{number}.png"], "question": f"What colour is dot #{number}"})
        (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
        (tmp_path / "mine.json").write_text(json.dumps({"name": "mine"} | mine))
        sections = {"generator": None, "reasoner": {"writes_code": writes_code}, "proposer": {"kind": "external"}}
        search = {"rounds": 1, "train": 16, "dev": 32, "free_first": False} | search
        config = provider.write_config(tmp_path / "config.toml", "openai", search=search, **sections)
        options = name, "--task", "items.jsonl", "--config", config, "--budget", 100, *options
        if name == "eval" or "--dry-run" in options:
            return cli.json(*options, "--strategy", "mine.json")
        return cli.json("resume", cli.json(*options, code=3)["run"], "--strategy", "mine.json")

    run.cli = cli = Cli(tmp_path, provider.env)
    return run


def turned_down_where_it_would_miss(provider, fault="rejected", share=0.35, since=0):
    provider.respond = lambda call: reply(call, "Mine." in call.system or luck("baseline", number_in(call)) < 0.7)
    provider.fault = lambda call: fault if "Mine." in call.system and luck(number_in(call), since) < share else None


def test_a_candidate_that_is_turned_down_where_it_would_miss_is_not_called_better(provider, command):
    turned_down_where_it_would_miss(provider)
    run = command("search", {"guidance": "Mine."})
    mine = next(line for line in run["leaderboard"] if line["name"] == "mine")
    assert mine["merit"] < 0.85 and run["test"]["verdict"] != "better"

    run = command("eval", {"guidance": "Mine."}, "--strategy", "no-strategy", "--split", "all")
    first, mine = run["evaluation"]["strategies"]
    answered = sum(luck(number, 0) >= 0.35 for number in range(140))
    assert (mine["score"], mine["items"], mine["verdict"]) == (pytest.approx(answered / 140), 140, "unproven")
    assert mine["gain"] == pytest.approx(mine["score"] - first["score"])
    assert command.cli.json("results", run["run"])["totals"]["score"] == pytest.approx(mine["score"])


def test_the_test_counts_what_is_turned_down_for_the_winner_alone(provider, command):
    provider.respond = lambda call: reply(call, "Mine." in call.system or number_in(call) % 2)
    tested = set()
    provider.fault = lambda call: "rejected" if "Mine." in call.system and number_in(call) in tested else None
    splits = command("search", {"guidance": "Mine."}, test=60)
    rows = command.cli.json("results", splits["run"])["items"]
    tested.update(number for row in rows if (number := int(row["id"][4:])) % 2)
    test = command("search", {"guidance": "Mine. "}, test=60)["test"]
    assert (test["items"], test["verdict"]) == (60, "unproven")
    assert test["winner"] == pytest.approx(1 - len(tested) / 60)


def test_an_outage_that_hits_only_the_baseline_proves_nothing(provider, command):
    provider.respond = lambda call: reply(call, True)
    provider.fault = lambda call: "server_error" if "Mine." not in call.system and number_in(call) % 6 == 0 else None
    run = command("eval", {"guidance": "Mine."}, "--strategy", "no-strategy", "--split", "all", items=60)
    mine = run["evaluation"]["strategies"][1]
    assert (mine["gain"], mine["verdict"]) == (pytest.approx(1 / 6), "unproven")
    assert command.cli.json("compare", f"{run['run']}:no-strategy", run["run"])["verdict"] == "unproven"


def test_code_that_wins_by_far_is_tested_on_everything_for_few_calls(provider, command):
    provider.respond = lambda call: reply(call, luck(number_in(call)) < 0.2)
    run = command("search", {"opening": READ_THE_DOT + "final_answer(hue)"}, rounds=4, writes_code=True)
    test = run["test"]
    assert (run["status"], test["verdict"], test["winner"], test["code_share"]) == ("finished", "better", 1, 1)
    assert (test["items"], test["winner_items"], test["accepted"]) == (20, run["plan"]["test"], None)
    assert test["winner_items"] > 40 and len(provider.calls) < 70
    assert "Code answered every item" in run["conclusion"]


def test_a_threshold_is_fixed_before_the_test_and_exported(provider, command, tmp_path):
    provider.respond = lambda call: reply(call, False)
    run = command("search", {"opening": UNSURE_OF_SOME}, "--accuracy", 0.9, "--out", "recipe")
    accepted, items = run["test"]["accepted"], run["test"]["winner_items"]
    assert accepted["accuracy"] >= 0.95 > run["test"]["winner"] and accepted["share"] == accepted["items"] / items > 0.7
    assert (accepted["wanted"], accepted["shown"], accepted["items_needed"]) == (0.9, True, 29)
    assert json.loads((tmp_path / "recipe/strategy.json").read_text())["acceptance"]["threshold"] >= 0.5
    assert "which shows the wanted 90%" in run["conclusion"]
    assert "Accepted share against accuracy" in (tmp_path / "recipe/report.html").read_text()
    again = command("eval", {}, "--strategy", "recipe")["evaluation"]["strategies"]
    assert (again[0]["accepted"]["accuracy"], again[1]["accepted"]) == (accepted["accuracy"], None)


def test_too_few_items_for_the_wanted_accuracy_are_named_before_any_call(provider, command):
    said = json.dumps(command("search", {}, "--accuracy", 0.98, "--dry-run"))
    assert "takes 149 accepted test items" in said and "cannot show 98%" in said and not provider.calls


@pytest.mark.parametrize("writes_code", [False, True])
def test_a_cascade_is_found_and_sends_the_dear_strategys_own_requests(provider, command, writes_code):
    provider.respond = lambda call: reply(call, number_in(call) % 20)
    learning = "hue = recognise({'r': r, 'g': g, 'b': b}).answer\nnumber ="
    learner = {"opening": UNSURE_OF_SOME.replace("number =", learning), "toolkits": ["edit", "learn"]}
    run = command("search", learner if writes_code else {"opening": UNSURE_OF_SOME}, writes_code=writes_code)
    assert run["winner"]["name"] == "mine-else-baseline"
    assert run["test"]["code_share"] >= 0.8 and run["test"]["winner"] >= run["test"]["baseline"]
    asked = [(number_in(call), bool(call.system)) for call in provider.calls]
    assert len(asked) == len(set(asked))


@pytest.mark.parametrize("last_round", [0, 1])
def test_a_search_that_its_proposer_ended_resumes_to_the_same_cascade(
    provider, one_turn, store, monkeypatch, last_round
):
    provider.respond = lambda call: reply(call, number_in(call) % 20)
    config = one_turn(search={"rounds": 3, "train": 16, "dev": 24, "test": 6}).with_options(accuracy=0.9)
    task = task_from_items([one | {"question": f"Which colour is #{at}"} for at, one in enumerate(dot_items(64))])
    mine, record_wave = Strategy(name="mine", opening=UNSURE_OF_SOME), Journal.record_wave
    callables = Callables(proposer=lambda brief: [{"name": "told", "guidance": "Look."}] * (brief.round <= last_round))

    def searched():
        run_id = prepare_search(task, config, budget=Decimal(9), strategies=[mine]).save(store)
        drive(store, run_id, callables=callables)
        while (run := report(store, run_id)).message == "killed":
            requeue(store, run_id, config=config.model_copy(update={"search": without_the_flag}))
            drive(store, run_id, callables=callables)
        return run

    def killed_after(journal, wave):
        record_wave(journal, wave)
        raise RunStopped("killed")

    without_the_flag, whole = config.search.model_copy(update={"accuracy": None}), searched()
    monkeypatch.setattr(Journal, "record_wave", killed_after)
    resumed = searched()
    assert whole.winner.name.startswith("mine-else-") and sorted(resumed.notes) == sorted(whole.notes)
    assert outcome_of(resumed.model_dump())[0] == outcome_of(whole.model_dump())[0]
    # The test pays for as many of a cascade's episodes as of the baseline's, so as much is kept for them.
    forecast = whole.plan.forecast.corrected(store, whole.run)
    assert forecast.leader > forecast.baseline * Decimal("0.9")
