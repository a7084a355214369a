"""General picture editing. Each tool returns a new RGB image, and its docstring is what a model reads."""

from strategy_search.executors.toolkits.edit.compose import draw, grid, overlay, stitch, subtract
from strategy_search.executors.toolkits.edit.reframe import crop, crop_to_colour, flip, pad, rotate, trim, zoom
from strategy_search.executors.toolkits.edit.retouch import (
    close_gaps,
    contrast,
    denoise,
    inpaint,
    invert,
    isolate_colour,
    remove_colour,
    thicken,
    threshold,
)

__all__ = [  # noqa: RUF022 - the order in which a model reads them
    "crop", "zoom", "trim", "crop_to_colour", "pad", "rotate", "flip",
    "isolate_colour", "remove_colour", "contrast", "invert", "denoise", "threshold", "close_gaps", "thicken", "inpaint",
    "overlay", "subtract", "stitch", "grid", "draw",
]  # fmt: skip
