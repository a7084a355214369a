"""Finds the table that lists a user's items, and gives its rows in our fields, whichever tool wrote it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item, Split
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import Cells, label_of, looks_like_picture
from strategy_search.tasks.dialects import chats, imagefolder, label_studio, predictions, vlmevalkit
from strategy_search.tasks.fields import ANSWER_COLUMNS, FILE_COLUMNS, IMAGE_COLUMNS, ItemReader
from strategy_search.tasks.findings import TaskProblem
from strategy_search.tasks.folders import files_under, usable_splits
from strategy_search.tasks.picture_files import PictureFiles
from strategy_search.tasks.rows import WHERE_PICTURES_GO, Row, Source
from strategy_search.tasks.tables import FORMATS, Header, NoColumn, expected_rows, read_table, with_columns

_SAMPLE = 20
_MOST_TABLES = 20
_ANSWERING = (*ANSWER_COLUMNS, *chats.COLUMNS, *label_studio.COLUMNS)
_PICTURE_COLUMN = re.compile(r"(?:image|img|photo|picture|file)s?_?(?:id|name|file|path|file_?name)?s?")
_TABLE_FOLDER = re.compile(r"annotations?|labels?|meta(?:data)?|csvs?|tables?|lists?|splits?|notes", re.IGNORECASE)
_ID = re.compile(r"id|id_code|name|path|uid|sample(?:_?id)?")
_TOTAL = re.compile(
    r"(?:grand |sub-?)?totals?:?|(?:sum|summe|gesamt|totale|totaal|average|mean|итого|合計|合计):?", re.I
)


@dataclass(frozen=True)
class Listing(Source):
    """The user's own rows."""

    read: ItemReader
    """Its relative paths start where the table's do."""
    name: str = ""

    def reading(self, **changes: Any) -> Self:
        return replace(self, read=replace(self.read, **changes))

    def skim(self, cells: Cells) -> tuple[Item, str]:
        return self._skimming(cells), self._skimming.file_name(cells)

    def notes(self) -> Iterable[str]:
        return self.read.remarks.values()

    @cached_property
    def _skimming(self) -> ItemReader:
        return replace(self.read, pictures=replace(self.read.pictures, known={}))


def listing_at(path: Path, reader: ItemReader, top: Path | None = None) -> Listing | None:
    """None for a folder that has no table of items under a usual name. Pictures may lie anywhere under `top`."""
    file = path if not path.is_dir() else next(filter(Path.is_file, (path / f"items{end}" for end in FORMATS)), None)
    folder = file.parent if file else path
    reader = replace(reader, pictures=replace(reader.pictures, folder=folder))
    if file is None or imagefolder.is_metadata(file, reader.encoding):
        files = [file] if file else imagefolder.metadata_files(folder, reader.encoding)
        return _imagefolder(folder, files, reader) if files else None
    if reader.renamed and predictions.is_predictions(_columns(file, reader.encoding) or ()):
        reader = replace(reader, renamed={})
    name = file.resolve().parent.name if file.stem == "items" else file.stem
    listing = Listing(lambda: _mapped(file, _table(file, reader), reader), reader, expected_rows(file), name=name)
    if not reader.renamed and vlmevalkit.is_vlmevalkit(file):
        return replace(listing, rows=vlmevalkit.plain_rows(file, needs_answer=reader.needs_answer))
    beside = folder.resolve().parent if _TABLE_FOLDER.fullmatch(folder.resolve().name) else folder
    return _with_pictures(listing, file, PictureFiles(top or reader.pictures.confine_to or beside))


def tables_in(folder: Path, encoding: str | None = None) -> dict[str, list[str]]:
    """The files under a folder that may list items, by their paths inside it, with their columns."""
    files = (file for file in files_under(folder) if file.suffix.lower() in FORMATS and file.is_file())
    files = (file for file in files if file.resolve().is_relative_to(folder.resolve()))
    # Some tools write a small file for each picture, so the largest few are enough.
    likeliest = sorted(files, key=lambda file: (file.suffix.lower() in (".txt", ".json"), -file.stat().st_size))
    found = {file: _columns(file, encoding) for file in sorted(likeliest[:_MOST_TABLES])}
    return {file.relative_to(folder).as_posix(): columns for file, columns in found.items() if columns is not None}


def table_in(folder: Path, reader: ItemReader, *, is_needed: bool) -> Path | None:
    """The one table of a folder's items. Beside class folders it is not needed, and must name pictures and answers."""
    tables, mapped = tables_in(folder, reader.encoding), set(reader.renamed)
    answering = {name: set(columns) for name, columns in tables.items() if {*_ANSWERING, *mapped} & set(columns)}
    if is_needed:
        names = list(answering or tables)
    else:
        names = [name for name, columns in answering.items() if columns & {*IMAGE_COLUMNS, *FILE_COLUMNS, *mapped}]
    if len(names) > 1 and is_needed:
        cure = "Give the path of the one that lists your items, or of several with --task for each"
        raise TaskProblem(f"{folder.name} holds several tables: {', '.join(names)}", "table", cure)
    return folder / names[0] if len(names) == 1 else None


def _columns(file: Path, encoding: str | None) -> list[str] | None:
    """None for a licence, a list of classes or a data set's description. Empty for a table that cannot be read."""
    is_prose = file.suffix.lower() in (".txt", ".json")
    try:
        header = [] if file.suffix.lower() == ".json" else [_ANSWERING]
        rows = list(islice(read_table(file, header=header, encoding=encoding), 2))
    except BadInput as error:
        return None if is_prose else list(error.columns if isinstance(error, NoColumn) else ())
    columns = list(dict.fromkeys(name for row in rows for name in row.cells if name))
    return columns if len(columns) > 1 and len(rows) > is_prose else None


def _with_pictures(listing: Listing, file: Path, files: PictureFiles) -> Listing:
    """Follows names that lead nowhere from the table's own folder, and finds the column that holds them."""
    reader, sample = listing.read, [row.cells for row in islice(listing.rows(), _SAMPLE) if not row.fault]
    finding = listing.reading(pictures=replace(reader.pictures, find=files.find))
    with suppress(BadInput):
        if any(reader.layout(cells).has_images for cells in sample):
            names = [str(name) for cells in sample for name in reader.shown(cells)[0] if isinstance(name, str | int)]
            return listing if any(map(reader.pictures.is_file, names)) else finding

    def leads_to_pictures(column: str) -> bool:
        with suppress(BadInput):
            names = [label_of(cells, column) for cells in sample]
            return 2 * sum(bool(name) and finding.read.pictures.is_file(name) for name in names) > len(sample)
        return False

    # Several columns of pictures, or one of them with another name, may well be masks or solutions.
    columns = [name for name in dict.fromkeys(chain(*sample)) if name not in reader.renamed]
    named = list(filter(_PICTURE_COLUMN.fullmatch, columns))
    found = list(filter(leads_to_pictures, named)) or list(filter(leads_to_pictures, filter(_ID.fullmatch, columns)))
    lost = [
        name
        for name in named
        if not name.startswith("file") and not any(looks_like_picture(one.get(name)) for one in sample)
    ]
    if lost and not found and reader.needs_answer:
        cause = f"`{lost[0]}` in {file.name} names pictures, but none of them is found"
        raise TaskProblem(cause, "pictures", WHERE_PICTURES_GO)
    if len(found) != 1:
        return listing

    def named_by(row: Row) -> Row:
        cells = {name: cell for name, cell in row.cells.items() if name != found[0] or not looks_like_picture(cell)}
        return replace(row, cells=cells | {"images": [label_of(row.cells, found[0])]})

    reader.remarks["pictures"] = f"The pictures are the files that `{found[0]}` names."
    return replace(finding, rows=lambda: map(named_by, listing.rows()))


def _without_totals(rows: Iterable[Row], reader: ItemReader) -> Iterator[Row]:
    """A sheet's own sums: a row that starts with such a word, and goes on with numbers and gaps alone."""
    for row in rows:
        texts = {name: str(cell).strip() for name, cell in row.cells.items() if cell is not None and str(cell).strip()}
        column, word = next(iter(texts.items()), ("", ""))
        is_item = column in ANSWER_COLUMNS or (column == "question" and len(texts) == len(row.cells) > 2)
        if _TOTAL.fullmatch(word) and not is_item and all(map(is_quantity, list(texts.values())[1:])):
            reader.remarks["total"] = f"Rows of totals are left out, such as {row.where}."
        else:
            yield row


def _table(file: Path, reader: ItemReader) -> Iterator[Row]:
    header = _header(reader, either=(*chats.COLUMNS, *label_studio.COLUMNS))
    rows = read_table(file, header=header, encoding=reader.encoding)
    if file.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx"):
        rows = _without_totals(rows, reader)
    # The first rows tell the file's kind, but in Label Studio's JSON-MIN only the tasks that are annotated do.
    head = list(islice(rows, None if file.suffix.lower() == ".json" else _SAMPLE))
    first, rows = next((row.cells for row in head if not row.fault), {}), chain(head, rows)
    if any(label_studio.is_export(row.cells) for row in head):
        return label_studio.plain_rows(rows, reader)
    if predictions.is_predictions(first) and reader.needs_answer:
        return predictions.plain_rows(rows, reader)
    return chats.plain_rows(rows, reader) if chats.is_chat(first) and not reader.answer_column else rows


def _imagefolder(folder: Path, files: list[Path], reader: ItemReader) -> Listing:
    header = _header(reader, answers=imagefolder.ANSWERS)

    def named() -> Iterator[tuple[Row, Split | None]]:
        for file in files:
            rows = _mapped(file, read_table(file, header=header, encoding=reader.encoding), reader)
            yield from imagefolder.plain_rows(rows, file.parent.relative_to(folder))

    splits, notes = usable_splits(split for row, split in named() if not row.fault)
    reader.remarks.update({note: note for note in notes})
    return Listing(
        lambda: (replace(row, cells={"split": splits.get(split), **row.cells}) for row, split in named()),
        reader,
        sum(map(expected_rows, files)),
        name=folder.resolve().name,
    )


def _header(reader: ItemReader, *, either: tuple[str, ...] = (), answers: tuple[str, ...] = ()) -> Header:
    """A column in `either` stands for both the question and the answer."""
    mapped = {ours: (theirs,) for theirs, ours in reader.renamed.items()}
    asked = ("question", *mapped.get("question", ()), *either)
    if not reader.needs_answer:
        pictures = (*IMAGE_COLUMNS, *FILE_COLUMNS, "image_1", "image1", "scene")
        return [(*pictures, *mapped.get("images", ()), *mapped.get("scene", ()), *asked) if reader.question else asked]
    answer = (*mapped.get("answer", (*ANSWER_COLUMNS, *answers)), *either)
    return [answer] if reader.question else [(*mapped.get("question", ("question",)), *either), answer]


def _mapped(file: Path, rows: Iterator[Row], reader: ItemReader) -> Iterator[Row]:
    """A task's file has every column that the config maps. New inputs need not look like that file."""
    return with_columns(file, rows, list(reader.renamed)) if reader.needs_answer else rows
