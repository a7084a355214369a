"""The inputs of a `predict` run, written and read one at a time. Their pictures stay where their owner keeps them."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row, delete, select, update
from sqlalchemy.dialects.sqlite import insert

from strategy_search.kernel.item import Item, content_hash
from strategy_search.storage.store import Store
from strategy_search.storage.tables import EpisodeRow, ItemRow, RunRow

_ADD_INPUT = insert(ItemRow).on_conflict_do_nothing()


def add_input(store: Store, run_id: str, position: int, item: Item) -> str:
    """Returns the id that it is kept under, which is its own unless an earlier input has that."""
    content, key = content_hash(item.prompt, [picture.digest for picture in item.images]), item.id
    fields = item.model_copy(update={"images": (), "scene": None, "camera": None}).model_dump(mode="json")
    row = {"run_id": run_id, "position": position, "split": "test", "content_hash": content}
    with store.transaction() as connection:
        while not connection.execute(
            _ADD_INPUT, row | {"id": key, "unit": item.group or key, "item": fields | {"id": key}}
        ).rowcount:
            key = f"{key} ({position + 1})"
    return key


def outcomes(store: Store, run_id: str) -> Iterator[Row[*tuple[Any, ...]]]:
    """In input order. An input whose episode did not end has None for all but its `item`."""
    columns = (EpisodeRow.answer, EpisodeRow.score, EpisodeRow.cost_usd, EpisodeRow.problem)
    query = select(ItemRow.item, *columns).outerjoin(EpisodeRow).where(ItemRow.run_id == run_id)
    with store.engine.connect() as connection:
        yield from connection.execute(query.order_by(ItemRow.position).execution_options(yield_per=256))


def forget_inputs(store: Store, run_id: str) -> None:
    """Before they are read again, as they are now. The run's calls stay on record."""
    with store.transaction() as connection:
        connection.execute(delete(EpisodeRow).filter_by(run_id=run_id))
        connection.execute(delete(ItemRow).filter_by(run_id=run_id))
        connection.execute(update(RunRow).filter_by(id=run_id).values(result=None))
