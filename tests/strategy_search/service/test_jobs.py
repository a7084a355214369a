import os
import threading
from dataclasses import replace
from decimal import Decimal

import pytest

from strategy_search.kernel.errors import RunStopped
from strategy_search.service import jobs
from strategy_search.service.jobs import working_the_queue
from strategy_search.storage import browsing, runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from tests.support.service import submit_dots, wait_for

pytestmark = pytest.mark.usefixtures("without_ray")


def test_a_cap_holds_across_jobs_that_run_side_by_side_up_to_the_limit(api, store, settings, provider, tmp_path):
    ids = [submit_dots(api, tmp_path, seed=seed) for seed in range(3)]
    provider.latency, running = 0.1, []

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


def test_stopping_puts_a_job_back_in_the_queue_with_every_call_recorded(api, store, settings, provider, tmp_path):
    run_id, provider.latency = submit_dots(api, tmp_path), 0.2
    with working_the_queue(store, settings, threading.Event()):
        wait_for(lambda: provider.in_flight)
    run = api.get(f"/api/runs/{run_id}").json()
    assert (run["status"], run["unconfirmed_usd"]) == ("queued", 0)
    assert run["spent_usd"] == pytest.approx(float(provider.spent))


def test_a_dead_ray_ends_the_service_and_its_jobs_stay_queued(api, store, settings, tmp_path, monkeypatch):
    ids, dead, stopping = [submit_dots(api, tmp_path) for _ in range(2)], threading.Event(), threading.Event()

    def drive(store, run_id, **_):
        dead.set()
        runs.end(store, run_id, "stopped", "a Ray worker died")

    monkeypatch.setattr(jobs, "drive", drive)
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


def test_a_run_of_the_command_line_is_left_alone(api, store, tmp_path):
    mine, theirs = (submit_dots(api, tmp_path) for _ in range(2))
    runs.change(store, theirs, served=False)
    assert browsing.queued(store) == [mine]
