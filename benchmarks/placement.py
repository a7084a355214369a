"""Plays `placement` items with a scripted reasoner, and makes the picture in docs/scenes.md.

    python -m benchmarks.placement docs/images [COUNT]

The tools and the sandbox are real. The script knows the rooms' colours but no shapes, so it gets only the items that
name a colour. This shows that the tools suffice, and measures no model.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from strategy_search.storage.store import Store
from strategy_search.tasks.generated.rooms import PAINTS
from tests.support import methods

_PANEL = (400, 300)
_TOUR = (
    "move('abbcbc')\nfocus()",
    "move('cadddcd')",
    "display(look(turn=-35, tilt=20))",
    "display(look(tilt=90, zoom=0.8))",
    "ignore()",
)


def main(store: Store, folder: str, count: str = "10") -> None:
    # One room in turn for each, from a seed that nothing was tuned on.
    rooms = {
        item.group: item for item in methods.generated("placement", 7 * int(count), seed=1) if _names_a_colour(item)
    }
    items = list(rooms.values())[: int(count)]
    print("| Strategy | Items | Located | Placed | Calls an item |\n|---|--:|--:|--:|--:|")
    for name in ("imagination", "cursor-only", "sampling") if items else ():
        games = [(item, methods.play(store, name, item, methods.place_in_a_room(name), cap="5")) for item in items]
        located, placed = (sum(game.score(item, half) for item, game in games) for half in ("located", "placement"))
        calls = np.mean([len(game.episode.steps) - 1 for _, game in games])
        print(f"| `{name}` | {len(items)} | {located:.0f} | {placed:.0f} | {calls:.0f} |")

    tour = methods.play(store, "imagination", *methods.generated("placement", 1), methods.in_turn(*_TOUR))
    sheet = Image.new("RGB", (3 * _PANEL[0], 2 * _PANEL[1]))
    for number, step in enumerate(tour.episode.steps[:6]):
        place = (number % 3 * _PANEL[0], number // 3 * _PANEL[1])
        sheet.paste(step.images[-1].open().resize(_PANEL, Image.LANCZOS), place)
    sheet.save(Path(folder, "scenes.webp"), quality=82)


def _names_a_colour(item) -> bool:
    return item.question.split()[2] in PAINTS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        main(Store(Path(home)), *sys.argv[1:])
        methods.close_sandboxes()
