"""Finds the files that a table names, where they do not lie as its paths say."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import is_picture_name
from strategy_search.tasks.findings import some_of
from strategy_search.tasks.folders import PICTURE_FOLDER, files_under

_MOST_FILES = 500_000


@dataclass
class PictureFiles:
    """The pictures under a folder, by the ends of their paths, with or without a suffix."""

    folder: Path

    def find(self, name: str) -> Path | None:
        """`cat/7.jpg`, `7.jpg`, `7` and another machine's `C:/photos/cat/7.jpg` all find `images/cat/7.jpg`."""
        wanted = PurePosixPath(name)
        stem = wanted.stem if is_picture_name(name) else wanted.name
        found = [parts for parts in self._by_stem.get(_unpadded(stem), ()) if _fits(parts, wanted, stem)]
        # Masks and thumbnails bear their pictures' names.
        found = [parts for parts in found if any(map(PICTURE_FOLDER.fullmatch, parts[:-1]))] or found
        found = [parts for parts in found if PurePosixPath(parts[-1]).stem == stem] or found
        if len(found) > 1:
            raise BadInput(f"{name} may be any of {some_of(['/'.join(parts) for parts in found])}: give its whole path")
        return self.folder.joinpath(*found[0]) if found else None

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[str, ...]]]:
        found = defaultdict(list)
        for file in islice(files_under(self.folder), _MOST_FILES):
            if is_picture_name(file.name):
                found[_unpadded(file.stem)].append(file.parts[len(self.folder.parts) :])
        return found


def _unpadded(stem: str) -> str:
    return stem.lstrip("0") if stem.isdigit() else stem


def _fits(parts: tuple[str, ...], wanted: PurePosixPath, stem: str) -> bool:
    """Whether the folders agree as far as both paths go, and the name too if it has a suffix."""
    is_named = wanted.name == stem or wanted.name == parts[-1]
    shared = list(zip(reversed(parts[:-1]), reversed(wanted.parts[:-1]), strict=False))
    return is_named and all(ours == theirs or PICTURE_FOLDER.fullmatch(ours) for ours, theirs in shared)
