"""Divides items into train, dev and test so that nothing seen in one gives away another."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen, fingerprint
from strategy_search.kernel.item import Split
from strategy_search.tasks.findings import TaskFinding, TaskProblem
from strategy_search.tasks.task import Entry
from strategy_search.tasks.units import grouped, independent_units, marks_of

USUAL_TEST_ITEMS = 50
_FEWEST_UNITS = 4  # One each for train and dev, and two for an interval.
FEW_UNITS = 20
_EVENNESS = 0.75
"""The test's units must be worth this share of as many equal ones."""
RESPLIT = "Give --resplit to ignore the given splits and draw new ones from all the items"


class Splits(Frozen):
    """Item ids. Any prefix of a split is spread over its units, and holds the classes in proportion."""

    train: tuple[str, ...]
    dev: tuple[str, ...]
    test: tuple[str, ...]
    """Every item that may be tested on. A run takes a prefix."""
    spare: tuple[str, ...] = ()
    """What may be learnt from beside train, unless the run's test takes an item of the same unit."""
    units: dict[str, str]
    """For each item, the name of the independent unit that it belongs to."""
    findings: tuple[TaskFinding, ...] = ()


class _Unit(NamedTuple):
    name: str
    items: list[Entry]
    mark: Split | None
    label: str
    """Its rarest class. Empty where its answers are too rare to reach every split."""
    lot: str


def split(entries: Sequence[Entry], *, seed: int, train: int, dev: int, seen: Collection[str] = ()) -> Splits:
    """At most `train` and `dev` items, fewer where the test would otherwise keep under a third of a small set.

    Places are drawn from the items' content, so new rows move few others, wherever they are added. The items in
    `seen`, and the rest of their units, are never test items.
    """
    names = independent_units(entries)
    units, tainted = _units(entries, names, seed), {names[item] for item in seen}
    free, *marked = ([unit for unit in units if unit.mark == mark] for mark in (None, *get_args(Split)))
    pools: dict[Split, list[_Unit]] = dict(zip(get_args(Split), marked, strict=True))
    if len(free) == len(units) < (_FEWEST_UNITS if train or dev else 1):
        raise BadInput(
            f"{len(entries)} items in {len(units)} independent groups are too few to split into train, dev and "
            f"test: at least {_FEWEST_UNITS} groups are needed, and 150 items are better. Items that share a group "
            "or a picture count as one"
        )

    # The test keeps a third of the items, but its interval rests on units, of which it keeps up to half.
    kept = max(2, min(USUAL_TEST_ITEMS, math.ceil(len(entries) / 3), math.ceil(len(units) / 2))) - len(pools["test"])
    lacking = max(0, train - _size(pools["train"])), max(0, dev - _size(pools["dev"]))
    to_train, to_dev, rest = _deal(free, *lacking, most=len(free) - max(0, kept), first=tainted)
    pools["train"], pools["dev"] = pools["train"] + to_train, pools["dev"] + to_dev
    unused: list[_Unit] = []
    if dev and not pools["dev"]:
        # A file that marks only train and test is common. Dev then comes out of train, never out of test.
        pools["train"], pools["dev"], unused = _deal(pools["train"], train, dev, most=len(pools["train"]))
    # A unit that new rows have just pushed out of train or dev is the last to be tested on.
    tested = [_mixed([unit for unit in some if unit.name not in tainted])[::-1] for some in (pools["test"], rest)]
    if tainted and not any(tested):
        raise BadInput("the strategies were chosen on every item that could be tested on: add new items")

    labels = {entry.id: entry.answer for entry in entries if entry.answer} if any(u.label for u in units) else {}
    chosen = {
        "train": _covering(_spread(_mixed(pools["train"])), labels, train)[:train],
        "dev": _covering(_spread(_mixed(pools["dev"])), labels, dev)[:dev],
        "test": _covering(_spread([*tested[0], *_evened(tested[1])]), labels, USUAL_TEST_ITEMS),
    }
    for name, wanted in (("train", train), ("dev", dev), ("test", 1)):
        if wanted and not chosen[name]:
            raise _nothing_for(name, any(entry.split == name for entry in entries))
    taken, in_dev = set(chosen["train"]), {names[item] for item in chosen["dev"]}
    others = (unit for unit in (*pools["train"], *pools["dev"], *unused, *rest) if unit.name not in in_dev)
    spare = [item for item in _spread(sorted(others, key=lambda unit: unit.lot)) if item not in taken]
    findings = _findings(chosen, sum(map(len, tested)), train + dev)
    return Splits(**chosen, spare=spare, units=names, findings=findings)


def learning_items(entries: Sequence[Entry], splits: Splits, tested: int, most: int) -> list[str]:
    """What a run with this many test items learns from beside train: `most` with train, and as many of each class."""
    held_out, answers = {splits.units[item] for item in splits.test[:tested]}, {one.id: one.answer for one in entries}
    counts, places = Counter(answers[item] for item in splits.train), {}
    for item in splits.spare:
        if splits.units[item] not in held_out:
            counts[answers[item]] += 1
            places[item] = counts[answers[item]], fingerprint(answers[item])
    return sorted(places, key=places.__getitem__)[: max(0, most - len(splits.train))]


def share_for_test(entries: Sequence[Entry]) -> int:
    """The most items for a test that must leave the others to learn from. One that the user marked is whole."""
    return max(sum(entry.split == "test" for entry in entries), USUAL_TEST_ITEMS, len(entries) // 3)


def most_held_out(marks: Iterable[Split | None]) -> Split | None:
    """The split of a unit whose items are marked for several. Those that are marked for another are left out."""
    found = set(marks)
    return next((name for name in reversed(get_args(Split)) if name in found), None)


def _units(entries: Sequence[Entry], names: Mapping[str, str], seed: int) -> list[_Unit]:
    shuffled = sorted(entries, key=lambda entry: (fingerprint([seed, entry.question, entry.images]), entry.id))
    members = grouped(shuffled, lambda entry: names[entry.id])
    spread = Counter(answer for inside in members for answer in {entry.answer for entry in inside})
    units = []
    for inside in members:
        mark = most_held_out(entry.split for entry in inside)
        items = [entry for entry in inside if entry.split in (None, mark)]
        classes = [(spread[entry.answer], entry.answer) for entry in items if spread[entry.answer] >= 3]
        # A group's name outlasts changes to its members.
        lot = fingerprint([seed, min((entry.group is None, marks_of(entry)[-1]) for entry in inside)])
        units.append(_Unit(names[inside[0].id], items, mark, min(classes, default=(0, ""))[1], lot))
    return units


def _deal(
    units: list[_Unit], train: int, dev: int, *, most: int, first: Collection[str] = ()
) -> tuple[list[_Unit], list[_Unit], list[_Unit]]:
    """At most `most` units for train and dev, which want so many items, and the rest. Those in `first` go first."""
    # Fifty items from many units tell more than fifty from a few.
    enough = max(len(units) // 2, math.ceil((train + dev) * len(units) / max(_size(units), 1)), 2)
    count = max(0, min(most, train + dev, enough))
    # A rare class gets two units in train and two in dev before chance decides, if the classes are few enough.
    ahead = min(4, count // max(len({unit.label for unit in units}), 1))
    order = _mixed(units, ends=lambda size: (min(ahead, size * 2 // 3), 1))
    order.sort(key=lambda unit: unit.name not in first)
    dealt = _mixed(order[:count], lot=lambda unit: unit.lot[::-1], ends=lambda size: (size > 1, size > 1))
    cut = min(max(round(count * train / max(train + dev, 1)), bool(train)), count - bool(dev and count > 1))
    return dealt[:cut], dealt[cut:], order[count:]


def _mixed(
    units: Iterable[_Unit],
    lot: Callable[[_Unit], str] = lambda unit: unit.lot,
    ends: Callable[[int], tuple[int, int]] = lambda size: (0, 0),
) -> list[_Unit]:
    """In the order of their lots, with each class spaced evenly. `ends`: how many of a class go first, and last."""
    classes = grouped(sorted(units, key=lot), lambda unit: unit.label)
    places: dict[str, tuple[float, str]] = {}
    for inside in classes:
        front, back = ends(len(inside)) if inside[0].label and len(classes) > 1 else (0, 0)
        offset = int(lot(inside[0])[24:32], 16) / 16**8
        for rank, unit in enumerate(inside):
            place = rank - 9 if rank < front else 1 if rank >= len(inside) - back else (rank + offset) / len(inside)
            places[unit.name] = place, lot(unit)
    return sorted((unit for inside in classes for unit in inside), key=lambda unit: places[unit.name])


def _evened(units: list[_Unit]) -> list[_Unit]:
    """Large units cut short, since a few that hold most of a test's items leave its interval as wide as can be."""
    sizes = Counter(len(unit.items) for unit in units)

    def is_even(cap: int) -> bool:
        total, squares = (sum(min(size, cap) ** power * count for size, count in sizes.items()) for power in (1, 2))
        return total**2 >= _EVENNESS * len(units) * squares

    cap = next(filter(is_even, range(max(sizes, default=1), 0, -1)))
    return [unit._replace(items=unit.items[:cap]) for unit in units]


def _size(units: list[_Unit]) -> int:
    return sum(len(unit.items) for unit in units)


def _spread(units: list[_Unit]) -> list[str]:
    """One item of each unit, then a second of each, and so on."""
    ranked = [(rank, place, item.id) for place, unit in enumerate(units) for rank, item in enumerate(unit.items)]
    return [item for _, _, item in sorted(ranked)]


def _covering(items: list[str], labels: Mapping[str, str], size: int) -> list[str]:
    """With an item of each class among the first `size`, unless so many are rare that they would distort the rest."""
    firsts = set({labels.get(item): place for place, item in reversed(list(enumerate(items)))}.values())
    late = sum(place >= size for place in firsts)
    if late > max(size // 5, 1):
        return items
    front = set([*sorted(firsts), *(place for place in range(size) if place not in firsts)][:size])
    return [items[place] for place in sorted(range(len(items)), key=lambda place: place not in front)]


def _nothing_for(name: str, is_marked: bool) -> TaskProblem:
    why = f"every item marked {name} shares a group or a picture with one that is held out" if is_marked else ""
    return TaskProblem(f"the given splits leave nothing for {name}{why and ': '}{why}", "resplit", RESPLIT)


def _findings(chosen: Mapping[str, Sequence[str]], test_units: int, asked: int) -> list[TaskFinding]:
    train, dev, test = (len(chosen[name]) for name in ("train", "dev", "test"))
    found = {}
    if test < USUAL_TEST_ITEMS:
        reach = "can show only a large gain" if test >= 10 else "can show next to nothing"
        found["few_items"] = f"Few items: {train} train, {dev} dev and at most {test} test. A test this small {reach}."
    elif train + dev < asked:
        found["few_items"] = f"There are items for only {train} train and {dev} dev, beside {test} kept for the test."
    if test_units < min(test, FEW_UNITS):
        found["few_groups"] = (
            f"The test items fall into only {test_units} independent groups, so its interval will be wide. "
            "Items that share a `group` or a picture count as one."
        )
    return [TaskFinding(kind=kind, message=message) for kind, message in found.items()]
