"""Pictures, folders and tables to ask a recipe about, read one input at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from string import ascii_uppercase

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import PictureReader, is_picture_name, label_of, looks_like_picture, text_of
from strategy_search.tasks.choices import choices_in_cell, offering
from strategy_search.tasks.fields import ItemReader, renaming
from strategy_search.tasks.folders import files_under
from strategy_search.tasks.listings import listing_at
from strategy_search.tasks.rows import Row
from strategy_search.tasks.scenes import is_scene
from strategy_search.tasks.tables import FORMATS
from strategy_search.tasks.task import TaskSettings

Paths = Sequence[str | Path]


@dataclass(frozen=True)
class Input:
    id: str
    """A picture's path, or a row's own id, or else its place in its file. Two inputs may have the same."""
    images: tuple[str, ...]
    """The pictures' paths as they were given. An embedded picture is "(embedded)"."""
    question: str
    item: Item | None = None
    """Its answer is empty, and its pictures are known to decode."""
    problem: str | None = None
    """Why there is no item."""


def read_inputs(paths: Paths, *, settings: TaskSettings, choices: Sequence[str] = ()) -> Iterator[Input]:
    """In the order given, a folder's pictures by path. `settings.question` and `choices` serve those that have none.

    A bad row or picture gives an input with a problem. Only a table that cannot be read at all raises BadInput.
    """
    offered = () if len(choices) > len(ascii_uppercase) else choices_in_cell(list(choices))
    for row, reader in _rows(paths, settings):
        described = _described(row, reader)
        try:
            if row.fault:
                raise BadInput(row.fault)
            item = reader(row.cells)
            if not item.images and item.question == text_of(settings.question, "question"):
                raise BadInput("it has neither a picture nor a question of its own")
            for picture in item.images:
                picture.check()
        except BadInput as error:
            yield replace(described, problem=_printable(error))
        else:
            if choices and not item.choices:
                item = item.model_copy(update={"choices": offered}) if offered else offering(item, choices)
            yield replace(described, item=item.model_copy(update={"id": described.id}))


def count_inputs(paths: Paths, *, settings: TaskSettings) -> int:
    """Opens no picture. It raises whatever `read_inputs` would, so it can check the inputs before anything is paid."""
    return sum(1 for _ in _rows(paths, settings))


def _rows(paths: Paths, settings: TaskSettings) -> Iterator[tuple[Row, ItemReader]]:
    for path in (Path(path).expanduser() for path in paths):
        rows = _rows_at(path, settings)
        if (first := next(rows, None)) is None:
            raise BadInput(f"{path} holds no pictures and no rows")
        yield from chain([first], rows)


def _rows_at(path: Path, settings: TaskSettings) -> Iterator[tuple[Row, ItemReader]]:
    if not path.exists() and not _is_input(path):
        raise BadInput(f"{path}: No such file or folder")
    loose = ItemReader(PictureReader(Path()), question=settings.question, needs_answer=False)
    mapping = renaming(settings.columns)
    if (path.suffix.lower() in FORMATS or path.is_dir()) and (
        listing := listing_at(path, replace(loose, renamed=mapping))
    ):
        for row in listing.rows():
            # The config's columns were written for the task's file, and these rows may have ours.
            renamed = {theirs: ours for theirs, ours in mapping.items() if theirs in row.cells}
            yield row, replace(listing.reader, renamed=renamed)
    elif settings.question:
        files = (file for file in files_under(path) if _is_input(file)) if path.is_dir() else [path]
        yield from ((Row(_printable(file), {"image": file}), loose) for file in files)
    else:
        raise BadInput(f"there is no question to ask about {path}: give one with --question")


def _is_input(file: Path) -> bool:
    return is_picture_name(file.name) or is_scene(file)


def _described(row: Row, reader: ItemReader) -> Input:
    """As much as can be told of a row, even of one that makes no item."""
    described = Input(row.where, (), reader.question or "")
    try:
        cells = reader.fields(row.cells)
        described = replace(described, id=label_of(cells, "id") or row.where)
        described = replace(described, question=text_of(cells.get("question"), "question") or described.question)
        values = (value for cell in cells["images"] for value in reader.pictures.values(cell))
        return replace(described, images=tuple(map(_name, values)))
    except BadInput:
        return described


def _name(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("path")
    is_name = isinstance(value, str) and (
        is_picture_name(value) or is_scene(value) or (len(value) < 200 and not looks_like_picture(value))
    )
    return _printable(value) if is_name or isinstance(value, Path) else "(embedded)"


def _printable(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return str(name).encode(errors="replace").decode()
