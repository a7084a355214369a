"""Tasks that are drawn from a seed. Each module makes one item from a random number generator."""

import random
from collections.abc import Callable, Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import ImageFont

from strategy_search.kernel.item import Item
from strategy_search.tasks.registry import GENERATED_ITEMS
from strategy_search.tasks.rows import Row, Source


def seeded_source(name: str, seed: int, make: Callable[[random.Random], Item]) -> Source:
    """Each item has its own generator, so any one can be drawn again without the others."""
    rows = [Row(f"{name} item {number}", {"id": f"{name}-{number:03}"}) for number in range(GENERATED_ITEMS)]

    def read(cells: Mapping[str, Any]) -> Item:
        return make(random.Random(f"{seed}/{cells['id']}")).model_copy(update={"id": cells["id"]})

    return Source(lambda: rows, read)


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """One of matplotlib's fonts, found without the cost of importing it. Basic layout is the same everywhere."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None  # It is a dependency.
    path = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
