"""Queries for the service's queue and pages. None writes, and none reads more than a page shows."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Row, Select, func, select

from strategy_search.storage.runs import IS_LISTED
from strategy_search.storage.store import Store
from strategy_search.storage.tables import EpisodeRow, ItemRow, RunRow

_IS_SHOWN = EpisodeRow.phase != "experiment"


def queued(store: Store) -> Sequence[str]:
    """The service's waiting runs, oldest first."""
    return store.all(select(RunRow.id).filter_by(served=True, status="queued").order_by(RunRow.created_at))


def stopped_for(store: Store, reasons: Sequence[str | None]) -> Sequence[RunRow]:
    """The service's runs that have one of these stop reasons."""
    return store.all(select(RunRow).where(RunRow.served, RunRow.stop_reason.in_(reasons)))


def keyed(store: Store, idempotency_key: str) -> RunRow | None:
    return store.first(select(RunRow).filter_by(idempotency_key=idempotency_key))


def status_counts(store: Store) -> Counter[str]:
    return Counter(store.mapping(select(RunRow.status, func.count()).where(IS_LISTED).group_by(RunRow.status)))


def episode(store: Store, run_id: str, episode_id: int) -> EpisodeRow | None:
    return store.first(select(EpisodeRow).filter_by(run_id=run_id, id=episode_id).where(_IS_SHOWN))


def episodes_of(
    store: Store, run_id: str, candidate: str, items: Collection[str] | None, limit: int, offset: int
) -> tuple[Sequence[Row[EpisodeRow, ItemRow]], int]:
    """A page of a candidate's episodes with their items, and how many there are in all."""
    query = _traces(run_id, candidate, items)
    with store.reading() as session:
        rows = session.execute(query.limit(limit).offset(offset)).all()
        return rows, session.scalar(query.with_only_columns(func.count(EpisodeRow.id))) or 0


def episode_ids(store: Store, run_id: str, candidate: str, items: Collection[str] | None) -> list[int]:
    """In the order of `episodes_of`."""
    return list(store.all(_traces(run_id, candidate, items).with_only_columns(EpisodeRow.id)))


def pictures_of(store: Store, run_id: str, items: Collection[str]) -> dict[str, list[str]]:
    """By id, for those of the items that the run holds."""
    query = select(ItemRow.id, ItemRow.item["images"]).filter_by(run_id=run_id)
    return store.mapping(query.where(ItemRow.id.in_(items)))


def episode_end_times(store: Store, run_id: str) -> Sequence[datetime]:
    query = select(EpisodeRow.ended_at).filter_by(run_id=run_id).where(EpisodeRow.score.is_not(None), _IS_SHOWN)
    return store.all(query.order_by(EpisodeRow.ended_at))


def _traces(run_id: str, candidate: str, items: Collection[str] | None) -> Select[EpisodeRow, ItemRow]:
    """On these items only, if any are given."""
    query = select(EpisodeRow, ItemRow).join_from(EpisodeRow, ItemRow).order_by(EpisodeRow.id)
    query = query.where(EpisodeRow.run_id == run_id, EpisodeRow.candidate == candidate)
    return query if items is None else query.where(ItemRow.id.in_(items))
