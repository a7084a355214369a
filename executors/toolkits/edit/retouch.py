"""Tools that change pixels where they stand."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from strategy_search.executors.sandbox.host import as_image
from strategy_search.executors.toolkits.colours import RGB, Colour, Mask, background, colour_mask, distance, rim
from strategy_search.executors.toolkits.edit.arguments import number, pixel_box, pixels_of, spread

_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_DIRECTIONS = 16
_INPAINT_EDGE = 1024


def isolate_colour(image: Image.Image, *colours: Colour) -> Image.Image:
    """Keep only these colours, on a blank background."""
    image = as_image(image)
    if len(colours) == 1 and isinstance(colours[0], list | tuple) and not all(map(np.isreal, colours[0])):
        colours = tuple(spread(colours))
    if not colours:
        raise ValueError('name at least one colour, as in isolate_colour(image, "red")')
    kept = reduce(np.logical_or, (colour_mask(image, colour) for colour in colours))
    pixels = pixels_of(image)
    white = kept.any() and (distance(pixels, _WHITE)[kept] < 40).mean() > 0.5
    return _painted(image, ~kept, _BLACK if white else _WHITE)


def remove_colour(image: Image.Image, colour: Colour) -> Image.Image:
    """Paint over this colour with the background."""
    image = as_image(image)
    pixels, mask = pixels_of(image), colour_mask(image, colour)
    ground = background(pixels)
    if rim(mask.view(np.uint8)).mean() > 0.5:
        return _painted(image, mask, _WHITE if min(ground) < 216 else _BLACK)
    # Its faint fringe goes too, but not the other strokes that it touches.
    return _painted(image, mask | (_grown(mask, 5) & (distance(pixels, ground) < 96)), ground)


def contrast(image: Image.Image, factor: float | None = None) -> Image.Image:
    """Multiply the contrast. With no factor, stretch it to the full range, which brings out faint content."""
    image = as_image(image)
    if factor is not None:
        return ImageEnhance.Contrast(image).enhance(number("factor", factor, 0, 100))
    # One range for all channels keeps the hues. A few stray pixels are ignored, unless they are all there is.
    counts = np.reshape(image.histogram(), (3, 256)).sum(axis=0).cumsum()
    for stray in (counts[-1] // 5000, 0):
        low, high = np.searchsorted(counts, [stray + 1, counts[-1] - stray])
        if low < high:
            return image.point(np.interp(np.arange(256), [low, high], [0, 255]).round().astype(int).tolist() * 3)
    return image.copy()


def invert(image: Image.Image) -> Image.Image:
    """The negative."""
    return ImageOps.invert(as_image(image))


def denoise(image: Image.Image, strength: int = 3) -> Image.Image:
    """Smooth grain, keeping edges. From strength 3, also remove specks and lines under half that many pixels wide."""
    size = round(number("strength", strength, 1, 31))
    pixels = cv2.medianBlur(pixels_of(image), size | 1) if size >= 3 else pixels_of(image)
    return Image.fromarray(cv2.bilateralFilter(pixels, 5, 30 + 15 * size, 2))


def sharpen(image: Image.Image, radius: float = 2) -> Image.Image:
    """Crisp up edges that are blurred over about `radius` pixels."""
    return as_image(image).filter(ImageFilter.UnsharpMask(number("radius", radius, 0.1, 50), 200, 2))


def threshold(image: Image.Image, level: float | None = None, local: bool = False) -> Image.Image:
    """Pure black and white, split at a brightness from 0 to 255. With no level, the best split is found. `local` first
    evens out shadows behind dark ink."""
    grey = np.asarray(as_image(image).convert("L"))
    if local:
        window = (max(15, max(grey.shape) // 12) | 1,) * 2
        paper = cv2.morphologyEx(cv2.blur(grey, (3, 3)), cv2.MORPH_CLOSE, np.ones(window, np.uint8))
        grey = cv2.divide(grey, np.maximum(paper, 1), scale=255)
    if level is None:
        _, split = cv2.threshold(grey, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    elif 0 < number("level", level, 0, 255) < 1:
        raise ValueError(f"level runs from 0 to 255, not to 1: try {round(255 * level)}")
    else:
        _, split = cv2.threshold(grey, float(level), 255, cv2.THRESH_BINARY)
    return Image.fromarray(split).convert("RGB")


def close_gaps(image: Image.Image, size: int = 5) -> Image.Image:
    """Join dashed lines across gaps of up to `size` pixels. They keep their colours and get a little bolder."""
    image = as_image(image)
    gap = round(number("size", size, 1, 99))
    # Widening the ink, below, takes a pixel from each end of a gap.
    length = max(1, gap - 1)
    edge = length // 2 + 2
    # A disc would not do: it closes holes, but erodes the bridge between two thin dashes again.
    lines = [_line(length, math.pi * step / _DIRECTIONS) for step in range(_DIRECTIONS)]
    square, nib = np.ones((2 * edge + 1,) * 2, np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    pixels = pixels_of(image)
    ground = background(pixels)
    strength = distance(pixels, ground)
    result = image.copy()
    for mask in _inks(pixels, ground, strength):
        ink = np.pad(strength * mask, edge)
        # Widened first, or a slanted hairline slips between the kernel's pixels.
        wide = cv2.dilate(ink, nib)
        joined = reduce(cv2.max, (cv2.erode(cv2.dilate(wide, line), cv2.flip(line, -1)) for line in lines))
        joined, fullest = (plane[edge:-edge, edge:-edge] for plane in (joined, cv2.dilate(ink, square)))
        opacity = cv2.divide(joined, fullest, scale=255) * (joined // 2 > strength)
        paint = _reink(_painted(image, ~mask, ground), lambda plane: cv2.dilate(plane, square))
        result.paste(paint, mask=Image.fromarray(opacity))
    return result


def thicken(image: Image.Image, size: int = 3) -> Image.Image:
    """Make lines and text bolder, as if traced with a pen `size` pixels wide."""
    width = round(number("size", size, 1, 99))
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE if width > 3 else cv2.MORPH_RECT, (width, width))
    return _reink(image, lambda ink: cv2.dilate(ink, pen))


def inpaint(image: Image.Image, box: Sequence[float] | None = None, colour: Colour | None = None) -> Image.Image:
    """Erase a box (left, top, right, bottom in fractions), a colour, or a colour within a box, and fill the hole
    from its surroundings."""
    image = as_image(image)
    if box is None and colour is None:
        raise ValueError("say what to erase, with box=(left, top, right, bottom) or colour=...")
    left, top, right, bottom = pixel_box(image, (0, 0, 1, 1) if box is None else box)
    hole = np.zeros((image.height, image.width), bool)
    hole[top:bottom, left:right] = True
    if colour is not None:
        hole &= _grown(colour_mask(image, colour), 5)
    if hole.all():
        raise ValueError("that would erase the whole picture, and leave nothing to fill it from")
    return _filled(image, hole) if hole.any() else image.copy()


def _filled(image: Image.Image, hole: Mask) -> Image.Image:
    """The fill is smooth, so a large one is worked out at a smaller size."""
    x, y, width, height = cv2.boundingRect(hole.view(np.uint8))
    edge = 8 + max(width, height) // 50
    box = max(0, x - edge), max(0, y - edge), min(image.width, x + width + edge), min(image.height, y + height + edge)
    patch, mask = image.crop(box), Image.fromarray(hole).crop(box).convert("L")
    step = math.ceil(max(patch.size) / _INPAINT_EDGE)
    filled = cv2.inpaint(np.asarray(patch.reduce(step)), np.asarray(mask.reduce(step)), 3, cv2.INPAINT_TELEA)
    result = image.copy()
    result.paste(Image.fromarray(filled).resize(patch.size, Image.Resampling.BILINEAR), box, mask)
    return result


def _painted(image: Image.Image, mask: Mask, rgb: RGB) -> Image.Image:
    painted = image.copy()
    painted.paste(rgb, mask=Image.fromarray(mask))
    return painted


def _grown(mask: Mask, size: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))) > 0


def _inks(pixels: NDArray[np.uint8], ground: RGB, strength: NDArray[np.uint8]) -> Iterator[Mask]:
    """A mask for each colour of stroke, told apart by the channels in which it differs from the background."""
    kinds = np.zeros_like(strength)
    for bit, (channel, level) in enumerate(zip(cv2.split(pixels), ground, strict=True)):
        kinds |= (np.maximum(channel, level) - np.minimum(channel, level) > strength // 2).view(np.uint8) << bit
    kinds[strength <= strength.max() // 5] = 0
    return (mask for kind in range(1, 8) if (mask := kinds == kind).any())


def _line(length: int, angle: float) -> NDArray[np.uint8]:
    reach = length // 2
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.uint8)
    rows, columns = reach + np.rint(np.outer((math.sin(angle), math.cos(angle)), np.arange(length) - reach)).astype(int)
    kernel[rows, columns] = 1
    return kernel


def _reink(image: Image.Image, change: Callable[[Any], Any]) -> Image.Image:
    """Apply a change to the ink: how far each channel is below the background, and how far above it."""
    pixels = pixels_of(image)
    channels = []
    for channel, ground in zip(cv2.split(pixels), background(pixels), strict=True):
        darker, lighter = ground - np.minimum(channel, ground), np.maximum(channel, ground) - ground
        darker, lighter = (change(ink) if ink.any() else ink for ink in (darker, lighter))
        channels.append(ground - darker + lighter)
    return Image.fromarray(cv2.merge(channels))
