"""ROPE's single-object probe: name the class of one of five boxed objects. Each picture gives five items."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePosixPath

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.tasks.cells import Cells, required_text
from strategy_search.tasks.published.copies import Copy, choose, locate
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Row, Source

_FILES = {
    "mixed": "merged_mixed_data.json",
    "homogeneous": "merged_homogenous_data.json",
    "heterogeneous": "merged_heterogenous_data.json",
    "AAAAB": "AAAAB_data.json",
    "BAAAA": "BAAAA_data.json",
}
_QUESTION = "Five red boxes mark the objects obj1 to obj5. What is the class of obj{}? Choose from: {}."


def source(request: Request) -> Source:
    part = choose(request.variant or "mixed", _FILES, "rope")
    data = locate(request, "sled-umich/ROPE", ["validation.zip"])
    name = data.name if data.suffix == ".json" else _FILES[part]
    copy = Copy(data, ["validation.zip"], request.confine_to)
    rows = [box for row in copy.rows(f"validation/{name}", name, f"train/{name}") for box in _boxes(row)]

    # The rows hold no list of options, so each image source offers the classes that occur in it.
    classes: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if isinstance(label := row.cells.get("name"), str):
            classes[str(row.cells.get("data_source"))].add(label.strip().lower())

    @lru_cache(maxsize=1)
    def picture(folder: str) -> Picture:
        # Rows say .jpg for files that are .png, and image/ for the train archive's images/.
        path = str(PurePosixPath(folder.lstrip("/")).with_suffix(".png"))
        places = (path, path.replace("/image/", "/images/", 1))
        return copy.picture(*places, *(place.partition("/")[2] for place in places))

    def read(cells: Cells) -> Item:
        answer = required_text(cells, "name").lower()
        labels = sorted(classes[str(cells.get("data_source"))])
        folder = required_text(cells, "folder")
        return Item(
            id="",
            question=_QUESTION.format(required_text(cells, "bbox_number"), ", ".join(labels)),
            answer=answer,
            images=(picture(folder),),
            # One photo may appear again with other boxes drawn on it.
            group=PurePosixPath(folder).stem,
            category=required_text(cells, "data_source"),
            details={"labels": list(labels)},
        )

    return Source(lambda: rows, read)


def _boxes(row: Row) -> Iterator[Row]:
    objects = row.cells.get("objects")
    if not objects or not isinstance(objects, list) or not all(isinstance(box, dict) for box in objects):
        yield replace(row, fault=row.fault or "`objects` should list the boxed objects")
        return
    for number, box in enumerate(objects, start=1):
        yield Row(f"{row.where} object {number}", {**row.cells, "bbox_number": number, **box})
