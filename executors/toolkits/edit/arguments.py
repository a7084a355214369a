"""Checks on what a model passed, with errors that say what to pass instead."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from strategy_search.executors.sandbox.host import as_image

Box = tuple[int, int, int, int]


def pixels_of(image: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(as_image(image))


def number(name: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def fraction(name: str, value: object) -> float:
    # A little outside is the arithmetic of a box near the edge. Far outside is a count of pixels.
    if not isinstance(value, Real) or not -0.25 <= float(value) <= 1.25:
        raise ValueError(f"{name} must be a fraction of the picture from 0 to 1 (not pixels), not {value!r}")
    return min(max(float(value), 0), 1)


def choice(name: str, value: object, *options: str) -> str:
    if value not in options:
        raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
    return str(value)


def values(name: str, given: Any, *parts: str) -> list[float]:
    """A point or a box, in fractions."""
    if not isinstance(given, Sequence | np.ndarray) or len(given) != len(parts):
        raise ValueError(f"{name} must be ({', '.join(parts)}) in fractions from 0 to 1, not {given!r}")
    return [fraction(part, value) for part, value in zip(parts, given, strict=True)]


def box_of(*given: Any) -> list[float]:
    """Left, top, right and bottom, from four numbers, one box, two corners, or something found that has a "box"."""
    parts = [part for part in given if part is not None]
    box: Any = parts[0] if len(parts) == 1 else tuple(parts)
    if isinstance(box, Mapping):
        box = box.get("box", box)
    if _is_pair(box) and all(map(_is_pair, box)):
        box = (*box[0], *box[1])
    return values("a box", box, "left", "top", "right", "bottom")


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(value) == 2


def pixel_box(image: Image.Image, *given: object) -> Box:
    """Takes whatever `box_of` does. At least one pixel each way."""
    left, top, right, bottom = box = tuple(box_of(*given))
    if left >= right or top >= bottom:
        raise ValueError(f"the box {box} is empty: left must be less than right, and top less than bottom")
    x, y = min(round(left * image.width), image.width - 1), min(round(top * image.height), image.height - 1)
    return x, y, max(x + 1, round(right * image.width)), max(y + 1, round(bottom * image.height))


def spread(given: Sequence[Any]) -> Sequence[Any]:
    """Takes `f([a, b])` for `f(a, b)`."""
    return given[0] if len(given) == 1 and isinstance(given[0], list | tuple) else given
