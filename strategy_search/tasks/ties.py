"""Marks the items that are one photo under several names or looks, so that splits keep them together."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from strategy_search.kernel.frozen import fingerprint
from strategy_search.tasks.copies import Copies, Look, copies_among
from strategy_search.tasks.fields import SPLITS
from strategy_search.tasks.kept import once
from strategy_search.tasks.task import Entry

_ROBOFLOW = re.compile(r"(.+)[._]rf[._][0-9a-zA-Z]{20,32}")
_EDITS = r"aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated?)?|mirror(?:ed)?|crop(?:ped)?|blur(?:red)?|noisy?|bright|copy"
_EDITED = re.compile(rf"(?:aug(?:mented)?[-_]\d*[-_]?)?(.+?)(?:[-_ ]+(?:{_EDITS})[-_ ]?\d*)*", re.IGNORECASE)
_MOST_EDITS = 50
"""More files of one name are not one photo, but a phone that calls them all `image.jpg`."""


def tied(entries: Sequence[Entry], looks: Mapping[str, Look], file_names: Mapping[str, str]) -> tuple[Entry, ...]:
    """`looks` are by a picture's digest, and `file_names` by an item's id."""
    copies = Copies(*once(lambda: copies_among(looks), "copies", fingerprint(sorted(looks))) if looks else ({}, {}))
    sources = _sources(file_names)

    def ties(entry: Entry) -> dict[str, str | None]:
        originals = [copies.originals.get(digest, digest) for digest in entry.images]
        is_copied = any(digest in copies.originals for digest in entry.images)
        return {
            "original": fingerprint(originals)[:16] if is_copied else None,
            "source": sources.get(entry.id),
            "look": copies.hashes.get(entry.images[0]) if len(entry.images) == 1 else None,
        }

    return tuple(entry.model_copy(update=ties(entry)) for entry in entries)


def _sources(file_names: Mapping[str, str]) -> dict[str, str]:
    """Roboflow's `NAME_jpg.rf.HASH.jpg`, and `NAME_flip.jpg` or `aug_NAME.jpg` where there is also a `NAME.jpg`."""
    paths = {item: PurePosixPath(name.replace("\\", "/")) for item, name in file_names.items() if name}
    # Class folders each number their files from 1.
    names = {item: ("" if p.parent.name.lower() in SPLITS else p.parent.name, p.stem) for item, p in paths.items()}
    plain, marked = set(names.values()), set()
    sources: dict[str, tuple[str, str]] = {}
    for item, (folder, stem) in names.items():
        if found := _ROBOFLOW.fullmatch(stem):
            marked.add(sources.setdefault(item, (folder, found[1])))
        elif (found := _EDITED.fullmatch(stem)) and (folder, found[1]) in plain:
            sources[item] = folder, found[1]
            marked.update([sources[item]] if found[1] != stem else [])
    counts = Counter(source for source, _ in {(source, paths[item]) for item, source in sources.items()})
    return {
        item: fingerprint(one)[:16] for item, one in sources.items() if one in marked and counts[one] <= _MOST_EDITS
    }
