"""Turns rows into a task in two passes.

The first checks every row and keeps hashes in place of pictures. The second, `Task.load`, walks the rows again and
reads only those that were asked for. So memory follows the sample, not the source.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.metrics import is_multiple_choice, metric_for
from strategy_search.metrics.metric import ChecksGold, Metric
from strategy_search.tasks.task import Entry, Task

MAX_ROWS = 200_000
_FAULTS_SHOWN = 200
_ALIKE_SHOWN = 20
_PLACES_SHOWN = 3

Fault = tuple[str, str]
"""Where, and why."""


@dataclass(frozen=True)
class Row:
    where: str
    """The file and the line or row, as a message names them."""
    cells: Mapping[str, Any] = field(default_factory=dict)
    fault: str | None = None
    """Why the row could not be parsed."""


@dataclass(frozen=True)
class Source:
    rows: Callable[[], Iterable[Row]]
    """Gives the same rows each time it is called."""
    read: Callable[[Mapping[str, Any]], Item]
    """Makes an item of a row's cells, or raises BadInput. An empty id is filled in from the item's content."""
    unread: Callable[[Mapping[str, Any]], Iterable[str]] = lambda cells: ()
    """The columns of a row that seem to hold pictures, and that `read` passes over."""


def build_task(name: str, source: Source, metric: Metric | None, tolerance: float = 0) -> Task:
    """Check every row and report all the bad ones at once. With no metric, one is chosen to suit the golds."""
    faults: dict[int, Fault] = {}
    entries: dict[str, Entry] = {}
    places: dict[str, tuple[int, str]] = {}
    without_pictures: list[Item] = []
    copies: Counter[str] = Counter()
    unread: set[str] = set()
    for position, row in enumerate(source.rows()):
        check_row_count(position + 1, name)
        try:
            item = _read(source, row)
        except BadInput as error:
            faults[position] = (row.where, str(error))
            continue
        # A row number would make the splits depend on the order of the rows.
        key = item.id or _content_id(item, copies)
        if key in entries:
            faults[position] = (row.where, f"the id {key!r} is already used at {places[key][1]}")
            continue
        entries[key], places[key] = _entry(item, key), (position, row.where)
        without_pictures.append(item.model_copy(update={"id": key, "images": ()}))
        unread.update(source.unread(row.cells))

    warnings = [
        f"The column `{column}` seems to hold pictures, but is not read: list them in the image column."
        for column in sorted(unread)
    ]
    if 0 < len(bare := [places[key][1] for key, entry in entries.items() if not entry.images]) < len(entries):
        warnings.append(_lacking(bare, len(entries), "picture"))
    if metric is None:
        metric = metric_for(without_pictures, tolerance)
        if any(item.choices for item in without_pictures) and (
            bare := [places[item.id][1] for item in without_pictures if not is_multiple_choice(item)]
        ):
            warnings.append(f"{_lacking(bare, len(entries), 'choices')} So the metric is {metric.name}, not choice.")
    if isinstance(metric, ChecksGold):
        for item in without_pictures:
            if fault := metric.gold_fault(item):
                position, where = places[item.id]
                faults[position] = (where, fault)
    _report([faults[position] for position in sorted(faults)])
    if not entries:
        raise BadInput(f"the task {name!r} has no items: its file is empty, or has only a header")
    load = partial(_load, source, entries, places)
    return Task(_folder_safe(name), metric, tuple(entries.values()), load, warnings=tuple(warnings))


def check_row_count(count: int, name: object) -> None:
    if count > MAX_ROWS:
        raise BadInput(f"{name} is over the limit of {MAX_ROWS:,} rows. A search uses a few hundred: give it a sample")


def _load(
    source: Source, entries: dict[str, Entry], places: dict[str, tuple[int, str]], ids: Sequence[str]
) -> list[Item]:
    if unknown := [key for key in ids if key not in entries]:
        raise BadInput(f"the task has no item with the id {unknown[0]!r}")
    wanted = {places[key][0]: key for key in ids}
    items: dict[str, Item] = {}
    faults = []
    for position, row in enumerate(source.rows()):
        if (key := wanted.pop(position, None)) is not None:
            try:
                items[key] = _read(source, row).model_copy(update={"id": key})
                if _entry(items[key], key) != entries[key]:
                    raise BadInput("it changed while it was being read")
                for picture in items[key].images:
                    picture.check()
            except BadInput as error:
                faults.append((row.where, str(error)))
        if not wanted:
            break
    _report(faults + [(places[key][1], "it was removed while it was being read") for key in wanted.values()])
    return [items[key] for key in ids]


def _read(source: Source, row: Row) -> Item:
    if row.fault:
        raise BadInput(row.fault)
    return source.read(row.cells)


def _entry(item: Item, key: str) -> Entry:
    fields = item.model_dump(exclude={"id", "images", "environment", "details"})
    return Entry(id=key, images=tuple(picture.digest for picture in item.images), **fields)


def _content_id(item: Item, copies: Counter[str]) -> str:
    key = fingerprint(_entry(item, "").model_dump())[:12]
    copies[key] += 1
    return key if copies[key] == 1 else f"{key}-{copies[key]}"


def _lacking(places: Sequence[str], total: int, what: str) -> str:
    more = f" and {len(places) - _PLACES_SHOWN} more" if len(places) > _PLACES_SHOWN else ""
    verb = "has" if len(places) == 1 else "have"
    return f"{len(places)} of {total} items {verb} no {what}: {', '.join(places[:_PLACES_SHOWN])}{more}."


def _report(faults: list[Fault]) -> None:
    """A cause that many rows share takes one line, so that it does not bury the others."""
    if not faults:
        return
    sharing = Counter(cause for _, cause in faults)
    lines = []
    for where, cause in faults:
        if sharing[cause] > _ALIKE_SHOWN:
            lines.append(f"{where} and {sharing.pop(cause) - 1} more: {cause}")
        elif sharing[cause]:
            lines.append(f"{where}: {cause}")
    if len(lines) > _FAULTS_SHOWN:
        lines[_FAULTS_SHOWN:] = [f"and {len(lines) - _FAULTS_SHOWN} more"]
    count = "1 row" if len(faults) == 1 else f"{len(faults)} rows"
    raise BadInput("\n  ".join([f"{count} cannot be used:", *lines]))


def _folder_safe(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())[:40].strip("-") or "items"
