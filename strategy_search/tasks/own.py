"""The user's own items, from a file, from a folder or from Python."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics.exact import is_quantity
from strategy_search.tasks.cells import text_of
from strategy_search.tasks.choices import MAX_CLASSES, with_classes
from strategy_search.tasks.fields import ALIASES, ItemReader
from strategy_search.tasks.folders import class_folders
from strategy_search.tasks.listings import Listing
from strategy_search.tasks.rows import Row, Source
from strategy_search.tasks.scenes import staged
from strategy_search.tasks.tables import column_key


def listed_source(listing: Listing) -> Source:
    source = replace(source_of(listing.rows, listing.reader), size=listing.size)
    classes = _classes(listing)
    return with_classes(source, classes) if len(classes) > 1 else source


def _classes(listing: Listing) -> set[str]:
    """The classes of a table that sorts pictures into some, or else nothing.

    Some formats say so themselves. Otherwise the sign is a `label` column of words that come again and again, beside
    no question: a model cannot guess the words, while codes and counts must not be given away.
    """
    declared: set[str] = set()
    labels: Counter[str] = Counter()
    for row in (row for row in listing.rows() if not row.fault):
        if listing.reader.has_choices(row.cells) or "answer" in listing.reader.renamed.values():
            return set()
        if not row.classes and ("label" not in row.cells or row.cells.keys() & {"answer", "answers", "question"}):
            return set()
        with suppress(BadInput):
            declared.update(text_of(name, "label") for name in row.classes if name not in declared)
            labels[text_of(row.cells.get("label"), "label")] += 1
    names = labels.keys() - {""}
    if declared or all(map(is_quantity, names)):
        return declared
    are_classes = 1 < len(names) <= min(MAX_CLASSES, labels.total() // 2)
    listing.reader.remarks["label"] = (
        f"The {len(names)} values of `label` are offered as choices. To keep them from the model, call it `answer`."
        if are_classes
        else "The values of `label` do not look like classes, so the model is not told them. A `choices` column would."
    )
    return names if are_classes else set()


def folder_source(folder: Path, reader: ItemReader) -> Source:
    rows, notes = class_folders(folder)
    classes = {row.cells["answer"] for row in rows}
    if not reader.question:
        raise BadInput(
            f"{folder} holds {len(rows):,} pictures in {len(classes)} class folders, but no question. "
            'Give the one to ask of them all, as in --question "Which defect does this part have?"'
        )
    source = source_of(lambda: rows, replace(reader, renamed={}, lists_in_text=False))
    return with_classes(replace(source, size=lambda: len(rows), notes=lambda: notes), classes)


def memory_source(items: Sequence[Item | Mapping[str, Any]], reader: ItemReader) -> Source:
    rows = [_memory_row(f"item {number}", item) for number, item in enumerate(items, start=1)]
    keys = {key for row in rows for key in row.cells if key}
    fields = {ALIASES.get(key, key) for key in keys}
    for theirs, ours in reader.renamed.items():
        if keys and theirs not in keys and ours not in fields:
            raise BadInput(f"[task] columns maps `{ours}` to {theirs!r}, but no item has that key")
    # A config's columns may be meant for a file, so items that already have our field names keep them.
    read = replace(reader, renamed={theirs: ours for theirs, ours in reader.renamed.items() if theirs in keys})
    source = source_of(lambda: rows, read)
    return replace(
        source,
        read=lambda cells: staged(cells[""]) if "" in cells else read(cells),
        glance=None,
        size=lambda: len(rows),
    )


def source_of(rows: Callable[[], Iterable[Row]], reader: ItemReader) -> Source:
    glance = replace(reader, pictures=reader.pictures.remembering())
    return Source(rows, reader, glance, notes=lambda: sorted(reader.remarks.values()))


def _memory_row(where: str, item: object) -> Row:
    if isinstance(item, Item):
        return Row(where, {"": item})
    if isinstance(item, Mapping):
        return Row(where, {key: value for name, value in item.items() if (key := column_key(name))})
    return Row(where, fault=f"should be an Item or a mapping, not a {type(item).__name__}")
