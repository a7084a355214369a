"""Tasks that are drawn from a seed. Each module makes one item from a random number generator."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont

from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells
from strategy_search.tasks.rows import Row, Source

GENERATED_ITEMS = 300


def seeded_source(name: str, make: Callable[[str, int], Item]) -> Source:
    """`make` gets an item's id and number, so any one can be drawn again without the others."""
    rows = [Row(f"{name} item {number}", {"number": number}) for number in range(GENERATED_ITEMS)]

    def read(cells: Cells) -> Item:
        return make(key := f"{name}-{cells['number']:03}", cells["number"]).model_copy(update={"id": key})

    return Source(lambda: rows, read, is_drawn=True)


@cache
def font(name: str, size: int) -> ImageFont.FreeTypeFont:
    """One of matplotlib's fonts, found without the cost of importing it. Basic layout is the same everywhere."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None  # It is a dependency.
    path = Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{name}.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
