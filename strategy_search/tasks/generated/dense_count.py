"""A crowd of small objects that nearly touch, after the dense counting task of Autonomous Imagination."""

import math
import random

from PIL import Image, ImageDraw

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture

_SIDE = 448
_GAP = 6
_COLOURS = ("#d62828", "#f77f00", "#2a9d4a", "#1d6fd1", "#0fa3a3", "#c9a400")
_PAPERS = ("#ffffff", "#f6f2e8", "#eaf0f4")
_CORNERS = (4, 5, 6, 32)


def make(rng: random.Random) -> Item:
    count = rng.randint(10, 24)
    colours, corners = rng.sample(_COLOURS, rng.randint(1, 3)), rng.sample(_CORNERS, rng.randint(1, 2))
    image = Image.new("RGB", (2 * _SIDE, 2 * _SIDE), rng.choice(_PAPERS))
    pen = ImageDraw.Draw(image)
    for x, y, radius in _heap(rng, count):
        pen.regular_polygon((2 * x, 2 * y, 2 * radius), rng.choice(corners), rng.uniform(0, 360), rng.choice(colours))
    return Item(
        id="",
        question="How many objects are in the picture?",
        answer=str(count),
        images=(Picture.from_image(image.reduce(2)),),
        details={"worst_error": count},
    )


def _heap(rng: random.Random, count: int) -> list[tuple[float, float, float]]:
    """Each object is laid against an earlier one, so there are no rows to count by."""
    heap = [(rng.uniform(0.4, 0.6) * _SIDE, rng.uniform(0.4, 0.6) * _SIDE, 20.0)]
    while len(heap) < count:
        (x, y, other), radius, angle = rng.choice(heap), rng.uniform(17, 24), rng.uniform(0, math.tau)
        reach = other + radius + _GAP + rng.uniform(0, 4)
        x, y = x + reach * math.cos(angle), y + reach * math.sin(angle)
        is_inside = min(x, y, _SIDE - x, _SIDE - y) > radius + _GAP
        if is_inside and all(math.dist((x, y), each[:2]) >= radius + each[2] + _GAP for each in heap):
            heap.append((x, y, radius))
    return heap
