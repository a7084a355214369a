"""What stops a run, what does not, and how it goes on."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from strategy_search.config import load_config
from strategy_search.export import build_export
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.reports.summary import newest, report
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.tasks import load_task, task_from_items
from tests.support.runs import paid_twice, resume, search
from tests.support.scenario import TINY, WINNER, dot_items, is_proposer, respond, write_items


def marked(count=40):
    """Each question says which split its item is in."""
    splits = ["train"] * 8 + ["dev"] * 8 + ["test"] * (count - 16)
    return [
        item | {"split": split, "question": f"{item['question']} [{split} {item['id']}]"}
        for item, split in zip(dot_items(count), splits, strict=True)
    ]


def test_an_outage_during_the_test_gives_no_verdict_however_often_the_run_is_resumed(store, provider, one_turn):
    def after_a_few_test_calls(call):
        return "unavailable" if sum("[test" in earlier.text for earlier in provider.calls[: call.number]) > 5 else None

    provider.fault = after_a_few_test_calls
    run = search(store, one_turn(search={"rounds": 1}), task=task_from_items(marked()))
    for _ in range(2):
        assert (run.status, run.stop_reason, run.test) == ("stopped", "provider", None)
        run = resume(store, run)
    assert "too few for a result" in run.message
    provider.fault = None
    assert resume(store, run).test.items == 14


def test_an_error_in_the_row_without_tools_drops_no_item(store, provider, configure):
    provider.fault = lambda call: "server_error" if not call.system and "[test dot-2" in call.text else None
    run = search(store, configure(generator=None, search=TINY | {"test": 24}), task=task_from_items(marked()))
    assert (run.test.items, run.episodes.errored) == (24, 10)
    assert run.test.plain is not None


def test_a_request_that_is_turned_down_is_its_items_error_and_is_not_sent_again(store, provider, one_turn):
    provider.fault = lambda call: (
        "rejected" if any(f"dot-{n}]" in call.text for n in (8, 9, 10, *range(20, 27))) else None
    )
    run = search(store, one_turn(search={"selection": "paper", "test": 24}), task=task_from_items(marked()))
    assert (run.status, run.winner.name, run.test.items) == ("finished", WINNER, 17)
    turned_down = [call.digest for call in provider.calls if call.fault]
    assert len(turned_down) == len(set(turned_down))


@pytest.mark.parametrize("fault", ["rejected", "overflow"])
def test_a_server_that_turns_down_everything_stops_the_run(store, provider, one_turn, fault):
    provider.fault = lambda call: fault
    run = search(store, one_turn())
    assert (run.stop_reason, run.candidates) == ("provider", 0)
    assert len(provider.calls) <= 6


def test_an_item_that_a_server_chokes_on_holds_up_one_wave_only(store, provider, one_turn):
    provider.fault = lambda call: "server_error" if "dot-9]" in call.text else None
    config = one_turn(search=TINY | {"dev": 8, "selection": "paper", "rounds": 4})
    run = search(store, config, task=task_from_items(marked()))
    assert (run.status, run.episodes.errored) == ("finished", 1 + 4 * 2)
    second_proposal = [call.number for call in provider.calls if is_proposer(call)][1]
    assert not any(call.fault for call in provider.calls[second_proposal:])


def test_a_budget_that_cannot_score_one_round_says_so_and_buys_no_candidates(store, provider, configure):
    run = search(store, configure(search={"candidates": 5}), budget="0.25")
    assert (run.status, run.stop_reason, run.candidates) == ("stopped", "budget", 0)
    assert any("cannot score one round" in note for note in run.plan.notes)
    assert not any(map(is_proposer, provider.calls))


def test_no_verdict_comes_before_each_of_the_first_candidates_has_had_an_episode(store, provider, one_turn):
    provider.thinking_tokens = 3900
    run = search(store, one_turn(search={"candidates": 5, "rounds": 1}), budget="0.5")
    assert (run.stop_reason, run.candidates, run.winner.final) == ("budget", 5, False)
    assert all(line.episodes for line in resume(store, run, budget=20).leaderboard)


def test_a_paper_run_goes_on_under_a_lower_budget(store, provider, one_turn):
    provider.fault = lambda call: "no_credit" if "round 3 of" in call.text else None
    stopped = search(store, one_turn(search={"selection": "paper", "rounds": 4}))
    provider.fault = None
    run = resume(store, stopped, budget=stopped.spent_usd + Decimal("0.3"))
    assert (run.status, run.winner.name, run.plan.effort < 1) == ("finished", WINNER, True)
    assert not paid_twice(provider)


def test_the_winner_leads_the_standings_that_hold_every_episode(store, provider, one_turn):
    provider.thinking_tokens = 3900
    run = search(store, one_turn(search={"selection": "paper", "rounds": 4}), budget="2.2")
    assert any("keep money" in note for note in run.notes)
    rows = Journal(store, run.run).candidates()
    assert run.winner.name == run.leaderboard[0].name
    assert {line.name: line.episodes for line in run.leaderboard} == {
        name: row.standing["episodes"] for name, row in rows.items()
    }


def test_a_fault_inside_a_proposer_is_a_stop_that_can_be_resumed(store, one_turn, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr("strategy_search.proposers.reflect._read", lambda reply: 1 / 0)
        run = search(store, one_turn(search=TINY))
    assert (run.status, run.stop_reason) == ("stopped", "proposer")
    assert "ZeroDivisionError" in run.message
    assert resume(store, run).winner.name == WINNER


@pytest.mark.parametrize("unreadable", ["Hmm, hard to say.", None])
def test_a_verdict_that_cannot_be_read_is_asked_for_again_and_never_kept_as_wrong(
    store, provider, one_turn, unreadable
):
    def judge_is_mute_at_first(call):
        if call.model != "gpt-6.2-sol":
            return respond(call) if is_proposer(call) else "<answer>a hue</answer>"
        return json.dumps({"verdict": "correct"}) if is_mended or not unreadable else unreadable

    is_mended = False
    provider.respond = judge_is_mute_at_first
    provider.fault = lambda call: "cut_off" if call.model == "gpt-6.2-sol" and not (is_mended or unreadable) else None
    task = task_from_items(marked(), metric="judge")
    run = search(store, one_turn(judge={"model": "gpt-6.2-sol"}, search=TINY | {"rounds": 1}), task=task)
    assert (run.stop_reason, run.episodes.search) == ("provider", 0)
    is_mended = True
    assert resume(store, run).test.baseline == 1


def test_a_metric_that_raises_has_its_own_reason(store, one_turn):
    run = search(store, one_turn(), task=task_from_items(dot_items(), metric="tests.support.scenario:always_raising"))
    assert (run.status, run.stop_reason) == ("stopped", "metric")


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["deleted", "emptied"])
def test_pictures_gone_from_the_home_come_back_from_the_originals_or_are_named(
    store, provider, one_turn, tmp_path, lose
):
    provider.fault = lambda call: "no_credit" if "round 2 of" in call.text else None
    run = search(store, one_turn(search=TINY), task=load_task(str(write_items(tmp_path / "dots"))))
    provider.fault, calls = None, len(provider.calls)
    lost = Journal(store, run.run).items()[3]
    original = (tmp_path / "dots" / f"{lost.id}.png").rename(tmp_path / "aside.png")
    lose(store.home / lost.files[0])
    with pytest.raises(BadInput, match=lost.files[0]):
        resume(store, run)
    assert (len(provider.calls), report(store, run.run)) == (calls, run)

    original.rename(tmp_path / "dots" / f"{lost.id}.png")
    assert resume(store, run).status == "finished"
    for path in (store.home / "images").iterdir():
        path.unlink()
    assert build_export(store, run.run).name == WINNER


def test_a_failing_provider_shows_in_a_running_runs_report(store, provider, one_turn):
    troubles = []

    def fault(call):
        troubles.append(newest(store)[0].trouble)
        return "unavailable" if call.number < 2 else None

    provider.fault = fault
    search(store, one_turn(search=TINY | {"rounds": 1, "concurrency": 1}))
    assert troubles[0] == troubles[-1] == ""
    assert "503" in troubles[2]


def test_a_run_that_died_with_a_full_disk_is_not_listed_as_running(store, one_turn, monkeypatch):
    run = search(store, one_turn(), budget=0)
    runs.change(store, run.run, status="running", stop_reason=None)

    def full(*_):
        raise RunStopped("cannot write", "disk")

    monkeypatch.setattr(runs, "end", full)
    assert [(one.status, one.stop_reason) for one in newest(store)] == [("stopped", "disk")]


def test_the_proposer_keeps_its_own_room_when_the_reasoner_sets_a_small_one(one_turn, tmp_path):
    assert one_turn(reasoner={"max_output_tokens": 4000}).proposer.max_output_tokens == 16_000
    assert one_turn(proposer={"max_output_tokens": 900}).proposer.max_output_tokens == 900
    assert load_config("local").judge.max_output_tokens == 192
