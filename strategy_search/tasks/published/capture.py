"""CAPTURe: count objects in a pattern that a black box partly hides. Its rows hold no question."""

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells, required_text, text_of
from strategy_search.tasks.published.copies import Copy, choose, locate
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Source

QUESTION = (
    "How many {} are there in all? A black box hides some of them. "
    "Assume that the pattern carries on beneath the box, and count the hidden ones too."
)
_FOLDERS = {"real": "dataset", "synthetic": "synthetic_dataset"}


def source(request: Request) -> Source:
    part = choose(request.variant or "real", _FOLDERS, "capture")
    data = locate(request, "atinp/CAPTURe", [f"{part}_metadata.json", f"{part}_dataset.zip"])
    metadata = data.name if data.suffix == ".json" else f"{part}_metadata.json"
    copy = Copy(data, [f"{name}_dataset.zip" for name in _FOLDERS], request.confine_to)

    def read(cells: Cells) -> Item:
        is_real = "dot_shape" not in cells
        if request.variant and is_real != (part == "real"):
            raise BadInput(f"it is not a row of {part}_metadata.json")
        kind = "real" if is_real else "synthetic"
        name, folder = required_text(cells, "image_file"), _FOLDERS[kind]
        picture = copy.picture(f"{folder}/{name}", f"{kind}_dataset/{folder}/{name}", f"{kind}_dataset/{name}", name)
        if is_real:
            question = (
                QUESTION.format(required_text(cells, "object")) + " Include any that are only partly in the frame."
            )
        else:
            question = QUESTION.format(f"{required_text(cells, 'dot_shape')}s")
        return Item(
            # A synthetic file's name holds its count, so the id comes from the content.
            id="",
            question=question,
            answer=required_text(cells, "ground_truth"),
            images=(picture,),
            group=None if is_real else _layout(cells),
            category=None if is_real else text_of(cells.get("shape"), "shape") or None,
        )

    return Source(lambda: copy.rows(metadata), read)


def _layout(cells: Cells) -> str | None:
    """Synthetic pictures repeat each layout in several colours and dot shapes."""
    layout = [cells.get(name) for name in ("positions", "offset", "num_occluded")]
    return fingerprint(layout)[:12] if layout[0] else None
