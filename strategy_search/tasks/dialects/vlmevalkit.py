"""VLMEvalKit's TSV files: one for each benchmark, with the pictures inside in base64."""

from collections.abc import Callable, Iterator
from pathlib import Path

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import Cells, is_picture_name, required_text, text_of
from strategy_search.tasks.rows import Row, rewritten
from strategy_search.tasks.tables import read_table

_LONGEST_REFERENCE = 64


def is_vlmevalkit(path: Path) -> bool:
    if path.suffix.lower() != ".tsv":
        return False
    try:
        cells = next((row.cells for row in read_table(path, header=["index", "question"]) if not row.fault), {})
    except BadInput:
        return False
    if "id" in cells:
        # MMMU's file has both. So has a user's own table that was saved with its index, but that one names files.
        return bool(image := _cell(cells, "image")) and not is_picture_name(image)
    return "image" in cells or "image_path" in cells


def plain_rows(path: Path, *, needs_answer: bool) -> Callable[[], Iterator[Row]]:
    def rows() -> Iterator[Row]:
        return read_table(path, header=["index", "question", *["answer"] * needs_answer])

    references, splits, ids = set(), set(), []
    for row in rows():
        splits.add(_cell(row.cells, "split").lower())
        ids.append(_cell(row.cells, "id"))
        if 0 < len(image := _cell(row.cells, "image")) <= _LONGEST_REFERENCE:
            references.add(image)
    # A short image cell is the index of the row that holds the picture, and that row may come later.
    shared = {
        index: _cell(row.cells, "image")
        for row in (rows() if references else ())
        if (index := _cell(row.cells, "index")) in references
    }
    id_column = "id" if len(set(ids) - {""}) == len(ids) else "index"

    def plain(row: Row) -> Iterator[Row]:
        cells, image = row.cells, _cell(row.cells, "image")
        fields = {
            "id": required_text(cells, id_column),
            "question": f"{text_of(cells.get('hint'), 'hint')}\n{required_text(cells, 'question')}",
            "image": shared.get(image, image),
            "group": cells.get("group") or cells.get("g_index"),
            # In the toolkit's own files this names the part of the benchmark that the file was cut from.
            "split": cells.get("split") if "train" in splits else None,
        }
        yield Row(row.where, {**cells, **fields})

    return lambda: rewritten(rows(), plain)


def _cell(cells: Cells, name: str) -> str:
    return str(cells.get(name) or "").strip()
