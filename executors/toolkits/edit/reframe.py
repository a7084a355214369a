"""Tools that change what is in the frame."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from strategy_search.executors.sandbox.host import as_image
from strategy_search.executors.toolkits.colours import COLOURS, Colour, Mask, background, colour_mask, distance, rim
from strategy_search.executors.toolkits.edit.arguments import Box, choice, fraction, number, pixel_box, pixels_of

_SMALLEST_MARK = 5
_LONGEST_SIDE = 8192
_SKEW_EDGE = 400
_SKEW_POINTS = 6000


def crop(
    image: Image.Image,
    left: float | Sequence[float] | None = None,
    top: float | None = None,
    right: float | None = None,
    bottom: float | None = None,
    box: Sequence[float] | None = None,
) -> Image.Image:
    """Cut out a box, in fractions from 0 to 1 of the width and height, measured from the top left. Give four numbers
    or one box."""
    image = as_image(image)
    return image.crop(pixel_box(image, left if box is None else box, top, right, bottom))


def resize(image: Image.Image, size: int | Sequence[int]) -> Image.Image:
    """Scale up or down to `size` pixels on the longer side, or to (width, height)."""
    image = as_image(image)
    if isinstance(size, list | tuple) and len(size) == 2:
        width, height = (round(number("a side in pixels", side, 1, _LONGEST_SIDE)) for side in size)
    else:
        scale = number("size, in pixels,", size, 8, _LONGEST_SIDE) / max(image.size)
        width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)


def tiles(image: Image.Image, rows: int = 2, columns: int = 2, overlap: float = 0.1) -> list[Image.Image]:
    """Cut into a list of parts in reading order, each reaching into its neighbours by a share of its own size."""
    rows, columns = round(number("rows", rows, 1, 50)), round(number("columns", columns, 1, 50))
    reach = number("overlap", overlap, 0, 1)
    boxes = [(x - reach, y - reach, x + 1 + reach, y + 1 + reach) for y, x in np.ndindex(rows, columns)]
    return [crop(image, box) for box in np.divide(boxes, (columns, rows) * 2).clip(0, 1).tolist()]


def zoom(image: Image.Image, factor: float = 2, x: float = 0.5, y: float = 0.5) -> Image.Image:
    """Magnify around the point (x, y), in fractions. The result has the same size."""
    image = as_image(image)
    share = 1 / number("factor", factor, 1, 100)
    left, top = (min(max(centre - share / 2, 0), 1 - share) for centre in (fraction("x", x), fraction("y", y)))
    return crop(image, left, top, left + share, top + share).resize(image.size, Image.Resampling.LANCZOS)


def trim(image: Image.Image, margin: float = 0.05) -> Image.Image:
    """Cut away the empty background, even a noisy one, leaving a margin as a share of the content's size."""
    image = as_image(image)
    return _crop_around(image, extent(_content(pixels_of(image))) or (0, 0, *image.size), margin)


def crop_to_colour(image: Image.Image, colour: Colour, margin: float = 0.1) -> Image.Image:
    """Crop to whatever has this colour (a name such as "red", "vivid" for any hue, or (r, g, b)), ignoring specks.
    The margin is a share of that box's longer side; slightly negative cuts inside it."""
    image = as_image(image)
    box = extent(colour_mask(image, colour))
    if box is None:
        sample = image.copy()
        sample.thumbnail((768, 768), Image.Resampling.NEAREST)
        present = ", ".join(name for name in COLOURS if extent(colour_mask(sample, name)))
        raise ValueError(f"nothing in the picture is {colour}; it has {present or 'no clear colour'}")
    return _crop_around(image, box, margin)


def pad(image: Image.Image, margin: float = 0.1, square: bool = True) -> Image.Image:
    """Add a border of background, as a share of the longer side, and make the picture square."""
    image = as_image(image)
    longer = max(image.size)
    border = round(number("margin", margin, 0, 4) * longer)
    width, height = ((longer if square else side) + 2 * border for side in image.size)
    padded = Image.new("RGB", (width, height), background(pixels_of(image)))
    padded.paste(image, ((width - image.width) // 2, (height - image.height) // 2))
    return padded


def rotate(image: Image.Image, degrees: float) -> Image.Image:
    """Turn anticlockwise (negative is clockwise), cutting nothing off."""
    angle = number("degrees", degrees, -720, 720)
    return as_image(image).rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor=background(pixels_of(image)))


def deskew(image: Image.Image) -> Image.Image:
    """Straighten text or lines that are tilted by up to 45 degrees."""
    return rotate(image, skew(image))


def skew(image: Image.Image) -> float:
    """The turn that gathers the picture's edges into the fewest rows or columns; 0 where none clearly does."""
    grey = as_image(image).convert("L")
    grey.thumbnail((_SKEW_EDGE, _SKEW_EDGE))
    ys, xs = np.nonzero(cv2.Canny(np.asarray(ImageOps.autocontrast(grey)), 80, 200))
    if len(xs) < 20:
        return 0
    # Jittered, or the pixel grid itself would line up at 0 and 45 degrees.
    chance = np.random.default_rng(0)
    points = chance.permutation(np.column_stack([xs, ys]))[:_SKEW_POINTS]
    xs, ys = (points + chance.uniform(-0.5, 0.5, points.shape)).T

    def alignment(degrees: float) -> float:
        sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
        profiles = (
            np.bincount((places + 2 * _SKEW_EDGE).astype(int))
            for places in (ys * cosine - xs * sine, xs * cosine + ys * sine)
        )
        return float(sum((profile**2).sum() for profile in profiles))

    rough = max(range(-45, 46), key=alignment)
    best = max((rough + tenths / 10 for tenths in range(-8, 9, 2)), key=alignment)
    return best if abs(best) >= 0.5 and alignment(best) > 1.05 * alignment(0) else 0


def flip(image: Image.Image, direction: str = "horizontal") -> Image.Image:
    """Mirror: "horizontal" swaps left and right, "vertical" top and bottom."""
    sideways = choice("direction", direction, "horizontal", "vertical") == "horizontal"
    return (ImageOps.mirror if sideways else ImageOps.flip)(as_image(image))


def has_mark(mask: Mask) -> bool:
    """Whether a mask holds more than specks, so that there is something to crop to."""
    return extent(mask) is not None


def _content(pixels: NDArray[np.uint8]) -> Mask:
    """What differs from the background by more than the picture's own rim does."""
    grain = rim(np.asarray(cv2.absdiff(pixels, cv2.medianBlur(pixels, 3))))
    if (grain > 8).mean() > 0.01:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1.5))
    difference = distance(pixels, background(pixels))
    return difference > max(6, 3 + 2.2 * float(np.quantile(rim(difference), 0.85)))


def extent(mask: Mask) -> Box | None:
    """The box around a mask without its specks: the pieces that are tiny, and far smaller than the largest."""
    joined = cv2.dilate(mask.view(np.uint8), np.ones((2, 2), np.uint8))
    pieces = np.asarray(cv2.connectedComponents(joined)[1], np.int32)
    areas = np.bincount(pieces[mask], minlength=1)
    if areas.max() < _SMALLEST_MARK:
        return None
    kept = areas >= min(0.15 * areas.max(), max(40, (0.012 * max(mask.shape)) ** 2))
    x, y, width, height = cv2.boundingRect((kept[pieces] & mask).view(np.uint8))
    return x, y, x + width, y + height


def _crop_around(image: Image.Image, box: Box, margin: float) -> Image.Image:
    left, top, right, bottom = box
    grow = round(number("margin", margin, -0.45, 20) * max(right - left, bottom - top))
    # A negative margin must leave something of a long, thin box.
    across, down = max(grow, -((right - left) * 9 // 20)), max(grow, -((bottom - top) * 9 // 20))
    return image.crop(
        (max(0, left - across), max(0, top - down), min(image.width, right + across), min(image.height, bottom + down))
    )
