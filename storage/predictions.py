"""The inputs of a `predict` run, a few at a time. Pictures that are files stay where their owner keeps them."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from strategy_search.kernel.item import Item
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CandidateRow, EpisodeRow, ItemRow, Json, RunRow

_ADD_INPUT = insert(ItemRow).on_conflict_do_nothing()
_CHANGE_INPUT = update(ItemRow).filter_by(run_id=bindparam("run"), id=bindparam("key"))
_FORGET_ANSWER = delete(EpisodeRow).filter_by(
    run_id=bindparam("run"), candidate=bindparam("name"), item_id=bindparam("key")
)
_PAGE = 256


class Stored(NamedTuple):
    """An input, and its episode's columns, which are None until one has ended."""

    position: int
    id: str
    item: Json
    content_hash: str
    candidate: str | None
    outcome: str | None
    answer: str | None
    answered_by: str | None
    score: float | None
    cost_usd: Decimal | None
    problem: str | None

    @property
    def is_settled(self) -> bool:
        return self.outcome not in (None, "errored")

    @property
    def told(self) -> Json:
        """What its answer says beyond the episode's columns."""
        return dict(self.item["details"].get("told", {}))


def add_inputs(store: Store, run_id: str, start: int, items: Sequence[Item]) -> None:
    """Each is kept under its own id, unless an earlier input has that."""
    with store.transaction(file for item in items for file in item.files) as connection:
        for position, item in enumerate(items, start):
            key, fields = item.id, item.model_dump(mode="json")
            row = {"run_id": run_id, "position": position, "split": "test", "content_hash": ""}
            while not connection.execute(
                _ADD_INPUT, row | {"id": key, "unit": item.group or key, "item": fields | {"id": key}}
            ).rowcount:
                key = f"{key} ({position + 1})"


def inputs(store: Store, run_id: str) -> Iterator[Stored]:
    """In their order. No transaction stays open between pages."""
    columns = [getattr(ItemRow if hasattr(ItemRow, name) else EpisodeRow, name) for name in Stored._fields]
    name = select(CandidateRow.name).filter_by(run_id=run_id).scalar_subquery()
    own = (EpisodeRow.run_id == run_id) & (EpisodeRow.candidate == name) & (EpisodeRow.item_id == ItemRow.id)
    query = select(*columns).select_from(ItemRow).outerjoin(EpisodeRow, own).where(ItemRow.run_id == run_id)
    # One sort of the ids, where a query for each page's positions would sort them all again.
    ids = store.all(select(ItemRow.id).filter_by(run_id=run_id).order_by(ItemRow.position))
    for start in range(0, len(ids), _PAGE):
        page = store.rows(query.where(ItemRow.id.in_(ids[start : start + _PAGE])))
        yield from sorted(Stored(*row) for row in page)


def prepare_for_answer(store: Store, run_id: str, stored: Stored, content: str, told: Mapping[str, object]) -> None:
    """Its episode is recorded next."""
    key = {"run": run_id, "key": stored.id}
    item = stored.item | {"details": stored.item["details"] | {"told": told}}
    with store.transaction() as connection:
        if stored.is_settled:
            connection.execute(_FORGET_ANSWER, key | {"name": stored.candidate})
        connection.execute(_CHANGE_INPUT, key | {"content_hash": content, "item": item})


def forget_inputs(store: Store, run_id: str) -> None:
    """The run's calls stay on record."""
    with store.transaction() as connection:
        connection.execute(delete(EpisodeRow).filter_by(run_id=run_id))
        connection.execute(delete(ItemRow).filter_by(run_id=run_id))


def run_that_wrote(store: Store, sha256: str) -> RunRow | None:
    query = select(RunRow).where(RunRow.result["sha256"].as_string() == sha256).order_by(RunRow.created_at.desc())
    return store.first(query)
