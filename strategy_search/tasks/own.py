"""The user's own items, from a file, from a folder or from Python."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import PictureReader
from strategy_search.tasks.choices import with_classes
from strategy_search.tasks.fields import ALIASES, ANSWER_COLUMNS, ItemReader
from strategy_search.tasks.folders import class_folders
from strategy_search.tasks.rows import Row, Source
from strategy_search.tasks.tables import FORMATS, column_key, expected_rows, read_table


def items_file(path: Path) -> Path | None:
    """The file itself, or the `items.jsonl` (or `items.csv`, and so on) in a folder."""
    if not path.is_dir():
        return path
    return next((file for suffix in FORMATS if (file := path / f"items{suffix}").is_file()), None)


def file_source(path: Path, reader: ItemReader) -> Source:
    theirs = {ours: theirs for theirs, ours in reader.renamed.items()}
    header: list[str | tuple[str, ...]] = [] if reader.question else [theirs.get("question", "question")]
    header.append(theirs.get("answer", ANSWER_COLUMNS))

    def rows() -> Iterator[Row]:
        return read_table(path, header=header, expected=list(reader.renamed))

    return replace(source_of(rows, reader), size=lambda: expected_rows(path))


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
    return replace(source, read=lambda cells: cells.get("") or read(cells), glance=None, size=lambda: len(rows))


def source_of(rows: Callable[[], Iterable[Row]], reader: ItemReader) -> Source:
    glance = replace(reader, pictures=reader.pictures.remembering())
    return Source(rows, reader, glance, notes=lambda: sorted(reader.remarks.values()))


def read_item(row: Mapping[str, Any], *, pictures: PictureReader, renamed: Mapping[str, str]) -> Item:
    return ItemReader(pictures, renamed)(row)


def _memory_row(where: str, item: object) -> Row:
    if isinstance(item, Item):
        return Row(where, {"": item})
    if isinstance(item, Mapping):
        return Row(where, {key: value for name, value in item.items() if (key := column_key(name))})
    return Row(where, fault=f"should be an Item or a mapping, not a {type(item).__name__}")
