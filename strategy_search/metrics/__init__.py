"""Metrics by name."""

from collections.abc import Sequence
from itertools import chain

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics.boxes import Overlap, are_coordinates, boxes_in_gold, is_four_numbers
from strategy_search.metrics.choice import Choice, gold_letter, options_of
from strategy_search.metrics.codes import is_code
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.fields import Fields, is_object
from strategy_search.metrics.forms import Form, Parsed
from strategy_search.metrics.function import import_metric, metric_from_function
from strategy_search.metrics.judge import Judge
from strategy_search.metrics.labels import Label, LabelSet, LetterSequence
from strategy_search.metrics.metric import Grade, Metric, MetricFailed, NoVerdict, RuleMetric, accepted
from strategy_search.metrics.mira import Mira
from strategy_search.metrics.numeric import AbsoluteError, Number, Smape, SquaredError
from strategy_search.metrics.placement import Located, Placement
from strategy_search.metrics.puzzles import Grid, Placed, TourGap
from strategy_search.metrics.values import is_quantity

__all__ = ["Form", "Grade", "Metric", "MetricFailed", "NoVerdict", "Parsed", "metric_from_function"]

_METRICS: list[type[Metric]] = [Choice, Exact, Number, Smape, Fields, Overlap, Judge, LabelSet]
# Those of the named tasks.
_METRICS += [Mira, Label, LetterSequence, AbsoluteError, SquaredError, Grid, TourGap, Placed, Placement, Located]
_BUILTIN = {metric.name: metric for metric in _METRICS}
BUILTIN_NAMES = tuple(_BUILTIN)


def is_builtin(name: str) -> bool:
    """False for any name that would run the user's own code."""
    return name.lower() in _BUILTIN


def metric_named(name: str, tolerance: float = 0) -> Metric:
    """A built-in metric, or the function at `path/to/file.py:function` or `module:function`."""
    if is_builtin(name):
        return _BUILTIN[name.lower()](tolerance)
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
        return Overlap().fitted_to(items)
    if _nearly_all([is_object(item.answer) for item in items]):
        return Fields(tolerance).fitted_to(items)
    if tolerance or all(all(map(_is_numeric, accepted(item))) and not item.choices for item in items):
        return Number(tolerance).fitted_to(items)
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


def matches(value: str, item: Item, field: str = "", metric: Metric | None = None) -> bool:
    """Whether a bare value is the item's gold, or that field of it. It is quick, and never asks a judge."""
    if field and is_object(item.answer):
        return (metric if isinstance(metric, Fields) else Fields()).matches(value, item, field)
    rules = metric if isinstance(metric, RuleMetric) else Choice() if is_multiple_choice(item) else Exact()
    return rules.merit(item, rules.grade_now(item, f"<answer>{value}</answer>", is_final=True).score) == 1


def is_multiple_choice(item: Item) -> bool:
    return bool(item.choices or (options_of(item) and gold_letter(item)))


def _nearly_all(findings: Sequence[object]) -> bool:
    """The odd rows are then refused by name, where they would otherwise change the metric for the rest."""
    return 5 * sum(map(bool, findings)) >= 4 * len(findings)


def _is_numeric(answer: str) -> bool:
    return not is_code(answer) and is_quantity(answer)
