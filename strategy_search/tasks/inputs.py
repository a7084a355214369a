"""Pictures, folders and tables to ask a recipe about, read one input at a time."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, starmap
from pathlib import Path
from string import ascii_uppercase

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import PictureReader, is_picture_name, label_of, looks_like_picture, text_of
from strategy_search.tasks.choices import choices_in_cell, offering
from strategy_search.tasks.fields import ItemReader, renaming
from strategy_search.tasks.folders import files_under
from strategy_search.tasks.listings import listing_at
from strategy_search.tasks.rows import Progress, Row
from strategy_search.tasks.scenes import is_scene
from strategy_search.tasks.tables import FORMATS
from strategy_search.tasks.task import TaskSettings


@dataclass(frozen=True)
class Input:
    id: str
    """A picture's path, or a row's own id, or else its place in its file. Two inputs may have the same."""
    images: tuple[str, ...]
    """The pictures' paths as they were given. An embedded picture is "(embedded)"."""
    question: str
    folder: str = ""
    """The name of the folder that a loose picture lies in."""
    item: Item | None = None
    """Its answer is empty unless its row has one, and its pictures are known to decode."""
    problem: str | None = None
    """Why there is no item."""


class Inputs(Frozen):
    """In the order given, a folder's pictures by path. `settings.question` and `choices` serve those that have none."""

    paths: tuple[str, ...]
    folder: Path = Path()
    """Where relative paths start."""
    settings: TaskSettings
    choices: tuple[str, ...] = ()

    def read(self) -> Iterator[Input]:
        """A bad row or picture gives an input with a problem. Only a table that cannot be read raises BadInput."""
        offered = self._lettered()
        for row, reader in self._rows():
            described = _described(row, reader)
            try:
                item = _item(row, reader)
                if not item.images and item.question == text_of(self.settings.question, "question"):
                    raise BadInput("it has neither a picture nor a question of its own")
                for picture in item.images:
                    picture.check()
            except BadInput as error:
                yield replace(described, problem=_printable(error))
            else:
                if self.choices and not item.choices:
                    item = item.model_copy(update={"choices": offered}) if offered else offering(item, self.choices)
                yield replace(described, item=item.model_copy(update={"id": described.id}))

    def describe(self) -> Iterator[Input]:
        """Without their items, so no picture is opened."""
        return starmap(_described, self._rows())

    def count(self, progress: Progress | None = None) -> int:
        """Opens no picture. It raises whatever `read` would, so it can check the inputs before anything is paid."""
        self._lettered()
        count = 0
        for count, _ in enumerate(self._rows(), 1):
            if progress:
                progress(count, None)
        return count

    def _lettered(self) -> tuple[str, ...]:
        return () if len(self.choices) > len(ascii_uppercase) else choices_in_cell(list(self.choices))

    def _rows(self) -> Iterator[tuple[Row, ItemReader]]:
        for given in (Path(os.path.expanduser(path)) for path in self.paths):  # noqa: PTH111 (Path's own may raise)
            rows = self._rows_at(given)
            if (first := next(rows, None)) is None:
                raise BadInput(f"{given} holds no pictures and no rows")
            yield from chain([first], rows)

    def _rows_at(self, given: Path) -> Iterator[tuple[Row, ItemReader]]:
        path, settings = self.folder / given, self.settings
        if not path.exists() and not _is_input(path):
            raise BadInput(f"{given}: No such file or folder")
        loose = ItemReader(PictureReader(self.folder), question=settings.question, needs_answer=False)
        mapping = renaming(settings.columns)
        if (path.suffix.lower() in FORMATS or path.is_dir()) and (
            listing := listing_at(path, replace(loose, renamed=mapping))
        ):
            for row in listing.rows():
                # The config's columns were written for the task's file, and these rows may have ours.
                renamed = {theirs: ours for theirs, ours in mapping.items() if theirs in row.cells}
                yield row, replace(listing.reader, renamed=renamed)
        elif settings.question:
            inside = (given / file.relative_to(path) for file in files_under(path) if _is_input(file))
            yield from (
                (_Loose(_printable(file), {"image": file}), loose) for file in (inside if path.is_dir() else [given])
            )
        else:
            raise BadInput(f"there is no question to ask about {given}: give one with --question")


class _Loose(Row):
    """A picture that no table lists."""


def _item(row: Row, reader: ItemReader) -> Item:
    """A right answer that cannot be read costs its row only the score."""
    if row.fault:
        raise BadInput(row.fault)
    if reader.fields(row.cells).get("answer") is not None:
        with suppress(BadInput):
            return replace(reader, needs_answer=True)(row.cells)
    return reader(row.cells)


def _is_input(file: Path) -> bool:
    return is_picture_name(file.name) or is_scene(file)


def _described(row: Row, reader: ItemReader) -> Input:
    """As much as can be told of a row, even of one that makes no item."""
    described = Input(row.where, (), reader.question or "")
    try:
        if isinstance(row, _Loose):
            described = replace(described, folder=text_of(Path(row.where).parent.name, "folder"))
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
