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
from strategy_search.storage.tables import BatchRow, CallRow, RunRow, now

_KEYS_A_QUERY = 5000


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
        taken = len(wanted)
        for cap in caps:
            by_state = cap.committed(connection, run_id)
            room = cap.usd - sum(by_state.values())
            fitting = sum((room := room - usd) >= 0 for _, usd in wanted)
            if not (taken := min(taken, fitting)):
                return calls.refusal(connection, run_id, cap, by_state)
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
        connection.execute(insert(BatchRow), job)
        for ticket, usd in wanted[:taken]:
            calls.add(connection, run_id, ticket, "batched", usd, batch=tag)
    with store.reading() as session:
        return session.get_one(BatchRow, tag)


def change(store: Store, job: BatchRow, **fields: object) -> None:
    with store.transaction() as connection:
        connection.execute(update(BatchRow).where(BatchRow.tag == job.tag).values(**fields))
    _mirror(job, fields)


def end(store: Store, job: BatchRow, unanswered: Mapping[int, Unanswered], **fields: object) -> None:
    """Settle the calls that got no reply, by their ids, and close the job in the same transaction."""
    fields["ended_at"] = now()
    with store.transaction() as connection:
        for call_id, call in unanswered.items():
            calls.write_fault(connection, call_id, call.problem, call.billed_usd)
        connection.execute(update(BatchRow).where(BatchRow.tag == job.tag).values(**fields))
    _mirror(job, fields)


def of_run(store: Store, run_id: str) -> list[BatchRow]:
    with store.reading() as session:
        return list(session.scalars(select(BatchRow).filter_by(run_id=run_id).order_by(BatchRow.created_at)))


def open_jobs(store: Store, *run_ids: str) -> Sequence[BatchRow]:
    query = select(BatchRow).where(BatchRow.ended_at.is_(None), BatchRow.run_id.in_(run_ids))
    with store.reading() as session:
        return session.scalars(query.order_by(BatchRow.created_at)).all()


def left_to_the_service(store: Store) -> Sequence[BatchRow]:
    """The open jobs of served runs that have no driver."""
    idle = select(RunRow.id).where(RunRow.served, RunRow.status.not_in(["queued", "running"]))
    with store.reading() as session:
        return session.scalars(select(BatchRow).where(BatchRow.ended_at.is_(None), BatchRow.run_id.in_(idle))).all()


def known_ids(store: Store) -> set[str]:
    return {job_id for (job_id,) in store.rows(select(BatchRow.job_id)) if job_id}


def unsettled(store: Store, job: BatchRow) -> dict[str, CallRow]:
    """By key."""
    query = select(CallRow).filter_by(run_id=job.run_id, state="batched", batch=job.tag).order_by(CallRow.id)
    with store.reading() as session:
        return {call.key: call for call in session.scalars(query)}


def recorded(store: Store, keys: Sequence[str]) -> set[str]:
    query = select(CallRow.key).where(CallRow.state == "completed")
    parts = (keys[start : start + _KEYS_A_QUERY] for start in range(0, len(keys), _KEYS_A_QUERY))
    return {key for part in parts for (key,) in store.rows(query.where(CallRow.key.in_(part)))}


def misses(store: Store, run_id: str, endings: Collection[str]) -> dict[str, int]:
    """For each key, how many jobs with one of these endings have left it unanswered."""
    jobs = select(BatchRow.tag).where(BatchRow.run_id == run_id, BatchRow.ending.in_(endings))
    unanswered = (CallRow.run_id == run_id, CallRow.state.in_(["faulted", "unknown"]), CallRow.batch.in_(jobs))
    query = select(CallRow.key, func.count()).where(*unanswered).group_by(CallRow.key)
    return {row[0]: row[1] for row in store.rows(query)}


def paid_for(store: Store, run_id: str) -> list[tuple[str, str]]:
    """The purpose and key of each reasoner's or generator's call that has a reply, or is in an open job."""
    query = select(CallRow.purpose, CallRow.key).where(
        CallRow.run_id == run_id, CallRow.state.in_(["completed", "batched"]), CallRow.role != "judge"
    )
    return [(purpose, key) for purpose, key in store.rows(query)]


def _mirror(job: BatchRow, fields: Mapping[str, object]) -> None:
    for name, value in fields.items():
        setattr(job, name, value)
