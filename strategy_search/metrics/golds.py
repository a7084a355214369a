"""An item may accept several answers. This lets a metric that is written for one gold serve them all."""

from abc import ABC, abstractmethod

from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import Accuracy, AskJudge, Grade


def accepted(item: Item) -> list[str]:
    others = item.details.get("also_accepted")
    return list(dict.fromkeys([item.answer, *map(str, others if isinstance(others, list) else [])]))


def one_for_each_gold(item: Item) -> list[Item]:
    if "also_accepted" not in item.details:
        return [item]
    return [item.model_copy(update={"answer": gold}) for gold in accepted(item)]


class RuleMetric(Accuracy, ABC):
    """A metric that needs no judge. A reply gets its grade against the accepted answer that suits it best."""

    @abstractmethod
    def compare(self, item: Item, reply: str) -> Grade:
        """The grade against `item.answer` alone."""

    def fault(self, item: Item) -> str | None:
        """Why `item.answer` cannot be scored."""
        return None

    async def grade(self, item: Item, reply: str, judge: AskJudge) -> Grade:
        grades = (self.compare(one, reply) for one in one_for_each_gold(item))
        return max(grades, key=lambda grade: (self.merit(item, grade.score), grade.answer is not None))

    def gold_fault(self, item: Item) -> str | None:
        return next(filter(None, map(self.fault, one_for_each_gold(item))), None)
