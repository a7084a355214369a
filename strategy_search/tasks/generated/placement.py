"""Put an object somewhere in a room of Gaussians, after Autonomous Imagination's object placement."""

import random
from functools import cache
from itertools import product

import numpy as np

from strategy_search.executors.methods.scenes import require_extra
from strategy_search.executors.methods.scenes.formats import encode_splat
from strategy_search.executors.methods.scenes.viewing import with_view
from strategy_search.kernel.item import Item
from strategy_search.kernel.scene import SceneFile
from strategy_search.metrics.placement import Goal
from strategy_search.tasks.generated import seeded_source
from strategy_search.tasks.generated.rooms import TOPS, Room, Thing, build_room
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Source

PURPOSES = {
    "something to drink from": ("cup", "bottle"),
    "something to read": ("book",),
    "something that a child would kick": ("ball",),
    "something that needs watering": ("plant",),
}
PLACES = {f"on the {kind}": (kind,) for kind in TOPS} | {
    "where a guest would sit": ("chair", "armchair"),
    "where someone would sleep": ("bed",),
    "where dinner is served": ("table",),
    "on top of where socks are kept": ("cabinet",),
    "on something soft": ("armchair", "bed", "rug"),
}
del PLACES["on the chair"]  # An armchair is one too.
_ITEMS_A_ROOM = 5


def source(request: Request) -> Source:
    require_extra()

    @cache
    def items_in(number: int) -> list[Item]:
        return _items(room_of(request.seed, number), f"room-{number:02}", random.Random(f"{request.seed}/{number}"))

    return seeded_source("placement", lambda _, number: items_in(number // _ITEMS_A_ROOM)[number % _ITEMS_A_ROOM])


def room_of(seed: int, number: int) -> Room:
    return build_room(np.random.default_rng(random.Random(f"{seed}/room-{number}").getrandbits(64)))


def _items(room: Room, group: str, rng: random.Random) -> list[Item]:
    scene = SceneFile.from_bytes(encode_splat(room.gaussians), "splat")
    blank = Item(id="", question="", answer="", group=group, environment="placement", scene=scene, camera=room.camera)
    shown = with_view(blank)
    items = []
    for (what, objects), (where, kinds) in product(_names(room.objects).items(), PLACES.items()):
        # An instruction that is already met would reward doing nothing.
        if not any(one.stands_on in kinds for one in objects):
            regions = [one.box for one in room.furniture if one.kind in kinds]
            is_plain = what not in PURPOSES and where.startswith("on the ")
            goal = Goal.model_validate({"objects": [one.box for one in objects], "regions": regions})
            category = ("plain" if is_plain else "abstract") + ", several" * (len(objects) * len(regions) > 1)
            fields = {"question": f"Put {what} {where}.", "answer": goal.model_dump_json(), "category": category}
            items.append(shown.model_copy(update=fields))
    return rng.sample(items, _ITEMS_A_ROOM)


def _names(objects: list[Thing]) -> dict[str, list[Thing]]:
    """The ways to ask for an object, and those that each of them fits."""
    names = {" ".join(filter(None, ["the", one.paint, one.kind])): [one] for one in objects}
    for one in objects:
        if len(alike := [other for other in objects if other.kind == one.kind]) > 1:
            names[f"a {one.kind}"] = alike
    names |= {purpose: [one for one in objects if one.kind in kinds] for purpose, kinds in PURPOSES.items()}
    return {name: fitting for name, fitting in names.items() if fitting}
