import os
import threading
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from strategy_search.kernel.errors import RunStopped
from strategy_search.service import jobs
from strategy_search.service.jobs import working_the_queue
from strategy_search.service.waiting import wake_from_caps
from strategy_search.storage import browsing, runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import now
from tests.support.runs import hold_until_a_run_stops
from tests.support.service import submit_dots, wait_for

pytestmark = pytest.mark.slow


def test_a_cap_holds_across_jobs_that_run_side_by_side_up_to_the_limit(api, store, settings, provider, tmp_path):
    ids = [submit_dots(api, tmp_path, seed=seed) for seed in range(3)]
    running = []
    provider.latency, provider.hold = 0.1, lambda call: 2 not in running

    def all_ended():
        counts = browsing.status_counts(store)
        running.append(counts["running"])
        return not counts["running"] + counts["queued"]

    cap = Cap(Decimal("0.35"), "month")
    with working_the_queue(store, replace(settings, jobs=2, caps=[Cap(Decimal(9), "day"), cap]), threading.Event()):
        wait_for(all_ended)
    assert max(running) == 2
    assert cap.usd / 10 < provider.spent <= cap.usd
    assert all("a month over all runs" in runs.get(store, run_id).message for run_id in ids)
    assert [Decimal(str(use["spent_usd"])) for use in api.get("/api/caps").json()] == [provider.spent] * 2


def test_stopping_puts_a_job_back_in_the_queue_with_every_call_recorded(
    api, store, settings, provider, tmp_path, monkeypatch
):
    run_id = submit_dots(api, tmp_path)
    hold_until_a_run_stops(provider, monkeypatch)
    with working_the_queue(store, settings, threading.Event()):
        wait_for(lambda: provider.in_flight)
    run = api.get(f"/api/runs/{run_id}").json()
    assert (run["status"], run["unconfirmed_usd"]) == ("queued", 0)
    assert run["spent_usd"] == pytest.approx(float(provider.spent))


def test_a_dead_ray_ends_the_service_and_its_jobs_stay_queued(api, store, settings, tmp_path, monkeypatch):
    ids, dead, stopping = [submit_dots(api, tmp_path) for _ in range(2)], threading.Event(), threading.Event()

    def carry_out(store, run_id, driving):
        dead.set()
        runs.end(store, run_id, "stopped", "a Ray worker died")

    monkeypatch.setattr(jobs.launch, "carry_out", carry_out)
    working = working_the_queue(store, replace(settings, jobs=1), stopping, lambda: not dead.is_set())
    with pytest.raises(RunStopped, match="Ray has died"), working:
        assert stopping.wait(60)
    assert browsing.queued(store) == ids


def test_a_withdrawn_profiles_jobs_stop_and_old_uploads_go_but_their_runs_stay(api, store, settings, tmp_path):
    run_id = submit_dots(api, tmp_path)
    (old,) = (store.home / "uploads").iterdir()
    os.utime(old, (0, 0))
    with working_the_queue(store, replace(settings, profiles={"other": settings.profile(None)}), threading.Event()):
        wait_for(lambda: not old.exists())
    run, journal = runs.get(store, run_id), Journal(store, run_id)
    assert run.status == "stopped" and "no longer offered" in run.message
    assert journal.item(journal.items()[0].id).images


def test_an_idle_dispatcher_seldom_sweeps_or_asks_ray(store, settings, monkeypatch):
    seen = Counter()
    monkeypatch.setattr(jobs, "_POLL_SECONDS", 0.001)
    monkeypatch.setattr(jobs, "CHECK_SECONDS", 1000)
    monkeypatch.setattr(jobs.Uploads, "sweep", lambda _: seen.update(["sweep"]))
    monkeypatch.setattr(browsing, "queued", lambda _: seen.update(["poll"]) or [])
    with working_the_queue(store, settings, threading.Event(), lambda: seen.update(["ray"]) or True):
        wait_for(lambda: seen["poll"] > 20)
    assert (seen["sweep"], seen["ray"]) == (1, 1)


def test_a_capped_run_wakes_in_a_new_period_or_at_a_restart_unless_it_is_cancelled(api, store, tmp_path):
    today, yesterday, last_month, this_month, cancelled, out_of_budget = ids = [
        submit_dots(api, tmp_path) for _ in range(6)
    ]
    soon, long_ago = now() + timedelta(minutes=5), now() - timedelta(40)
    for run_id, reason, ended_at in [
        (today, "daily_cap", soon),
        (yesterday, "daily_cap", now() - timedelta(1)),
        (last_month, "monthly_cap", long_ago),
        (this_month, "monthly_cap", soon),
        (cancelled, "daily_cap", long_ago),
        (out_of_budget, "budget", long_ago),
    ]:
        runs.change(store, run_id, status="stopped", stop_reason=reason, ended_at=ended_at)
    assert api.post(f"/api/runs/{cancelled}/cancel").json()["status"] == "cancelled"
    wake_from_caps(store, caps_may_have_changed=False)
    assert browsing.queued(store) == [yesterday, last_month]
    wake_from_caps(store, caps_may_have_changed=True)
    assert browsing.queued(store) == ids[:4]


def test_a_run_of_the_command_line_is_left_alone(api, store, tmp_path):
    mine, theirs = (submit_dots(api, tmp_path) for _ in range(2))
    runs.change(store, theirs, served=False)
    assert browsing.queued(store) == [mine]
