"""What was spent, grouped in any way."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import bindparam, func, select

from strategy_search.kernel.frozen import Dollars
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CallRow, RunRow, SpendRow

Dimension = Literal["run", "role", "model", "day"]
_COLUMNS = {"run": SpendRow.run_id, "role": SpendRow.role, "model": SpendRow.model, "day": SpendRow.day}
_SPENT_ON = select(func.sum(CallRow.cost_usd)).where(
    CallRow.run_id == bindparam("run_id"),
    CallRow.state.in_(["completed", "faulted", "unknown"]),
    CallRow.started_at >= bindparam("since"),
    CallRow.purpose == bindparam("purpose"),
)


class Spend(BaseModel):
    spent_usd: Dollars = Decimal(0)
    """Billed, plus `unconfirmed_usd`."""
    unconfirmed_usd: Dollars = Decimal(0)
    """The reservations of calls whose fate is unknown."""
    reserved_usd: Dollars = Decimal(0)
    saved_usd: Dollars = Decimal(0)
    """What the reused calls would have cost."""
    calls: int = 0
    reused_calls: int = 0
    failed_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0


def spend_by(
    store: Store,
    *dimensions: Dimension,
    runs: Sequence[str] | None = None,
    since: date = date.min,
    until: date = date.max,
) -> dict[tuple[str, ...], Spend]:
    keys = [_COLUMNS[dimension] for dimension in dimensions]
    summed = (SpendRow.calls, SpendRow.usd, SpendRow.input_tokens, SpendRow.cached_tokens, SpendRow.output_tokens)
    query = select(*keys, SpendRow.state, *map(func.sum, summed)).where(SpendRow.day.between(since, until))
    if runs is not None:
        query = query.where(SpendRow.run_id.in_(runs))
    groups: dict[tuple[str, ...], Spend] = {}
    with store.reading() as session:
        rows = session.execute(query.group_by(*keys, SpendRow.state).order_by(*keys)).all()
    for *key, state, calls, usd, input_tokens, cached_tokens, output_tokens in rows:
        spend = groups.setdefault(tuple(map(str, key)), Spend())
        if state in ("reserved", "batched"):
            spend.reserved_usd += usd
        elif state == "reused":
            spend.saved_usd += usd
            spend.reused_calls += calls
        else:
            spend.spent_usd += usd
            spend.calls += calls
            spend.unconfirmed_usd += usd if state == "unknown" else 0
            spend.failed_calls += calls if state != "completed" else 0
        spend.input_tokens += input_tokens
        spend.cached_tokens += cached_tokens
        spend.output_tokens += output_tokens
    return groups


def total_spend(store: Store, run_id: str | None = None, since: date = date.min) -> Spend:
    return spend_by(store, runs=None if run_id is None else [run_id], since=since).get((), Spend())


def run_labels(store: Store) -> dict[str, dict[str, str]]:
    rows = store.rows(select(RunRow.id, RunRow.kind, RunRow.task))
    return {run: {"kind": kind, "task": task} for run, kind, task in rows}


def spent_on(store: Store, run_id: str, purpose: str, since: datetime) -> Decimal:
    """On one purpose's calls, failed attempts included."""
    ((usd,),) = store.rows(_SPENT_ON, run_id=run_id, purpose=purpose, since=since)
    return Decimal(usd or 0)


def spend_over_time(store: Store, run_id: str) -> list[tuple[datetime, Decimal]]:
    """The run's running total, at the end of each second in which it made a call."""
    second = func.substr(CallRow.started_at, 1, len("2000-01-01 00:00:00"))
    query = (
        select(func.max(CallRow.started_at), func.sum(CallRow.cost_usd))
        .where(CallRow.run_id == run_id, CallRow.state.in_(["completed", "faulted", "unknown"]))
        .group_by(second)
        .order_by(second)
    )
    with store.reading() as session:
        rows = session.execute(query).all()
    return list(zip((moment for moment, _ in rows), accumulate(usd for _, usd in rows), strict=True))
