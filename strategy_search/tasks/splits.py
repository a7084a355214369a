"""Divides items into train, dev and test so that nothing seen in one gives away another."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import get_args

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen, fingerprint
from strategy_search.kernel.item import Split
from strategy_search.tasks.task import Entry

USUAL_TEST_ITEMS = 50
_FEWEST_UNITS = 4  # One each for train and dev, and two for an interval.
FEW_UNITS = 20

Unit = list[str]


class Splits(Frozen):
    """Item ids. Any prefix of a split is spread over as many units as it can be."""

    train: tuple[str, ...]
    dev: tuple[str, ...]
    test: tuple[str, ...]
    """Every item that may be tested on. A run takes a prefix."""
    units: dict[str, str]
    """For each item, the name of the independent unit that it belongs to."""
    warnings: tuple[str, ...] = ()


def split(entries: Sequence[Entry], *, seed: int, train: int, dev: int, seen: Collection[str] = ()) -> Splits:
    """At most `train` and `dev` items, fewer where the test would otherwise keep under a third of a small set.

    Places are drawn from the items' content, so new rows move few others, wherever they are added. The items in
    `seen`, and the rest of their units, are never test items.
    """
    units = independent_units(entries)
    tainted = {units[item] for item in seen}
    members: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: (fingerprint([seed, entry.question, entry.images]), entry.id)):
        members[units[entry.id]].append(entry)
    lots = {unit: _lot(seed, inside) for unit, inside in members.items()}

    given: dict[Split, list[Unit]] = {name: [] for name in get_args(Split)}
    free: list[Unit] = []
    straddling = 0
    for unit in sorted(members, key=lambda unit: (unit not in tainted, lots[unit])):
        marks = [name for name in given if any(entry.split == name for entry in members[unit])]
        straddling += len(marks) > 1
        for name in marks:
            given[name].append([entry.id for entry in members[unit] if (entry.split or marks[0]) == name])
        if not marks:
            free.append([entry.id for entry in members[unit]])

    if len(free) == len(members) < (_FEWEST_UNITS if train or dev else 1):
        raise BadInput(
            f"{len(entries)} items in {len(members)} independent groups are too few to split into train, dev and "
            f"test: at least {_FEWEST_UNITS} groups are needed, and 150 items are better. Items that share a group "
            "or all their images count as one"
        )
    _deal(free, given, lambda unit: int(lots[units[unit[0]]][-8:], 16) / 16**8, train=train, dev=dev)
    given["test"] = [unit for unit in given["test"] if units[unit[0]] not in tainted]
    if tainted and not given["test"]:
        raise BadInput("the strategies were chosen on every item that could be tested on: add new items")
    if dev and not given["dev"] and len(given["train"]) > 1:
        # A file that marks only train and test is common. Dev then comes out of train, never out of test.
        given["dev"], given["train"] = given["train"][1::2], given["train"][::2]
    chosen = {"train": _spread(given["train"])[:train], "dev": _spread(given["dev"])[:dev]}
    chosen["test"] = _spread(given["test"])
    for split_name, wanted in (("train", train), ("dev", dev), ("test", 1)):
        if wanted and not chosen[split_name]:
            raise BadInput(f"the items' `split` field leaves nothing for {split_name}: mark some, or remove the field")
    return Splits(**chosen, units=units, warnings=_warnings(chosen, len(given["test"]), straddling, train + dev))


def independent_units(entries: Sequence[Entry]) -> dict[str, str]:
    """Merge items that share a group, all their images or, having no images, their text. The least id names a unit."""
    parent = {entry.id: entry.id for entry in entries}

    def root(item: str) -> str:
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    first_with: dict[str, str] = {}
    for entry in entries:
        for key in marks_of(entry):
            least, other = sorted((root(entry.id), root(first_with.setdefault(key, entry.id))))
            parent[other] = least
    return {item: root(item) for item in sorted(parent)}


def marks_of(entry: Entry) -> list[str]:
    """What ties an item to others, in any file: its pictures (or its text, if it has none), then its group."""
    content: object = sorted(set(entry.images)) or [entry.question, entry.choices]
    keys = [content] if entry.group is None else [content, entry.group]
    return [fingerprint(key)[:16] for key in keys]


def _lot(seed: int, members: Sequence[Entry]) -> str:
    """A group's name outlasts changes to its members."""
    return fingerprint([seed, min((entry.group is None, marks_of(entry)[-1]) for entry in members)])


def _deal(
    free: list[Unit], given: dict[Split, list[Unit]], coin: Callable[[Unit], float], *, train: int, dev: int
) -> None:
    """Hand the unmarked units to train and dev until they have their share, and the rest to test.

    A unit's own coin, from 0 to 1, chooses between the two while both have room.
    """
    size = {name: _size(units) for name, units in given.items()}
    total = _size(free) + sum(size.values())
    test_floor = max(0, min(USUAL_TEST_ITEMS, math.ceil(total / 3)) - size["test"])
    lacking: dict[Split, int] = {"train": max(0, train - size["train"]), "dev": max(0, dev - size["dev"])}
    # Fifty items from many units tell more than fifty from a few, but the test's interval needs half of the units.
    breadth = {
        name: min(lack, len(free) // 2 * lack // sum(lacking.values())) for name, lack in lacking.items() if lack
    }
    spare_items = _size(free) - test_floor
    spare_units = len(free) - max(0, 2 - len(given["test"]))
    scale = min(spare_items / max(sum(lacking.values()), 1), 1)
    held, dealt = dict.fromkeys(breadth, 0), dict.fromkeys(breadth, 0)
    rest = []
    for unit in free:
        wanting = [name for name in breadth if held[name] < lacking[name] or dealt[name] < breadth[name]]
        if wanting and sum(dealt.values()) < spare_units and sum(held.values()) + len(unit) <= spare_items:
            roomy = [
                name
                for name in wanting
                if held[name] + len(unit) <= scale * lacking[name] or dealt[name] < scale * breadth[name] - 1
            ]
            empty = [name for name in wanting if not dealt[name]]
            name = min(empty or roomy or wanting, key=lambda name: held[name] / lacking[name])
            if len(roomy) == 2 and all(dealt.values()):
                name = "train" if coin(unit) < lacking["train"] / sum(lacking.values()) else "dev"
            given[name].append(unit)
            held[name] += len(unit)
            dealt[name] += 1
        else:
            rest.append(unit)
    for name in breadth:
        # Where every unit was too large to fit, a smaller test is better than an empty split.
        if not given[name] and len(rest) + len(given["test"]) > 2 and rest:
            given[name].append(rest.pop(rest.index(min(rest, key=len))))
    # A unit that new rows have just pushed out of train or dev is the last to be tested on.
    given["test"] += reversed(rest)


def _size(units: list[Unit]) -> int:
    return sum(map(len, units))


def _spread(units: list[Unit]) -> tuple[str, ...]:
    """One item of each unit, then a second of each, and so on."""
    ranked = [(rank, place, item) for place, unit in enumerate(units) for rank, item in enumerate(unit)]
    return tuple(item for _, _, item in sorted(ranked))


def _warnings(chosen: dict[str, tuple[str, ...]], test_units: int, straddling: int, asked: int) -> tuple[str, ...]:
    train, dev, test = (len(chosen[name]) for name in ("train", "dev", "test"))
    found = []
    if test < USUAL_TEST_ITEMS:
        reach = "can show only a large gain" if test >= 10 else "can show next to nothing"
        found.append(f"Few items: {train} train, {dev} dev and at most {test} test. A test this small {reach}.")
    elif train + dev < asked:
        found.append(f"There are items for only {train} train and {dev} dev, beside {test} kept for the test.")
    if test_units < min(test, FEW_UNITS):
        found.append(
            f"The test items fall into only {test_units} independent groups, so its interval will be wide. "
            "Items that share a `group` or all their pictures count as one."
        )
    if straddling:
        found.append(
            f"The `split` field puts items that share a group or their images into different splits ({straddling} "
            "such groups). It is followed, but scores may look better than they are."
        )
    return tuple(found)
