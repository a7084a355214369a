"""Metrics by name."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics.boxes import (
    Overlap,
    are_coordinates,
    boxes_in_gold,
    instruction_with_units,
    is_four_numbers,
)
from strategy_search.metrics.choice import Choice, gold_letter, options_of
from strategy_search.metrics.codes import is_code
from strategy_search.metrics.errors import Error
from strategy_search.metrics.exact import Exact, is_quantity
from strategy_search.metrics.fields import Fields, instruction_with_keys, is_object
from strategy_search.metrics.function import import_metric, metric_from_function
from strategy_search.metrics.golds import accepted
from strategy_search.metrics.judge import Judge
from strategy_search.metrics.labels import Label, LetterSequence
from strategy_search.metrics.metric import Grade, Metric, MetricFailed, NoVerdict
from strategy_search.metrics.mira import Mira
from strategy_search.metrics.numbers import Number, Smape
from strategy_search.metrics.placement import Placement
from strategy_search.metrics.puzzles import Grid, Placed, TourGap

__all__ = [
    "BUILTIN_NAMES",
    "Grade",
    "Metric",
    "MetricFailed",
    "NoVerdict",
    "doubt_about",
    "fitted_to",
    "is_builtin",
    "is_multiple_choice",
    "metric_for",
    "metric_from_function",
    "metric_named",
]

_BUILTIN: dict[str, Callable[[], Metric]] = {
    "choice": Choice,
    "exact": Exact,
    "number": Number,
    "smape": Smape,
    "fields": Fields,
    "iou": Overlap,
    "judge": Judge,
    "mira": Mira,
    "label": Label,
    "sequence": LetterSequence,
    "mae": lambda: Error("mae", power=1),
    "mse": lambda: Error("mse", power=2),
    "grid": Grid,
    "tour-gap": TourGap,
    "placed": Placed,
    "placement": Placement,
    "located": lambda: Placement("located"),
}
BUILTIN_NAMES = tuple(_BUILTIN)
# Numbers as other countries and accountants write them: 3,5 and 1 250, (12.5) and 12.5-.
_OTHER_NOTATION = re.compile(r"-?\d[\d.\s']{0,30}(?:,\d+|[\s']\d{3}(?:\.\d+)?|-)|\(\d[\d.,]{0,30}\)")


def is_builtin(name: str) -> bool:
    """False for any name that would run the user's own code."""
    return name.lower() in _BUILTIN


def metric_named(name: str, tolerance: float = 0) -> Metric:
    """A built-in metric, or the function at `path/to/file.py:function` or `module:function`."""
    if name.lower() == Number.name:
        return Number(tolerance)
    if name.lower() == Fields.name:
        return Fields(tolerance)
    if is_builtin(name):
        return _BUILTIN[name.lower()]()
    if ":" in name:
        return import_metric(name)
    raise BadInput(f"unknown metric {name!r}: use one of {', '.join(_BUILTIN)}, or path/to/file.py:function")


def metric_for(items: Sequence[Item], tolerance: float = 0) -> Metric:
    """The metric that suits these golds. Never the judge, which costs money."""
    if any(item.environment == "placement" for item in items):
        return Placement()
    if all(map(is_multiple_choice, items)):
        return Choice()
    boxes = [boxes_in_gold(item.answer) for item in items]
    if _nearly_all(boxes) and are_coordinates(chain(*boxes)):
        return fitted_to(Overlap(), items)
    if _nearly_all([is_object(item.answer) for item in items]):
        return fitted_to(Fields(tolerance), items)
    # Other notations count, so that the number metric refuses them. As text, 3,5 would quietly never match 3.5.
    if tolerance or all(all(map(_is_numeric, accepted(item))) and not item.choices for item in items):
        return Number(tolerance)
    return Exact()


def doubt_about(metric: Metric, items: Sequence[Item]) -> str | None:
    """A warning where `metric_for` fell back on comparing text, though the golds have a structure."""
    if not isinstance(metric, Exact):
        return None
    if _nearly_all([is_four_numbers(item.answer) for item in items]):
        return (
            "The answers are four numbers each, but do not look like boxes [left, top, right, bottom], so they must "
            'match exactly. Write a corner and a size, as COCO has them, as {"x": 1, "y": 2, "width": 3, "height": 4}.'
        )
    if structured := sum(is_object(item.answer) or are_coordinates(boxes_in_gold(item.answer)) for item in items):
        return f"Only {structured} of {len(items)} answers are objects or boxes, so all are compared as text."
    return None


def fitted_to(metric: Metric, items: Sequence[Item]) -> Metric:
    """The metric with an instruction that gives the form of these golds: an object's keys, or a box's units.

    An instruction that the user has set stays.
    """
    if isinstance(metric, Fields) and metric.instruction == Fields.instruction:
        return replace(metric, instruction=instruction_with_keys([item.answer for item in items]))
    if metric == Overlap():
        return Overlap(instruction_with_units([item.answer for item in items]))
    return metric


def is_multiple_choice(item: Item) -> bool:
    return bool(item.choices or (options_of(item) and gold_letter(item)))


def _nearly_all(findings: Sequence[object]) -> bool:
    """The odd rows are then refused by name, where they would otherwise change the metric for the rest."""
    return 5 * sum(map(bool, findings)) >= 4 * len(findings)


def _is_numeric(answer: str) -> bool:
    return not is_code(answer) and (is_quantity(answer) or _OTHER_NOTATION.fullmatch(answer) is not None)
