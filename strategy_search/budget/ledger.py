"""The driver's ledger: no call is sent before its upper bound is reserved, and none is used before it is recorded."""

import asyncio
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from typing import NamedTuple
from weakref import WeakValueDictionary

from strategy_search.budget.lane import Lane
from strategy_search.budget.money import usd
from strategy_search.executors import backends
from strategy_search.executors.backends.downloads import revision_of
from strategy_search.executors.calls import Fault
from strategy_search.executors.gateway import Record, Ticket
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.frozen import fingerprint
from strategy_search.storage import batches, calls, runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.store import Store
from strategy_search.storage.tables import BatchRow

MIN_FREE_BYTES = 64 * 2**20
"""Room to record the replies that are already being paid for."""
LONGEST_PAUSE_SECONDS = 900
_POLL_SECONDS = 0.5


class _Permit(NamedTuple):
    ticket: Ticket
    lane: Lane
    sent_at: float
    held: ExitStack


class RunLedger:
    def __init__(self, store: Store, run_id: str, caps: Sequence[Cap], is_thrifty: bool = False) -> None:
        self._store, self._run_id, self._caps = store, run_id, caps
        self.is_thrifty = is_thrifty
        self._behind_jobs = 0
        self._permits: dict[int, _Permit] = {}
        self._lanes: dict[tuple[object, ...], Lane] = defaultdict(Lane)
        self._same_call: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._money_queue = asyncio.Lock()
        self._call_ended = asyncio.Event()
        self._raises: dict[tuple[str, str], Decimal] = defaultdict(lambda: Decimal(1))
        for call in calls.overbilled(store, run_id):
            self._raise_bound(call.role, call.model, call.bound_usd, call.cost_usd)
        self.stopped: Exception | None = None
        self.rejected: dict[str, str] = {}
        """For each purpose whose request a server turned down, the role that it was for."""
        self._faulted_keys: set[str] = set()
        self._answers = self._faults = 0
        self._revisions: dict[str, str | None] = {}

    @property
    def never_answered(self) -> bool:
        """Whether calls have been made and all have failed, as they do when an address is wrong."""
        return self._faults > self._answers == 0

    @property
    def is_held_up(self) -> bool:
        """Whether no call is in flight, and one that cannot join a batch has to wait for one to end."""
        return bool(self._behind_jobs) and not self._permits

    def stop(self, reason: Exception) -> None:
        """Admit no more calls. Those in flight are still recorded."""
        self.stopped = self.stopped or reason
        for lane in self._lanes.values():
            lane.open_wide()

    def check_running(self) -> None:
        if shutil.disk_usage(self._store.home).free < MIN_FREE_BYTES:
            self.stop(RunStopped(f"the disk that holds {self._store.home} is full: free some space", "disk"))
        if self.stopped:
            raise RunStopped(str(self.stopped), getattr(self.stopped, "reason", "crash"))

    async def drained(self) -> None:
        while self._permits:
            await self._a_call_ends()

    async def admit(self, ticket: Ticket) -> Record | int | None:
        if ticket.tier == "batch":
            return self._reuse(ticket)
        model = ticket.model
        if backends.is_resident(model):
            ticket = self._for_its_weights(ticket)
        with ExitStack() as held:
            # Identical calls queue here, and all but the first then find its record.
            same_call = self._same_call.setdefault(ticket.key, asyncio.Lock())
            await same_call.acquire()
            held.callback(same_call.release)
            if record := self._reuse(ticket):
                return record
            lane = self._lanes[model.provider, model.base_url, model.model, ticket.tier]
            await lane.enter()
            held.callback(lane.leave)
            while isinstance(permit := await self._reserve_in_turn(ticket), calls.Refusal):
                if (record := self._reuse(ticket)) or (permit.batched and ticket.may_wait):
                    return record
                await self._wait_out(permit)
            self._permits[permit] = _Permit(ticket, lane, time.monotonic(), held.pop_all())
            return permit

    def reserve_job(self, tickets: Sequence[Ticket], waiting: Collection[str]) -> BatchRow | calls.Refusal:
        """A batch job for as many of the first calls as there is money for."""
        self.check_running()
        wanted = [(ticket, self._bound(ticket)) for ticket in tickets]
        outcome = batches.reserve(self._store, self._run_id, wanted, self._caps, waiting)
        if isinstance(outcome, calls.Refusal):
            self._stop_if_full(outcome, wanted[0][1])
            runs.notice_dead_drivers(self._store)
        return outcome

    def job_ended(self) -> None:
        self._call_ended.set()

    async def settle(self, permit: int, record: Record) -> None:
        ticket, lane, _, held = self._permits.pop(permit)
        with held:
            self._call_ended.set()
            calls.complete(self._store, permit, record)
            self.check_bill(ticket.role, ticket.model.model, ticket.bound_usd, record.cost_usd)
            self._answers += 1
            if not self.stopped:
                lane.answered()

    async def release(self, permit: int, fault: Fault, billed_usd: Decimal | None) -> None:
        ticket, lane, sent_at, held = self._permits.pop(permit)
        with held:
            self._call_ended.set()
            # A request that keeps failing while others pass says nothing of the provider's pace.
            says_to_slow_down = fault.kind == "throttled" or ticket.key not in self._faulted_keys
            self._faulted_keys.add(ticket.key)
            self._faults += fault.kind != "rejected" and ticket.tier != "flex"
            if fault.kind == "rejected":
                if ticket.tier != "flex":
                    self.rejected[ticket.purpose] = ticket.role
            elif fault.kind == "fatal":
                self.stop(RunStopped(fault.message))
            elif (fault.retry_after or 0) > LONGEST_PAUSE_SECONDS:
                self.stop(RunStopped(f"{fault.message} It asks for a pause of {fault.retry_after:.0f} seconds."))
            elif not self.stopped and (says_to_slow_down or fault.retry_after):
                lane.faulted(fault, sent_at)
            calls.fail(self._store, permit, fault.message, billed_usd)
            self.check_bill(ticket.role, ticket.model.model, ticket.bound_usd, billed_usd or Decimal(0))

    def _for_its_weights(self, ticket: Ticket) -> Ticket:
        """A name can come to stand for other weights, which must not be given the replies of the old ones."""
        name = ticket.model.model
        self._revisions[name] = self._revisions.get(name) or revision_of(name)
        return ticket.model_copy(update={"key": fingerprint([ticket.key, self._revisions[name]])})

    def _reuse(self, ticket: Ticket) -> Record | None:
        self.check_running()
        return calls.reuse(self._store, self._run_id, ticket)

    async def _reserve_in_turn(self, ticket: Ticket) -> int | calls.Refusal:
        """First come, first served, so that cheap calls cannot starve a dear one. A long wait leaves the queue."""
        async with self._money_queue:
            while True:
                self.check_running()
                outcome = calls.reserve(self._store, self._run_id, ticket, bound := self._bound(ticket), self._caps)
                if isinstance(outcome, int) or outcome.twin or outcome.batched:
                    return outcome
                self._stop_if_full(outcome, bound)
                await self._a_call_ends()

    def _bound(self, ticket: Ticket) -> Decimal:
        return ticket.bound_usd * self._raises[ticket.role, ticket.model.model]

    def _stop_if_full(self, refusal: calls.Refusal, bound: Decimal) -> None:
        if refusal.full:
            self.stop(_out_of_money(refusal.full, bound))
            self.check_running()

    async def _wait_out(self, refusal: calls.Refusal) -> None:
        self._behind_jobs += refusal.batched
        try:
            await self._a_call_ends()
        finally:
            self._behind_jobs -= refusal.batched

    async def _a_call_ends(self) -> None:
        self._call_ended.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._call_ended.wait(), _POLL_SECONDS)
            return
        # The call that is being waited for may be another run's, and its driver may be dead.
        runs.notice_dead_drivers(self._store)

    def check_bill(self, role: str, model: str, bound: Decimal, cost: Decimal) -> None:
        if self._raise_bound(role, model, bound, cost):
            note = (
                f"{model} billed a call above its upper bound. The true sum is recorded and later calls "
                "reserve more, but the calls that were in flight may have passed the budget."
            )
            runs.add_note(self._store, self._run_id, note)

    def _raise_bound(self, role: str, model: str, bound: Decimal, cost: Decimal) -> bool:
        if raised := 0 < bound * self._raises[role, model] < cost:
            self._raises[role, model] = cost / bound
        return raised


def _out_of_money(cap: Cap, bound: Decimal) -> RunStopped:
    if cap.period == "run":
        return RunStopped(f"the budget of {usd(cap.usd)} cannot cover another call (up to {usd(bound)})", "budget")
    limit = f"the cap of {usd(cap.usd)} a {cap.period} over all runs"
    if bound > cap.usd:
        return RunStopped(f"{limit} is less than one call may cost ({usd(bound)}), so it has to be raised", "input")
    return RunStopped(f"{limit} is reached", "daily_cap" if cap.period == "day" else "monthly_cap")
