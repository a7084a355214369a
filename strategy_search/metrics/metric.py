"""What a metric is."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.item import Item
from strategy_search.metrics.reading import final_value

AskJudge = Callable[[str], Awaitable[str]]
"""Sends a prompt to the judge model, under the run's budget, and returns its reply.

Asking again with the same prompt is a fresh draw. A reply that was cut off or refused is returned as "".
"""

FEEDBACK_CHARACTERS = 500


class NoVerdict(Exception):
    """The judge's reply holds no verdict. The episode has no score yet, and grading it again may give it one."""


class MetricFailed(RunStopped):
    """The user's own metric raised, or returned something that is not a score."""


@dataclass(frozen=True)
class Grade:
    score: float
    answer: str | None
    """What was read out of the reply, in a form that a majority vote can count. None when unparsed."""
    feedback: str = ""
    """The metric's own words on what was wrong. On train items they reach the proposer."""

    def __post_init__(self) -> None:
        if len(self.feedback) > FEEDBACK_CHARACTERS:
            object.__setattr__(self, "feedback", self.feedback[: FEEDBACK_CHARACTERS - 3] + "...")


class Metric(ABC):
    name: str
    """`metric_named` makes the same metric again from this."""
    instruction = "Answer in as few words as you can."
    """Tells the reasoner what kind of answer to give."""
    is_share = True
    """Whether a score runs from 0 (wrong) to 1 (right). Otherwise it is an error, from 0 up to `worst`."""
    uses_judge = False

    def __init__(self, tolerance: float = 0) -> None:
        self.tolerance = tolerance

    @property
    def higher_is_better(self) -> bool:
        return self.is_share

    @abstractmethod
    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        """A failed episode is graded as the empty reply, which gets the worst score without asking the judge.

        A reply that `is_final` came from `final_answer`, and its value is scored as it stands.
        """

    def worst(self, item: Item) -> float:
        return 0.0 if self.is_share else 100.0

    def merit(self, item: Item, score: float) -> float:
        """The score on the selectors' scale, from 0 (worst) to 1 (best)."""
        return score if self.is_share else 1 - score / self.worst(item)

    def fault(self, item: Item) -> str | None:
        """Why `item.answer` cannot be scored, which is then said before any money is spent."""
        return None

    def gold_fault(self, item: Item) -> str | None:
        return next(filter(None, map(self.fault, one_for_each_gold(item))), None)

    def fitted_to(self, items: Sequence[Item]) -> Self:
        """With what the golds show as a whole, such as an object's keys or a box's units."""
        return self

    def instructed(self, instruction: str | None) -> Self:
        """The same metric, asking for its answers in other words."""
        told = copy(self)
        told.instruction = self.instruction if instruction is None else instruction.strip()
        return told


class RuleMetric(Metric):
    """A metric that needs no judge. A reply gets its grade against the accepted answer that suits it best."""

    @abstractmethod
    def compare(self, item: Item, reply: str) -> Grade:
        """The grade against `item.answer` alone."""

    def compare_value(self, item: Item, value: str) -> Grade:
        """The same for a bare value, in which no answer is looked for."""
        return self.compare(item, value)

    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        return self.grade_now(item, reply, is_final)

    def grade_now(self, item: Item, reply: str, is_final: bool) -> Grade:
        compare, said = (self.compare_value, final_value(reply)) if is_final else (self.compare, reply)
        grades = (compare(one, said) for one in one_for_each_gold(item))
        return max(grades, key=lambda grade: (self.merit(item, grade.score), grade.answer is not None))


def accepted(item: Item) -> list[str]:
    others = item.details.get("also_accepted")
    return list(dict.fromkeys([item.answer, *map(str, others if isinstance(others, list) else [])]))


def one_for_each_gold(item: Item) -> list[Item]:
    return [item if gold == item.answer else item.model_copy(update={"answer": gold}) for gold in accepted(item)]
