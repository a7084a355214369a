"""Four dashed routes join the numbers 1-4 to the letters A-D. They run side by side, and never meet.

The routes grow on a lattice, where no two share a cell, so they cannot touch. Their ends lie inside the picture: were
the ends on its border, routes that never cross could be matched without being followed.
"""

import random
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.generated import font

Cell = tuple[int, int]
Curve = NDArray[np.float64]

_QUESTION = (
    "Each of the numbers 1 to 4 is joined to one of the letters A to D by a dashed route. Routes come close to each "
    "other but never meet. Which letters do 1, 2, 3 and 4 lead to? Give the four letters in that order, as one word."
)
_CELLS = 10
_STEP = 56
_MARGIN = 52
_SIDE = 2 * _MARGIN + (_CELLS - 1) * _STEP
_BADGE = 15
_DASH, _GAP = 9, 7
_PINCH = 21
"""How far each of two neighbouring routes leans towards the other. It leaves them about two dash gaps apart."""


def make(rng: random.Random) -> Item:
    routes = _routes(rng)
    # Dealt after the routes are grown, so that no layout favours an answer.
    rng.shuffle(routes)
    routes = [route[:: rng.choice((1, -1))] for route in routes]
    letters = rng.sample("ABCD", 4)
    image = Image.new("L", (2 * _SIDE, 2 * _SIDE), 255)
    draw = ImageDraw.Draw(image)
    curves = _curves(routes, rng)
    for curve in curves:
        for dash in _dashes(curve):
            draw.line((2 * dash).ravel().tolist(), fill=0, width=5)
    for number, (curve, letter) in enumerate(zip(curves, letters, strict=True), start=1):
        for (x, y), label in ((2 * curve[0], str(number)), (2 * curve[-1], letter)):
            draw.circle((x, y), 2 * _BADGE, fill=255, outline=0, width=4)
            draw.text((x, y), label, fill=0, font=font("DejaVuSans-Bold", 38), anchor="mm")
    return Item(id="", question=_QUESTION, answer="".join(letters), images=(Picture.from_image(image.reduce(2)),))


def _routes(rng: random.Random) -> list[list[Cell]]:
    """Cut four stretches out of one random path that visits every cell."""
    path = [(x if y % 2 else _CELLS - 1 - x, y) for y in range(_CELLS) for x in range(_CELLS)]
    # The backbite move: join one end to a neighbouring cell, and drop the step that made a loop.
    for _ in range(2000):
        if rng.random() < 0.5:
            path.reverse()
        (x, y), (dx, dy) = path[0], rng.choice(((0, 1), (1, 0), (0, -1), (-1, 0)))
        if 0 <= x + dx < _CELLS and 0 <= y + dy < _CELLS:
            joint = path.index((x + dx, y + dy))
            path[:joint] = path[joint - 1 :: -1]
    cuts = [0, *(quarter * len(path) // 4 + rng.randint(-3, 3) for quarter in (1, 2, 3)), len(path)]
    return [path[start + 1 : end - 1] for start, end in pairwise(cuts)]


def _curves(routes: list[list[Cell]], rng: random.Random) -> list[Curve]:
    owner = {cell: number for number, route in enumerate(routes) for cell in route[1:-1]}
    shifts: dict[Cell, tuple[float, float]] = {}
    for x, y in rng.sample(list(owner), len(owner)):
        for dx, dy in ((1, 0), (0, 1)):
            other = (x + dx, y + dy)
            if owner.get(other, owner[x, y]) != owner[x, y] and not {(x, y), other} & shifts.keys():
                shifts[x, y], shifts[other] = (dx * _PINCH, dy * _PINCH), (-dx * _PINCH, -dy * _PINCH)
    curves = []
    for route in routes:
        points = _MARGIN + _STEP * np.array(route, dtype=float)
        points += [shifts.get(cell) or (rng.uniform(-4, 4), rng.uniform(-4, 4)) for cell in route]
        for _ in range(3):
            points = _rounded(points)
        curves.append(points)
    return curves


def _rounded(points: Curve) -> Curve:
    """Cut every corner (Chaikin's rule), keeping the two ends."""
    near, far = 0.8 * points[:-1] + 0.2 * points[1:], 0.2 * points[:-1] + 0.8 * points[1:]
    return np.vstack([points[0], np.hstack([near, far]).reshape(-1, 2), points[-1]])


def _dashes(curve: Curve) -> Curve:
    """Three points for each dash."""
    along = np.concatenate([[0], np.hypot(*np.diff(curve, axis=0).T).cumsum()])
    marks = np.arange(_BADGE, along[-1], _DASH + _GAP)[:, None] + np.linspace(0, _DASH, 3)
    return np.stack([np.interp(marks, along, axis) for axis in curve.T], axis=-1)
