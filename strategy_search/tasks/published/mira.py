"""MIRA: twenty kinds of problem that call for an intermediate picture. Each kind is a folder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from pydantic import JsonValue

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells, PictureReader, required_text
from strategy_search.tasks.published.copies import choose, files_in, locate
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Row, Source
from strategy_search.tasks.tables import read_table

KINDS = (
    *("convex_hull", "overlap", "localizer", "mirror_pattern", "cubes_count", "cubes_missing"),
    *("billiards", "electric_charge", "mirror_clock"),
    *("puzzle", "multi_piece_puzzle", "defuse_a_bomb", "unfolded_cube", "trailer_cubes_count", "trailer_cubes_missing"),
    *("paper_airplane", "gear_rotation", "rolling_dice_top", "rolling_dice_sum", "rolling_dice_two"),
)
_SUFFIXES = (".png", ".jpg", ".jpeg")
_HINT_NOTE = "\nThe last {} intermediate steps of the solution, drawn for you."


def source(request: Request) -> Source:
    kinds = [choose(request.variant, KINDS, "mira")] if request.variant else KINDS
    parts = ["*.jsonl", "image/*", *(["cot/*"] if request.hints else [])]
    folders = kinds[0] if request.variant else "*"
    data = locate(request, "YiyangAiLab/MIRA", [f"{folders}/{part}" for part in parts])
    files = files_in(data, f"{folders}/*.jsonl", "*.jsonl")
    if len(kinds) == 1 and files[0].parent.name in KINDS and files[0].parent.name not in kinds:
        raise BadInput(f"{files[0]} holds mira:{files[0].parent.name}, not mira:{kinds[0]}")

    def rows() -> Iterator[Row]:
        for file in files:
            for row in read_table(file, header=["uid", "question", "image_path"]):
                yield replace(row, where=f"{file.parent.name}/{row.where}", cells={**row.cells, "folder": file.parent})

    @cache
    def pictures_in(folder: Path) -> list[Path]:
        return sorted(path for path in folder.glob("*") if path.suffix.lower() in _SUFFIXES)

    def read(cells: Cells) -> Item:
        folder, uid = cells["folder"], required_text(cells, "uid")
        kind = kinds[0] if len(kinds) == 1 else folder.name
        stem = PurePosixPath(required_text(cells, "image_path").replace("\\", "/")).stem
        inputs = [path for path in pictures_in(folder / "image") if path.stem == stem]
        if not inputs:
            raise BadInput(f"{folder / 'image'} holds no {stem}.png, .jpg or .jpeg")
        paths = [min(inputs, key=lambda path: _SUFFIXES.index(path.suffix.lower()))]
        question = required_text(cells, "question")
        if request.hints:
            hints = [path for path in pictures_in(folder / "cot") if f"{path.stem}_".startswith(f"{stem}_")]
            if not hints:
                raise BadInput(f"{folder / 'cot'} holds no hint image for {stem}")
            paths += hints
            question += _HINT_NOTE.format("image shows" if len(hints) == 1 else f"{len(hints)} images show")
        answer, details = _gold(cells)
        images = PictureReader(folder, request.confine_to).required(paths)
        return Item(
            id=f"{kind}-{uid}",
            question=question,
            answer=answer,
            images=images,
            # The picture's hash, so that the splits are the same with hints as without them.
            group=images[0].digest[:12],
            category=kind,
            details=details,
        )

    return Source(rows, read)


def _gold(cells: Cells) -> tuple[str, dict[str, JsonValue]]:
    if cells.get("answer1") is None:
        return required_text(cells, "answer"), {}
    colour, number = required_text(cells, "answer1"), required_text(cells, "answer2")
    return f"{colour}, {number}", {"colour": colour, "number": number}
