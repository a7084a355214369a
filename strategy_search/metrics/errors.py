"""How far a number is from the gold, in the gold's own units."""

from dataclasses import dataclass

from strategy_search.kernel.item import Item
from strategy_search.metrics.golds import RuleMetric
from strategy_search.metrics.metric import Grade
from strategy_search.metrics.numbers import Number, how_far_off, number_fault, read_number
from strategy_search.metrics.numerals import parse_number, written


@dataclass(frozen=True)
class Error(RuleMetric):
    """The absolute error, or its square. No answer must have a score, so the task names each item's worst error."""

    name: str
    power: int
    higher_is_better = False
    is_share = False
    # The same words as `number`, so that one set of recorded calls serves all three metrics.
    instruction = Number.instruction

    def compare(self, item: Item, reply: str) -> Grade:
        number, gold = read_number(reply, item.question), parse_number(item.answer)
        if number is None or gold is None:
            return Grade(_worst(item) ** self.power, None)
        return Grade(
            min(float(abs(number - gold)), _worst(item)) ** self.power, written(number), how_far_off(number, gold)
        )

    def merit(self, item: Item, score: float) -> float:
        return 1 - score / _worst(item) ** self.power

    def fault(self, item: Item) -> str | None:
        if _worst(item) <= 0:
            return f"{self.name} needs a task that bounds its errors, such as forecast. Use --metric smape instead"
        return number_fault(item)


def _worst(item: Item) -> float:
    worst = item.details.get("worst_error")
    return float(worst) if isinstance(worst, int | float) else 0
