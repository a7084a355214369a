"""The one door for model calls: look up the record, reserve, call, settle, record."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Protocol

from strategy_search.executors import prices
from strategy_search.executors.calls import Backend, Fault, Model, Reply, Request, Role
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.frozen import Frozen

MAX_FAULTS = {"rejected": 1, "transient": 6, "throttled": 30}
FIRST_RETRY_SECONDS = 0.25
LEAST_PATIENCE_SECONDS = 60


class Ticket(Frozen):
    """All that the ledger needs to know of a request."""

    key: str
    role: Role
    model: Model
    bound_usd: Decimal
    purpose: str
    """The episode or proposal that the call belongs to."""


class Record(Frozen):
    """A completed call, with what it cost and how long it took when it was made."""

    reply: Reply
    cost_usd: Decimal
    seconds: float


class Ledger(Protocol):
    """The keeper of the records and the money. Every permit must come back through `settle` or `release`."""

    async def admit(self, ticket: Ticket) -> Record | int:
        """The record of an identical call, or else a permit for one attempt. Waits its turn; raises `RunStopped`."""

    async def settle(self, permit: int, record: Record) -> None: ...

    async def release(self, permit: int, fault: Fault, billed_usd: Decimal | None) -> None:
        """Hand back the permit of a failed attempt. With `billed_usd` unknown, its reservation stays spent."""


class CallFailed(Exception):
    """The provider gave no reply, however often it was asked."""


class Gateway:
    def __init__(self, ledger: Ledger, connect: Callable[[Model, Role], Backend]) -> None:
        self._ledger = ledger
        self._connect = connect
        self._backends: dict[tuple[Model, Role], Backend] = {}

    async def call(self, request: Request, purpose: str) -> Record:
        ticket = Ticket(
            key=request.key,
            role=request.role,
            model=request.model,
            bound_usd=prices.reservation(request),
            purpose=purpose,
        )
        backend = self._backend(request.model, request.role)
        faults = dict.fromkeys(MAX_FAULTS, 0)
        give_up_at = math.inf
        while True:
            admission = await self._ledger.admit(ticket)
            if isinstance(admission, Record):
                return admission
            try:
                return await self._attempt(backend, request, admission)
            except Fault as fault:
                if fault.kind == "fatal":
                    raise RunStopped(fault.message) from fault
                faults[fault.kind] += 1
                if faults[fault.kind] == MAX_FAULTS[fault.kind] or time.monotonic() > give_up_at:
                    raise CallFailed(fault.message) from fault
                # A throttled call waits in `admit` instead, together with all others to that provider.
                if fault.kind == "transient":
                    # Failures that each take minutes must not add up to hours.
                    give_up_at = min(give_up_at, time.monotonic() + max(request.model.timeout, LEAST_PATIENCE_SECONDS))
                    await asyncio.sleep(FIRST_RETRY_SECONDS * 2 ** faults[fault.kind] * random.uniform(0.25, 0.75))

    async def close(self) -> None:
        for backend in self._backends.values():
            await backend.close()

    def _backend(self, model: Model, role: Role) -> Backend:
        # Roles that only talk share one back end, so that a local model is loaded once.
        role = "reasoner" if role in ("judge", "proposer") else role
        if (model, role) not in self._backends:
            self._backends[model, role] = self._connect(model, role)
        return self._backends[model, role]

    async def _attempt(self, backend: Backend, request: Request, permit: int) -> Record:
        started = time.monotonic()
        try:
            reply = await backend.send(request)
            cost = prices.cost(request, reply.usage, len(reply.pictures))
        except Fault as fault:
            await self._ledger.release(permit, fault, _billed(request, fault))
            raise
        except BaseException:
            await self._ledger.release(permit, Fault("transient", "the call was interrupted"), None)
            raise
        seconds = time.monotonic() - started if reply.seconds is None else reply.seconds
        record = Record(reply=reply, cost_usd=cost, seconds=seconds)
        await self._ledger.settle(permit, record)
        return record


def _billed(request: Request, fault: Fault) -> Decimal | None:
    if fault.billed is None:
        return None
    return Decimal(0) if fault.billed is False else prices.cost(request, fault.billed, 0)
