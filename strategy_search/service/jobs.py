"""The queue is the runs table: a served run that is `queued` gets a thread as soon as a place is free."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from strategy_search.executors.errors import BadInput, RunStopped
from strategy_search.running.driver import drive
from strategy_search.service.settings import Settings
from strategy_search.storage import browsing, runs
from strategy_search.storage.store import Store

_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


@contextmanager
def working_the_queue(store: Store, settings: Settings, stopping: threading.Event) -> Iterator[None]:
    """On leaving, the jobs record their calls in flight and go back in the queue for the next start."""
    dispatcher = threading.Thread(target=_dispatch, args=(store, settings, stopping), name="dispatcher")
    dispatcher.start()
    try:
        yield
    finally:
        stopping.set()
        dispatcher.join()


def _dispatch(store: Store, settings: Settings, stopping: threading.Event) -> None:
    jobs: dict[str, threading.Thread] = {}
    while not stopping.wait(_POLL_SECONDS):
        jobs = {run_id: thread for run_id, thread in jobs.items() if thread.is_alive()}
        try:
            runs.notice_dead_drivers(store)
            waiting = [run_id for run_id in browsing.queued(store) if run_id not in jobs]
        except Exception:
            log.exception("the queue cannot be read")
            continue
        for run_id in waiting[: settings.jobs - len(jobs)]:
            jobs[run_id] = threading.Thread(target=_work, args=(store, settings, run_id, stopping), name=run_id)
            jobs[run_id].start()
    for thread in jobs.values():
        thread.join()


def _work(store: Store, settings: Settings, run_id: str, stopping: threading.Event) -> None:
    log.info("run %s started", run_id)
    try:
        drive(store, run_id, ray_address=settings.ray_address, caps=settings.caps, interrupt=stopping)
    except (BadInput, RunStopped) as error:
        log.warning("run %s: %s", run_id, error)
        # A full disk leaves the run queued, and trying again at once would only fill the log.
        stopping.wait(5)
    run = runs.get(store, run_id)
    log.info("run %s is %s%s", run_id, run.status, f": {run.message}" if run.message else "")
