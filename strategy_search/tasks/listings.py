"""Finds the table that lists a user's items, and gives its rows in our fields, whichever tool wrote it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from strategy_search.kernel.item import Split
from strategy_search.tasks.dialects import chats, imagefolder, label_studio, vlmevalkit
from strategy_search.tasks.fields import ANSWER_COLUMNS, FILE_COLUMNS, IMAGE_COLUMNS, ItemReader
from strategy_search.tasks.folders import usable_splits
from strategy_search.tasks.rows import Row
from strategy_search.tasks.tables import FORMATS, Header, expected_rows, read_table, with_columns


@dataclass(frozen=True)
class Listing:
    name: str
    rows: Callable[[], Iterator[Row]]
    reader: ItemReader
    """Its relative paths start where the table's do."""
    files: list[Path]

    def size(self) -> int | None:
        return sum(expected_rows(file) or 0 for file in self.files) or None


def listing_at(path: Path, reader: ItemReader) -> Listing | None:
    """None for a folder that has no table of items."""
    file = path if not path.is_dir() else next(filter(Path.is_file, (path / f"items{end}" for end in FORMATS)), None)
    folder = file.parent if file else path
    reader = replace(reader, pictures=replace(reader.pictures, folder=folder))
    if file is None or imagefolder.is_metadata(file):
        files = [file] if file else imagefolder.metadata_files(folder)
        return Listing(folder.resolve().name, _imagefolder(folder, files, reader), reader, files) if files else None
    name = file.resolve().parent.name if file.stem == "items" else file.stem
    if not reader.renamed and vlmevalkit.is_vlmevalkit(file):
        return Listing(name, vlmevalkit.plain_rows(file, needs_answer=reader.needs_answer), reader, [file])
    return Listing(name, lambda: _mapped(file, _table(file, reader), reader), reader, [file])


def _table(file: Path, reader: ItemReader) -> Iterator[Row]:
    rows = read_table(file, header=_header(reader, either=(*chats.COLUMNS, *label_studio.COLUMNS)))
    if file.suffix.lower() == ".json":
        # In Label Studio's JSON-MIN, a task that has no annotation bears no mark of the format.
        listed = list(rows)
        if any(label_studio.is_export(row.cells) for row in listed):
            yield from label_studio.plain_rows(listed, reader)
            return
        rows = iter(listed)
    for row in rows:
        if label_studio.is_export(row.cells):
            yield from label_studio.plain_rows(chain([row], rows), reader)
        elif chats.is_chat(row.cells) and "answer" not in reader.renamed.values():
            yield from chats.plain_rows(chain([row], rows), reader)
        else:
            yield row
            # The first row that can be parsed tells the file's kind.
            if not row.fault:
                yield from rows


def _imagefolder(folder: Path, files: list[Path], reader: ItemReader) -> Callable[[], Iterator[Row]]:
    header = _header(reader, answers=imagefolder.ANSWERS)

    def named() -> Iterator[tuple[Row, Split | None]]:
        for file in files:
            rows = _mapped(file, read_table(file, header=header), reader)
            yield from imagefolder.plain_rows(rows, file.parent.relative_to(folder))

    splits, notes = usable_splits(split for row, split in named() if not row.fault)
    reader.remarks.update({note: note for note in notes})
    return lambda: (replace(row, cells={"split": splits.get(split), **row.cells}) for row, split in named())


def _header(reader: ItemReader, *, either: tuple[str, ...] = (), answers: tuple[str, ...] = ()) -> Header:
    """A column in `either` stands for both the question and the answer."""
    mapped = {ours: (theirs,) for theirs, ours in reader.renamed.items()}
    if not reader.needs_answer:
        asked = ("question", *mapped.get("question", ()), *either)
        pictures = (
            *IMAGE_COLUMNS,
            *mapped.get("images", ()),
            *FILE_COLUMNS,
            "image_1",
            "image1",
            "scene",
            *mapped.get("scene", ()),
        )
        return [(*pictures, *asked) if reader.question else asked]
    answer = (*mapped.get("answer", (*ANSWER_COLUMNS, *answers)), *either)
    return [answer] if reader.question else [(*mapped.get("question", ("question",)), *either), answer]


def _mapped(file: Path, rows: Iterator[Row], reader: ItemReader) -> Iterator[Row]:
    """A task's file has every column that the config maps. New inputs need not look like that file."""
    return with_columns(file, rows, list(reader.renamed)) if reader.needs_answer else rows
