"""Hugging Face's `imagefolder`: pictures beside a `metadata` table whose `file_name` column names them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Split
from strategy_search.tasks.cells import Cells
from strategy_search.tasks.fields import ANSWER_COLUMNS, IMAGE_COLUMNS
from strategy_search.tasks.findings import TaskProblem
from strategy_search.tasks.folders import is_hidden, split_named
from strategy_search.tasks.rows import Row
from strategy_search.tasks.tables import read_table

ANSWERS = ("text", "caption", "ground_truth")
"""What the hub's data sets call the answer, beside our own names for it."""
_NAMES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")


def metadata_files(folder: Path, encoding: str | None) -> list[Path]:
    """The one at the top, or else one for each split's folder."""
    for pattern in ("", "*/", "*/*/"):
        found: dict[Path, Path] = {}
        for file in (file for name in _NAMES for file in folder.glob(pattern + name)):
            if not any(map(is_hidden, file.relative_to(folder).parts)) and is_metadata(file, encoding):
                found.setdefault(file.parent, file)
        if found:
            return sorted(found.values())
    return []


def is_metadata(file: Path, encoding: str | None) -> bool:
    if file.name not in _NAMES:
        return False
    try:
        rows = read_table(
            file, header=[("file_name", "file_names")] if file.suffix == ".csv" else [], encoding=encoding
        )
        return bool(_file_columns(next((row.cells for row in rows if not row.fault), {})))
    except BadInput as error:
        # It may well be one, and its reader will say how to mend it.
        return isinstance(error, TaskProblem) and error.needs == "encoding"


def plain_rows(rows: Iterable[Row], inside: Path) -> Iterator[tuple[Row, Split | None]]:
    """Each row with the split that its picture's folder is named for. `inside` leads from the top to the table."""
    for row in rows:
        columns = _file_columns(row.cells)
        cells = {name: cell for name, cell in row.cells.items() if name not in columns}
        listed = [row.cells[name] if isinstance(row.cells[name], list) else [row.cells[name]] for name in columns]
        names = [str(inside / str(name).strip().replace("\\", "/")) for some in listed for name in some if name]
        if not cells.keys() & set(ANSWER_COLUMNS) and (answers := [name for name in ANSWERS if name in cells]):
            cells["answer"] = cells[answers[0]]
        folders = Path(names[0]).parent.parts if names else ()
        split = next(filter(None, map(split_named, folders)), None)
        fault = row.fault or (None if names else "`file_name` is empty")
        yield Row(row.where if inside == Path() else f"{inside}/{row.where}", cells | {"images": names}, fault), split


def _file_columns(cells: Cells) -> list[str]:
    if cells.keys() & set(IMAGE_COLUMNS):
        return []
    return [name for name in cells if name.removesuffix("s").endswith("file_name")]
