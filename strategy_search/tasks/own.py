"""The user's own items, from files, from folders or from Python."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics.labels import NONE, LabelSet
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import list_of, text_of
from strategy_search.tasks.choices import MAX_CLASSES, with_classes
from strategy_search.tasks.fields import ALIASES, Cells, ItemReader
from strategy_search.tasks.folders import NoClasses, class_folders, split_named
from strategy_search.tasks.golds import is_placeholder
from strategy_search.tasks.listings import Listing, listing_at, table_in
from strategy_search.tasks.rows import Read, Row, Source
from strategy_search.tasks.scenes import staged
from strategy_search.tasks.tables import column_key


class _Part(NamedTuple):
    """One file or folder of a task."""

    name: str
    source: Source
    classes: set[str]
    """To be offered with the question, together with those of the other parts."""


class _Cells(dict[str, Any]):
    """A row's cells, which know the part that they came from."""

    part: int


def own_source(paths: Sequence[Path], reader_for: Callable[[Path], ItemReader]) -> tuple[str, Source]:
    """The task's name, and the rows of all its files and folders."""
    parts = [_part(path, reader_for(path)) for path in paths]
    classes = {name for part in parts for name in part.classes}
    sources = [
        with_classes(part.source, classes) if part.classes and len(classes) > 1 else part.source for part in parts
    ]
    return parts[0].name, sources[0] if len(sources) == 1 else _chained(sources, paths)


def _part(path: Path, reader: ItemReader) -> _Part:
    if listing := listing_at(path, reader):
        return _listed(listing)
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
        return _listed(listing)._replace(name=path.resolve().name)
    classes = {row.cells["answer"] for row in rows}
    if not reader.question:
        raise BadInput(
            f"{path.name} holds {len(rows):,} pictures in {len(classes)} class folders, but no question. "
            'Give the one to ask of them all, as in --question "Which defect does this part have?"'
        )
    source = source_of(lambda: rows, replace(reader, renamed={}, lists_in_text=False))
    return _Part(path.resolve().name, replace(source, size=lambda: len(rows), notes=lambda: notes), classes)


def _listed(listing: Listing) -> _Part:
    if not (labels := _labels(listing)):
        source = replace(source_of(listing.rows, listing.reader), size=listing.size)
        return _Part(listing.name, source, _classes(listing))

    def joined(row: Row) -> Row:
        try:
            return replace(row, cells={**row.cells, "answer": ", ".join(_ticked(row.cells)) or NONE})
        except BadInput as error:
            return replace(row, fault=str(error))

    source = source_of(lambda: map(joined, listing.rows()), listing.reader)
    told = (
        f"{LabelSet.instruction} The labels are: {', '.join(sorted(labels))}." if len(labels) <= MAX_CLASSES else None
    )
    return _Part(listing.name, replace(source, size=listing.size, metric="labels", instruction=told), set())


def _labels(listing: Listing) -> set[str]:
    """The labels of a table in which several may be true of one picture, or else nothing."""
    labels: set[str] = set()
    are_several = False
    for row in (row for row in listing.rows() if not row.fault):
        is_listed = "labels" in row.cells and not row.cells.keys() & {"answer", "answers", "label"}
        if "answer" in listing.reader.renamed.values() or not (is_listed or (row.classes and "answer" in row.cells)):
            return set()
        with suppress(BadInput):
            labels.update(ticked := _ticked(row.cells))
            are_several |= isinstance(row.cells.get("answer", row.cells.get("labels")), list) or len(ticked) > 1
    return labels if are_several else set()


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
        if listing.reader.has_choices(row.cells) or "answer" in listing.reader.renamed.values():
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
    if declared or all(is_quantity(name) or is_placeholder(name) for name in names):
        return declared
    are_classes = 1 < len(names) <= min(MAX_CLASSES, labels.total() // 2)
    listing.reader.remarks["label"] = (
        f"The {len(names)} values of `label` are offered as choices. To keep them from the model, call it `answer`."
        if are_classes
        else "The values of `label` do not look like classes, so the model is not told them. A `choices` column would."
    )
    return names if are_classes else set()


def _chained(sources: Sequence[Source], paths: Sequence[Path]) -> Source:
    """A part that is named as `train.csv` or `test/` is that split. Ids after the first part's get its number."""

    def rows() -> Iterator[Row]:
        for number, source in enumerate(sources):
            for row in source.rows():
                (cells := _Cells(row.cells)).part = number
                yield replace(row, cells=cells)

    def read(readers: Sequence[Read], cells: Any) -> Item:
        number: int = cells.part
        item = readers[number](cells)
        key = f"{number + 1}:{item.id}" if number and item.id else item.id
        return item.model_copy(update={"id": key, "split": item.split or split_named(paths[number].stem)})

    return Source(
        rows,
        partial(read, [source.read for source in sources]),
        partial(read, [source.glance or source.read for source in sources]),
        notes=lambda: dict.fromkeys(note for source in sources for note in source.notes()),
        size=lambda: sum(source.size() or 0 for source in sources) or None,
        metric=next(filter(None, (source.metric for source in sources)), None),
        instruction=next(filter(None, (source.instruction for source in sources)), None),
        file_name=lambda cells: sources[cells.part].file_name(cells),  # type: ignore[attr-defined]
    )


def memory_source(items: Sequence[Item | Mapping[str, Any]], reader: ItemReader) -> Source:
    rows = [_memory_row(f"item {number}", item) for number, item in enumerate(items, start=1)]
    keys = {key for row in rows for key in row.cells if key}
    fields = {ALIASES.get(key, key) for key in keys}
    for theirs, ours in reader.renamed.items():
        if keys and theirs not in keys and ours not in fields:
            raise BadInput(f"[task] columns maps `{ours}` to {theirs!r}, but no item has that key")
    # A config's columns may be meant for a file, so items that already have our field names keep them.
    read = replace(reader, renamed={theirs: ours for theirs, ours in reader.renamed.items() if theirs in keys})
    listing = Listing("", lambda: iter(rows), read, [])
    source = _listed(listing).source if _labels(listing) else source_of(listing.rows, read)
    return replace(
        source,
        read=lambda cells: staged(cells[""]) if "" in cells else read(cells),
        glance=None,
        size=lambda: len(rows),
    )


def source_of(rows: Callable[[], Iterable[Row]], reader: ItemReader) -> Source:
    glance = replace(reader, pictures=reader.pictures.remembering())
    return Source(rows, reader, glance, notes=lambda: sorted(reader.remarks.values()), file_name=reader.file_name)


def _memory_row(where: str, item: object) -> Row:
    if isinstance(item, Item):
        return Row(where, {"": item})
    if isinstance(item, Mapping):
        return Row(where, {key: value for name, value in item.items() if (key := column_key(name))})
    return Row(where, fault=f"should be an Item or a mapping, not a {type(item).__name__}")
