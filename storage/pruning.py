"""Removes what runs have stored, and keeps what the accounts and later verdicts need of them.

A pruned run keeps its row, as the kind `pruned`, with its spend and the hashes of the items that it was tested on.
Every step leaves a home that is whole, and what a killed sweep leaves behind is found by the next one.
"""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from sqlalchemy import JSON, ColumnElement, String, delete, func, or_, select, type_coerce, update
from sqlalchemy import Table as Relation
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import aliased

from strategy_search.kernel.frozen import Frozen
from strategy_search.storage.store import DATABASE, Store
from strategy_search.storage.tables import CallRow, EpisodeRow, ItemRow, Json, RunRow, Table

_OUTLIVE_A_RUN = ("runs", "spend", "calls", "items")
_NAMED = re.compile(r"images/([0-9a-f]{64})")
_STORED = re.compile(r"([0-9a-f]{64})\.\w+")


class Swept(Frozen):
    calls: int
    shared_calls: int
    """Records of pruned runs that stay, because a run that is left has reused them."""
    files: int
    """Pictures and scenes."""
    freed_bytes: int


def last_active_before(store: Store, moment: datetime) -> Sequence[RunRow]:
    query = select(RunRow).where(RunRow.kind != "pruned", func.coalesce(RunRow.ended_at, RunRow.created_at) < moment)
    with store.reading() as session:
        return session.scalars(query.order_by(RunRow.created_at)).all()


def retire(store: Store, run: RunRow) -> None:
    """In one transaction. The caller has claimed the run, and sweeps afterwards."""
    with store.transaction() as connection:
        for table in reversed(Table.metadata.sorted_tables):
            if "run_id" in table.c and table.name not in _OUTLIVE_A_RUN:
                connection.execute(delete(table).where(table.c.run_id == run.id))
        # Later runs count the earlier looks at their test items by the hashes of those that have an answer.
        looked_at = (ItemRow.split == "test") & (ItemRow.item["answer"].as_string() != "") & (run.result is not None)
        connection.execute(delete(ItemRow).where(ItemRow.run_id == run.id, ~looked_at))
        connection.execute(update(ItemRow).where(ItemRow.run_id == run.id).values(item={"answer": "(pruned)"}))
        gone: Json = {"message": "", "notes": [], "export_path": None, "idempotency_key": None, "served": False}
        connection.execute(update(RunRow).where(RunRow.id == run.id).values(kind="pruned", **gone))
    shutil.rmtree(store.pages(run.id), ignore_errors=True)


def sweep(store: Store) -> Swept:
    """Remove the pruned runs' calls that no other run has reused, then the files that no record names."""
    with store.keeping_files(alone=True):
        swept, files = _unused(store, ())
        with store.transaction() as connection:
            connection.execute(delete(CallRow).where(~_call_stays(())))
        for path in files:
            path.unlink(missing_ok=True)
        # Nobody is writing a picture now, so these are what kills left.
        for scratch in (store.home / "images").glob("tmp*/"):
            shutil.rmtree(scratch, ignore_errors=True)
    return swept


def would_sweep(store: Store, run_ids: Collection[str]) -> Swept:
    return _unused(store, run_ids)[0]


def compact(store: Store) -> int:
    """Give the database's free pages back to the disk, and return the bytes saved. Writers wait meanwhile."""

    def size() -> int:
        return sum(path.stat().st_size for path in store.home.glob(f"{DATABASE}*"))

    # It needs room for a copy. Without that, later runs fill the free pages instead.
    with suppress(OperationalError), store.engine.execution_options(begin=None).connect() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        before = size()
        connection.exec_driver_sql("VACUUM")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return max(0, before - size())
    return 0


def _unused(store: Store, also_gone: Collection[str]) -> tuple[Swept, list[Path]]:
    with store.reading() as session:
        named = {
            digest
            for table in Table.metadata.sorted_tables
            for text in _json_columns(table)
            for found in session.scalars(
                select(text).where(text.contains("images/"), _stays(table, also_gone)).execution_options(yield_per=500)
            )
            for digest in _NAMED.findall(found)
        }
        of_gone = select(func.count()).where(~_is_left(CallRow.run_id.expression, also_gone))
        calls, shared = session.scalar(of_gone) or 0, session.scalar(of_gone.where(_call_stays(also_gone))) or 0
    files = [
        path
        for path in (store.home / "images").iterdir()
        if (stored := _STORED.fullmatch(path.name)) and stored[1] not in named
    ]
    size = sum(path.lstat().st_size for path in files)
    return Swept(calls=calls - shared, shared_calls=shared, files=len(files), freed_bytes=size), files


def _json_columns(table: Relation) -> Iterator[ColumnElement[str]]:
    """Any of them may name a file, so that a new kind of record is safe without a line here."""
    return (type_coerce(column, String) for column in table.c if isinstance(column.type, JSON))


def _stays(table: Relation, also_gone: Collection[str]) -> ColumnElement[bool]:
    if table.name == "calls":
        return _call_stays(also_gone)
    if table.name == "steps":
        return table.c.episode_id.in_(select(EpisodeRow.id).where(_is_left(EpisodeRow.run_id.expression, also_gone)))
    return _is_left(table.c["id" if table.name == "runs" else "run_id"], also_gone)


def _call_stays(also_gone: Collection[str]) -> ColumnElement[bool]:
    """A run that reused a call replays it when it is resumed, and must not pay for it then."""
    other = aliased(CallRow)
    reused = select(other.id).where(other.key == CallRow.key, _is_left(other.run_id.expression, also_gone)).exists()
    return or_(_is_left(CallRow.run_id.expression, also_gone), (CallRow.state == "completed") & reused)


def _is_left(run_id: ColumnElement[str], also_gone: Collection[str]) -> ColumnElement[bool]:
    run = aliased(RunRow)
    return run_id.in_(select(run.id).where(run.kind != "pruned", run.id.not_in(also_gone)))
