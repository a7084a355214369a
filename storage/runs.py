"""Runs, and who is driving them."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from sqlalchemy import func, select, update

from strategy_search.kernel.errors import BadInput, RunStopped, StopReason
from strategy_search.storage import calls
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow, Status, now

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
# Long enough to outwait a reader that is only checking whether the driver is alive.
_CLAIM_SECONDS = 2

IS_LISTED = RunRow.kind.not_in(["apply", "pruned"])
"""The others are runs only in the accounts."""


class NoSuchRun(BadInput):
    pass


class RunBusy(BadInput):
    pass


def new_id() -> str:
    return "r" + "".join(secrets.choice(_ID_LETTERS) for _ in range(7))


def get(store: Store, run_id: str, even_pruned: bool = False) -> RunRow:
    if (run := store.first(select(RunRow).filter_by(id=run_id))) is None:
        raise NoSuchRun(f"there is no run {run_id!r}; `strategy-search runs` lists them")
    if run.kind == "pruned" and not even_pruned:
        raise NoSuchRun(f"run {run_id} was pruned; `strategy-search costs {run_id}` still shows what it spent")
    return run


def newest(store: Store, limit: int | None = None, offset: int = 0) -> Sequence[RunRow]:
    return store.all(select(RunRow).where(IS_LISTED).order_by(RunRow.created_at.desc()).limit(limit).offset(offset))


def count(store: Store) -> int:
    return store.all(select(func.count()).where(IS_LISTED))[0]


def change(store: Store, run_id: str, **fields: object) -> None:
    with store.writing() as session:
        session.execute(update(RunRow).where(RunRow.id == run_id).values(**fields))


def add_note(store: Store, run_id: str, note: str) -> None:
    with store.writing() as session:
        run = session.get_one(RunRow, run_id)
        if note not in run.notes:
            run.notes = [*run.notes, note]


def end(store: Store, run_id: str, status: Status, message: str = "", reason: StopReason = "crash") -> None:
    with store.writing() as session:
        calls.write_off(session.connection(), run_id)
        run = session.get_one(RunRow, run_id)
        run.status, run.message, run.cancel_requested = status, message, False
        run.stop_reason = reason if status in ("stopped", "failed") else None
        run.stage = "" if status == "finished" else run.stage
        run.ended_at = None if status == "queued" else now()


@contextmanager
def claim(store: Store, run_id: str, patience: float = _CLAIM_SECONDS) -> Iterator[RunRow]:
    """Be the run's only driver. The operating system drops the lock the moment that its holder dies."""
    lock = FileLock(store.home / "locks" / get(store, run_id).id, thread_local=False)
    try:
        lock.acquire(timeout=patience)
    except Timeout:
        raise RunBusy(f"run {run_id} is already running; `strategy-search cancel {run_id}` stops it") from None
    try:
        run = get(store, run_id)
        if run.status == "running":
            status: Status = "cancelled" if run.cancel_requested else "queued" if run.served else "stopped"
            end(store, run_id, status, "the process that drove it ended")
        elif run_id in calls.runs_with_calls_in_flight(store):
            with store.transaction() as connection:
                calls.write_off(connection, run_id)
        yield get(store, run_id)
    finally:
        lock.release()


def notice_dead_drivers(store: Store) -> set[str]:
    """Mark their runs as stopped. Returns those that a full disk keeps from being marked."""
    running = store.all(select(RunRow.id).filter_by(status="running"))
    unmarked = set()
    for run_id in {*running, *calls.runs_with_calls_in_flight(store)}:
        try:
            with suppress(RunBusy), claim(store, run_id, patience=0):
                pass
        except (RunStopped, OSError):
            unmarked.add(run_id)
    return unmarked


def cancel(store: Store, run_id: str) -> None:
    """A run with a driver ends once its calls in flight are recorded. It can be resumed."""
    try:
        with claim(store, run_id, patience=0) as run:
            if run.status != "finished":
                end(store, run_id, "cancelled")
    except RunBusy:
        change(store, run_id, cancel_requested=True)
