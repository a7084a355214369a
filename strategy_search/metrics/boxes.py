"""An answer that is a box in the picture, scored by its intersection over union with the gold box."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from strategy_search.kernel.item import Item
from strategy_search.metrics.literals import literal
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.reading import announced, plain, whole_answer

_NUMBER = r"-?(?:\d{1,9}+(?:\.\d{1,20}+)?|\.\d{1,20}+)(?:e-\d{1,2})?"
_NAMED = re.compile(rf"""\b([a-z][a-z_\d]{{0,6}})["']? ?[:=]\s?"?({_NUMBER})""", re.IGNORECASE)
_LISTED = re.compile(rf"(?<![\w.]){_NUMBER}(?:(?:px)?[\s,;()\[\]]{{1,20}}+(?:(?:to|and|-) [(\[])?{_NUMBER})*+")
_CORNERS = [
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
]
_CORNER_AND_SIZE = [("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height")]
_ONE_BOX = "Answer with one box, [left, top, right, bottom]"
_LARGEST_LABEL = 26
_NEVER_SCALED = 512
SENT_EDGE = "sent_edge"
"""The detail of an item that gives the longest side of the pictures that the model was sent."""


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(0, self.right - self.left) * max(0, self.bottom - self.top)

    @property
    def is_in_fractions(self) -> bool:
        return max(self) <= 1

    def scaled(self, across: float, down: float) -> "Box":
        return Box(self.left * across, self.top * down, self.right * across, self.bottom * down)


class Overlap(RuleMetric):
    instruction = f"{_ONE_BOX}, in pixels unless the question says otherwise."
    name = "iou"

    def compare(self, item: Item, reply: str) -> Grade:
        """A model that answers in pixels means those of the copy that it was sent, or those that its tools work on."""
        edge = item.details.get(SENT_EDGE)
        longest = max((max(one.width, one.height) for one in item.images[:1]), default=0)
        scales = [1, longest / edge] if isinstance(edge, int) and edge < longest else [1]
        return max((self.compare_value(item, reply, scale) for scale in scales), key=lambda grade: grade.score)

    def compare_value(self, item: Item, value: str, scale: float = 1) -> Grade:
        text = plain(whole_answer(value))
        box, gold = box_in(next(announced(text), "")) or box_in(text), box_in(item.answer)
        if box is None or gold is None:
            return Grade(0.0, None, "No single box [left, top, right, bottom] could be read.")
        box = box if box.is_in_fractions else box.scaled(scale, scale)
        if item.images and box.is_in_fractions != gold.is_in_fractions:
            width, height = item.images[0].width, item.images[0].height
            box = box.scaled(width, height) if box.is_in_fractions else box.scaled(1 / width, 1 / height)
        shared = Box(*map(max, box[:2], gold[:2]), *map(min, box[2:], gold[2:])).area
        offsets = (f"{edge} {said - right:+.3g}" for edge, said, right in zip(Box._fields, box, gold, strict=True))
        feedback = "" if box == gold else f"The edges are off by: {', '.join(offsets)}."
        score = min(1.0, round(shared / (box.area + gold.area - shared), 12))
        return Grade(score, f"[{', '.join(f'{edge:g}' for edge in box)}]", feedback)

    def fitted_to(self, items: Sequence[Item]) -> Self:
        """Fractions mean the same in a large photo and in the smaller copy that a model sees."""
        in_fractions = all((box := box_in(item.answer)) and box.is_in_fractions for item in items) or any(
            max(picture.width, picture.height) > _NEVER_SCALED for item in items for picture in item.images
        )
        return self.instructed(f"{_ONE_BOX}, as fractions of the width and height.") if in_fractions else self

    def fault(self, item: Item) -> str | None:
        if box := box_in(item.answer):
            width, height = (item.images[0].width, item.images[0].height) if item.images else box[2:]
            inside = Box(max(box.left, 0), max(box.top, 0), min(box.right, width), min(box.bottom, height))
            is_outside = len(item.images) == 1 and inside.area < box.area / 2
            return f"the box {item.answer[:60]} lies outside its picture of {width} x {height}" if is_outside else None
        return (
            f"the answer {item.answer[:60]!r} is not one box [left, top, right, bottom] with an area. "
            'Give a corner and a size as {"x": 10, "y": 20, "width": 30, "height": 40}'
        )


def is_four_numbers(answer: str) -> bool:
    value = literal(answer) if answer.startswith(("[", "(")) else None
    return isinstance(value, list) and len(value) == 4 and all(isinstance(edge, int | float) for edge in value)


def boxes_in_gold(answer: str) -> list[Box]:
    """Empty unless the whole gold is a box or a list of boxes."""
    if not answer.startswith(("[", "{", "(")):
        return []
    value = literal(answer)
    parts = value if isinstance(value, list) and value and isinstance(value[0], list) else [value]
    boxes = [box_in(json.dumps(part)) if isinstance(part, list | dict) and len(part) == 4 else None for part in parts]
    return list(filter(None, boxes)) if all(boxes) else []


def are_coordinates(boxes: Iterable[Box]) -> bool:
    """Lists of small whole numbers, such as [1, 3, 4, 6], are more likely labels."""
    return any(edge % 1 or edge > _LARGEST_LABEL for box in boxes for edge in box)


def box_in(text: str) -> Box | None:
    """The one box in the text, given as four numbers or by named edges, if it has an area."""
    boxes = _named_boxes(text)
    if not boxes:
        runs = [list(map(float, re.findall(_NUMBER, run))) for run in _LISTED.findall(text)]
        if any(len(run) > 4 for run in runs):
            return None
        boxes = {Box(*run) for run in runs if len(run) == 4}
    return boxes.pop() if len(boxes) == 1 and min(boxes).area > 0 else None


def _named_boxes(text: str) -> set[Box]:
    """The boxes of the first and of the last values under each name, which differ where there are several boxes."""
    pairs = [(name.casefold().replace("_", ""), float(number)) for name, number in _NAMED.findall(text)]
    boxes = set()
    for values in (dict(pairs), dict(reversed(pairs))):
        if names := next((names for names in _CORNERS + _CORNER_AND_SIZE if values.keys() >= set(names)), None):
            left, top, across, down = (values[name] for name in names)
            boxes.add(Box(left, top, across, down) if names in _CORNERS else Box(left, top, left + across, top + down))
    return boxes
