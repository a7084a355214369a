"""Tools that change what is in the frame."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from strategy_search.executors.sandbox.host import as_image
from strategy_search.executors.toolkits.colours import COLOURS, Colour, Mask, background, colour_mask, distance, rim
from strategy_search.executors.toolkits.edit.arguments import Box, choice, fraction, number, pixel_box, pixels_of

_SMALLEST_MARK = 5


def crop(image: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    """Cut out a box, in fractions from 0 to 1 of the width and height, measured from the top left."""
    image = as_image(image)
    return image.crop(pixel_box(image, (left, top, right, bottom)))


def zoom(image: Image.Image, factor: float = 2, x: float = 0.5, y: float = 0.5) -> Image.Image:
    """Magnify around the point (x, y), in fractions. The result has the same size."""
    image = as_image(image)
    share = 1 / number("factor", factor, 1, 100)
    left, top = (min(max(centre - share / 2, 0), 1 - share) for centre in (fraction("x", x), fraction("y", y)))
    return crop(image, left, top, left + share, top + share).resize(image.size, Image.Resampling.LANCZOS)


def trim(image: Image.Image, margin: float = 0.05) -> Image.Image:
    """Cut away the empty background, even a noisy one, leaving a margin as a share of the content's size."""
    image = as_image(image)
    return _crop_around(image, _extent(_content(pixels_of(image))) or (0, 0, *image.size), margin)


def crop_to_colour(image: Image.Image, colour: Colour, margin: float = 0.1) -> Image.Image:
    """Crop to whatever has this colour (a name such as "red", "vivid" for any hue, or (r, g, b)), ignoring specks.
    The margin is a share of that box's longer side; slightly negative cuts inside it."""
    image = as_image(image)
    box = _extent(colour_mask(image, colour))
    if box is None:
        sample = image.copy()
        sample.thumbnail((768, 768), Image.Resampling.NEAREST)
        present = ", ".join(name for name in COLOURS if _extent(colour_mask(sample, name)))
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


def flip(image: Image.Image, direction: str = "horizontal") -> Image.Image:
    """Mirror: "horizontal" swaps left and right, "vertical" top and bottom."""
    sideways = choice("direction", direction, "horizontal", "vertical") == "horizontal"
    return (ImageOps.mirror if sideways else ImageOps.flip)(as_image(image))


def _content(pixels: NDArray[np.uint8]) -> Mask:
    """What differs from the background by more than the picture's own rim does."""
    grain = rim(np.asarray(cv2.absdiff(pixels, cv2.medianBlur(pixels, 3))))
    if (grain > 8).mean() > 0.01:
        pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), 1.5))
    difference = distance(pixels, background(pixels))
    return difference > max(6, 3 + 2.2 * float(np.quantile(rim(difference), 0.85)))


def _extent(mask: Mask) -> Box | None:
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
