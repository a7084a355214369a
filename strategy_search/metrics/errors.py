"""How far a number is from the gold, in the gold's own units."""

from dataclasses import dataclass

from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import AskJudge, Grade
from strategy_search.metrics.numbers import Number, number_fault, parse_number, read_number, written


@dataclass(frozen=True)
class Error:
    """The absolute error, or its square. No answer must have a score, so the task names each item's worst error."""

    name: str
    power: int
    higher_is_better = False
    is_share = False
    uses_judge = False
    # The same words as `number`, so that one set of recorded calls serves all three metrics.
    instruction = Number.instruction

    async def grade(self, item: Item, reply: str, judge: AskJudge) -> Grade:
        number, gold = read_number(reply, item.question), parse_number(item.answer)
        if number is None or gold is None:
            return Grade(_worst(item) ** self.power, None)
        return Grade(min(float(abs(number - gold)), _worst(item)) ** self.power, written(number))

    def merit(self, item: Item, score: float) -> float:
        return 1 - score / _worst(item) ** self.power

    def gold_fault(self, item: Item) -> str | None:
        if _worst(item) <= 0:
            return f"{self.name} needs a task that bounds its errors, such as forecast. Use --metric smape instead"
        return number_fault(item)


def _worst(item: Item) -> float:
    worst = item.details.get("worst_error")
    return float(worst) if isinstance(worst, int | float) else 0
