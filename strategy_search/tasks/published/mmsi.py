"""MMSI-Bench: spatial questions about several views of one scene. The options are written into the question."""

from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells, PictureReader, required_text, text_of
from strategy_search.tasks.dialects import vlmevalkit
from strategy_search.tasks.fields import ItemReader
from strategy_search.tasks.published.copies import files_in, locate, rows_in
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Source


def source(request: Request) -> Source:
    data = locate(request, "RunsenXu/MMSI-Bench", ["MMSI_Bench.parquet"])
    files = files_in(data, "MMSI_Bench.parquet", "MMSI_bench.tsv", "data/test-*.parquet")
    pictures = PictureReader(files[0].parent, request.confine_to)
    if files[0].suffix.lower() == ".tsv":
        return Source(vlmevalkit.plain_rows(files[0], needs_answer=True), ItemReader(pictures))

    def read(cells: Cells) -> Item:
        return Item(
            id=required_text(cells, "id"),
            question=required_text(cells, "question"),
            answer=required_text(cells, "answer"),
            images=pictures.required(cells.get("images")),
            # Copies differ in the dash that joins "Cam." to "Obj.".
            category=text_of(cells.get("question_type"), "question_type").replace("\u2013", "-") or None,
        )

    return Source(rows_in(files, ["id", "images", "question", "answer"]), read)
