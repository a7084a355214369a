"""The queue is the runs table: a served run that is `queued` gets a thread as soon as a place is free."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from strategy_search import launch
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.running.batching import tend_served
from strategy_search.service.settings import Settings
from strategy_search.service.uploads import Uploads
from strategy_search.service.waiting import wake_from_caps
from strategy_search.storage import browsing, runs
from strategy_search.storage.store import Store

_POLL_SECONDS = 0.5
CHECK_SECONDS = 10
"""Between looks at Ray's nodes, at dead drivers and at the runs that wait for a cap."""
SWEEP_SECONDS = 300

log = logging.getLogger(__name__)


@contextmanager
def working_the_queue(
    store: Store, settings: Settings, stopping: threading.Event, ray_is_alive: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """On leaving, the jobs record their calls in flight and go back in the queue for the next start.

    If Ray dies, `stopping` is set and leaving raises `RunStopped`.
    """
    _review(store, settings, caps_may_have_changed=True)
    with ThreadPoolExecutor(2, "dispatcher") as threads:
        threads.submit(_tend_batches, store, stopping)
        dispatcher = threads.submit(_dispatch, store, settings, stopping, ray_is_alive)
        try:
            yield
        finally:
            stopping.set()
    dispatcher.result()


def _review(store: Store, settings: Settings, caps_may_have_changed: bool = False) -> None:
    """Queue the runs that can go on, and stop those whose profile is withdrawn."""
    runs.notice_dead_drivers(store)
    wake_from_caps(store, caps_may_have_changed)
    for run_id in browsing.queued(store):
        if (profile := runs.get(store, run_id).profile) is not None and profile not in settings.profiles:
            runs.end(store, run_id, "stopped", settings.withdrawal(profile), "input")


def _dispatch(store: Store, settings: Settings, stopping: threading.Event, ray_is_alive: Callable[[], bool]) -> None:
    jobs: dict[str, threading.Thread] = {}
    uploads = Uploads(store.home, settings.max_upload_bytes)
    checks, sweeps = _every(CHECK_SECONDS), _every(SWEEP_SECONDS)
    try:
        while not stopping.wait(_POLL_SECONDS):
            if next(sweeps):
                with suppress(OSError):
                    uploads.sweep()
            is_check = next(checks)
            jobs = {run_id: thread for run_id, thread in jobs.items() if thread.is_alive()}
            waiting = [run_id for run_id in _waiting(store, settings, is_check) if run_id not in jobs]
            starting = waiting[: settings.jobs - len(jobs)]
            if (is_check or starting) and not ray_is_alive():
                raise RunStopped("Ray has died. The jobs are back in the queue, and carry on at the next start")
            for run_id in starting:
                job = (store, settings, run_id, stopping, ray_is_alive)
                jobs[run_id] = threading.Thread(target=_work, args=job, name=run_id)
                jobs[run_id].start()
    finally:
        stopping.set()
        for thread in jobs.values():
            thread.join()


def _tend_batches(store: Store, stopping: threading.Event) -> None:
    """Apart from the dispatcher, since a batch's results may take minutes to download."""
    while not stopping.wait(2 * _POLL_SECONDS):
        try:
            tend_served(store)
        except Exception:
            log.exception("the batches cannot be tended")
            stopping.wait(CHECK_SECONDS)


def _every(seconds: float) -> Iterator[bool]:
    """True at first, and then whenever that long has passed."""
    due = time.monotonic()
    while True:
        if is_due := time.monotonic() >= due:
            due = time.monotonic() + seconds
        yield is_due


def _waiting(store: Store, settings: Settings, review: bool) -> list[str]:
    try:
        if review:
            _review(store, settings)
        return list(browsing.queued(store))
    except Exception:
        log.exception("the queue cannot be read")
        return []


def _work(
    store: Store, settings: Settings, run_id: str, stopping: threading.Event, ray_is_alive: Callable[[], bool]
) -> None:
    log.info("run %s started", run_id)
    try:
        launch.carry_out(store, run_id, settings.driving(stopping))
    except (BadInput, RunStopped) as error:
        log.warning("run %s: %s", run_id, error)
        # A full disk leaves the run queued, and trying again at once would only fill the log.
        stopping.wait(5)
    if runs.get(store, run_id).status in ("stopped", "failed") and not ray_is_alive():
        runs.end(store, run_id, "queued", "Ray died")
    run = runs.get(store, run_id)
    log.info("run %s is %s%s", run_id, run.status, f": {run.message}" if run.message else "")
