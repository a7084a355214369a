"""A flat scene in layers. The operators know a scene only through `Plane`'s public members."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.environments.environment import Point
from strategy_search.executors.sandbox.host import ask_host, render
from strategy_search.executors.toolkits.colours import Mask

_FLOOD_TOLERANCE = 24
_LARGEST_OBJECT = 0.6
_INK = (255, 0, 255)


@dataclass
class _Layer:
    mask: Mask
    """Where it was lifted from."""
    lifted_at: Point


class Plane:
    DIRECTIONS = {"a": (0, -1), "b": (1, 0), "c": (0, 1), "d": (-1, 0)}
    """Letters, because a model's sense of "left" is often wrong where its reading of a label is not."""

    def __init__(self, image: Image.Image) -> None:
        self._original = render(image)
        self._pixels = np.array(self._original)
        self._changed = np.zeros(self._pixels.shape[:2], bool)
        self._layer: _Layer | None = None
        self.size = self._original.size

    @property
    def lifted_at(self) -> Point | None:
        return self._layer.lifted_at if self._layer else None

    def pixel(self, point: Point) -> tuple[int, int]:
        width, height = self.size
        return min(int(point[0] * width), width - 1), min(int(point[1] * height), height - 1)

    def segment(self, point: Point) -> Mask:
        """The object at a point."""
        x, y = self.pixel(point)
        # SAM reads a picture once for all points, so it is given the original wherever that is still true.
        untouched = not self._changed[y, x]
        _, found = ask_host("segment_at", self._original if untouched else self._pixels, point=point)
        if found:
            mask = np.asarray(found[0].resize(self.size, Image.Resampling.NEAREST))[..., 0] > 127
            mask = mask & ~self._changed if untouched else mask
        else:
            mask = _flood(self._pixels, x, y)
        if not 0 < mask.mean() < _LARGEST_OBJECT:
            raise ValueError("the cursor is on the background: move it onto an object, or give focus a box")
        return mask

    def lift(self, mask: Mask) -> Point:
        """Give an object a layer of its own. Returns the centre of its box, by which it is then held."""
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        self._layer = _Layer(mask, ((left + width / 2) / self.size[0], (top + height / 2) / self.size[1]))
        return self._layer.lifted_at

    def remove(self) -> None:
        assert self._layer
        self._pixels, hole = _inpainted(self._pixels, self._layer.mask)
        self._changed |= hole
        self._layer = None

    def put_down(self, point: Point) -> None:
        assert self._layer
        pixels, _ = self._with_layer_at(point)
        self._changed |= (pixels != self._pixels).any(axis=2)
        self._pixels, self._layer = pixels, None

    def view(self, cursor: Point, region: Mask | None, letters: bool) -> Image.Image:
        """The scene with the lifted layer at the cursor, and what is out of bounds dimmed."""
        pixels, held = self._with_layer_at(cursor)
        edge = max(self.size)
        if region is not None:
            pixels[~(region | held)] -= pixels[~(region | held)] // 4
        outlines, _ = cv2.findContours(held.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(pixels, outlines, -1, _INK, max(2, edge // 300))
        image = Image.fromarray(pixels)
        pen, (x, y), radius = ImageDraw.Draw(image), self.pixel(cursor), max(3, edge // 130)
        pen.circle((x, y), radius, _INK, "white")
        font = ImageFont.load_default(size := max(11, edge / 30))
        for letter, (right, down) in self.DIRECTIONS.items() if letters else ():
            # Kept inside the picture, so that all four can be read at its edge.
            place = np.clip((x + 2 * size * right, y + 2 * size * down), size / 2, np.subtract(self.size, size / 2))
            pen.text(tuple(place), letter, "black", font, "mm", stroke_width=max(1, edge // 300), stroke_fill="white")
        return image

    def _with_layer_at(self, point: Point) -> tuple[NDArray[np.uint8], Mask]:
        if self._layer is None:
            return self._pixels.copy(), np.zeros_like(self._changed)
        right, down = np.subtract(self.pixel(point), self.pixel(self._layer.lifted_at))
        if not (right or down):
            return self._pixels.copy(), self._layer.mask
        shift = np.array([[1, 0, right], [0, 1, down]], float)
        held = cv2.warpAffine(self._layer.mask.astype(np.uint8), shift, self.size) > 0
        pixels, _ = _inpainted(self._pixels, self._layer.mask)
        pixels[held] = cv2.warpAffine(self._pixels, shift, self.size)[held]
        return pixels, held


def _flood(pixels: NDArray[np.uint8], x: int, y: int) -> Mask:
    """The patch of one colour at a point, with whatever it encloses."""
    alike = np.abs(pixels.astype(np.int16) - pixels[y, x]).max(axis=2) <= _FLOOD_TOLERANCE
    _, patches = cv2.connectedComponents(alike.astype(np.uint8), connectivity=4)
    patch = (patches == patches[y, x]).astype(np.uint8)
    outlines, _ = cv2.findContours(patch, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.asarray(cv2.drawContours(patch, outlines, -1, (1,), cv2.FILLED) > 0)


def _inpainted(pixels: NDArray[np.uint8], mask: Mask) -> tuple[NDArray[np.uint8], Mask]:
    """The hole is a little wider than the object, or its soft edge would be smeared back in."""
    reach = max(3, max(mask.shape) // 200)
    hole = cv2.dilate(mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2))
    return np.asarray(cv2.inpaint(pixels, hole, 3, cv2.INPAINT_TELEA), np.uint8), np.asarray(hole > 0)
