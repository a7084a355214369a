"""Tools that find whatever stands out from what is round it, and measure each find so that `recognise` can judge it."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

from strategy_search.executors.toolkits.edit.arguments import number, pixels_of

_CHANNELS = ("light", "red", "yellow")
_MOST_PIXELS, _LEAST_EDGE = 400_000, 24
_SIGMA = 1.6
_RING = np.exp(2j * np.pi * np.arange(12) / 12)
_TURNS, _STREAK = 10, 17


def measure_spots(image: Image.Image, most: int = 100) -> list[dict[str, Any]]:
    """The spots of any size and colour that stand out most, clearest first, each a dict of its "box", "x", "y",
    "size", "strength", "roundness", Lab colour ("light", "red", "yellow") and more. Hand the list to `recognise`,
    which learns which of them count, or which are flaws."""
    most, levels = round(number("most", most, 1, 500)), list(_levels(lab(image)))
    usual, found = np.median(levels[-1].reshape(-1, 3), axis=0), []
    for level in levels:
        smooth = cv2.GaussianBlur(level, (0, 0), _SIGMA)
        xx, yy, xy = (cv2.Sobel(smooth, cv2.CV_32F, *way, scale=_SIGMA**2 / 4) for way in ((2, 0), (0, 2), (1, 1)))
        # The Hessian's determinant is high on a blob, and not along an edge.
        blobs = cv2.sqrt(np.maximum(xx * yy - xy * xy, 0))
        strength = cv2.transform(blobs * blobs, np.ones((1, 3))) ** 0.5
        rows, columns = _tops(strength, 5, most)
        middle, (height, width) = smooth[rows, columns], strength.shape
        near, far = (_round_about(smooth, rows, columns, reach * _SIGMA) for reach in (2.4, 4.5))
        apart = middle - np.median(near, axis=1)
        # How far each point of the ring is from the spot's colour, as a share of how far the typical one is.
        parted = np.einsum("nrc,nc->nr", middle[:, None] - near, apart) / ((apart**2).sum(1) + 1)[:, None]
        x, y, size = (columns + 0.5) / width, (rows + 0.5) / height, 3 * _SIGMA / math.sqrt(width * height)
        own, bend = strength[rows, columns], np.linalg.norm((xx + yy)[rows, columns], axis=1)
        measures = {"x": x, "y": y, "size": np.full(len(x), size), "log_size": np.full(len(x), math.log(size))}
        measures |= {"strength": np.log1p(own), "salience": np.log1p(own / (strength.mean() + 0.2))}
        measures |= {"roundness": 2 * own / (bend + 1e-6), "isolation": parted.min(1), "unevenness": parted.std(1)}
        measures["at_edge"] = np.exp(-np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y)) / size)
        for at, name in enumerate(_CHANNELS):
            measures |= {name: middle[:, at], f"{name}_in_picture": (middle - usual)[:, at]}
            measures[f"{name}_contrast"] = apart[:, at]
            measures[f"{name}_around"] = (far.mean(1) - usual)[:, at]
            measures[f"{name}_clutter"] = np.log1p(far.std(1)[:, at])
        found.append(measures)
    return _clearest(found, most, levels[0].shape)


def measure_streaks(image: Image.Image, most: int = 60) -> list[dict[str, Any]]:
    """The same for stretches of thin line, such as cracks, scratches and hairs, that go against the grain."""
    most, levels, found = round(number("most", most, 1, 500)), list(_levels(lab(image)[..., 0].copy())), []
    for level in levels[:5:2]:
        # A texture's own grain, and any long straight edge, run the same way all over.
        ridges = np.stack([cv2.filter2D(level, -1, kernel) for kernel in _streaks()])
        ridges /= np.stack([cv2.blur(one, (65, 65)) + one.mean() + 0.1 for one in abs(ridges)]) / 2
        strength = abs(ridges).max(0)
        rows, columns = _tops(strength, 9, most)
        own, (height, width) = ridges[:, rows, columns], level.shape
        ways = abs(own).argmax(0)
        signed, turn = own[ways, np.arange(len(ways))], np.pi * ways / _TURNS
        size, x, y = _STREAK / math.sqrt(width * height), (columns + 0.5) / width, (rows + 0.5) / height
        around = cv2.blur(strength, (2 * _STREAK,) * 2)[rows, columns]
        measures = {"x": x, "y": y, "size": np.full(len(x), size), "log_size": np.full(len(x), math.log(size))}
        measures |= {"strength": np.log1p(abs(signed)), "salience": abs(signed) / (around + 1), "signed": signed}
        measures |= {"level": np.cos(2 * turn), "slanted": abs(np.sin(2 * turn))}
        measures["spottiness"] = (own * np.sign(signed)).mean(0) / abs(signed)
        onward = np.sort(_round_about(cv2.dilate(strength, np.ones((5, 5))), rows, columns, 0.7 * _STREAK))
        measures |= {"goes_on": onward[:, -1] / abs(signed), "goes_both_ways": onward[:, -3] / abs(signed)}
        sides = _round_about(cv2.blur(level, (5, 5)), rows, columns, 6)
        measures |= {"light": sides.mean(1) - np.median(levels[-1]), "step": np.log1p(sides.std(1))}
        found.append(measures)
    return _clearest(found, most, levels[0].shape)


@cache
def _streaks() -> list[Any]:
    down, across = np.mgrid[:_STREAK, :_STREAK] - _STREAK // 2
    places = [(across + 1j * down) * np.exp(-1j * np.pi * way / _TURNS) for way in range(_TURNS)]
    kernels = [(1 - one.imag**2) * np.exp(-(one.imag**2) / 2 - one.real**2 / 32) for one in places]
    return [((kernel - kernel.mean()) / abs(kernel).sum()).astype(np.float32) for kernel in kernels]


def lab(image: Image.Image, most_pixels: int = _MOST_PIXELS) -> Any:
    """Lightness, redness and yellowness, in which equal steps look about equal."""
    pixels = pixels_of(image)
    scale = min(1, math.sqrt(3 * most_pixels / pixels.size))
    size = [max(_LEAST_EDGE, round(side * scale)) for side in pixels.shape[1::-1]]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


def _levels(plane: Any) -> Iterator[Any]:
    """Each has half the area of the one before."""
    while min(plane.shape[:2]) >= _LEAST_EDGE:
        yield plane
        plane = cv2.resize(cv2.GaussianBlur(plane, (0, 0), 0.6), None, fx=0.5**0.5, fy=0.5**0.5)


def _tops(plane: Any, apart: int, most: int) -> tuple[Any, Any]:
    rows, columns = np.nonzero((plane >= cv2.dilate(plane, np.ones((apart, apart), np.uint8))) & (plane > 0.05))
    best = np.argsort(-plane[rows, columns], kind="stable")[:most]
    return rows[best], columns[best]


def _round_about(plane: Any, rows: Any, columns: Any, reach: float) -> Any:
    down = (rows[:, None] + reach * _RING.imag).round().astype(int).clip(0, plane.shape[0] - 1)
    return plane[down, (columns[:, None] + reach * _RING.real).round().astype(int).clip(0, plane.shape[1] - 1)]


def _clearest(found: list[dict[str, Any]], most: int, shape: tuple[int, ...]) -> list[dict[str, Any]]:
    """One thing is found at several sizes, and is kept at that at which it is strongest."""
    table = {name: np.concatenate([one[name] for one in found]).astype(float) for name in found[0]}
    stretch, size = math.sqrt(shape[1] / shape[0]), table.pop("size")
    places, kept = table["x"] * stretch + 1j * table["y"] / stretch, []
    free, table["crowding"] = np.ones(len(size), bool), np.zeros(len(size))
    for at in np.argsort(-table["strength"], kind="stable"):
        if free[at]:
            kept.append(at)
            gaps = abs(places - places[at]) / (size + size[at])
            # Its own rim gives smaller spots, but a far smaller one is a thing that lies on it.
            free &= (gaps > np.where(size < 0.6 * size[at], 0.6, 0.3)) | (size < size[at] / 7)
            # A spot on or beside a stronger one is likely a part of it.
            table["crowding"] += np.exp(-2 * gaps**2) * (table["strength"] < table["strength"][at])
    kept = sorted(kept, key=lambda at: 2 * table["crowding"][at] - table["salience"][at] - table["strength"][at])[:most]
    reach = np.outer(size, [-1 / stretch, -stretch, 1 / stretch, stretch]) / 2
    boxes = (np.column_stack([table["x"], table["y"]] * 2) + reach).clip(0, 1)[kept].round(4).tolist()
    rows = np.column_stack(list(table.values()))[kept].round(3).tolist()
    return [{"box": tuple(box), **dict(zip(table, row, strict=True))} for box, row in zip(boxes, rows, strict=True)]
