"""The user's own Python function as a metric."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import AskJudge, Grade, Metric, MetricFailed, one_for_each_gold
from strategy_search.metrics.reading import final_value, whole_answer

_ANSWER_CHARACTERS = 2000


@dataclass
class FunctionMetric(Metric):
    name: str
    function: Callable[..., Any]
    wants: frozenset[str]
    """Which of `item` and `columns` it takes."""

    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        answer = final_value(reply) if is_final else whole_answer(reply)
        if not answer:
            return Grade(0.0, None)
        return max([await self._call(one, answer) for one in one_for_each_gold(item)], key=lambda grade: grade.score)

    async def _call(self, item: Item, answer: str) -> Grade:
        extras = {"item": item, "columns": deepcopy(item.details.get("columns", {}))}
        try:
            result = self.function(answer, item.answer, **{name: extras[name] for name in self.wants})
            score, feedback = _score_and_feedback(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            # Scoring the episode as wrong would hide the function's fault inside the results.
            raise MetricFailed(
                f"the metric {self.name} failed on the answer {answer[:80]!r} to item {item.id} "
                f"({type(error).__name__}: {error}). Mend the function, then resume"
            ) from error
        return Grade(score, answer[-_ANSWER_CHARACTERS:], feedback)


def _score_and_feedback(result: Any) -> tuple[float, str]:
    score, feedback = result if isinstance(result, tuple | list) and len(result) == 2 else (result, None)
    if score is None or not 0 <= float(score) <= 1 or not isinstance(feedback, str | None):
        raise ValueError(f"it returned {result!r:.80}, not a score from 0 to 1 or a pair of a score and a text")
    return float(score), (feedback or "").strip()


def metric_from_function(function: Callable[..., Any], name: str | None = None) -> Metric:
    """Wrap `function(answer, gold)`, which may also take `item`, and `columns` for the row's other columns.

    It returns a bool or a score from 0 to 1, or `(score, feedback)` to tell the proposer what was wrong.
    """
    name = name or f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"
    try:
        signature = inspect.signature(function)
        wants = frozenset(signature.parameters) & {"item", "columns"}
        signature.bind("answer", "gold", **dict.fromkeys(wants))
    except (TypeError, ValueError) as error:
        raise BadInput(
            f"the metric {name} should take (answer, gold), and may take item and columns: {error}"
        ) from error
    return FunctionMetric(name, function, wants)


def import_metric(reference: str) -> Metric:
    """The function at `path/to/file.py:function` or `module:function`."""
    source, _, attribute = reference.rpartition(":")
    try:
        if source.endswith(".py"):
            # Absolute, so that a run can be resumed from another folder.
            source = str(Path(source).expanduser().resolve())
            module = _run_file(source)
        else:
            module = importlib.import_module(source)
    except Exception as error:
        raise BadInput(f"the metric {reference} cannot be loaded ({type(error).__name__}: {error})") from error
    function = getattr(module, attribute, None)
    if not callable(function):
        raise BadInput(f"{source} has no function named {attribute!r}")
    return metric_from_function(function, f"{source}:{attribute}")


def _run_file(path: str) -> object:
    # Last, so that a user's `json.py` hides nothing. It stays, since the function may import when it is called.
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)
    spec = importlib.util.spec_from_file_location(f"user_metric_{fingerprint(path)[:8]}", path)
    assert spec is not None and spec.loader is not None  # A .py file always has a loader.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
