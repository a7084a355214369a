"""Streams the rows of a JSONL, JSON, CSV, TSV, xlsx or Parquet file, under lower-case column names."""

import csv
import fnmatch
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import MAX_BYTES
from strategy_search.kernel.text_files import encoding_of
from strategy_search.tasks.cells import column_key, looks_like_picture
from strategy_search.tasks.findings import TaskProblem, some_of
from strategy_search.tasks.formats import shown
from strategy_search.tasks.rows import MAX_ROWS, Row, check_row_count

MAX_WHOLE_FILE_BYTES = 2**29
"""For JSON and xlsx, which cannot be read a row at a time."""
_DETECTED_BYTES = 2**25
_HEADER_WITHIN = 30
_COLUMNS_SHOWN = 20
_JSON_LISTS = ("items", "questions", "data", "rows", "records", "examples")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")

Records = Iterator[tuple[int, Sequence[object]]]
"""The cells of each line or row, with its number."""
Header = Sequence[str | tuple[str, ...]]
"""The columns that a table must have. Of the names in a tuple, any one will do."""


class NoColumn(TaskProblem):
    """A table lacks a column for one of our fields. `columns` are those that it has."""

    def __init__(self, path: Path, missing: Sequence[str], found: Iterable[str]) -> None:
        self.columns = list(filter(None, found))
        if fields := [name for name in missing if name in ("question", "answer", "images")]:
            mapping = ", ".join(f'{name} = "your column"' for name in fields)
            cure = f"Rename yours, or name it in the config: [task] columns = {{ {mapping} }}"
            cure += ". If every row has the same question, give it with --question" * ("question" in fields)
        else:
            cure = "Check the name against the file, and against [task] columns if the config has it"
        cause = f"{path.name} has no column named {' and none named '.join(map(repr, missing))}"
        has = some_of([name[:30] for name in self.columns], _COLUMNS_SHOWN) or "none"
        super().__init__(f"{cause} (it has: {has})", "columns", cure)


def read_table(path: Path, *, header: Header, encoding: str | None = None) -> Iterator[Row]:
    """The rows that are not blank. The header row is the one that has the columns in `header`."""
    reader = FORMATS.get(path.suffix.lower())
    if reader is None:
        raise BadInput(f"{path.name}: items are read from {', '.join(FORMATS)} files. Save it as one of these")
    try:
        # Too many rows are refused before any picture is read.
        if reader is not _parquet and expected_rows(path) > MAX_ROWS:
            check_row_count(sum(1 for _ in islice(reader(path, header, encoding), MAX_ROWS + 1)), path.name)
        yield from with_columns(path, reader(path, header, encoding), header)
    except OSError as error:
        raise BadInput(f"{path.name}: {error.strerror or error}") from error
    except UnicodeError as error:
        raise BadInput(f"{path.name} is not valid text ({error}). Save it as UTF-8") from error


def with_columns(path: Path, rows: Iterable[Row], columns: Header) -> Iterator[Row]:
    """A column that no row has is reported once, at the end, instead of on every row."""
    seen: dict[str, None] = {}
    for row in rows:
        seen |= dict.fromkeys(row.cells)
        yield row
    if seen and (missing := _missing(columns, seen)):
        raise NoColumn(path, missing, seen)


def expected_rows(path: Path) -> int:
    """A quick count, or 0. Blank lines and cells of several lines make it too high."""
    reader = FORMATS.get(path.suffix.lower())
    if reader in (_jsonl, _delimited) and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return max(0, _occurrences(b"\n", file) - (reader is _delimited))
    if reader is _parquet:
        import pyarrow.parquet

        with suppress(OSError, pyarrow.ArrowException):
            return int(pyarrow.parquet.read_metadata(path).num_rows)
    return 0


def _missing(header: Header, names: Container[str]) -> list[str]:
    spellings = ((wanted,) if isinstance(wanted, str) else wanted for wanted in header)
    return list(dict.fromkeys(some[0] for some in spellings if not any(name in names for name in some)))


def _encoding(path: Path) -> str:
    try:
        # Detection reads the whole file, so a large one is taken for UTF-8.
        return encoding_of(path.read_bytes()) if path.stat().st_size <= _DETECTED_BYTES else "utf-8-sig"
    except BadInput as error:
        cure = "Save it as UTF-8, or name its code page, as in --encoding cp1251 or [task] encoding"
        raise TaskProblem(f"the encoding of {path.name} cannot be told: {error}", "encoding", cure) from error


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    # A byte that does not decode is reported with the row and the cell that it is in.
    with path.open(encoding=encoding or _encoding(path), errors="surrogateescape", newline="") as file:
        while line := file.readline(2 * MAX_BYTES):
            if len(line) == 2 * MAX_BYTES:
                raise BadInput(f"{path.name} has a line over the limit of {2 * MAX_BYTES >> 20} MiB")
            yield line.removeprefix("\ufeff")


def check_size(path: Path, size: int) -> None:
    if size > MAX_WHOLE_FILE_BYTES:
        raise BadInput(
            f"{path.name} is over the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB for this format. Use JSONL or Parquet"
        )


def _occurrences(mark: bytes, file: IO[bytes]) -> int:
    return sum(block.count(mark) for block in iter(lambda: file.read(2**20), b""))


def _record(where: str, value: object) -> Row:
    if not isinstance(value, dict):
        return Row(where, fault=f"should be an object with named fields, not {json.dumps(value)[:40]}")
    return Row(where, {column_key(name): cell for name, cell in value.items()})


def _jsonl(path: Path, header: Header, encoding: str | None) -> Iterator[Row]:
    for number, line in enumerate(_lines(path, encoding), start=1):
        where = f"{path.name} line {number}"
        if not line.strip():
            continue
        if number == 1 and line.lstrip().startswith("["):
            yield from _json(path, header, encoding)
            return
        try:
            yield _record(where, json.loads(line.strip()))
        except (ValueError, RecursionError) as error:
            yield Row(where, fault=f"not valid JSON ({str(error).replace('line 1 ', '')})")


def _json(path: Path, header: Header, encoding: str | None) -> Iterator[Row]:
    check_size(path, path.stat().st_size)
    text = "".join(_lines(path, encoding))
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if str(error).startswith("Extra data") and text.lstrip().startswith("{"):
            yield from _jsonl(path, header, encoding)
            return
        raise BadInput(f"{path.name} is not valid JSON: {error}") from error
    yield from json_rows(path, document)


def json_rows(path: Path, document: object) -> Iterator[Row]:
    """The rows of a JSON list, which may stand under a key such as `items`."""
    if isinstance(document, dict):
        lists = (rows for name, rows in document.items() if column_key(name) in _JSON_LISTS and isinstance(rows, list))
        document = next(lists, None if any(map(looks_like_picture, document)) else [document])
    if not isinstance(document, list):
        raise BadInput(f'{path.name} should hold a list of items, such as [{{"image": "1.jpg", "answer": 4.2}}]')
    check_row_count(len(document), path.name)
    for number, value in enumerate(document, start=1):
        yield _record(f"{path.name} item {number}", value)


def _delimited(path: Path, header: Header, encoding: str | None) -> Iterator[Row]:
    csv.field_size_limit(2 * MAX_BYTES)
    head = [line[:10_000] for line in islice(_lines(path, encoding), _HEADER_WITHIN)]

    def fit(delimiter: str) -> tuple[int, int]:
        """The right delimiter is the one that reveals the header."""
        lines = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in head]
        fits = ((-len(_missing(header, set(map(column_key, cells)))), len(cells)) for cells in lines)
        return max(fits, default=(0, 0))

    delimiter = max(",;\t|", key=fit)

    def records() -> Records:
        # Strict, or an unclosed quote would silently swallow the rows after it.
        reader = csv.reader(_lines(path, encoding), delimiter=delimiter, skipinitialspace=True, strict=True)
        start = 1
        try:
            for cells in reader:
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"{path.name} line {start}: a quoted cell does not end properly ({error}). "
                'Put the whole cell in quotes, and write each quote inside it as ""'
            ) from error

    yield from _under_header(path, records(), header, "line")


def _xlsx(path: Path, header: Header, encoding: str | None) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
            for sheet_file in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
                # Rows that end in a filled cell, counted far faster than they could be parsed.
                with archive.open(sheet_file) as xml:
                    check_row_count(_occurrences(b"</c></row>", xml) - _HEADER_WITHIN, path.name)
            has_pasted_pictures = any(name.startswith("xl/media/") for name in archive.namelist())
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise BadInput(f"{path.name} is not an xlsx workbook, or is protected by a password ({error})") from error

    def records(sheet: Any) -> Records:
        sheet.reset_dimensions()  # Some programs record a wrong extent.
        return enumerate((list(map(shown, cells)) for cells in sheet.iter_rows()), start=1)

    def has_header(sheet: Any) -> bool:
        return any(_is_header(cells, header) for _, cells in islice(records(sheet), _HEADER_WITHIN))

    try:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and has_header(sheet)]
        if len(sheets) > 1:
            names = ", ".join(sheet.title for sheet in sheets)
            raise BadInput(f"{path.name} has items on several sheets ({names}). Put them on one")
        sheet, names_pictures = (sheets or book.worksheets)[0], False
        for row in _under_header(path, _unmerged(records(sheet), _merges(sheet)), header, "row"):
            names_pictures = names_pictures or any(map(looks_like_picture, row.cells.values()))
            yield row
        if has_pasted_pictures and not names_pictures:
            raise BadInput(
                f"{path.name} has pictures pasted into it, which cannot be read. Save each as a file and put its path "
                "in an `image` column, or delete them if they are not part of the items"
            )
    except (zipfile.BadZipFile, zlib.error, SyntaxError, ValueError) as error:
        raise BadInput(f"{path.name} is damaged ({error})") from error
    finally:
        book.close()


def _merges(sheet: Any) -> dict[int, dict[int, int]]:
    """The last row of each merged range, by its first row and the place of its first column."""
    from openpyxl.utils import column_index_from_string

    merges: dict[int, dict[int, int]] = {}
    text = b""
    # openpyxl gives these only for a sheet that it holds whole in memory.
    with sheet._get_source() as xml:
        while block := xml.read(2**20):
            text = text[-100:] + block
            for column, first, last in _MERGED.findall(text):
                merges.setdefault(int(first), {})[column_index_from_string(column.decode()) - 1] = int(last)
    return merges


def _unmerged(records: Records, merges: dict[int, dict[int, int]]) -> Records:
    """A merged cell gives its value to each row that it spans."""
    above: dict[int, tuple[int, object]] = {}
    for number, cells in records:
        above = {place: (last, value) for place, (last, value) in above.items() if last >= number}
        own = dict(enumerate(cells))
        # A row with nothing of its own only makes the item above it taller.
        if above and any(cell is not None for place, cell in own.items() if place not in above):
            filled = own | {place: value for place, (_, value) in above.items()}
            cells = [filled.get(place) for place in range(max(filled) + 1)]
        above |= {place: (last, own.get(place)) for place, last in merges.get(number, {}).items()}
        yield number, cells


def _is_header(cells: Sequence[object], header: Header) -> bool:
    return not _missing(header, set(map(column_key, cells)))


def _under_header(path: Path, records: Records, header: Header, unit: str) -> Iterator[Row]:
    """Skip what stands above the header, and name the cells below it."""
    widest: list[str] = []
    for _, cells in islice(records, _HEADER_WITHIN):
        names = [column_key(cell) for cell in cells]
        if _is_header(cells, header):
            break
        widest = max(widest, [name for name in names if name], key=len)
    else:
        if not widest:
            return
        raise NoColumn(path, _missing(header, widest), widest)
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise BadInput(f"{path.name} has two columns named {repeated[0]!r}")
    for number, cells in records:
        where = f"{path.name} {unit} {number}"
        filled = [place for place, cell in enumerate(cells) if cell is not None and str(cell).strip()]
        if not filled or all(column_key(str(cell)[:100]) == name for cell, name in zip(cells, names, strict=False)):
            continue
        if unit == "line" and filled[-1] >= len(names):
            yield Row(where, fault="it has more cells than the header. Put quotes around a cell that holds a delimiter")
        else:
            yield Row(where, dict.fromkeys(names) | dict(zip(names, cells, strict=False)))


def _parquet(path: Path, header: Header, encoding: str | None) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        # Small batches through a small buffer: by default a whole row group, often the whole file, is read at once.
        with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            check_row_count(file.metadata.num_rows, path.name)
            classes = _class_names(file.schema_arrow)
            batches = file.iter_batches(batch_size=8, use_threads=False)
            for number, value in enumerate((value for batch in batches for value in batch.to_pylist()), start=1):
                row = _record(f"{path.name} row {number}", value)
                if classes:
                    label = classes.get(value.get("label", value.get("labels")))
                    row = Row(row.where, {**row.cells, "label": label}, classes=classes.values())
                yield row
    except pyarrow.ArrowException as error:
        raise BadInput(f"{path.name} cannot be read as Parquet: {error}") from error


def _class_names(schema: Any) -> dict[int, str]:
    """The `datasets` library stores a label as a number, and the names in the file's schema."""
    column = "label" if "label" in schema.names else "labels"
    if column in schema.names and not {"answer", "answers"} & set(map(column_key, schema.names)):
        with suppress(LookupError, TypeError, ValueError):
            return dict(enumerate(json.loads(schema.metadata[b"huggingface"])["info"]["features"][column]["names"]))
    return {}


FORMATS: dict[str, Callable[[Path, Header, str | None], Iterator[Row]]] = {
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
