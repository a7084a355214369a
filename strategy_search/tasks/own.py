"""The user's own items, from files, from folders or from Python."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics.labels import NONE, LabelSet
from strategy_search.metrics.phrases import normalise
from strategy_search.metrics.units import measure_in
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import Cells, column_key, list_of, text_of
from strategy_search.tasks.choices import MAX_CLASSES, in_order, metric_for_classes
from strategy_search.tasks.fields import ALIASES, ItemReader
from strategy_search.tasks.findings import some_of
from strategy_search.tasks.folders import NoClasses, class_folders, split_named
from strategy_search.tasks.golds import is_placeholder
from strategy_search.tasks.listings import Listing, listing_at, table_in
from strategy_search.tasks.rows import Row, rewritten
from strategy_search.tasks.units import grouped

_CODE = re.compile(r"(?=.*\d)[^a-z]+")
_MOST_CODES = 26


def own_listings(paths: Sequence[Path], reader_for: Callable[[Path], ItemReader]) -> list[Listing]:
    """Of several, one that is named as `train.csv` or `test/` is that split, and later ones' ids get their number."""
    parts = [_listing(path, reader_for(path)) for path in paths]
    classes = in_order({name for _, some in parts for name in some})
    listings = [_offering(listing, classes) if some and len(classes) > 1 else listing for listing, some in parts]
    return [
        listing.reading(split=split_named(path.stem) if paths[1:] else None, id_prefix=f"{number}:" * (number > 1))
        for number, (listing, path) in enumerate(zip(listings, paths, strict=True), 1)
    ]


def memory_listing(items: Sequence[Item | Mapping[str, Any]], reader: ItemReader) -> Listing:
    rows = [_memory_row(f"item {number}", item) for number, item in enumerate(items, start=1)]
    keys = {key for row in rows for key in row.cells if key}
    fields = {ALIASES.get(key, key) for key in keys}
    for theirs, ours in reader.renamed.items():
        if keys and theirs not in keys and ours not in fields:
            raise BadInput(f"[task] columns maps `{ours}` to {theirs!r}, but no item has that key")
    # A config's columns may be meant for a file, so items that already have our field names keep them.
    renamed = {theirs: ours for theirs, ours in reader.renamed.items() if theirs in keys}
    listing = Listing(lambda: rows, replace(reader, renamed=renamed))
    return _with_label_sets(listing) or listing


def _memory_row(where: str, item: object) -> Row:
    if isinstance(item, Item):
        return Row(where, {"": item})
    if isinstance(item, Mapping):
        return Row(where, {key: value for name, value in item.items() if (key := column_key(name))})
    return Row(where, fault=f"should be an Item or a mapping, not a {type(item).__name__}")


def _listing(path: Path, reader: ItemReader) -> tuple[Listing, set[str]]:
    """With its classes, which are to be offered together with those of the task's other files and folders."""
    if listing := listing_at(path, reader):
        return _with_classes(listing)
    try:
        rows, notes = class_folders(path)
    except NoClasses:
        rows, notes = [], []
        if not (table := table_in(path, reader, is_needed=True)):
            raise
    else:
        table = table_in(path, reader, is_needed=False)
    if table and (listing := listing_at(table, reader, top=path)):
        reader.remarks["table"] = f"The items are those that {table.relative_to(path).as_posix()} lists."
        return _with_classes(replace(listing, name=path.resolve().name))
    classes = {row.cells["answer"] for row in rows}
    if not reader.question:
        raise BadInput(
            f"{path.name} holds {len(rows):,} pictures in {len(classes)} class folders, but no question. "
            'Give the one to ask of them all, as in --question "Which defect does this part have?"'
        )
    reader = replace(reader, renamed={}, lists_in_text=False, remarks={note: note for note in notes})
    return Listing(lambda: rows, reader, len(rows), name=path.resolve().name), classes


def _with_classes(listing: Listing) -> tuple[Listing, set[str]]:
    return (several, set()) if (several := _with_label_sets(listing)) else (listing, _classes(listing))


def _offering(listing: Listing, classes: tuple[str, ...]) -> Listing:
    spellings = grouped(classes, lambda name: normalise(name.replace("_", " ")))
    if alike := some_of([" and ".join(names) for names in spellings if len(names) > 1]):
        listing.read.remarks["alike"] = f"These are separate classes, though their names are nearly the same: {alike}."
    return replace(listing.reading(classes=classes), metric=metric_for_classes(classes))


def _with_label_sets(listing: Listing) -> Listing | None:
    """None unless several labels may be true of one picture."""
    labels: set[str] = set()
    are_several = False
    for row in (row for row in listing.rows() if not row.fault):
        is_listed = "labels" in row.cells and not row.cells.keys() & {"answer", "answers", "label"}
        if listing.read.answer_column or not (is_listed or (row.classes and "answer" in row.cells)):
            return None
        with suppress(BadInput):
            labels.update(ticked := _ticked(row.cells))
            are_several |= isinstance(row.cells.get("answer", row.cells.get("labels")), list) or len(ticked) > 1
    if not (labels and are_several):
        return None

    def joined(row: Row) -> list[Row]:
        return [replace(row, cells={**row.cells, "answer": ", ".join(_ticked(row.cells)) or NONE})]

    told = LabelSet.instruction + f" The labels are: {', '.join(sorted(labels))}." * (len(labels) <= MAX_CLASSES)
    return replace(listing, rows=lambda: rewritten(listing.rows(), joined), metric=LabelSet.name, instruction=told)


def _ticked(cells: Cells) -> list[str]:
    listed = list_of(cells["answer"], "") if "answer" in cells else list_of(cells.get("labels"), "\n|;,")
    return sorted({text_of(label, "labels") for label in listed} - {""})


def _classes(listing: Listing) -> set[str]:
    """The classes of a table that sorts pictures into some, or else nothing.

    Some formats say so themselves. Otherwise the sign is a `label` column of words that come again and again, beside
    no question: a model cannot guess the words, while codes and counts must not be given away.
    """
    declared: set[str] = set()
    labels: Counter[str] = Counter()
    for row in (row for row in listing.rows() if not row.fault):
        layout = listing.read.layout(row.cells)
        if layout.choices or "choices" in layout.columns or listing.read.answer_column:
            return set()
        column = "label" if "label" in row.cells else "labels"
        if not row.classes and (column not in row.cells or row.cells.keys() & {"answer", "answers", "question"}):
            return set()
        with suppress(BadInput):
            declared.update(text_of(name, "label") for name in row.classes if name not in declared)
            label = text_of(row.cells.get(column), "label")
            if not (is_placeholder(label) and row.cells.get("split") == "test"):
                labels[label] += 1
    names = labels.keys() - {""}
    if declared or all(is_quantity(name) or measure_in(name, "") or is_placeholder(name) for name in names):
        return declared
    # A plate or a meter's reading comes again too, in each frame of a film.
    most = _MOST_CODES if all(map(_CODE.fullmatch, names)) else MAX_CLASSES
    are_classes = 1 < len(names) <= min(most, labels.total() // 2)
    listing.read.remarks["label"] = (
        f"The {len(names)} values of `label` are offered as choices. To keep them from the model, call it `answer`."
        if are_classes
        else "The values of `label` do not look like classes, so the model is not told them. A `choices` column would."
    )
    return names if are_classes else set()
