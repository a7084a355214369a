"""Folders of pictures: their files in order, and the classes and splits that their names stand for."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Split
from strategy_search.tasks.cells import is_picture_name, text_of
from strategy_search.tasks.fields import SPLITS
from strategy_search.tasks.findings import some_of
from strategy_search.tasks.rows import Row, check_row_count

# What operating systems, archivers and file servers leave behind.
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}
_SPLIT_WORDS: dict[str, Split] = {**SPLITS, "eval": "dev", "evaluation": "dev"}
_SPLIT_FOLDER = re.compile(rf"(?:\w+[-_ ])?({'|'.join(_SPLIT_WORDS)})(?:[-_ ]?(?:set|data|images|split|\d+))?")
PICTURE_FOLDER = re.compile(r"(?:jpeg|png|raw|rgb|train|test)?[-_ ]?(?:images?|imgs?|photos|pictures)", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(r"segmentation.*|annotations?|(?:.*[-_ ])?(?:masks?|labels?|gt|ground_?truth)", re.I)
_MASK_ENDING = re.compile(r"[-_ ](?:mask|gt|label|seg(?:mentation)?)(?:[-_ ]\d+)?$", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"masks?|labels?|annotations?|gt|ground[-_ ]?truth", re.IGNORECASE)
_NEEDS_ANSWERS = (
    "A search needs the right answers: sort the pictures into a folder for each answer, or list them with their "
    "answers in a file such as items.csv"
)
_UNLABELLED = re.compile(r"unlabell?ed|unsorted|unclassified|to[-_ ]?(?:label|sort)", re.IGNORECASE)

Parts = tuple[str, ...]
"""A file's path inside the folder."""


class NoClasses(BadInput):
    pass


def files_under(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden, sorted by path. Links are followed, unless they lead in a circle."""
    if (real := folder.resolve()) in _above:
        return
    try:
        with os.scandir(folder) as entries:
            found = sorted((entry.name, entry.is_dir()) for entry in entries if not is_hidden(entry.name))
    except OSError as error:
        raise BadInput(f"{folder.name}: {error.strerror}") from error
    for name, is_folder in found:
        if is_folder:
            yield from files_under(folder / name, _above | {real})
        else:
            yield folder / name


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def class_folders(folder: Path) -> tuple[list[Row], list[str]]:
    """A row for each picture, whose answer is the name of its class folder, and notes on what was left out."""
    pictures: list[Parts] = []
    others: list[Parts] = []
    top = len(folder.parts)
    for file in files_under(folder):
        (pictures if is_picture_name(file.name) else others).append(file.parts[top:])
        check_row_count(max(len(pictures), len(others) // 10), folder.name)

    start = _wrappers(pictures)
    inner = {parts: _without_doubled_split(parts[start:]) for parts in pictures}
    has_split_level = _is_split_level(list(inner.values()))
    level = 1 + _wrappers([path[1:] for path in inner.values()]) if has_split_level else 0
    placed = {
        parts: split_named(path[0] if has_split_level else path[1])
        for parts, path in inner.items()
        if len(path) > level + 1 and (not has_split_level or split_named(path[0]))
    }
    unlabelled = _unlabelled({(inner[parts][level], split) for parts, split in placed.items()})
    outside = [parts for parts in pictures if parts not in placed]
    no_class = [parts for parts in placed if inner[parts][level] in unlabelled]
    masks = _masks({parts: inner[parts][level:] for parts in placed})
    unused = {*no_class, *masks}
    placed = {parts: split for parts, split in placed.items() if parts not in unused}
    classes = {name: text_of(name, "a folder's name") for name in {inner[parts][level] for parts in placed}}
    if len(classes) < 2:
        held = f"{len(pictures):,} pictures, but not in two or more class folders" if pictures else "no pictures"
        raise NoClasses(f"{folder.name} holds {held}. {_NEEDS_ANSWERS}")
    if any(map(PICTURE_FOLDER.fullmatch, classes)) and any(map(_ANNOTATION_FOLDER.fullmatch, classes)):
        raise NoClasses(
            f"{folder.name} holds pictures and their masks ({some_of(sorted(classes))}), not classes. {_NEEDS_ANSWERS}"
        )

    splits, notes = usable_splits(placed.values())
    rows = [
        Row(
            name := "/".join(parts),
            {"id": name, "image": Path(name), "answer": classes[inner[parts][level]], "split": splits.get(named)},
        )
        for parts, named in placed.items()
    ]
    left_out = {
        "Pictures outside the class folders are left out": outside,
        f"{some_of(sorted(unlabelled))} is no class, so its {len(no_class):,} pictures are left out": no_class,
        "Masks are left out": masks,
        "Files that are not pictures are left out": [parts for parts in others if len(parts) > start + level + 1],
        "Pictures in deeper folders take the class of the folder above them": [
            parts for parts, named in placed.items() if len(inner[parts]) > 2 + (level or bool(named))
        ],
    }
    notes += [f"{what}: {some_of(['/'.join(one) for one in files])}." for what, files in left_out.items() if files]
    return rows, notes


def _masks(from_class: Mapping[Parts, Parts]) -> list[Parts]:
    """`1_mask.png` or `masks/1.png` in the class of a picture `1`, and `1.png` where most JPEGs have such a twin."""
    jpegs = {PurePath(*parts).with_suffix(".png") for parts in from_class if parts[-1].endswith((".jpg", ".jpeg"))}
    twins = {parts for parts in from_class if PurePath(*parts) in jpegs}
    marked, names = twins if 2 * len(twins) > len(jpegs) else set(), {}
    for parts, (label, *folders, file) in from_class.items():
        stem, endings = _MASK_ENDING.subn("", PurePath(file).stem)
        names[parts] = label, stem
        if endings or any(map(_MASK_FOLDER.fullmatch, folders)):
            marked.add(parts)
    photos = {name for parts, name in names.items() if parts not in marked}
    return [parts for parts, name in names.items() if parts in marked and name in photos]


def _unlabelled(placed: set[tuple[str, Split | None]]) -> set[str]:
    """Folders that say so, and the only folder of a test or dev split where train has classes, as `test/unknown`."""
    names = {split: {name for name, its in placed if its == split} for _, split in placed}
    classes = names.get("train", set())
    alone = {min(some) for some in names.values() if len(some) == 1 < len(classes)}
    return (alone - classes) | {name for name, _ in placed if _UNLABELLED.fullmatch(name)}


def usable_splits(named: Iterable[Split | None]) -> tuple[dict[Split | None, Split], list[str]]:
    """The split that each folder serves as, and a note if that is not its name. A search needs a train and a test."""
    found = set(named)
    if found == {"train", "dev"}:
        return {"train": "train", "dev": "test"}, ["There is no test folder, so the validation folder is the test."]
    if found == {"dev", "test"}:
        return {"dev": "train", "test": "test"}, ["There is no train folder, so the validation folder serves as one."]
    return {split: split for split in found if split and len(found) > 1}, []


def split_named(folder: str) -> Split | None:
    """Such as `train`, `Training Set`, `val2017` or `seg_test`."""
    return _SPLIT_WORDS[found[1]] if (found := _SPLIT_FOLDER.fullmatch(folder.lower())) else None


def _without_doubled_split(parts: Parts) -> Parts:
    """Unpacking `train.zip` often gives `train/train`. A class may be called `train` too, and then holds files."""
    return parts[1:] if len(parts) > 3 and parts[0] == parts[1] and split_named(parts[0]) else parts


def _wrappers(pictures: Sequence[Parts]) -> int:
    """How many levels hold one folder of pictures and no other, as an unpacked archive's do."""
    depth = 0
    while len({parts[depth] for parts in pictures if len(parts) > depth + 1}) == 1:
        depth += 1
    return depth


def _is_split_level(pictures: Sequence[Parts]) -> bool:
    """Beside `bus` and `car`, the folders `train` and `freight_train` are classes."""
    plain = {parts[0] for parts in pictures if len(parts) > 1 and parts[0].lower() in SPLITS}
    with_folders = {parts[0] for parts in pictures if len(parts) > 2}
    splits = plain | set(filter(split_named, with_folders))
    return len(set(map(split_named, splits))) > 1 or (bool(splits) and splits == with_folders)
