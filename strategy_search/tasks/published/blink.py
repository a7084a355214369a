"""BLINK: fourteen perception tasks, each multiple choice. Only the `val` split has public answers."""

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells, PictureReader, list_of, required_text, text_of
from strategy_search.tasks.published.copies import choose, files_in, locate, rows_in
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Source

CONFIGS = (
    "Art_Style",
    "Counting",
    "Forensic_Detection",
    "Functional_Correspondence",
    "IQ_Test",
    "Jigsaw",
    "Multi-view_Reasoning",
    "Object_Localization",
    "Relative_Depth",
    "Relative_Reflectance",
    "Semantic_Correspondence",
    "Spatial_Relation",
    "Visual_Correspondence",
    "Visual_Similarity",
)


def source(request: Request) -> Source:
    config = choose(request.variant, CONFIGS, "blink")
    pattern = f"{config}/val-*.parquet"
    files = files_in(locate(request, "BLINK-Benchmark/BLINK", [pattern]), pattern, "val-*.parquet")
    pictures = PictureReader(files[0].parent, request.confine_to)

    def read(cells: Cells) -> Item:
        key, answer = required_text(cells, "idx"), required_text(cells, "answer")
        if answer == "hidden":
            raise BadInput("BLINK's test answers are hidden: use its val file")
        if other := next((name for name in CONFIGS if name != config and name in key), None):
            raise BadInput(f"it belongs to blink:{other}, not to blink:{config}")
        # The prompt already ends in its options.
        prompt = text_of(cells.get("prompt"), "prompt")
        return Item(
            id=key,
            question=prompt or required_text(cells, "question"),
            choices=() if prompt else tuple(text_of(text, "choices") for text in list_of(cells.get("choices"), "")),
            answer=answer.strip("()"),
            images=pictures.required([cells.get(f"image_{number}") for number in range(1, 5)]),
            category=config.replace("_", " "),
        )

    return Source(rows_in(files, ["idx", "answer", "image_1"]), read)
