"""Reads one cell as text, as a list or as a picture, whichever format it came from."""

import ast
import base64
import datetime
import json
import math
import os
import re
import time
import unicodedata
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import JsonValue

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture, file_bytes
from strategy_search.tasks.formats import Unshown
from strategy_search.tasks.kept import recalled, remember
from strategy_search.tasks.pages import pages_of

MAX_TEXT_CHARACTERS = 100_000
_DEEPEST = 30
_COARSEST_TICK_SECONDS = 2
_LONGEST_PATH = 1000

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
_INVISIBLE = {0x00: None, 0xA0: " ", 0x200B: None, 0xFEFF: None}
_SUFFIXES = "png|jpe?g|jfif|webp|gif|bmp|tiff?|avif|hei[cf]"
_PAGES = re.compile(r"#page=([\d-]+)(?=[\s'\"]{0,4}$)")
_PICTURE_NAME = re.compile(rf"\.(?:{_SUFFIXES})(?:#page=[\d-]+)?[\s'\"\]]{{0,4}}$", re.IGNORECASE)
_PDF_NAME = re.compile(r"\.pdf(?:#page=([\d-]+))?[\s'\"\]]{0,4}$", re.IGNORECASE)
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
# pandas saves an array without commas, and Python would join its texts into one.
_SPACED_TEXTS = re.compile(rf"\[(?:\s*(?:{_QUOTED})){{2,}}\s*\]")
# How PNG, JPEG, GIF, WebP, BMP, TIFF and AVIF files begin in base64.
_BASE64 = re.compile(r"(?:iVBORw0KGg|/9j/|R0lGOD|UklGR|Qk|SUkq|TU0A|AAAA)[A-Za-z0-9+/\r\n]{30}[^.]*")

Cells = Mapping[str, Any]
"""A row's, by `column_key`."""


class MissingFile(BadInput):
    pass


@lru_cache(1024, typed=True)  # It is asked for every cell.
def column_key(name: object) -> str:
    """One spelling for "Image Path", " image-path" and "IMAGE_PATH"."""
    text = "" if name is None else unicodedata.normalize("NFC", str(name))
    return re.sub(r"[\s_-]+", "_", text.strip("\ufeff").strip().casefold())


def text_of(value: object, name: str) -> str:
    """A cell as it reads on screen: 3.0 from a spreadsheet is "3", and a missing value is empty."""
    match value:
        case None:
            return ""
        case Unshown():
            raise BadInput(
                f"`{name}` in cell {value.cell} has the format {value.format[:40]!r}, whose look depends on the "
                "computer or is not supported. Type it as text, or give it a plain format such as 0.00 or yyyy-mm-dd"
            )
        case np.generic():
            return text_of(value.item(), name)
        case bool():
            return str(value).lower()
        case float():
            return "" if math.isnan(value) else np.format_float_positional(value, precision=15, trim="-")
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case int() | Decimal() | datetime.date() | datetime.time():
            return str(value)
        case str() if len(value) > MAX_TEXT_CHARACTERS:
            raise BadInput(f"`{name}` is over the limit of {MAX_TEXT_CHARACTERS:,} characters")
        case str() if _SURROGATE.search(value):
            raise BadInput(f"`{name}` is not valid UTF-8 text. Save the file as UTF-8")
        case str():
            return unicodedata.normalize("NFC", value).replace("\r\n", "\n").translate(_INVISIBLE).strip()
    raise BadInput(f"`{name}` should be text or a number, not a {type(value).__name__}")


def required_text(cells: Cells, name: str) -> str:
    text = text_of(cells.get(name), name)
    if text in _SPREADSHEET_ERRORS:
        raise BadInput(f"`{name}` holds the spreadsheet error {text}")
    if text:
        return text
    raise BadInput(f"`{name}` is {'empty' if name in cells else 'missing'}")


def label_of(cells: Cells, name: str) -> str:
    """A cell that only tells items apart, so that its stored value will do."""
    cell = cells.get(name)
    return text_of(cell.value if isinstance(cell, Unshown) else cell, name)


def list_of(value: object, separators: str) -> list[object]:
    """A real list, a JSON or Python list written as text, or text divided by the first of `separators` in it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return []
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return list(value)
    if not isinstance(value, str):
        return [value]
    text = value.strip()
    if text.startswith("[") and text.endswith("]"):
        return _list_literal(text)
    separator = next((separator for separator in separators if separator in text), None)
    return [part.strip() for part in (text.split(separator) if separator else [text]) if part.strip()]


def parsed(cell: Any) -> Any:
    """The value that a cell spells in JSON, or else the cell."""
    with suppress(TypeError, ValueError, RecursionError):
        return json.loads(cell)
    return cell


def json_of(value: object, name: str, depth: int = 0) -> JsonValue:
    """A cell with its structure kept, in the types that JSON has."""
    if depth > _DEEPEST:
        raise BadInput(f"`{name}` is nested more than {_DEEPEST} levels deep")
    match value:
        case np.ndarray() | np.generic():
            return json_of(value.tolist(), name, depth + 1)
        case Unshown():
            return json_of(value.value, name, depth)
        case Mapping():
            return {text_of(key, name): json_of(inner, name, depth + 1) for key, inner in value.items()}
        case list() | tuple():
            return [json_of(inner, name, depth + 1) for inner in value]
        case float():
            return value if math.isfinite(value) else None
        case None | int():
            return value
    return text_of(value, name)


def is_picture_name(name: str) -> bool:
    return bool(_PICTURE_NAME.search(name[-30:]) or _PDF_NAME.search(name[-30:]))


def looks_like_picture(cell: object) -> bool:
    """A PDF does not count, since a table of text may well name the documents that it came from."""
    if isinstance(cell, list | tuple):
        return bool(cell) and looks_like_picture(cell[0])
    if isinstance(cell, str | Path):
        return _PICTURE_NAME.search(str(cell)[-30:]) is not None or _is_encoded(str(cell)[:200])
    return isinstance(cell, bytes | Picture | Image.Image) or (isinstance(cell, Mapping) and "bytes" in cell)


@dataclass(frozen=True)
class PictureReader:
    folder: Path
    """Where relative paths start."""
    confine_to: Path | None = None
    known: dict[str, list[Picture]] | None = None
    """Makes it a skimming reader, which gives a picture without its bytes if that spares reading a file again."""
    find: Callable[[str], Path | None] = lambda name: None
    """Looks for a file that is not where its path says."""

    def pictures(self, cell: object) -> list[Picture]:
        return [picture for value in self.values(cell) for picture in self.pages(value)]

    def values(self, cell: object) -> list[object]:
        """The names or contents that a cell lists."""
        # A separator may be part of a file's name, or of base64 text.
        if isinstance(cell, str) and (cell in (self.known or ()) or _is_encoded(cell.strip()) or self.is_file(cell)):
            return [cell]
        listed = list_of(cell, "\n|;,")
        return [value for value in listed if (value.strip() if isinstance(value, str) else value is not None)]

    def required(self, cell: object) -> tuple[Picture, ...]:
        if pictures := self.pictures(cell):
            return tuple(pictures)
        raise BadInput("it has no image")

    def pages(self, value: object) -> list[Picture]:
        """Those of a PDF or a TIFF, or else the one picture."""
        match value:
            case Picture():
                return [value]
            case bytes() | bytearray() | memoryview():
                return pages_of(bytes(value))
            case Image.Image():
                return [Picture.from_image(value)]
            case Mapping() if inner := value.get("bytes") or value.get("path"):
                return self.pages(inner)
            case str() if self.known and value in self.known:
                return self.known[value]
            case str() if _is_encoded(value.strip()):
                return [_decoded(value)]
            case str() if re.fullmatch(r"[^.]{65,}", value) and not self.is_file(value):
                raise BadInput(f"{value[:40]!r}... is neither a file nor a picture in base64")
            case str() | Path():
                return self._file(value)
            case int() if self.is_file(str(value)):
                return self._file(str(value))
        raise BadInput(f"an image should be a path or a picture's bytes, not a {type(value).__name__}")

    def path(self, name: str | Path) -> Path:
        # A name that was found in a folder stands as it is, and one that was typed is tidied.
        if isinstance(name, str) or not os.path.lexists(self.folder / name):
            name = _typed_path(str(name))
        # A Mac spells an accent in a file's name as two characters, and takes either spelling for the other.
        spellings = (str(name), *(unicodedata.normalize(form, str(name)) for form in ("NFC", "NFD")))
        path = self.folder / next((one for one in spellings if os.path.lexists(self.folder / one)), name)
        path = path if os.path.lexists(path) else self.find(str(name)) or path
        if self.confine_to and not Path(os.path.realpath(path)).is_relative_to(self.confine_to.resolve()):
            raise BadInput(f"the image {str(name)!r} is outside the task's own folder")
        return path

    def is_file(self, name: str) -> bool:
        try:
            return self.path(name).is_file() or self.path(name.partition("#page=")[0]).is_file()
        except (BadInput, OSError, ValueError):
            return False

    def _file(self, name: str | Path) -> list[Picture]:
        """Errors name the file as the table does, which says nothing of the machine that reads it."""
        pages = found[1] if (found := _PAGES.search(str(name))) else ""
        path = self.path(_PAGES.sub("", str(name)) if pages else name)
        try:
            if self.known is None:
                return pages_of(file_bytes(path), pages)
            pictures = _skimmed(path, pages)
        except FileNotFoundError as error:
            raise MissingFile(f"{name}: {error.strerror}") from error
        except (BadInput, OSError, ValueError) as error:
            raise BadInput(f"{name}: {getattr(error, 'strerror', error)}") from error
        self.known[str(name)] = [replace(picture, data=b"") for picture in pictures]
        return pictures


def _skimmed(path: Path, pages: str) -> list[Picture]:
    """As Git does, it trusts a file whose size and times are as they were. `Task.load` checks those that are used."""
    status = path.stat()
    key = "file", str(path.absolute()), pages, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if header := recalled(*key):
        return [Picture(b"", *header)]
    first, *others = pages_of(data := file_bytes(path), pages)
    # A page that was drawn from a PDF may come out differently once a library is upgraded.
    # And some disks tell the time so coarsely that a file which has just been written may change unseen.
    if first.data is data and time.time() - status.st_mtime > _COARSEST_TICK_SECONDS:
        remember([first.digest, first.format, first.width, first.height], *key)
    return [first, *others]


def _typed_path(name: str) -> str:
    # Windows puts quotes around a copied path.
    name = name.strip().removeprefix('"').removesuffix('"').removeprefix("file://")
    if re.match(r"(?:https?|s3|gs)://", name):
        raise BadInput(f"{name[:100]} is a web address: download the picture and give its path")
    if len(name) > _LONGEST_PATH or "\0" in name:
        raise BadInput(f"{name[:40]!r}... is neither a path nor a picture in base64")
    return name.replace("\\", "/")


def _decoded(text: str) -> Picture:
    try:
        return Picture.from_bytes(base64.b64decode(text.rpartition(",")[2] + "=="))
    except ValueError as error:
        raise BadInput("an embedded picture is not valid base64. It may have been cut short") from error
    except BadInput as error:
        raise BadInput(f"its base64 does not give a picture: {error}") from error


def _is_encoded(text: str) -> bool:
    return text.startswith("data:image/") or _BASE64.fullmatch(text) is not None


def _list_literal(text: str) -> list[object]:
    if _SPACED_TEXTS.fullmatch(text):
        text = re.sub(_QUOTED, r"\g<0>,", text)
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(parse(text))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise BadInput(f'{text[:60]!r} is not a list such as ["one", "two"]')
