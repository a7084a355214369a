"""Which pixels a person would call red, or blue, or the background."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

Colour = str | Sequence[int]
RGB = tuple[int, int, int]
Mask = NDArray[np.bool_]

# In degrees. Neighbours overlap where people use either word.
_HUES = {
    "red": (340, 16),
    "orange": (16, 44),
    "yellow": (44, 70),
    "green": (70, 168),
    "cyan": (168, 196),
    "blue": (194, 258),
    "purple": (258, 316),
    "pink": (300, 354),
    "brown": (8, 44),
}
_NEUTRALS = {"black": (0, 110), "grey": (90, 216), "white": (216, 256)}
HUES = tuple(_HUES)
COLOURS = (*_HUES, *_NEUTRALS, "vivid")
"""`vivid` is any hue, for marks whose colour differs from picture to picture."""

_MIN_CHROMA = 40
_RGB_TOLERANCE = 48


def colour_mask(image: Image.Image, colour: Colour) -> Mask:
    """A name matches by hue, whatever the shade. An RGB value matches what is near it."""
    pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    name = colour.strip().lower() if isinstance(colour, str) else None
    if name in COLOURS:
        return _named(pixels, str(name))
    rgb = to_rgb(colour)
    if name is None or not name[0].isalpha() or "(" in name:
        return distance(pixels, rgb) <= _RGB_TOLERANCE
    # "Navy" or "gold" means the family that it belongs to.
    return _named(pixels, colour_name(rgb))


@lru_cache(maxsize=4096)
def colour_name(rgb: RGB) -> str:
    swatch = np.array([[rgb]], np.uint8)
    return next(family for family in COLOURS if _named(swatch, family).all())


def ink_mask(image: Image.Image) -> Mask:
    """What stands out from the background, even faintly or under grain."""
    pixels = np.asarray(image)
    step = max(1, max(image.size) // 96)
    if np.median(np.abs(np.diff(pixels[::step, :, 1].astype(np.int16), append=0))) > 2:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1.2))
    # A broad rim, since a table's frame can fill a narrow one, and one large shape can fill most of the picture.
    strength = distance(pixels, background(pixels, 7))
    split, _ = cv2.threshold(strength, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    grain = 3 * float(np.median(strength[::step, ::step]))
    # Beside black, a pale mark would fall under the best split.
    return strength > max(min(split, _RGB_TOLERANCE), min(grain, split), 3)


def to_rgb(colour: Colour) -> RGB:
    try:
        if isinstance(colour, str):
            return ImageColor.getrgb(colour.replace(" ", ""))[:3]
        if len(colour) in (3, 4) and all(0 <= part <= 255 and part == int(part) for part in colour):
            return int(colour[0]), int(colour[1]), int(colour[2])
    except (TypeError, ValueError):
        pass
    raise ValueError(f"unknown colour {colour!r}: use (r, g, b) in whole numbers to 255, or {', '.join(COLOURS)}")


def background(pixels: NDArray[np.uint8], narrowness: int = 40) -> RGB:
    red, green, blue = np.median(rim(pixels, narrowness), axis=0)
    return int(red), int(green), int(blue)


def rim(pixels: NDArray[np.uint8], narrowness: int = 40) -> NDArray[np.uint8]:
    """The pixels of a band around the edge, wide enough to outvote a thin frame."""
    band = max(1, min(pixels.shape[:2]) // narrowness)
    step = max(1, band // 8)
    sides = (pixels[:band], pixels[-band:], pixels[:, :band], pixels[:, -band:])
    return np.concatenate([side[::step, ::step].reshape(-1, *pixels.shape[2:]) for side in sides])


def distance(pixels: NDArray[np.uint8], rgb: RGB) -> NDArray[np.uint8]:
    """The largest difference in any channel."""
    table = np.abs(np.arange(256)[:, None] - rgb).astype(np.uint8)
    apart = np.asarray(cv2.LUT(pixels, table[None]), np.uint8)
    # Many times faster than reducing over the short last axis.
    return np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])


def _named(pixels: NDArray[np.uint8], name: str) -> Mask:
    half_hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    chroma = cv2.multiply(saturation, value, scale=1 / 255)
    coloured = chroma >= max(_MIN_CHROMA, 4 * _colour_noise(pixels))
    if name in _NEUTRALS:
        low, high = _NEUTRALS[name]
        return np.asarray(~coloured & (value >= low) & (value < high))
    start, end = _HUES.get(name, (0, 360))
    after, before = half_hue >= start // 2, half_hue < end // 2
    mask = coloured & (after & before if start < end else after | before)
    if name == "red":
        # Red fading into white keeps its hue, where pink leans to blue.
        mask &= ~((half_hue >= 170) & (half_hue < 177) & (saturation < 128) & (value > 200))
    elif name == "pink":
        mask &= (value > 150) & ((half_hue < 170) | (saturation < 150))
    elif name == "orange":
        mask &= value >= 180
    elif name == "brown":
        mask &= value < 180
    if mask.any():
        # Beside a strong mark, a tinted background or a JPEG's halo is not what was meant.
        found = chroma[mask]
        rank = len(found) - min(len(found), 12)
        mask &= chroma >= int(0.3 * np.partition(found, rank)[rank])
    return np.asarray(mask)


def _colour_noise(pixels: NDArray[np.uint8]) -> float:
    """How much colour flickers even in the picture's calmer parts, as a standard deviation."""
    rows = pixels[:: max(1, len(pixels) // 64)].astype(np.int16)
    tint = rows[..., 0] - rows[..., 1]
    # Eight apart, because JPEG smears colour over its blocks.
    flicker = np.abs(tint[:, 8:] - tint[:, :-8])
    return min(2.2 * float(np.quantile(flicker, 0.25)), 36) if flicker.size else 0
