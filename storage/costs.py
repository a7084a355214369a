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
from strategy_search.storage.tables import SPENT, CallRow, RunRow, SpendRow

Dimension = Literal["run", "role", "model", "day"]
_COLUMNS = {"run": SpendRow.run_id, "role": SpendRow.role, "model": SpendRow.model, "day": SpendRow.day}
_SUMS = {
    "spent_usd": func.sum(SpendRow.usd).filter(SpendRow.state.in_(SPENT)),
    "unconfirmed_usd": func.sum(SpendRow.usd).filter(SpendRow.state == "unknown"),
    "reserved_usd": func.sum(SpendRow.usd).filter(SpendRow.state.in_(["reserved", "batched"])),
    "saved_usd": func.sum(SpendRow.usd).filter(SpendRow.state == "reused"),
    "calls": func.sum(SpendRow.calls).filter(SpendRow.state.in_(SPENT)),
    "reused_calls": func.sum(SpendRow.calls).filter(SpendRow.state == "reused"),
    "failed_calls": func.sum(SpendRow.calls).filter(SpendRow.state.in_(["faulted", "unknown"])),
} | {name: func.sum(getattr(SpendRow, name)) for name in ("input_tokens", "cached_tokens", "output_tokens")}
_SPENT_ON = (
    select(func.sum(CallRow.cost_usd))
    .filter_by(run_id=bindparam("run_id"), purpose=bindparam("purpose"))
    .where(CallRow.state.in_(SPENT), CallRow.started_at >= bindparam("since"))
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
    query = select(*keys, *_SUMS.values()).where(SpendRow.day.between(since, until)).group_by(*keys).order_by(*keys)
    rows = store.rows(query if runs is None else query.where(SpendRow.run_id.in_(runs)))
    return {
        tuple(map(str, row[: len(keys)])): Spend(
            **{name: total or 0 for name, total in zip(_SUMS, row[len(keys) :], strict=True)}
        )
        for row in rows
    }


def total_spend(store: Store, run_id: str | None = None, since: date = date.min) -> Spend:
    return spend_by(store, runs=None if run_id is None else [run_id], since=since)[()]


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
    query = select(func.max(CallRow.started_at), func.sum(CallRow.cost_usd)).group_by(second).order_by(second)
    spent = store.mapping(query.where(CallRow.run_id == run_id, CallRow.state.in_(SPENT)))
    return list(zip(spent, accumulate(spent.values()), strict=True))
