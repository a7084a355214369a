"""A jigsaw with a few pieces out, after Autonomous Imagination's. Its moves are answered by an environment."""

import colorsys
import random
from itertools import product
from string import ascii_uppercase

import numpy as np
from PIL import Image, ImageDraw

from strategy_search.executors.methods.jigsaw import Layout, Piece
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.generated import font

_GRIDS = ((3, 5), (4, 6), (5, 8))
_SIDE = 56
_WIDTH = 512
_MARGIN = 32
_TRAY_PITCH = 76
# Any more, and trying each piece in each hole would score nearly as well as looking.
_SPARE_ATTEMPTS = 1
_HOLE = "#303030"
_QUESTION = """\
This jigsaw has dark holes, and the lettered pieces below it are loose. Put each piece in its hole. None is rotated.
A move names a piece, a row and a column: "A to 2,3". A piece snaps in if that is its place, and otherwise goes back \
to the tray. You have {attempts} attempts, and are scored on the share of pieces that have snapped in at the end.
If you can run code, act("A to 2,3") makes a move and shows the result, as does drag((x, y), (x, y)) from a piece to \
its place, in fractions of the picture. The moves in your final answer are made last, with the attempts that remain. \
If you have a scene with a cursor, only moves made by pointing count."""


def make(rng: random.Random) -> Item:
    (rows, columns), missing = rng.choice(_GRIDS), rng.choice((4, 6))
    tray_left, tray_top = (_WIDTH - (missing - 1) * _TRAY_PITCH - _SIDE) // 2, rows * _SIDE + 2 * _MARGIN
    layout = Layout(
        corner=((_WIDTH - columns * _SIDE) // 2, _MARGIN),
        side=_SIDE,
        pieces={
            ascii_uppercase[place]: Piece(tray=(tray_left + place * _TRAY_PITCH, tray_top), home=home)
            for place, home in enumerate(_holes(rng, rows, columns, missing))
        },
        attempts=missing + _SPARE_ATTEMPTS,
        scenes_point=True,
    )
    image = Image.new("RGB", (_WIDTH, tray_top + _SIDE + _MARGIN), "white")
    image.paste(_painting(rng, columns * _SIDE, rows * _SIDE), layout.corner)
    pen, face = ImageDraw.Draw(image), font("DejaVuSans-Bold", 16)
    for row in range(1, rows + 1):
        left, top = layout.corner_of(row, 1)
        pen.text((left - 14, top + _SIDE // 2), str(row), "black", face, "mm")
    for column in range(1, columns + 1):
        left, top = layout.corner_of(1, column)
        pen.text((left + _SIDE // 2, top - 14), str(column), "black", face, "mm")
    for letter, piece in layout.pieces.items():
        left, top = layout.corner_of(*piece.home)
        hole = (left, top, left + _SIDE, top + _SIDE)
        image.paste(image.crop(hole), piece.tray)
        image.paste(_HOLE, hole)
        pen.text((piece.tray[0] + _SIDE // 2, piece.tray[1] + _SIDE + 14), letter, "black", face, "mm")
    return Item(
        id="",
        question=_QUESTION.format(attempts=layout.attempts),
        answer=layout.places(set(layout.pieces)),
        images=(Picture.from_image(image),),
        category=f"{rows}x{columns}, {missing} missing",
        environment="jigsaw",
        details=layout.model_dump(mode="json"),
    )


def _holes(rng: random.Random, rows: int, columns: int, count: int) -> list[tuple[int, int]]:
    """In random order. No two share a side, so each has neighbours to match."""
    cells = list(product(range(1, rows + 1), range(1, columns + 1)))
    while True:
        holes = rng.sample(cells, count)
        if not any((row + 1, column) in holes or (row, column + 1) in holes for row, column in holes):
            return holes


def _painting(rng: random.Random, width: int, height: int) -> Image.Image:
    """Discs and ribbons that run across the pieces' edges."""

    def colour() -> tuple[int, ...]:
        shades = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.35, 0.85), rng.uniform(0.65, 0.95))
        return tuple(round(255 * shade) for shade in shades)

    image = Image.new("RGB", (width, height), colour())
    pen = ImageDraw.Draw(image)
    for radius in np.linspace(2 * _SIDE, 0.3 * _SIDE, 3 * width * height // _SIDE**2):
        pen.circle((rng.uniform(0, width), rng.uniform(0, height)), radius * rng.uniform(0.4, 1), colour())
    across = np.linspace(-10, width + 10, 60)
    for _ in range(height // _SIDE):
        wave = rng.uniform(0, height) + rng.uniform(20, 70) * np.sin(across / rng.uniform(40, 110) + rng.uniform(0, 6))
        pen.line(np.column_stack([across, wave]).ravel().tolist(), colour(), rng.randint(4, 8), joint="curve")
    return image
