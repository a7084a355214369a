"""Count the shapes in a regular pattern, part of which lies under a black box, after CAPTURe's synthetic set."""

import math
import random
from collections.abc import Callable

from PIL import Image, ImageDraw

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.published.capture import QUESTION

Point = tuple[float, float]
Box = tuple[float, float, float, float]

_SIDE = 512
_RADIUS = 11
_COLOURS = ("#d62728", "#1f5fd0", "#1e9b3a", "#f08000", "#8e3fc4", "#109aa8")


def _grid(rng: random.Random, step: float) -> list[Point]:
    columns, rows = rng.randint(4, 9), rng.randint(3, 8)
    return [(column * step, row * step) for row in range(rows) for column in range(columns)]


def _triangle(rng: random.Random, step: float) -> list[Point]:
    rows = rng.randint(5, 9)
    return [((column - row / 2) * step, row * step * 0.9) for row in range(rows) for column in range(row + 1)]


def _ring(rng: random.Random, step: float) -> list[Point]:
    count = rng.randint(10, 26)
    radius, start = count * step / math.tau, rng.uniform(0, math.tau)
    angles = (start + math.tau * place / count for place in range(count))
    return [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]


_PATTERNS: dict[str, Callable[[random.Random, float], list[Point]]] = {
    "grid": _grid,
    "triangle": _triangle,
    "ring": _ring,
}


def make(rng: random.Random) -> Item:
    pattern = rng.choice(list(_PATTERNS))
    box = None
    while box is None:
        points = _placed(_PATTERNS[pattern](rng, rng.uniform(40, 50)), rng)
        box = _cover(points, rng)
    shape, colour = rng.choice(("circle", "square")), rng.choice(_COLOURS)
    image = Image.new("RGB", (_SIDE, _SIDE), "white")
    draw = ImageDraw.Draw(image)
    for x, y in points:
        stamp = draw.ellipse if shape == "circle" else draw.rectangle
        stamp((x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS), fill=colour)
    draw.rectangle(box, fill="black")
    return Item(
        id="",
        question=QUESTION.format(f"{shape}s"),
        answer=str(len(points)),
        images=(Picture.from_image(image),),
        category=pattern,
        details={"hidden": sum(_clearance(point, box) < 0 for point in points)},
    )


def _placed(points: list[Point], rng: random.Random) -> list[Point]:
    margin = 3 * _RADIUS
    dx, dy = (rng.uniform(margin - min(axis), _SIDE - margin - max(axis)) for axis in zip(*points, strict=True))
    return [(round(x + dx), round(y + dy)) for x, y in points]


def _cover(points: list[Point], rng: random.Random) -> Box | None:
    """A box that hides a tenth to a third of the shapes, each of them wholly, and leaves the pattern's extent plain."""
    xs, ys = zip(*points, strict=True)
    for _ in range(200):
        (x, y), width, height = rng.choice(points), rng.randint(70, 190), rng.randint(70, 190)
        left, top = round(x - width * rng.uniform(0.2, 0.8)), round(y - height * rng.uniform(0.2, 0.8))
        box = (left, top, left + width, top + height)
        if min(box) < 0 or max(box) >= _SIDE or any(abs(_clearance(point, box)) <= _RADIUS + 1 for point in points):
            continue
        seen = [point for point in points if _clearance(point, box) > 0]
        if not max(2, len(points) / 10) <= len(points) - len(seen) <= len(points) / 3:
            continue
        # With a whole outer row or the apex hidden, a smaller pattern would fit the picture too.
        seen_xs, seen_ys = zip(*seen, strict=True)
        if all(end(part) == end(whole) for end in (min, max) for part, whole in ((seen_xs, xs), (seen_ys, ys))):
            return box
    return None


def _clearance(point: Point, box: Box) -> float:
    """How far the point is outside the box. Negative inside it."""
    (x, y), (left, top, right, bottom) = point, box
    return max(left - x, x - right, top - y, y - bottom)
