"""Searches and evaluations with `[search] batch = true`, through the real SDKs."""

import asyncio
import threading
from collections import Counter
from contextlib import closing
from decimal import Decimal
from itertools import count, product

import pytest

from strategy_search import evaluate, resume
from strategy_search.budget import jobs
from strategy_search.budget.ledger import RunLedger
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Trial
from strategy_search.reports.summary import report
from strategy_search.running.batching import WaitingRoom, tend, tend_served
from strategy_search.running.driver import DriverOptions, drive
from strategy_search.running.preparing import prepare_evaluation, prepare_search
from strategy_search.running.resuming import requeue
from strategy_search.running.runner import Runner
from strategy_search.running.scorer import Scorer
from strategy_search.spec import RunSpec
from strategy_search.storage import batches, runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.tasks import task_from_items
from tests.support.crashes import wait_for
from tests.support.provider import Provider
from tests.support.runs import config_for, paid_twice
from tests.support.scenario import WINNER, dot_items, is_proposer, respond

pytestmark = pytest.mark.slow

MAKERS = ("gemini", "openai", "anthropic")
PLAIN = Strategy(name="plain", toolkits=())
DRAWING = Strategy(name="drawing", opening="display(generate_image('Enlarge the dot.', image_1))")
DETACHED = DriverOptions(detach=True)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("strategy_search.budget.jobs.FIRST_POLL_SECONDS", 0.01)
    monkeypatch.setattr("strategy_search.budget.jobs.LONGEST_POLL_SECONDS", 0.05)
    monkeypatch.setattr("strategy_search.budget.jobs.LISTED_WITHIN_SECONDS", 0.1)
    monkeypatch.setattr("strategy_search.running.batching.TICK_SECONDS", 0.01)
    monkeypatch.setattr("strategy_search.running.driver._POLL_SECONDS", 0.02)


@pytest.fixture
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def batched(provider, tmp_path, monkeypatch):
    def config(wire="openai", search=None, **sections):
        if wire == "openai":
            sections.setdefault("generator", {"model": "gpt-image-2.5-sunburst"})
        return config_for(provider, tmp_path, monkeypatch, wire, {"batch": True} | (search or {}), **sections)

    return config


def evaluation(store, config, *strategies, items=8, budget="100", **fields):
    task = task_from_items(dot_items())
    prepared = prepare_evaluation(task, config, strategies or [PLAIN], budget=Decimal(budget), which="all", limit=items)
    return prepared.save(store, **fields)


def driven(store, run_id, driving=None):
    drive(store, run_id, driving)
    return report(store, run_id)


def resumed(store, run_id, driving=None, **options):
    requeue(store, run_id, **options)
    return driven(store, run_id, driving)


def in_turn(*values):
    values = iter(values)
    return lambda _: next(values, None)


def assert_true_books(run, provider):
    assert (run.spent_usd, run.unconfirmed_usd, run.reserved_usd) == (provider.spent, 0, 0)
    assert provider.batches.submitted_twice() == paid_twice(provider) == []


def test_a_search_that_parks_at_every_wait_finds_the_winner_and_its_books_are_the_meter(store, provider, batched):
    config = batched("gemini", {"concurrency": 4, "test": 8})
    run_id = prepare_search(task_from_items(dot_items()), config, budget=Decimal(10)).save(store)
    ready = set()
    provider.batches.is_ready = ready.__contains__
    run = driven(store, run_id, DETACHED)
    while run.stop_reason == "awaiting_batch":
        assert not ready.issuperset(provider.batches.jobs), "it parked with nothing to wait for"
        ready.update(provider.batches.jobs)
        wait_for(lambda: all(job.state == "completed" for job in ready))
        run = resumed(store, run_id, DETACHED)

    assert (run.status, run.winner.name, run.test.winner) == ("finished", WINNER, 1)
    assert_true_books(run, provider)
    assert max(len(job.requests) for job in provider.batches.jobs) > 4
    assert provider.batches.files == {}
    assert all(call.flex for call in provider.calls if is_proposer(call) or len(call.messages) > 1)
    # Only the one picture that checks an opening is at the full price.
    assert [call.wants_picture for call in provider.calls if not (call.job or call.flex)] == [True]


@pytest.mark.parametrize(
    ("wire", "model", "has_flex"),
    [("gemini", "gemini-4-hydrogen", True), ("openai", "gpt-6.2-sol", False), ("anthropic", "claude-opus-5-5", False)],
)
def test_the_same_work_costs_half_and_scores_the_same(store, provider, batched, tmp_path, wire, model, has_flex):
    def outcome(home, batch):
        config = batched(wire, {"batch": batch}, reasoner={"model": model})
        run = driven(home, evaluation(home, config, Strategy(name="turns"), DRAWING, items=2))
        return run.spent_usd, [(one.score, one.cost_per_item_usd) for one in run.evaluation.strategies]

    half, scores = outcome(store, True)
    assert half == provider.spent
    assert {call.flex for call in provider.calls if len(call.messages) > 1} == {has_flex}
    with closing(Store(tmp_path / "elsewhere")) as elsewhere:
        assert outcome(elsewhere, False) == (2 * half, scores)
    assert set(Counter(call.digest for call in provider.calls).values()) == {2}


def test_a_parked_run_keeps_its_reservations_and_goes_on_from_its_jobs(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run = driven(store, evaluation(store, batched(), PLAIN, DRAWING, items=2), DETACHED)

    assert (run.status, run.stop_reason, run.spent_usd) == ("stopped", "awaiting_batch", 0)
    assert sorted((job.role, job.calls) for job in run.batches) == [("generator", 2), ("reasoner", 2)]
    assert run.reserved_usd == sum(job.reserved_usd for job in run.batches) > 0
    assert [job.id for job in resumed(store, run.run, DETACHED).batches] == [job.id for job in run.batches]

    # They count against a cap over all runs, too.
    other = evaluation(store, batched(search={"batch": False}), Strategy(name="other", guidance="Look."))
    assert driven(store, other, DriverOptions(caps=[Cap(run.reserved_usd, "day")])).stop_reason == "daily_cap"

    provider.batches.is_ready = lambda job: True
    run = resumed(store, run.run)
    assert (run.status, run.batches, len(provider.batches.jobs)) == ("finished", [], 2)
    assert_true_books(run, provider)


def test_a_wave_that_is_with_the_provider_counts_as_begun_after_a_resume(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run = driven(store, evaluation(store, batched(), items=2), DETACHED)
    row, journal = runs.get(store, run.run), Journal(store, run.run)
    ledger = RunLedger(store, row.id, ())

    async def begun():
        async with WaitingRoom(store, row, ledger) as room:
            scorer = Scorer(journal, RunSpec.model_validate(row.spec), Runner(None, ledger, 1, room), None)
            return [scorer.has_begun(Trial(name, item.id)) for name in ("plain", "other") for item in journal.items()]

    assert asyncio.run(begun()) == [True, True, False, False]


def test_a_wave_whose_reservations_pass_the_budget_goes_in_several_jobs(store, provider, batched):
    run = driven(store, evaluation(store, batched(), budget="0.05"))
    assert (run.status, [len(job.requests) for job in provider.batches.jobs]) == ("finished", [4, 4])
    assert any("has room for 4 at a time" in note for note in run.notes)


def test_a_short_budget_is_never_passed(store, provider, batched):
    committed = []
    provider.batches.before_reply = lambda _: committed.append((now := total_spend(store)).spent_usd + now.reserved_usd)
    run = driven(store, evaluation(store, batched(), DRAWING, items=4, budget="0.07"))

    assert (run.stop_reason, run.reserved_usd) == ("budget", 0)
    assert provider.spent <= max(committed) <= Decimal("0.07")
    run = resumed(store, run.run, budget=Decimal(5))
    assert run.status == "finished"
    assert_true_books(run, provider)


@pytest.mark.parametrize(
    ("wire", "fault"),
    [
        *product(MAKERS, ["failed", "crowded", "expired"]),
        *product(["openai"], ["server_error", "unconfirmed", "line_lost", "expired_line_lost", "file_late"]),
    ],
)
def test_a_job_that_goes_wrong_is_settled_truly_and_made_up_for(store, provider, batched, wire, fault):
    provider.batches.fault = in_turn(fault)
    run = driven(store, evaluation(store, batched(wire)))

    assert (run.status, run.evaluation.items, run.episodes.errored) == ("finished", 8, 0)
    assert all(call.job for call in provider.calls)
    if fault.endswith("line_lost") or (wire, fault) == ("gemini", "expired"):
        assert run.spent_usd - run.unconfirmed_usd < provider.spent < run.spent_usd
        assert any("count as spent" in note for note in run.notes)
    else:
        assert_true_books(run, provider)
    if fault == "crowded":
        assert len(provider.batches.jobs[-1].requests) == 4


@pytest.mark.parametrize("wire", MAKERS)
def test_a_request_that_jobs_keep_failing_or_turn_down_is_sent_directly(store, provider, batched, wire):
    def fault(call):
        failing = dict(zip((first.digest for first in provider.calls), ("server_error", "rejected"), strict=False))
        return failing.get(call.digest) if call.job else None

    provider.fault = fault
    run = driven(store, evaluation(store, batched(wire)))

    assert (run.status, run.episodes.errored) == ("finished", 0)
    assert [len(job.requests) for job in provider.batches.jobs] == [8, 1]
    assert sum(call.job is None for call in provider.calls) == 2
    assert_true_books(run, provider)


@pytest.mark.parametrize(("wire", "model"), [("openai", "gpt-6.2-sol"), ("gemini", "gemini-4-hydrogen")])
def test_a_model_whose_jobs_keep_failing_is_called_otherwise_only_after_a_stop(store, provider, batched, wire, model):
    provider.batches.fault = lambda job: "failed"
    run = driven(store, evaluation(store, batched(wire, reasoner={"model": model})))
    assert (run.stop_reason, run.spent_usd, len(provider.batches.jobs)) == ("provider", 0, 3)
    assert "The job failed" in run.message

    run = resumed(store, run.run)
    assert (run.status, len(provider.batches.jobs)) == ("finished", 3)
    assert_true_books(run, provider)


def test_spent_credit_stops_the_run_and_frees_the_reservations(store, provider, batched):
    provider.batches.fault = in_turn("no_credit")
    run = driven(store, evaluation(store, batched()))
    assert (run.stop_reason, run.spent_usd, run.reserved_usd) == ("provider", 0, 0)
    assert resumed(store, run.run).status == "finished"


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("wire", "moment"),
    [*product(MAKERS, ["job_id", "file"]), *product(["openai"], ["reserved", "sent_at", "third_result", "end"])],
)
def test_a_death_at_each_step_neither_loses_a_job_nor_submits_it_twice(
    store, provider, batched, monkeypatch, wire, moment
):
    """The driver dies in place of a write, or just after the one that comes before the provider is asked."""
    change, complete, results = batches.change, jobs.calls.complete, count(1)

    def die(*_, **__):
        raise Killed

    def dying_change(store, job, *unanswered, **fields):
        if (moment, True) in {
            ("reserved", "sent_at" in fields),
            ("end", "ended_at" in fields),
            *((name, name in fields) for name in ("job_id", "file")),
        }:
            die()
        change(store, job, *unanswered, **fields)
        if moment == "sent_at" in fields:
            die()

    async def attend(room, *arguments, attend=WaitingRoom._attend):
        try:
            await attend(room, *arguments)
        except Killed:
            room._ledger.stop(RuntimeError("killed"))

    with monkeypatch.context() as dying:
        dying.setattr(WaitingRoom, "_attend", attend)
        dying.setattr(batches, "change", dying_change)
        if moment == "third_result":
            dying.setattr(jobs.calls, "complete", lambda *given: die() if next(results) == 3 else complete(*given))
        run = driven(store, evaluation(store, batched(wire), items=4))
    assert run.status == "failed"
    # Jobs of the same size, so that the right one has to be found on a later page.
    for number in range(2):
        driven(
            store, evaluation(store, batched(wire), Strategy(name="other", toolkits=(), guidance=f"{number}"), items=4)
        )

    assert resumed(store, run.run).status == "finished"
    assert (len(provider.batches.jobs), provider.batches.files) == (3, {})
    assert_true_books(total_spend(store), provider)


@pytest.mark.parametrize("wire", MAKERS)
def test_cancelling_keeps_what_has_finished(store, provider, batched, wire):
    provider.batches.is_ready = lambda job: False
    run = driven(store, evaluation(store, batched(wire), PLAIN, DRAWING, items=2), DETACHED)
    text, pictures = sorted(provider.batches.jobs, key=lambda job: "image" in job.model or "banana" in job.model)
    provider.batches.is_ready = lambda job: job is pictures
    wait_for(lambda: pictures.state == "completed")

    runs.cancel(store, run.run)
    tend(store, run.run, seconds=20)
    run = report(store, run.run)
    assert (run.status, run.batches, text.state, pictures.state) == ("cancelled", [], "cancelled", "completed")
    assert run.spent_usd - run.unconfirmed_usd <= provider.spent <= run.spent_usd
    assert bool(run.unconfirmed_usd) == (wire == "gemini")

    provider.batches.is_ready = lambda job: True
    assert resumed(store, run.run).status == "finished"
    assert len(paid_twice(provider)) == (1 if wire == "gemini" else 0)


def test_a_waiting_driver_withdraws_its_jobs_when_cancelled_but_not_when_interrupted(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run_id, driving = evaluation(store, batched()), DriverOptions()
    provider.batches.before_reply = lambda step: step == "status" and driving.interrupt.set()
    assert (driven(store, run_id, driving).stop_reason, provider.batches.jobs[0].is_cancelling) == (
        "interrupted",
        False,
    )

    requeue(store, run_id)
    (driver := threading.Thread(target=drive, args=(store, run_id))).start()
    wait_for(lambda: runs.get(store, run_id).status == "running")
    runs.cancel(store, run_id)
    driver.join()
    assert (report(store, run_id).status, provider.batches.jobs[0].is_cancelling) == ("cancelled", True)


def test_the_service_takes_a_parked_run_up_again_once_a_job_has_ended(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run_id, driving = evaluation(store, batched(), served=True), DriverOptions(is_service=True)
    assert driven(store, run_id, driving).stop_reason == "awaiting_batch"
    tend_served(store)
    assert report(store, run_id).stop_reason == "awaiting_batch"

    provider.batches.is_ready = lambda job: True
    wait_for(lambda: tend_served(store) or report(store, run_id).status == "queued", 20)
    assert driven(store, run_id, driving).status == "finished"


def test_a_job_that_the_provider_does_not_know_is_written_off_only_by_cancelling(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run = driven(store, evaluation(store, batched()), DETACHED)
    provider.batches.jobs.clear()
    stopped = resumed(store, run.run)
    assert (stopped.stop_reason, stopped.reserved_usd) == ("provider", run.reserved_usd)
    assert "does not have the batch job job0" in stopped.message

    runs.cancel(store, run.run)
    tend(store, run.run)
    assert report(store, run.run).unconfirmed_usd == run.reserved_usd


def test_an_episode_that_never_repeats_itself_stops_waiting(store, provider, batched):
    restless = Strategy(name="restless", opening="import os\nprint(os.urandom(8).hex())", max_turns=1)
    run = driven(store, evaluation(store, batched(), restless, items=3))

    assert (run.status, len(provider.batches.jobs), len(provider.calls)) == ("finished", 1, 6)
    assert any("did not repeat themselves" in note for note in run.notes)


@pytest.mark.parametrize("fault", ["throttle", "unknown_model"])
def test_calls_that_flex_sheds_wait_for_a_batch(store, provider, batched, fault):
    provider.fault = lambda call: fault if call.flex else None
    run = driven(store, evaluation(store, batched(), Strategy(name="turns"), items=3))

    assert (run.status, run.episodes.errored) == ("finished", 0)
    assert [bool(call.job) for call in provider.calls if call.billed] == [True] * 6
    assert_true_books(run, provider)


def test_an_episode_reaches_its_cap_where_direct_calls_would(store, provider, batched):
    greedy = Strategy(name="greedy", opening="for n in range(9): generate_image(f'Draw {n}.', image_1)")
    for batch in (True, False):
        run = driven(
            store, evaluation(store, batched(search={"batch": batch, "max_episode_usd": 0.25}), greedy, items=1)
        )
        assert any("max_episode_usd" in note for note in run.notes)
        assert [bool(call.job) for call in provider.calls] == [True] * 3


def test_a_budget_cannot_be_lowered_past_what_open_jobs_hold(store, provider, batched):
    provider.batches.is_ready = lambda job: False
    run = driven(store, evaluation(store, batched()), DETACHED)
    with pytest.raises(BadInput, match="reserved for batches"):
        requeue(store, run.run, budget=run.reserved_usd / 2)


def test_a_provider_with_no_batch_api_is_refused_or_noted(provider, batched):
    task = task_from_items(dot_items())
    with pytest.raises(BadInput, match="no model of this run has a batch API"):
        prepare_search(task, batched("vertex"))
    mixed = prepare_search(task, batched(generator=provider.section("azure", "generator")))
    assert any("gpt-image-2.5-sunburst has no batches through azure" in note for note in mixed.notes)


def test_a_plan_gives_both_prices(batched):
    task = task_from_items(dot_items())
    by_batch, direct = (prepare_evaluation(task, batched(search={"batch": on}), [DRAWING]).plan for on in (True, False))
    assert by_batch.estimated_usd == by_batch.batch_usd == direct.batch_usd == direct.estimated_usd / 2
    assert by_batch.direct_usd == direct.direct_usd == direct.estimated_usd


def test_the_python_functions_can_leave_a_run_to_wait(provider, batched, tmp_path):
    batched()
    provider.batches.is_ready = lambda job: False
    with pytest.warns(UserWarning, match="waiting for a batch job"):
        run = evaluate(dot_items(4), [PLAIN], config=tmp_path / "config.toml", budget=1, split="all", detach=True)
    provider.batches.is_ready = lambda job: True
    assert (run.stop_reason, resume(run.run).status) == ("awaiting_batch", "finished")
