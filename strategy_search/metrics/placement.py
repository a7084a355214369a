"""Whether the right object was found in a Gaussian scene, and put in a right place."""

from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError

from strategy_search.kernel.errors import explain
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import AskJudge, Grade, Metric


def _is_a_box(edges: tuple[float, ...]) -> tuple[float, ...]:
    least, most = edges[: len(edges) // 2], edges[len(edges) // 2 :]
    if len(edges) not in (4, 6) or any(low >= high for low, high in zip(least, most, strict=True)):
        raise ValueError("should be [left, top, right, bottom], or the least x, y and z and then the greatest")
    if len(edges) == 4 and not 0 <= min(edges) <= max(edges) <= 1:
        raise ValueError("a box in the picture is in fractions from 0 to 1, not pixels")
    return edges


Boxes = Annotated[tuple[Annotated[tuple[float, ...], AfterValidator(_is_a_box)], ...], Field(min_length=1)]


class Goal(Frozen):
    """An item's answer, as JSON. Any of the objects in any of the regions is right."""

    objects: Boxes
    regions: Boxes


class _Place(Frozen):
    scene: tuple[float, float, float]
    picture: tuple[float, float]

    def is_in(self, boxes: Boxes) -> bool:
        points = (self.scene if len(box) == 6 else self.picture for box in boxes)
        return any(
            all(box[axis] <= at <= box[len(point) + axis] for axis, at in enumerate(point))
            for box, point in zip(boxes, points, strict=True)
        )


class _Move(Frozen):
    """The environment's final state."""

    found: _Place
    placed: _Place | None = None


class Placement(Metric):
    """An object that was not located is not placed, wherever it went."""

    name = "placement"
    instruction = (
        'Move one object. If you can focus() on it and carry it, release() makes the move, and you answer "done". '
        "Otherwise answer with a point on the object and the point where it should stand, in fractions of the "
        "picture from its top left, as in (0.2, 0.7) to (0.6, 0.4)."
    )

    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        goal = Goal.model_validate_json(item.answer)
        try:
            move = _Move.model_validate_json(reply)
        except ValidationError:
            return Grade(0.0, None, "Not located: no object was chosen.")
        made = " to ".join("({:.2f}, {:.2f})".format(*end.picture) for end in (move.found, move.placed) if end)
        if not move.found.is_in(goal.objects):
            return Grade(0.0, made, "Not located: what was chosen is not a right object.")
        if move.placed and move.placed.is_in(goal.regions):
            return Grade(1.0, made, "Located and placed.")
        fault = "was put in a wrong place" if move.placed else "was not moved and released"
        return Grade(float(isinstance(self, Located)), made, f"Located, not placed: a right object {fault}.")

    def fault(self, item: Item) -> str | None:
        try:
            Goal.model_validate_json(item.answer)
        except ValidationError as error:
            cause = "; ".join(map(str.strip, explain(error).splitlines()))
            return f'the answer should be {{"objects": [box, ...], "regions": [box, ...]}} ({cause})'
        return None if item.environment == "placement" else f"{self.name} needs an item with a `scene`"


class Located(Placement):
    """Scores the first half alone."""

    name = "located"
