"""Where episodes wait for batches. They hold no sandbox meanwhile, and are run again from the records."""

import asyncio
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple, Self

from strategy_search.budget.jobs import Jobs, is_due
from strategy_search.budget.ledger import RunLedger
from strategy_search.executors.calls import Model
from strategy_search.executors.gateway import Deferred, Ticket
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.storage import batches, runs
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow

# Every provider takes a file of this size, and a job's pictures come back in one piece.
MOST_JOB_BYTES, MOST_TEXT_CALLS, MOST_PICTURE_CALLS = 150_000_000, 5000, 100
TICK_SECONDS = 0.1
_STRAYED = (
    "Some episodes did not repeat themselves when they were run again, as code that prints the time will not. "
    "They could not wait for batches, and were finished with direct calls."
)


class _Queued(NamedTuple):
    ticket: Ticket
    route: str
    offset: int
    size: int


class _Waiter(NamedTuple):
    keys: frozenset[str]
    asked: Collection[str]
    may_wait_again: asyncio.Future[bool]


class WaitingRoom:
    def __init__(self, store: Store, row: RunRow, ledger: RunLedger) -> None:
        self._store, self._run_id, self._ledger = store, row.id, ledger
        self._jobs = Jobs(store, row, ledger)
        self._queue: dict[str, _Queued] = {}
        # A wave's requests can come to gigabytes.
        self._spool = tempfile.TemporaryFile(dir=store.home)  # noqa: SIM115
        self._waiters: dict[str, _Waiter] = {}
        self._attending: list[asyncio.Task[None]] = []
        self._newcomers = self._is_closing = False
        self._is_stuck = False
        """Whether nothing more can be submitted until a job ends or an episode comes."""
        self.begun = {purpose for job in self._jobs.all for purpose in job.waiting}
        """The episodes that were waiting when a job was submitted, by this driver or an earlier one."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._attending:
            task.cancel()
        await asyncio.gather(*self._attending, return_exceptions=True)
        self._spool.close()
        await self._jobs.close()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    async def enter(self, purpose: str, deferred: Deferred) -> asyncio.Future[bool]:
        """The future ends when the episode can go on, with False if it must do so without batches."""
        future: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        if any(map(self._jobs.has_given_up, deferred.requests)):
            future.set_result(False)
            return future
        tickets = [Ticket.of(request, purpose) for request in deferred.requests]
        for request, ticket in zip(deferred.requests, tickets, strict=True):
            if not self._is_pending(ticket.key):
                route, line = await asyncio.to_thread(self._jobs.api(request.model, request.role).line, request)
                self._queue.setdefault(ticket.key, _Queued(ticket, route, self._put_by(line), len(line)))
        self._waiters[purpose] = _Waiter(frozenset(ticket.key for ticket in tickets), deferred.asked, future)
        self._newcomers, self._is_stuck = True, False
        return future

    async def open(self, is_held_up: Callable[[], bool], parks: bool) -> None:
        """Record what has finished since the last driver, and go on looking after the jobs."""
        await self._jobs.collect(all_of_them=True)
        self._attending = [asyncio.create_task(self._attend(is_held_up, parks))]

    async def see_out(self) -> None:
        """The work is done, but the books are not true until every job has ended, even one that nothing needs."""
        self._is_closing = True
        while self._jobs.open:
            await asyncio.sleep(TICK_SECONDS)

    async def at_rest(self) -> None:
        """Once the ledger has stopped: lets a submission that is under way be confirmed."""
        await asyncio.gather(*self._attending)

    async def _attend(self, is_held_up: Callable[[], bool], parks: bool) -> None:
        """Runs beside the work. Jobs go out only when nothing else can move, so that they are few and large."""
        try:
            while not self._ledger.stopped:
                if await self._jobs.collect():
                    self._is_stuck = False
                    self._let_go()
                if self._is_closing or is_held_up() or self._ledger.is_held_up:
                    if not (self._is_stuck or self._is_closing):
                        await self._submit()
                        self._let_go()
                    elif parks and self._jobs.are_with_the_provider:
                        raise RunStopped(self._awaited(), "awaiting_batch")
                await asyncio.sleep(TICK_SECONDS)
        except Exception as error:
            self._ledger.stop(error)

    def _is_pending(self, key: str) -> bool:
        return key in self._queue or self._jobs.has_open(key)

    def _let_go(self) -> None:
        for purpose, waiter in [] if self._is_closing else list(self._waiters.items()):
            if not any(map(self._is_pending, waiter.keys)):
                self._dismiss(purpose, True)

    def _dismiss(self, purpose: str, may_wait_again: bool) -> None:
        if not (future := self._waiters.pop(purpose).may_wait_again).done():
            future.set_result(may_wait_again)

    async def _submit(self) -> None:
        """One job at most, since the picture changes while it is sent."""
        if self._newcomers:
            self._newcomers = False
            self._tidy()
            return
        groups: dict[tuple[Model, bool, str], list[_Queued]] = defaultdict(list)
        for queued in self._queue.values():
            groups[queued.ticket.model, queued.ticket.role == "generator", queued.route].append(queued)
        is_stuck = True
        for (model, draws, route), group in groups.items():
            room = self._jobs.room(model)
            fitting = sum(size <= MOST_JOB_BYTES for size in accumulate(queued.size for queued in group))
            count = min(max(fitting, 1), MOST_PICTURE_CALLS if draws else MOST_TEXT_CALLS, room or len(group))
            if room == 0:
                continue
            if self._jobs.is_pausing(model):
                is_stuck = False
                continue
            tickets = [queued.ticket for queued in group[:count]]
            waiting = self._waiters.keys() - self.begun
            sent = await self._jobs.submit(tickets, route, self._line, waiting)
            if isinstance(sent, set):
                self.begun |= waiting
                self._drop(sent)
                return
            is_stuck &= sent == "after_a_job"
        self._is_stuck = is_stuck

    def _tidy(self) -> None:
        """An episode that no longer asks for what it was given would pay for new calls at every wait, for ever."""
        for purpose, key in batches.paid_for(self._store, self._run_id):
            if purpose in self._waiters and key not in self._waiters[purpose].asked:
                self._dismiss(purpose, False)
                runs.add_note(self._store, self._run_id, _STRAYED)
        wanted = {key for waiter in self._waiters.values() for key in waiter.keys if not self._jobs.has_open(key)}
        self._drop((self._queue.keys() - wanted) | batches.recorded(self._store, list(self._queue)))

    def _put_by(self, line: bytes) -> int:
        try:
            offset = self._spool.seek(0, os.SEEK_END)
            self._spool.write(line)
            self._spool.flush()
        except OSError as error:
            raise RunStopped(f"cannot write to {self._store.home} ({error}): free some disk space", "disk") from error
        return offset

    def _line(self, key: str) -> bytes:
        self._spool.seek(self._queue[key].offset)
        return self._spool.read(self._queue[key].size)

    def _drop(self, keys: Collection[str]) -> None:
        for key in keys:
            del self._queue[key]
        if not self._queue:
            self._spool.truncate(0)

    def _awaited(self) -> str:
        jobs = self._jobs.open
        count = f"{len(jobs)} batch jobs" if len(jobs) > 1 else "a batch job"
        return f"it is waiting for {count} of {sum(job.calls for job in jobs)} calls, which can take hours"


def tend(store: Store, run_id: str, seconds: float = 0) -> None:
    """Look after the jobs of a run that has no driver. Raises `RunBusy` if it has one.

    Finished jobs are recorded, and a cancelled run's others are withdrawn, with so long a wait for the provider. A
    served run that was parked goes back in the queue once it can go on.
    """
    if not batches.open_jobs(store, run_id):
        return
    with runs.claim(store, run_id) as row:
        has_news, stop = asyncio.run(_tend(store, row, row.status == "cancelled", seconds))
        if runs.get(store, run_id).cancel_requested:
            runs.end(store, run_id, "cancelled")
        elif row.stop_reason == "awaiting_batch" and stop:
            runs.end(store, run_id, "stopped", str(stop), getattr(stop, "reason", "input"))
        elif row.stop_reason == "awaiting_batch" and has_news and row.served:
            runs.end(store, run_id, "queued")


def withdraw(store: Store, row: RunRow) -> None:
    """For the driver of a run that is being cancelled."""
    asyncio.run(_tend(store, row, is_cancelled=True))


def tend_served(store: Store) -> None:
    """One look at the service's jobs that are due. It blocks while results are fetched."""
    for run_id in {job.run_id for job in batches.left_to_the_service(store) if is_due(job)}:
        with suppress(runs.RunBusy):
            tend(store, run_id)


async def _tend(store: Store, row: RunRow, is_cancelled: bool, seconds: float = 0) -> tuple[bool, Exception | None]:
    """Whether a job has ended, and what would stop the run."""
    jobs = Jobs(store, row, ledger := RunLedger(store, row.id, ()))
    try:
        return bool(await (jobs.withdraw(seconds) if is_cancelled else jobs.collect())), ledger.stopped
    except (BadInput, RunStopped) as error:
        return False, ledger.stopped or error
    finally:
        await jobs.close()
