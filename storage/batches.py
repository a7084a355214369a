"""Batch jobs. Their calls stay reserved whatever becomes of the process, until the job's end is known."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import func, insert, select, update

from strategy_search.executors.gateway import Ticket
from strategy_search.storage import calls
from strategy_search.storage.calls import Cap, Refusal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import BatchRow, CallRow, RunRow

_KEYS_A_QUERY = 5000
_OPEN = select(BatchRow).where(BatchRow.ended_at.is_(None)).order_by(BatchRow.created_at)


class Unanswered(NamedTuple):
    problem: str
    billed_usd: Decimal | None
    """None where nobody knows."""
    is_final: bool = False
    """Whether another job would turn it down too."""


def reserve(
    store: Store, run_id: str, wanted: Sequence[tuple[Ticket, Decimal]], caps: Sequence[Cap], waiting: Collection[str]
) -> BatchRow | Refusal:
    """A job for as many of the first calls as the caps allow. They are all for one model."""
    with store.transaction() as connection:
        if isinstance(taken := calls.room_for(connection, run_id, caps, [usd for _, usd in wanted]), Refusal):
            return taken
        tag, first = f"strategy-search-{run_id}-{secrets.token_hex(6)}", wanted[0][0]
        job = {
            "tag": tag,
            "run_id": run_id,
            "role": "generator" if first.role == "generator" else "reasoner",
            "model": first.model.model_dump(mode="json"),
            "calls": taken,
            "reserved_usd": sum(usd for _, usd in wanted[:taken]),
            "waiting": sorted(waiting),
        }
        row = connection.execute(insert(BatchRow).returning(BatchRow), job).one()
        for ticket, usd in wanted[:taken]:
            calls.add(connection, run_id, ticket, "batched", usd, batch=tag)
    return BatchRow(**row._asdict())


def change(store: Store, job: BatchRow, unanswered: Mapping[int, Unanswered] = {}, **fields: object) -> None:
    """The calls that got no reply, by their ids, are settled in the same transaction."""
    with store.transaction() as connection:
        for call_id, call in unanswered.items():
            calls.write_fault(connection, call_id, call.problem, call.billed_usd)
        connection.execute(update(BatchRow).filter_by(tag=job.tag).values(**fields))
    for name, value in fields.items():
        setattr(job, name, value)


def of_run(store: Store, run_id: str) -> list[BatchRow]:
    return list(store.all(select(BatchRow).filter_by(run_id=run_id).order_by(BatchRow.created_at)))


def open_jobs(store: Store, *run_ids: str) -> Sequence[BatchRow]:
    return store.all(_OPEN.where(BatchRow.run_id.in_(run_ids)))


def left_to_the_service(store: Store) -> Sequence[BatchRow]:
    """The open jobs of served runs that have no driver."""
    return store.all(_OPEN.join(RunRow).where(RunRow.served, RunRow.status.not_in(["queued", "running"])))


def known_ids(store: Store) -> set[str]:
    return set(filter(None, store.all(select(BatchRow.job_id))))


def unsettled(store: Store, job: BatchRow) -> dict[str, CallRow]:
    """By key."""
    query = select(CallRow).filter_by(run_id=job.run_id, state="batched", batch=job.tag).order_by(CallRow.id)
    return {call.key: call for call in store.all(query)}


def recorded(store: Store, keys: Sequence[str]) -> set[str]:
    query = select(CallRow.key).where(CallRow.state == "completed")
    parts = (keys[start : start + _KEYS_A_QUERY] for start in range(0, len(keys), _KEYS_A_QUERY))
    return {key for part in parts for (key,) in store.rows(query.where(CallRow.key.in_(part)))}


def misses(store: Store, run_id: str, endings: Collection[str]) -> dict[str, int]:
    """For each key, how many jobs with one of these endings have left it unanswered."""
    jobs = select(BatchRow.tag).where(BatchRow.run_id == run_id, BatchRow.ending.in_(endings))
    unanswered = (CallRow.run_id == run_id, CallRow.state.in_(["faulted", "unknown"]), CallRow.batch.in_(jobs))
    return store.mapping(select(CallRow.key, func.count()).where(*unanswered).group_by(CallRow.key))


def paid_for(store: Store, run_id: str) -> list[tuple[str, str]]:
    """The purpose and key of each reasoner's or generator's call that has a reply, or is in an open job."""
    query = select(CallRow.purpose, CallRow.key).where(
        CallRow.run_id == run_id, CallRow.state.in_(["completed", "batched"]), CallRow.role != "judge"
    )
    return [(purpose, key) for purpose, key in store.rows(query)]
