"""Spatial457's collision questions: what a vehicle would hit if it moved."""

from pydantic import JsonValue

from strategy_search.kernel.item import Item
from strategy_search.metrics.truth import TRUTH
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import Cells, PictureReader, required_text, text_of
from strategy_search.tasks.published.copies import Copy, files_in, locate, rows_in
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Source

_QUESTIONS = "questions/L5_collision.json"
_ATTRIBUTES = {
    "size": ("small", "large"),
    "colour": ("gray", "red", "blue", "green", "brown", "purple", "cyan", "yellow"),
    "shape": (
        *("minivan", "sedan", "suv", "truck", "wagon"),
        *("articulated bus", "double bus", "regular bus", "school bus"),
        *("chopper", "cruiser", "dirtbike", "scooter"),
        *("airliner", "biplane", "fighter", "jet"),
        *("mountain bike", "road bike", "tandem bike", "utility bike"),
    ),
}


def source(request: Request) -> Source:
    data = locate(request, "RyanWW/Spatial457", [_QUESTIONS, "images/*"])
    files = files_in(data, _QUESTIONS, "L5_collision.json", "L5_collision/test-*.parquet", "test-*.parquet")
    root = files[0].parent.parent if files[0].parent.name == "questions" else files[0].parent
    copy, embedded = Copy(root, ["images.zip"], request.confine_to), PictureReader(root, request.confine_to)

    rows = rows_in(files, ["question", "answer"])
    golds = {str(row.cells.get("answer")).strip().lower() for row in rows() if row.cells.get("answer")}
    shapes = {*_ATTRIBUTES["shape"], *(gold for gold in golds if _kind(gold) == "shape")}
    labels = {**_ATTRIBUTES, "shape": tuple(sorted(shapes))}
    # Nobody could guess "regular bus". Every item gets every list, so that the lists say nothing of its answer.
    vocabulary = " ".join(f"A {kind} is one of: {', '.join(names)}." for kind, names in labels.items())

    def read(cells: Cells) -> Item:
        if cells.get("image"):
            picture = embedded.pages(cells["image"])[0]
        else:
            name = required_text(cells, "image_filename")
            picture = copy.picture(f"images/{name}", name)
        answer = required_text(cells, "answer")
        kind = _kind(answer.lower())
        details: dict[str, JsonValue] = {"labels": list(labels[kind])} if kind in labels else {}
        return Item(
            id=text_of(cells.get("question_index"), "question_index"),
            question=required_text(cells, "question"),
            answer=answer,
            images=(picture,),
            category=kind,
            details=details,
        )

    return Source(rows, read, instruction=f"Answer with yes or no, a number, a size, a colour or a shape. {vocabulary}")


def _kind(gold: str) -> str:
    if gold in TRUTH:
        return "existence"
    if is_quantity(gold):
        return "count"
    return next((kind for kind, labels in _ATTRIBUTES.items() if gold in labels), "shape")
