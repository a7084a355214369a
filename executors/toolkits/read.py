"""The `read` toolkit: OCR by RapidOCR and barcodes by zxing-cpp. Neither calls a model.

Nothing is downloaded, and they also work in an exported skill. Text is looked for at 960 pixels on the longer side, so
crop to small print first; columns side by side are read across. What OCR finds is kept in the home by the picture's
content. A barcode that does not decode is tried again enlarged, and sharpened. A UPC is given as printed, with 8 or 12
digits, and so is an EAN-13 that starts with 0.
"""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from PIL import Image, ImageFilter, ImageOps

from strategy_search.executors.sandbox.host import as_image, ask_host, render
from strategy_search.executors.toolkits.colours import Colour, colour_mask
from strategy_search.executors.toolkits.edit.reframe import extent
from strategy_search.executors.toolkits.edit.retouch import remove_colour
from strategy_search.executors.toolkits.phrases import box_round, digest_of, lines_of, phrases

__all__ = [  # noqa: RUF022 - as a model should read them
    "read_text", "find_text", "find_phrases", "read_marked", "read_barcodes", "find_barcodes",
]  # fmt: skip

Found = list[dict[str, Any]]
_RETRY_EDGE = 1600
_WORTH_LOOKING_UP = 2**19
_FARTHEST_LINES, _SAME_LINE = 1.5, 0.25
_SURE_SCORE, _SECOND_LOOKS, _SECOND_HEIGHT = 0.95, 2, 128


def read_text(image: Image.Image) -> str:
    """The text in the picture, by OCR: one line of the result for each line in the picture, or "" if there is none.
    Crop to small print first."""
    return "\n".join(" ".join(piece["text"] for piece in line) for line in _lines(as_image(image)))


def find_text(image: Image.Image) -> Found:
    """Each piece of text that OCR finds, as {"text", "score", "box": (left, top, right, bottom) in fractions,
    "slope"}."""
    image = as_image(image)
    found: Found = json.loads(_read(image.size, image.tobytes()))
    return found


def find_phrases(image: Image.Image, forms: Sequence[str] = (), words: int = 3) -> Found:
    """All the text that could be an answer of up to so many `words`, even over several lines, as options for choose.
    Each is like a piece of `find_text`, with the words "before", "after" and "above" it, and its "heading". `forms` are
    masks such as ["AA99 AAA", "9.99"], with A for a letter, 9 for a digit and X for either. Text that nearly has one is
    also given in it, with its "repairs" counted, and if none is read surely the likeliest are read again from a crop.
    """
    image, forms = as_image(image), [forms] if isinstance(forms, str) else list(forms)
    found = phrases(_lines(image), forms, words)
    if not forms or any(one.get("sound") and one["score"] >= _SURE_SCORE for one in found):
        return found
    lengths = [sum(map(str.isalnum, form)) for form in forms]

    def distance(one: dict[str, Any]) -> tuple[float, float]:
        characters = sum(map(str.isalnum, one["text"]))
        unformed = 2 + min(abs(characters - length) for length in lengths) + one["text"].isalpha()
        return one.get("repairs", unformed), -one["whole"]

    looked: list[list[float]] = []
    for first in sorted(found, key=distance):
        left, top, right, bottom = box = first["box"]
        if len(looked) < _SECOND_LOOKS and not any(
            a < right and c > left and b < bottom and d > top for a, b, c, d in looked
        ):
            looked.append(box)
            for second in phrases(_lines(_round(image, box)), forms, 0):
                found.append(first | {key: second[key] for key in ("text", "score", "repairs", "sound")} | {"again": 1})
    return found


def read_marked(image: Image.Image, colour: Colour = "vivid", letter: bool = False) -> str:
    """The words that a coloured mark rings, boxes, highlights or underlines, or with `letter` the one character at its
    middle. It is "" if there is no such mark or text."""
    image = as_image(image)
    if not (mark := extent(colour_mask(image, colour))):
        return ""
    left, top, right, bottom = (edge / side for edge, side in zip(mark, 2 * image.size, strict=True))
    found, _ = ask_host("find_text", remove_colour(image, colour), by="letter" if letter else "word")
    placed = [(one["text"], sum(one["box"][::2]) / 2, *one["box"][1::2]) for one in found]
    # An underline's text is the nearest line, and a ring's is every line whose middle it holds.
    within = [(text, x, max(top - (a + b) / 2, (a + b) / 2 - bottom, 0) / (b - a)) for text, x, a, b in placed]
    # OCR places a character only to within its own width, and a narrow one's ring is hardly wider.
    slack = (right - left) / 2 * letter
    within = [one for one in within if left - slack <= one[1] <= right + slack and one[2] < _FARTHEST_LINES]
    marked = [(text, x) for text, x, lines in within if lines <= min(one[2] for one in within) + _SAME_LINE]
    if letter:
        return str(min(marked, key=lambda one: abs(one[1] - (left + right) / 2), default=[""])[0])
    return " ".join(str(text) for text, _ in marked)


def read_barcodes(image: Image.Image) -> list[str]:
    """What each barcode or QR code in the picture encodes. The list is empty if none can be decoded."""
    return [code["text"] for code in find_barcodes(image)]


def find_barcodes(image: Image.Image) -> Found:
    """Each barcode or QR code that can be decoded, as {"text", "format", "box" in fractions}."""
    import zxingcpp

    for attempt in _cleaner_and_cleaner(as_image(image).convert("L")):
        if codes := zxingcpp.read_barcodes(attempt):
            return [
                {"text": _as_printed(code), "format": code.format.name, "box": box_round(_corners(code), attempt.size)}
                for code in codes
            ]
    return []


def _lines(image: Image.Image) -> list[Found]:
    return lines_of(find_text(image), image.width / image.height)


@lru_cache(maxsize=2)
def _read(size: tuple[int, int], pixels: bytes) -> str:
    """An opening asks once for each field. To send a large picture takes far longer than to look it up."""
    image = render(Image.frombytes("RGB", size, pixels))
    known = ask_host("kept_text", digest=digest_of(image))[0] if len(pixels) > _WORTH_LOOKING_UP else None
    return json.dumps(ask_host("find_text", image)[0] if known is None else known)


def _round(image: Image.Image, box: Sequence[float]) -> Image.Image:
    """With room for characters that the box has cut off."""
    left, top, right, bottom = (edge * side for edge, side in zip(box, 2 * image.size, strict=True))
    room = max(bottom - top, 2)
    crop = image.crop((left - 1.5 * room, top - room / 2, right + 1.5 * room, bottom + room / 2))
    return ImageOps.autocontrast(crop.resize(_scaled(crop, _SECOND_HEIGHT / crop.height), Image.Resampling.BICUBIC), 1)


def _cleaner_and_cleaner(grey: Image.Image) -> Iterator[Image.Image]:
    yield grey
    # Bars that are about a pixel wide, or blurred, often decode once they are enlarged and sharpened.
    size = _scaled(grey, min(3, _RETRY_EDGE / max(grey.size)))
    yield (resized := ImageOps.autocontrast(grey).resize(size, Image.Resampling.BICUBIC))
    yield resized.filter(ImageFilter.UnsharpMask(radius=3, percent=200, threshold=0))


def _scaled(image: Image.Image, scale: float) -> tuple[int, int]:
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _as_printed(code: Any) -> str:
    """The library widens every UPC to the 13 digits of an EAN, which is not the number on the packet."""
    if code.format.name in ("EAN13", "UPCA") and len(code.text) == 13:
        return str(code.text).removeprefix("0")
    return str((code.extra or {}).get("UPCE", code.text))


def _corners(code: Any) -> list[tuple[int, int]]:
    place = code.position
    return [(at.x, at.y) for at in (place.top_left, place.top_right, place.bottom_right, place.bottom_left)]
