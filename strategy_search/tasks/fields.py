"""Which column holds which of an item's fields, and how a row becomes an item."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item, Split
from strategy_search.tasks.cells import (
    Cells,
    PictureReader,
    column_key,
    is_picture_name,
    json_of,
    label_of,
    looks_like_picture,
    required_text,
    text_of,
)
from strategy_search.tasks.choices import (
    check_unambiguous,
    choice_columns,
    choices_in_cell,
    choices_in_columns,
    offering,
)
from strategy_search.tasks.findings import TaskProblem
from strategy_search.tasks.golds import accepted_answers
from strategy_search.tasks.scenes import is_scene, staged, with_pictures

FIELDS = ("question", "answer", "images", "id", "choices", "group", "split", "category")
SCENE_FIELDS = ("scene", "camera")
"""Fields only in a row that names a scene's file. Elsewhere they are columns like any other."""
IMAGE_COLUMNS = ("images", "image", "image_path", "image_paths")
FILE_COLUMNS = ("file_name", "file_names", "filename")
"""These hold the pictures where no image column does."""
ANSWER_COLUMNS = ("answer", "answers", "label", "labels")
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ALIASES = {**dict.fromkeys(IMAGE_COLUMNS[1:], "images"), "options": "choices"}
MAX_EXTRA_CHARACTERS = 20_000
_NUMBERED_IMAGE = re.compile(r"image(?:_path)?_?(\d{1,3})")


@dataclass(frozen=True)
class Layout:
    """What a row's column names say, worked out once for all the rows that have them."""

    columns: Mapping[str, tuple[str, ...]]
    """For each field, the columns that may hold it. The first that is filled does."""
    more_images: tuple[str, ...]
    choices: Mapping[str, str]
    extras: tuple[str, ...]

    def fields(self, row: Cells) -> dict[str, Any]:
        """The row's cells under our field names, unread."""
        cells = {name: row.get(name) for name in SCENE_FIELDS}
        for name, columns in self.columns.items():
            cells[name] = next(filterfalse(_is_empty, map(row.get, columns)), None)
        return cells

    @property
    def has_images(self) -> bool:
        return "images" in self.columns or bool(self.more_images)


@dataclass(frozen=True)
class ItemReader:
    pictures: PictureReader
    renamed: Mapping[str, str] = field(default_factory=dict)
    """Our field for each of the user's column names."""
    question: str | None = None
    """For the rows that have none."""
    lists_in_text: bool = True
    """Whether the text `['a', 'b']` is two accepted answers. A user's own metric is given such a text whole."""
    needs_answer: bool = True
    encoding: str | None = None
    classes: tuple[str, ...] = ()
    """Offered with every question."""
    split: Split | None = None
    """For the rows that have none."""
    id_prefix: str = ""
    remarks: dict[str, str] = field(default_factory=dict)
    """Warnings about the rows read so far, each under a key that keeps it from being given twice."""

    def __call__(self, row: Cells) -> Item:
        """A program may give a whole item, under the empty name."""
        if not isinstance(item := row.get(""), Item):
            item = with_pictures(self.words(row), *self.shown(row), self.pictures)
        return staged(item)

    @property
    def answer_column(self) -> str | None:
        """The one that the config names."""
        return next((theirs for theirs, ours in self.renamed.items() if ours == "answer"), None)

    def words(self, row: Cells) -> Item:
        """The item without its pictures."""
        cells = (layout := self.layout(row)).fields(row)
        choices, (answer, *others) = self._choices_and_answers(row, cells, layout)
        details: dict[str, JsonValue] = {"also_accepted": [*others]} if others else {}
        if extras := self._extras(row, layout):
            details["columns"] = extras
        item = Item(
            id=(key := label_of(cells, "id")) and self.id_prefix + key,
            question=self._question(cells),
            answer=answer,
            choices=choices,
            group=label_of(cells, "group") or None,
            split=(_split(text_of(cells.get("split"), "split")) or self.split) if self.needs_answer else None,
            category=label_of(cells, "category") or None,
            details=details,
        )
        return offering(item, self.classes) if self.classes else item

    def shown(self, row: Cells) -> tuple[list[object], object]:
        """The names or contents of the row's scene and pictures, and its camera. `image_1`, ... follow `image`."""
        cells = (layout := self.layout(row)).fields(row)
        scenes = [cells["scene"]] if is_scene(cells["scene"]) else []
        listed = (scenes, cells.get("images"), *map(row.get, layout.more_images))
        return [value for cell in listed for value in self.pictures.values(cell)], cells["camera"]

    def file_name(self, row: Cells) -> str:
        """That of the row's picture, if it names just one."""
        match self.shown(row)[0]:
            case [{"path": str() as name}] | [str() | Path() as name] if is_picture_name(str(name)):
                return str(name).strip()
        return ""

    def layout(self, row: Cells) -> Layout:
        files = tuple(name for name in FILE_COLUMNS if name in row and looks_like_picture(row[name]))
        return _layout(tuple(row), files, tuple(self.renamed.items()))

    def _question(self, cells: Cells) -> str:
        if self.question and not text_of(cells.get("question"), "question"):
            cells = {"question": self.question}
        if "question" not in cells:
            raise BadInput("`question` is missing. Give one for all such items with --question")
        return required_text(cells, "question")

    def _choices_and_answers(self, row: Cells, cells: Cells, layout: Layout) -> tuple[tuple[str, ...], list[str]]:
        in_columns = layout.choices and _is_empty(cells.get("choices"))
        if not self.needs_answer:
            texts = (text_of(row[name], name) for name in layout.choices.values())
            return tuple(filter(None, texts)) if in_columns else choices_in_cell(cells.get("choices")), [""]
        answers = accepted_answers(cells, lists_in_text=self.lists_in_text)
        if in_columns:
            read = [choices_in_columns(row, layout.choices, answer) for answer in answers]
            return read[0][0], [answer for _, answer in read]
        choices = choices_in_cell(cells.get("choices"))
        for answer in answers:
            check_unambiguous(answer, choices)
        return choices, answers

    def _extras(self, row: Cells, layout: Layout) -> dict[str, JsonValue]:
        """The other columns, for a metric of the user's own."""
        extras: dict[str, JsonValue] = {}
        room = MAX_EXTRA_CHARACTERS
        for name in layout.extras:
            if looks_like_picture(row[name]):
                self._pass_over(name, layout)
            elif not layout.has_images and isinstance(row[name], str) and is_picture_name(row[name]):
                self.remarks[name] = f"The column `{name}` names PDFs. To show them to the model, call it `image`."
            # Nothing else reads these cells, so one that has no JSON form does not spoil its row.
            with suppress(BadInput):
                value = json_of(row[name], name)
                size = len(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
                if size <= room:
                    extras[name], room = value, room - size
        return extras

    def _pass_over(self, name: str, layout: Layout) -> None:
        if not layout.has_images:
            # That would pay for a search in which the model sees no picture.
            cure = f'Rename it to `image`, or map it in the config: [task] columns = {{ images = "{name}" }}'
            raise TaskProblem(f"`{name}` seems to hold the picture", "columns", cure)
        self.remarks[name] = (
            f"The column `{name}` seems to hold pictures, but is not read: list them in the image column."
        )


def renaming(columns: Mapping[str, str]) -> dict[str, str]:
    """Our field for each of the user's column names."""
    renamed = {column_key(theirs): ALIASES.get(ours, ours) for ours, theirs in columns.items()}
    if unknown := sorted(set(renamed.values()) - {*FIELDS, *SCENE_FIELDS}):
        raise BadInput(
            f'[task] columns has the key {unknown[0]!r}. Write field = "your column", with a field among '
            + ", ".join([*FIELDS, *SCENE_FIELDS])
        )
    return renamed


@lru_cache(maxsize=256)
def _layout(names: tuple[str, ...], files: tuple[str, ...], renamed: tuple[tuple[str, str], ...]) -> Layout:
    """A mapped column wins over the field's own name, and that over an alias."""
    mapped = {ours: (theirs,) for theirs, ours in renamed}
    free = set(filter(None, names)) - {theirs for theirs, _ in renamed}
    numbered = sorted((int(found[1]), name) for name in free if (found := _NUMBERED_IMAGE.fullmatch(name)))
    # A mapped image column stands alone.
    more_images = () if "images" in mapped else tuple(name for _, name in numbered)
    spellings = {"images": IMAGE_COLUMNS, "choices": ("choices", "options"), "answer": ANSWER_COLUMNS}
    columns = {name: tuple(one for one in spellings.get(name, (name,)) if one in free) for name in FIELDS}
    columns["answer"] = columns["answer"][:1]
    if not columns["images"] and not more_images:
        columns["images"] = tuple(name for name in files if name in free)[:1]
    columns = {name: found for name, found in (columns | mapped).items() if found}
    try:
        choices = choice_columns(free)
    except BadInput:
        if "choices" not in columns:
            raise
        choices = {}
    used = {*FIELDS, *ALIASES, *more_images, *choices.values(), *(one for found in columns.values() for one in found)}
    return Layout(columns, more_images, choices, tuple(name for name in names if name in free - used))


def _is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str | list) and not cell)


def _split(text: str) -> Split | None:
    if text and text.lower() not in SPLITS:
        raise BadInput(f"`split` should be train, dev or test, not {text[:40]!r}")
    return SPLITS.get(text.lower())
