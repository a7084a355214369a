"""The record of every model call, and the money that it took."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import accumulate
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, func, select, update
from sqlalchemy.dialects.sqlite import insert

from strategy_search.executors.calls import Usage
from strategy_search.executors.gateway import Record, Ticket
from strategy_search.storage.store import Store
from strategy_search.storage.tables import SPENT, CallRow, CallState, SpendRow, now

_Call = Row[*tuple[Any, ...]]

_SUMMED = ("calls", "usd", "input_tokens", "cached_tokens", "output_tokens")
_ADD_SPEND = insert(SpendRow)
_ADD_SPEND = _ADD_SPEND.on_conflict_do_update(
    set_={name: getattr(SpendRow, name) + _ADD_SPEND.excluded[name] for name in _SUMMED}
)

# These run for every call, and building a statement takes longer than running it.
_TALLIED = (
    *(CallRow.id, CallRow.run_id, CallRow.started_at, CallRow.role, CallRow.model, CallRow.state),
    *(CallRow.cost_usd, CallRow.input_tokens, CallRow.cached_tokens, CallRow.output_tokens),
)
_ADD_CALL = insert(CallRow).returning(*_TALLIED)
_GET_CALL = select(*_TALLIED).where(CallRow.id == bindparam("call_id"))
_CHANGE_CALL = update(CallRow).where(CallRow.id == bindparam("call_id")).returning(*_TALLIED)
_RECORDS = select(CallRow).where(
    CallRow.key == bindparam("key"),
    (CallRow.state == "completed") | ((CallRow.state == "reused") & (CallRow.run_id == bindparam("run_id"))),
)
_TWINS = select(CallRow.state).where(
    CallRow.key == bindparam("key"),
    (CallRow.state == "reserved")
    | (CallRow.state == "completed")
    | ((CallRow.state == "batched") & (CallRow.run_id == bindparam("run_id"))),
)
_COMMITTED = select(SpendRow.state, func.sum(SpendRow.usd)).where(SpendRow.state != "reused").group_by(SpendRow.state)
_COMMITTED_BY_RUN = _COMMITTED.where(SpendRow.run_id == bindparam("run_id"))
_COMMITTED_SINCE = _COMMITTED.where(SpendRow.day >= bindparam("day"))


@dataclass(frozen=True)
class Cap:
    """A limit on one run's spend, or on every run's since the start of the UTC day or month."""

    usd: Decimal
    period: Literal["run", "day", "month"] = "run"

    def committed(self, connection: Connection, run_id: str) -> dict[str, Decimal]:
        """What counts against it, by the calls' state."""
        if self.period == "run":
            return dict(connection.execute(_COMMITTED_BY_RUN, {"run_id": run_id}).all())
        return dict(connection.execute(_COMMITTED_SINCE, {"day": period_start(self.period)}).all())


@dataclass(frozen=True)
class Refusal:
    """Why a call could not be reserved. With no `full` cap, it only has to wait for other calls to end."""

    full: Cap | None = None
    twin: bool = False
    """Another run is making the same call, or has just made it."""
    batched: bool = False
    """What it waits for is one of the run's own batch jobs, which may take hours."""


def period_start(period: Literal["day", "month"]) -> date:
    today = now().date()
    return today if period == "day" else today.replace(day=1)


def reuse(store: Store, run_id: str, ticket: Ticket) -> Record | None:
    """The record of an identical call, noted as a saving."""
    with store.keeping_files():
        rows = store.rows(_RECORDS, key=ticket.key, run_id=run_id)
        # No run waits for another's batch, so a key can have two records. A run goes on with its own.
        completed = (row for row in rows if row.state == "completed")
        original = min(completed, key=lambda row: row.run_id != run_id, default=None)
        if original is None:
            return None
        # An episode that is picked up again after an interruption saves nothing by reading its own calls.
        if not any((row.run_id, row.purpose) == (run_id, ticket.purpose) for row in rows):
            with store.transaction() as connection:
                add(connection, run_id, ticket, "reused", original.cost_usd)
        return store.revive(Record, {name: getattr(original, name) for name in Record.model_fields})


def reserve(store: Store, run_id: str, ticket: Ticket, usd: Decimal, caps: Sequence[Cap]) -> int | Refusal:
    """Check the caps and write the reservation in one transaction, so that they hold across processes."""
    with store.transaction() as connection:
        if twins := connection.scalars(_TWINS, {"key": ticket.key, "run_id": run_id}).all():
            return Refusal(twin=True, batched="batched" in twins)
        if usd and isinstance(refusal := room_for(connection, run_id, caps, [usd]), Refusal):
            return refusal
        return add(connection, run_id, ticket, "reserved", usd)


def room_for(connection: Connection, run_id: str, caps: Sequence[Cap], amounts: Sequence[Decimal]) -> int | Refusal:
    """How many of the first amounts the caps allow. A cap is full only when no reservation might come back."""
    taken = len(amounts)
    for cap in caps:
        by_state = cap.committed(connection, run_id)
        room = cap.usd - sum(by_state.values())
        if not (taken := min(taken, sum(total <= room for total in accumulate(amounts)))):
            if by_state.get("reserved"):
                return Refusal()
            # No run waits for another's batch.
            return Refusal(batched=True) if Cap(cap.usd).committed(connection, run_id).get("batched") else Refusal(cap)
    return taken


def complete(store: Store, call_id: int, record: Record) -> None:
    if record.reply.was_turned_away and not record.cost_usd:
        fail(store, call_id, record.reply.text, record.cost_usd)
        return
    tokens = (record.reply.usage or Usage()).model_dump(include=set(_SUMMED))
    outcome = {"cost_usd": record.cost_usd, "seconds": record.seconds, "reply": record.reply.model_dump(mode="json")}
    with store.transaction(record.reply.pictures) as connection:
        before = connection.execute(_GET_CALL, {"call_id": call_id}).one()
        _conclude(connection, before, state="completed", **outcome, **tokens)


def fail(store: Store, call_id: int, problem: str, billed_usd: Decimal | None) -> None:
    with store.transaction() as connection:
        write_fault(connection, call_id, problem, billed_usd)


def write_fault(connection: Connection, call_id: int, problem: str, billed_usd: Decimal | None) -> None:
    row = connection.execute(_GET_CALL, {"call_id": call_id}).one()
    outcome = {"state": "unknown"} if billed_usd is None else {"state": "faulted", "cost_usd": billed_usd}
    _conclude(connection, row, problem=problem, seconds=(now() - row.started_at).total_seconds(), **outcome)


def write_off(connection: Connection, run_id: str) -> None:
    """The run's driver is gone, so nobody will learn what became of its calls in flight."""
    for row in connection.execute(select(*_TALLIED).where(CallRow.run_id == run_id, CallRow.state == "reserved")).all():
        _conclude(connection, row, state="unknown", problem="the run ended while it was in flight")


def runs_with_calls_in_flight(store: Store) -> set[str]:
    return set(store.all(select(SpendRow.run_id).where(SpendRow.state == "reserved", SpendRow.calls > 0)))


def trouble(store: Store, run_id: str) -> str:
    """The provider's latest complaint, if no call that was sent since has been answered."""
    query = select(CallRow.started_at, CallRow.problem).filter_by(run_id=run_id).order_by(CallRow.started_at.desc())
    ended = [call for state in SPENT for call in store.rows(query.filter_by(state=state).limit(1))]
    return str(max(ended).problem) if ended else ""


def drawn_pictures(store: Store, run_id: str) -> list[str]:
    """The paths of the pictures in the run's recorded replies."""
    query = select(CallRow.reply["pictures"]).where(CallRow.run_id == run_id, CallRow.state == "completed")
    return [path for (paths,) in store.rows(query) for path in paths or ()]


def has_reply(store: Store, run_id: str, role: str) -> bool:
    query = select(CallRow.id).filter_by(run_id=run_id, role=role).where(CallRow.state.in_(["completed", "reused"]))
    return store.first(query) is not None


def overbilled(store: Store, run_id: str) -> Sequence[CallRow]:
    billed = select(CallRow).filter_by(run_id=run_id).where(CallRow.state.in_(["completed", "faulted"]))
    return store.all(billed.where(CallRow.cost_usd > CallRow.bound_usd))


def add(
    connection: Connection, run_id: str, ticket: Ticket, state: CallState, usd: Decimal, batch: str | None = None
) -> int:
    call = {
        "run_id": run_id,
        "purpose": ticket.purpose,
        "key": ticket.key,
        "role": ticket.role,
        "provider": ticket.model.provider,
        "model": ticket.model.model or ticket.model.provider,
        "state": state,
        "bound_usd": ticket.bound_usd,
        "cost_usd": usd,
        "tier": ticket.tier,
        "batch": batch,
    }
    row = connection.execute(_ADD_CALL, call).one()
    connection.execute(_ADD_SPEND, _spend(row, +1))
    return int(row.id)


def _conclude(connection: Connection, before: _Call, **outcome: object) -> None:
    after = connection.execute(_CHANGE_CALL, {"call_id": before.id, **outcome}).one()
    connection.execute(_ADD_SPEND, [_spend(before, -1), _spend(after, +1)])


def _spend(row: _Call, sign: int) -> dict[str, object]:
    sums: list[int | Decimal] = [1, row.cost_usd, row.input_tokens, row.cached_tokens, row.output_tokens]
    key = {"run_id": row.run_id, "day": row.started_at.date(), "role": row.role, "model": row.model, "state": row.state}
    return key | {name: sign * value for name, value in zip(_SUMMED, sums, strict=True)}
