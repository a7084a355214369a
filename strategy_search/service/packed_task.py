"""A task as the command line uploads it: every item's text, and the pictures of only those that the run may use.

The service then draws the same splits as a local run, and a large benchmark travels as a few hundred items.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from pydantic import Field, JsonValue, ValidationError

from strategy_search.budget.forecast import measured_items
from strategy_search.config import SearchSettings
from strategy_search.kernel.errors import BadInput, explain
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item, StoredFile
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import is_builtin, metric_named
from strategy_search.running.preparing import items_to_search
from strategy_search.tasks.rows import MAX_ROWS
from strategy_search.tasks.scenes import check_staged
from strategy_search.tasks.task import Entry, Task, TaskSettings

MANIFEST = "strategy-search-task.json"
_ITEMS_AT_A_TIME = 64


class _Manifest(Frozen):
    name: str = Field(pattern=r"^[\w-]{1,60}$")
    metric: str
    instruction: str | None = Field(None, max_length=4000)
    warnings: tuple[str, ...] = ()
    licence: str | None
    non_commercial: bool
    entries: list[Entry] = Field(min_length=1, max_length=MAX_ROWS)
    sampled: dict[str, dict[str, JsonValue]]


def check_metric(name: str | None) -> None:
    if name is not None and not is_builtin(name):
        raise BadInput(f"{name!r} is not a built-in metric, and a service runs no Python metric from a client")


def pack(
    target: IO[bytes], task: Task | None, search: SearchSettings, seed: int, strategies: Sequence[Strategy]
) -> None:
    """With no task, it holds only the strategies' pictures."""
    with ZipFile(target, "w") as archive:
        written: set[str] = set()

        def add(some: Iterable[StoredFile]) -> None:
            for picture in some:
                if picture.path not in written:
                    written.add(picture.path)
                    archive.writestr(picture.path, picture.data)

        add(picture for strategy in strategies for picture in strategy.files)
        if task is None:
            return
        _, chosen = items_to_search(task, search, strategies, seed)
        ids, sampled = sorted({*measured_items(task), *chosen}), {}
        for start in range(0, len(ids), _ITEMS_AT_A_TIME):
            for item in task.load(ids[start : start + _ITEMS_AT_A_TIME]):
                add(item.files)
                sampled[item.id] = item.model_dump(mode="json")
        manifest = _Manifest(
            name=task.name,
            metric=task.metric.name,
            instruction=task.metric.instruction,
            warnings=task.warnings,
            licence=task.licence,
            non_commercial=task.non_commercial,
            entries=list(task.entries),
            sampled=sampled,
        )
        archive.writestr(MANIFEST, manifest.model_dump_json(), ZIP_DEFLATED)


def unpack(folder: Path, settings: TaskSettings) -> Task:
    try:
        manifest = _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        raise BadInput(f"{MANIFEST} is not valid:\n{explain(error)}") from error
    if len({entry.id for entry in manifest.entries}) < len(manifest.entries):
        raise BadInput(f"{MANIFEST} uses an id twice")
    check_metric(manifest.metric)
    metric = metric_named(settings.metric or manifest.metric, settings.tolerance)

    def item(key: str) -> Item:
        if key not in manifest.sampled:
            raise BadInput(f"the upload lacks the item {key!r}: it was packed for another profile or seed")
        try:
            loaded = Item.model_validate(manifest.sampled[key] | {"id": key}, context={"folder": folder})
        except ValidationError as error:
            raise BadInput(f"the item {key!r} is not valid:\n{explain(error)}") from error
        if fault := metric.gold_fault(loaded):
            raise BadInput(f"the item {key!r} cannot be used: {fault}")
        for picture in loaded.images:
            picture.check()
        try:
            check_staged(loaded)
        except BadInput as error:
            raise BadInput(f"the item {key!r} cannot be used: {error}") from error
        return loaded

    def load(ids: Sequence[str]) -> list[Item]:
        return list(map(item, ids))

    told = metric.instructed(settings.instruction or (manifest.instruction if metric.name == manifest.metric else None))
    return Task(
        manifest.name, told, manifest.entries, load, manifest.licence, manifest.non_commercial, manifest.warnings
    )
