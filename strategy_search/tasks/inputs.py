"""Pictures, folders and tables to ask a recipe about, read one input at a time."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from string import ascii_uppercase
from typing import Any, Self
from urllib.parse import quote, unquote_to_bytes

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from strategy_search.executors.methods.scenes.viewing import with_view
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.cells import PictureReader, is_picture_name, json_of, label_of, looks_like_picture, text_of
from strategy_search.tasks.choices import choices_in_cell, offering
from strategy_search.tasks.fields import ItemReader, renaming
from strategy_search.tasks.folders import files_under
from strategy_search.tasks.listings import listing_at
from strategy_search.tasks.rows import Progress, Row
from strategy_search.tasks.scenes import is_scene, with_pictures
from strategy_search.tasks.tables import FORMATS
from strategy_search.tasks.task import TaskSettings

_EMBEDDED = "(embedded)"
_BESIDE_PICTURES = {*FORMATS, ".md", ".xml", ".xmp", ".yaml", ".yml", ".toml", ".html", ".log", ".py"}
"""What lies among pictures without being one. Any other file gets a row, if only to say that it cannot be read."""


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
    """Its answer is empty unless its row has one. Until it is `loaded`, its pictures are the embedded ones alone."""
    problem: str | None = None
    """Why there is no item."""
    sources: tuple[str | None, ...] = ()
    """The full path of each picture or scene, quoted since it need not be UTF-8. None for an embedded picture."""
    camera: JsonValue = None

    def loaded(self) -> Self:
        """With its files as they are now. It decodes no picture."""
        if self.item is None:
            return self
        embedded = iter(self.item.images)
        shown = [next(embedded) if source is None else _path(source) for source in self.sources]
        try:
            return replace(self, item=with_view(with_pictures(self.item, shown, self.camera, PictureReader(Path()))))
        except BadInput as error:
            return self.failed(error)

    def failed(self, problem: object) -> Self:
        return replace(self, item=None, problem=_printable(problem))

    def as_stored(self) -> Item:
        item = self.item or Item(id=self.id, question=self.question, answer="")
        given = {name: value for name, value in vars(self).items() if name != "item"}
        return item.model_copy(update={"details": item.details | {"input": to_jsonable_python(given)}})

    @classmethod
    def from_stored(cls, item: Item) -> Self:
        given: Any = item.details["input"]
        details = {name: value for name, value in item.details.items() if name not in ("input", "told")}
        return cls(**given, item=None if given["problem"] else item.model_copy(update={"details": details}))


def files_of(stored: Mapping[str, Any], home: Path) -> list[Path]:
    """Where a stored input's pictures are. The home has those that were embedded."""
    embedded, sources = iter(stored["images"]), stored["details"]["input"].get("sources", ())
    return [home / next(embedded) if source is None else _path(source) for source in sources]


class Inputs(Frozen):
    """In the order given, a folder's pictures by path. `settings.question` and `choices` serve those that have none."""

    paths: tuple[str, ...]
    folder: Path = Path()
    """Where relative paths start."""
    settings: TaskSettings
    choices: tuple[str, ...] = ()
    is_listed: bool = False
    """Whether the run has stored them all, and so reads their folders and tables no more."""

    def listed(self) -> Iterator[Input]:
        """It opens no picture's file. A bad row gives an input with a problem, and a bad table raises BadInput."""
        offered = self._lettered()
        for row, reader in self._rows():
            one = _input(row, reader)
            if (item := one.item) and self.choices and not item.choices:
                item = item.model_copy(update={"choices": offered}) if offered else offering(item, self.choices)
            yield replace(one, item=item)

    def read(self) -> Iterator[Input]:
        """Each with its pictures, which are known to decode."""
        for one in map(Input.loaded, self.listed()):
            try:
                for picture in one.item.images if one.item else ():
                    picture.check()
                yield one
            except BadInput as error:
                yield one.failed(error)

    def count(self, progress: Progress | None = None, left_out: Callable[[str], object] | None = None) -> int:
        """It raises whatever `listed` would, so it can check the inputs before anything is paid."""
        self._lettered()
        count = 0
        for count, _ in enumerate(self._rows(left_out), 1):
            if progress:
                progress(count, None)
        return count

    def _lettered(self) -> tuple[str, ...]:
        return () if len(self.choices) > len(ascii_uppercase) else choices_in_cell(list(self.choices))

    def _rows(self, left_out: Callable[[str], object] | None = None) -> Iterator[tuple[Row, ItemReader]]:
        for given in (Path(os.path.expanduser(path)) for path in self.paths):  # noqa: PTH111 (Path's own may raise)
            rows = self._rows_at(given, left_out)
            if (first := next(rows, None)) is None:
                raise BadInput(f"{given} holds no pictures and no rows")
            yield from chain([first], rows)

    def _rows_at(self, given: Path, left_out: Callable[[str], object] | None) -> Iterator[tuple[Row, ItemReader]]:
        path, settings = self.folder / given, self.settings
        if not path.exists() and not (is_picture_name(path.name) or is_scene(path)):
            raise BadInput(f"{given}: No such file or folder")
        loose = ItemReader(
            PictureReader(self.folder), question=settings.question, needs_answer=False, encoding=settings.encoding
        )
        mapping = renaming(settings.columns)
        if (path.suffix.lower() in FORMATS or path.is_dir()) and (
            listing := listing_at(path, replace(loose, renamed=mapping))
        ):
            for row in listing.rows():
                # The config's columns were written for the task's file, and these rows may have ours.
                renamed = {theirs: ours for theirs, ours in mapping.items() if theirs in row.cells}
                yield row, replace(listing.read, renamed=renamed)
        elif settings.question:
            for file in (given / one.relative_to(path) for one in files_under(path)) if path.is_dir() else [given]:
                if file == given or file.suffix.lower() not in _BESIDE_PICTURES:
                    yield Row(_printable(file), {"image": file}), loose
                elif left_out:
                    left_out(_printable(file))
        else:
            raise BadInput(f"there is no question to ask about {given}: give one with --question")


def _input(row: Row, reader: ItemReader) -> Input:
    """Even a row that makes no item is described as far as it can be."""
    one = Input(row.where, (), reader.question or "")
    try:
        if isinstance(row.cells.get("image"), Path):  # No table lists it.
            one = replace(one, folder=text_of(Path(row.where).parent.name, "folder"))
        cells = reader.layout(row.cells).fields(row.cells)
        one = replace(one, id=label_of(cells, "id") or row.where)
        one = replace(one, question=text_of(cells.get("question"), "question") or one.question)
        shown, camera = reader.shown(row.cells)
        one = replace(one, images=tuple(map(_name, shown)))
        item = _words(row.checked(), reader)
        if not shown and item.question == text_of(reader.question, "question"):
            raise BadInput("it has neither a picture nor a question of its own")
        sources: list[str | None] = []
        embedded: list[Picture] = []
        for value in shown:
            if isinstance(value, Mapping) and not value.get("bytes"):
                value, camera = value.get("scene") or value.get("path") or value, value.get("camera", camera)
            if isinstance(value, str | Path) and _name(value) != _EMBEDDED:
                sources.append(quote(os.fsencode(reader.pictures.path(value).absolute())))
            else:
                embedded += (pages := reader.pictures.pages(value))
                sources += [None] * len(pages)
        item = item.model_copy(update={"id": one.id, "images": tuple(embedded)})
        camera = json_of(camera, "camera") if any(map(is_scene, sources)) else None
        return replace(one, item=item, sources=tuple(sources), camera=camera)
    except BadInput as error:
        return one.failed(row.fault or error)


def _words(cells: Mapping[str, Any], reader: ItemReader) -> Item:
    """A right answer that cannot be read costs its row only the score."""
    if reader.layout(cells).fields(cells).get("answer") is not None:
        with suppress(BadInput):
            return replace(reader, needs_answer=True).words(cells)
    return reader.words(cells)


def _path(source: str) -> Path:
    return Path(os.fsdecode(unquote_to_bytes(source)))


def _name(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("path")
    is_name = isinstance(value, str) and (
        is_picture_name(value) or is_scene(value) or (len(value) < 200 and not looks_like_picture(value))
    )
    return _printable(value) if is_name or isinstance(value, Path) else _EMBEDDED


def _printable(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return str(name).encode(errors="replace").decode()
