"""Which items would give each other away, and so count as one."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from strategy_search.kernel.frozen import fingerprint
from strategy_search.tasks.task import Entry

Thing = TypeVar("Thing")


def independent_units(entries: Sequence[Entry]) -> dict[str, str]:
    """For each item, the name of its unit: those that share a group, their pictures or copies, or a bare text."""
    return joined({one.id: filter(None, [*marks_of(one), one.original, one.source]) for one in entries})


def marks_of(entry: Entry) -> list[str]:
    """What ties an item to others, in any file: its pictures (or its text, if it has none), then its group."""
    content: object = sorted(set(entry.images)) or [entry.question, entry.choices]
    keys = [content] if entry.group is None else [content, entry.group]
    return [fingerprint(key)[:16] for key in keys]


def joined(ties: Mapping[str, Iterable[Hashable]]) -> dict[str, str]:
    """For each name, the least of those that a chain of shared ties leads to."""
    parent = {name: name for name in ties}

    def root(name: str) -> str:
        while parent[name] != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    first_with: dict[Hashable, str] = {}
    for name, own in ties.items():
        for tie in own:
            least, other = sorted((root(name), root(first_with.setdefault(tie, name))))
            parent[other] = least
    return {name: root(name) for name in sorted(parent)}


def grouped(things: Iterable[Thing], key: Callable[[Thing], Hashable]) -> list[list[Thing]]:
    groups: dict[Hashable, list[Thing]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return list(groups.values())
