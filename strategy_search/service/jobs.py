"""The queue is the runs table: a served run that is `queued` gets a thread as soon as a place is free."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from strategy_search import launch
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.service.settings import Settings
from strategy_search.service.uploads import Uploads
from strategy_search.storage import browsing, runs
from strategy_search.storage.store import Store

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


@contextmanager
def working_the_queue(
    store: Store, settings: Settings, stopping: threading.Event, ray_is_alive: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """On leaving, the jobs record their calls in flight and go back in the queue for the next start.

    If Ray dies, `stopping` is set and leaving raises `RunStopped`.
    """
    _stop_withdrawn(store, settings)
    with ThreadPoolExecutor(1, "dispatcher") as thread:
        dispatcher = thread.submit(_dispatch, store, settings, stopping, ray_is_alive)
        try:
            yield
        finally:
            stopping.set()
    dispatcher.result()


def _stop_withdrawn(store: Store, settings: Settings) -> None:
    runs.notice_dead_drivers(store)
    for run_id in browsing.queued(store):
        if (profile := runs.get(store, run_id).profile) is not None and profile not in settings.profiles:
            runs.end(store, run_id, "stopped", settings.withdrawal(profile), "input")


def _dispatch(store: Store, settings: Settings, stopping: threading.Event, ray_is_alive: Callable[[], bool]) -> None:
    jobs: dict[str, threading.Thread] = {}
    uploads = Uploads(store.home, settings.max_upload_bytes)
    try:
        while not stopping.wait(_POLL_SECONDS):
            if not ray_is_alive():
                raise RunStopped("Ray has died. The jobs are back in the queue, and carry on at the next start")
            with suppress(OSError):
                uploads.sweep()
            jobs = {run_id: thread for run_id, thread in jobs.items() if thread.is_alive()}
            for run_id in [run_id for run_id in _waiting(store) if run_id not in jobs][: settings.jobs - len(jobs)]:
                job = (store, settings, run_id, stopping, ray_is_alive)
                jobs[run_id] = threading.Thread(target=_work, args=job, name=run_id)
                jobs[run_id].start()
    finally:
        stopping.set()
        for thread in jobs.values():
            thread.join()


def _waiting(store: Store) -> list[str]:
    try:
        runs.notice_dead_drivers(store)
        return list(browsing.queued(store))
    except Exception:
        log.exception("the queue cannot be read")
        return []


def _work(
    store: Store, settings: Settings, run_id: str, stopping: threading.Event, ray_is_alive: Callable[[], bool]
) -> None:
    log.info("run %s started", run_id)
    try:
        launch.carry_out(store, run_id, settings.venue(stopping))
    except (BadInput, RunStopped) as error:
        log.warning("run %s: %s", run_id, error)
        # A full disk leaves the run queued, and trying again at once would only fill the log.
        stopping.wait(5)
    if runs.get(store, run_id).status in ("stopped", "failed") and not ray_is_alive():
        runs.end(store, run_id, "queued", "Ray died")
    run = runs.get(store, run_id)
    log.info("run %s is %s%s", run_id, run.status, f": {run.message}" if run.message else "")
