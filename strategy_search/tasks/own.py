"""The user's own items, from a file or from Python."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item, Split
from strategy_search.tasks.cells import PictureReader, label_of, list_of, looks_like_picture, required_text, text_of
from strategy_search.tasks.rows import Row, Source
from strategy_search.tasks.tables import FORMATS, column_key, read_table

FIELDS = ("question", "answer", "images", "id", "choices", "group", "split", "category")
_IMAGE_ALIASES = ("image", "image_path", "image_paths")
_ALIASES = {**dict.fromkeys(_IMAGE_ALIASES, "images"), "options": "choices"}
_NUMBERED_IMAGE = re.compile(r"image(?:_path)?_?(\d{1,3})")
_CHOICE_COLUMN = re.compile(r"(?:choice|option|opt)_?\(?([a-z]|\d{1,2})\)?")
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def items_file(path: Path) -> Path:
    """The file itself, or the `items.jsonl` (or `items.csv`, and so on) in a folder."""
    if not path.is_dir():
        return path
    for suffix in FORMATS:
        if (file := path / f"items{suffix}").is_file():
            return file
    raise BadInput(f"the folder {path} holds no items.jsonl. Give the path of the file that lists your items")


def file_source(path: Path, columns: Mapping[str, str], confine_to: Path | None) -> Source:
    renamed = _renamed(columns)
    needed = [column_key(columns.get(name, name)) for name in ("question", "answer")]

    def rows() -> Iterator[Row]:
        return read_table(path, header=needed, expected=list(renamed))

    read = partial(read_item, pictures=PictureReader(path.parent, confine_to), renamed=renamed)
    return Source(rows, read, partial(_unread_pictures, renamed=renamed))


def memory_source(items: Sequence[Item | Mapping[str, Any]], columns: Mapping[str, str]) -> Source:
    """Relative paths start in the working directory."""
    rows = [_memory_row(f"item {number}", item) for number, item in enumerate(items, start=1)]
    keys = {key for row in rows for key in row.cells if key}
    # A config's columns may be meant for a file, so items that already have our field names keep them.
    renamed = {theirs: ours for theirs, ours in _renamed(columns).items() if theirs in keys}
    fields = {_ALIASES.get(key, key) for key in keys}
    for theirs, ours in _renamed(columns).items():
        if keys and theirs not in keys and ours not in fields:
            raise BadInput(f"[task] columns maps `{ours}` to {theirs!r}, but no item has that key")
    read = partial(read_item, pictures=PictureReader(Path.cwd()), renamed=renamed)
    return Source(lambda: rows, lambda cells: cells.get("") or read(cells), partial(_unread_pictures, renamed=renamed))


def read_item(row: Mapping[str, Any], *, pictures: PictureReader, renamed: Mapping[str, str]) -> Item:
    cells = _fields(row, renamed)
    answer = required_text(cells, "answer")
    if _is_empty(cells["choices"]) and (columns := _choice_columns(row.keys() - renamed.keys())):
        choices, answer = _choices_in_columns(row, columns, answer)
    else:
        choices = _choices(cells["choices"])
        _check_unambiguous(answer, choices)
    more_images = [row[name] for name in _numbered_images(row, renamed)]
    return Item(
        id=label_of(cells, "id"),
        question=required_text(cells, "question"),
        answer=answer,
        images=tuple(picture for cell in (cells["images"], *more_images) for picture in pictures.pictures(cell)),
        choices=choices,
        group=label_of(cells, "group") or None,
        split=_split(text_of(cells.get("split"), "split")),
        category=label_of(cells, "category") or None,
    )


def _check_unambiguous(answer: str, choices: tuple[str, ...]) -> None:
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    if answer in choices and by_letter.get(answer, answer) != answer:
        raise BadInput(
            f"the answer {answer} is one choice's letter and another's text: "
            f"write ({answer}) for the first or ({ascii_uppercase[choices.index(answer)]}) for the second"
        )


def _choice_columns(names: Set[str]) -> dict[str, str]:
    """The columns A, B, ..., or `Option A` or `choice1` and the like, in order and by the letter or number in each."""
    if {"a", "b"} <= names:
        return {letter: letter.lower() for letter in takewhile(lambda one: one.lower() in names, ascii_uppercase)}
    # `options` is not the option S.
    labelled = [
        (found[1].upper(), name)
        for name in names - _ALIASES.keys() - {"choices"}
        if (found := _CHOICE_COLUMN.fullmatch(name))
    ]
    columns = dict(sorted(labelled, key=lambda pair: pair[0].zfill(2)))
    if len(columns) < len(labelled) or len(columns) > len(ascii_uppercase):
        raise BadInput("the choices should be one run of up to 26 columns, such as `Option A`, `Option B`, ...")
    return columns if len(columns) > 1 else {}


def _choices_in_columns(row: Mapping[str, Any], columns: Mapping[str, str], answer: str) -> tuple[tuple[str, ...], str]:
    """An empty column is left out, and the answer's letter moves up with the rest."""
    options = {label: text for label, name in columns.items() if (text := text_of(row[name], name))}
    choices, letters = tuple(options.values()), dict(zip(options, ascii_uppercase, strict=False))
    if answer.isdigit() and answer in choices and options.get(answer, answer) != answer:
        other = next(columns[label] for label, text in options.items() if text == answer)
        raise BadInput(
            f"the answer {answer} is one choice's number and another's text: "
            f"write `{columns[answer]}` for the first or `{other}` for the second"
        )
    if answer in choices and answer not in options:
        _check_unambiguous(answer, choices)
        return choices, answer
    named = _CHOICE_COLUMN.fullmatch(column_key(answer))
    label = named[1].upper() if named else answer.strip("()")
    if label not in columns:
        # Numbered columns may be answered by letter too.
        label = dict(zip(ascii_uppercase, columns, strict=False)).get(label, label)
    if options and label not in options and (label in columns or re.fullmatch("[A-Z]", label)):
        raise BadInput(f"the answer is {answer}, but there is no choice in column {label}")
    # An answer that needs no change keeps its spelling, and so the item its id.
    return choices, answer if letters.get(label) == answer.strip("()") else letters.get(label, answer)


def _memory_row(where: str, item: object) -> Row:
    if isinstance(item, Item):
        return Row(where, {"": item})
    if isinstance(item, Mapping):
        return Row(where, {key: value for name, value in item.items() if (key := column_key(name))})
    return Row(where, fault=f"should be an Item or a mapping, not a {type(item).__name__}")


def _renamed(columns: Mapping[str, str]) -> dict[str, str]:
    """Our field for each of the user's column names."""
    renamed = {column_key(theirs): _ALIASES.get(ours, ours) for ours, theirs in columns.items()}
    if unknown := sorted(set(renamed.values()) - set(FIELDS)):
        raise BadInput(
            f'[task] columns has the key {unknown[0]!r}. Write field = "your column", with a field among '
            + ", ".join(FIELDS)
        )
    return renamed


def _fields(row: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    """A row under our field names. A mapped column wins over the field's own name, and that over an alias."""
    cells = {name: row[name] for name in FIELDS if name in row and name not in renamed}
    for alias, name in _ALIASES.items():
        if alias not in renamed and _is_empty(cells.get(name)):
            cells[name] = row.get(alias)
    if not ({"images", *_IMAGE_ALIASES} & row.keys() or _numbered_images(row, renamed) or "images" in renamed.values()):
        # Passing over such a column would pay for a search in which the model sees no picture.
        for name in _unread_pictures(row, renamed):
            raise BadInput(
                f"`{name}` seems to hold the picture. Rename it to `image`, or map it in the config: "
                f'[task] columns = {{ images = "{name}" }}'
            )
    return cells | {ours: row.get(theirs) for theirs, ours in renamed.items()}


def _unread_pictures(row: Mapping[str, Any], renamed: Mapping[str, str]) -> list[str]:
    others = row.keys() - {*FIELDS, *_ALIASES, *renamed, *_numbered_images(row, renamed)}
    return sorted(name for name in others if looks_like_picture(row[name]))


def _numbered_images(row: Mapping[str, Any], renamed: Mapping[str, str]) -> list[str]:
    """The columns `image_1`, `image2`, ..., whose pictures follow those of `image`. A mapped column stands alone."""
    names = [] if "images" in renamed.values() else row.keys() - renamed.keys()
    numbered = [(int(found[1]), name) for name in names if (found := _NUMBERED_IMAGE.fullmatch(name))]
    return [name for _, name in sorted(numbered)]


def _is_empty(cell: object) -> bool:
    return cell is None or (isinstance(cell, str | list) and not cell)


def _choices(cell: object) -> tuple[str, ...]:
    if isinstance(cell, Mapping) and [str(label).upper() for label in cell] == list(ascii_uppercase[: len(cell)]):
        cell = list(cell.values())
    choices = [text_of(choice, "choices") for choice in list_of(cell, "\n|;,")]
    if len(choices) == 1 or len(choices) > len(ascii_uppercase) or "" in choices:
        raise BadInput('`choices` should hold 2 to 26 options, none of them empty, as in ["red", "blue"] or red|blue')
    # The prompt adds labels, so options that all carry their own lose them.
    labelled = [
        re.fullmatch(rf"\(?{a}[.):] +(.+)", c, re.DOTALL) for a, c in zip(ascii_uppercase, choices, strict=False)
    ]
    return tuple(found[1] for found in labelled if found) if all(labelled) else tuple(choices)


def _split(text: str) -> Split | None:
    if text and text.lower() not in _SPLITS:
        raise BadInput(f"`split` should be train, dev or test, not {text[:40]!r}")
    return _SPLITS.get(text.lower())
