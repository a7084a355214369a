"""VLMEvalKit's TSV files: one for each benchmark, with the pictures inside in base64."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import required_text, text_of
from strategy_search.tasks.fields import ItemReader
from strategy_search.tasks.rows import Row, Source
from strategy_search.tasks.tables import expected_rows, read_table

_LONGEST_REFERENCE = 64


def is_vlmevalkit(path: Path) -> bool:
    if path.suffix.lower() != ".tsv":
        return False
    try:
        columns = next((row.cells for row in read_table(path, header=["index", "question"]) if not row.fault), {})
    except BadInput:
        return False
    return "id" not in columns and ("image" in columns or "image_path" in columns)


def tsv_source(path: Path, reader: ItemReader) -> Source:
    def rows() -> Iterator[Row]:
        return read_table(path, header=["index", "question", "answer"])

    references, splits = set(), set()
    for row in rows():
        splits.add(_cell(row.cells, "split").lower())
        if 0 < len(image := _cell(row.cells, "image")) <= _LONGEST_REFERENCE:
            references.add(image)
    # A short image cell is the index of the row that holds the picture, and that row may come later.
    shared = {
        index: _cell(row.cells, "image")
        for row in (rows() if references else ())
        if (index := _cell(row.cells, "index")) in references
    }

    def plain(cells: Mapping[str, Any]) -> dict[str, Any]:
        image = _cell(cells, "image")
        return {
            **cells,
            "id": required_text(cells, "index"),
            "question": f"{text_of(cells.get('hint'), 'hint')}\n{required_text(cells, 'question')}",
            "image": shared.get(image, image),
            "group": cells.get("group") or cells.get("g_index"),
            # In the toolkit's own files this names the part of the benchmark that the file was cut from.
            "split": cells.get("split") if "train" in splits else None,
        }

    return Source(rows, lambda cells: reader(plain(cells)), size=lambda: expected_rows(path))


def _cell(cells: Mapping[str, Any], name: str) -> str:
    return str(cells.get(name) or "").strip()
