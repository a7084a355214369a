"""The metrics whose answer is one number."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from decimal import Decimal
from typing import Self

from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.numbers import read_number
from strategy_search.metrics.numerals import written
from strategy_search.metrics.reading import answer_text
from strategy_search.metrics.units import measure_in, other_unit
from strategy_search.metrics.values import has_other_currency, is_near, is_number, number_in

_UNREAD = "No single number could be read. A bound, a range or a choice of numbers does not count."
_DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d.,])|\b0,\d|\d\.\d{3},")
# 1,250 and 1.250 mean one thing in London and another in Berlin.
_MAY_BE_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


class Numeric(RuleMetric):
    # The same words for all, so that one set of recorded calls serves each of these metrics.
    instruction = "Answer with a number."
    decimal_comma = ""
    """One of the task's golds that has one."""

    @abstractmethod
    def score(self, item: Item, number: Decimal, gold: Decimal, said: str) -> float: ...

    def compare(self, item: Item, reply: str) -> Grade:
        return self._graded(item, read_number(reply, item.question), answer_text(reply))

    def compare_value(self, item: Item, value: str) -> Grade:
        return self._graded(item, number_in(value, item.question), value)

    def fitted_to(self, items: Sequence[Item]) -> Self:
        fitted = copy(self)
        fitted.decimal_comma = next((item.answer for item in items if _DECIMAL_COMMA.search(item.answer)), "")
        return fitted

    def fault(self, item: Item) -> str | None:
        if self.decimal_comma and _MAY_BE_THOUSANDS.fullmatch(item.answer):
            return (
                f"the answer {item.answer!r} has two readings, as {self.decimal_comma!r} has a decimal comma. "
                "Write it with no mark for thousands, and with other than three decimals"
            )
        if number_in(item.answer, item.question) is not None:
            return None
        return f"the answer {item.answer[:60]!r} is not a number such as 12 or 3.5. For text, use --metric exact"

    def _graded(self, item: Item, number: Decimal | None, said: str) -> Grade:
        if number is None or (gold := number_in(item.answer, item.question)) is None:
            return Grade(self.worst(item), None, _UNREAD)
        if has_other_currency(said, item.answer):
            return Grade(self.worst(item), said[:200], "It is in another currency.")
        measure = None if is_number(item.answer) else measure_in(item.answer, item.question)
        if measure and (other := other_unit(said, number, measure[1])):
            return Grade(self.worst(item), f"{written(number)} {other}", f"The unit should be {measure[1]}.")
        score = self.score(item, number, gold, said)
        off = f"Too {'high' if number > gold else 'low'} by {float(abs(number - gold)):g}."
        return Grade(score, written(number), "" if self.merit(item, score) == 1 else off)


class Number(Numeric):
    """Right when within `tolerance` of the gold, in the gold's own units."""

    name = "number"

    def score(self, item: Item, number: Decimal, gold: Decimal, said: str) -> float:
        return float(is_near(number, said, item.answer, self.tolerance, item.question))


class Smape(Numeric):
    """CAPTURe's error, 100 |p - y| / (|p| + |y|). The denominator is not halved, and no answer scores 100."""

    name = "smape"
    is_share = False

    def score(self, item: Item, number: Decimal, gold: Decimal, said: str) -> float:
        return float(100 * abs(number - gold) / ((abs(number) + abs(gold)) or 1))


class AbsoluteError(Numeric):
    """No answer must have a score, so the task names each item's worst error."""

    name = "mae"
    power = 1
    is_share = False

    def score(self, item: Item, number: Decimal, gold: Decimal, said: str) -> float:
        return min(float(abs(number - gold) ** self.power), self.worst(item))

    def worst(self, item: Item) -> float:
        worst = item.details.get("worst_error")
        return float(worst) ** self.power if isinstance(worst, int | float) and worst > 0 else 0

    def fault(self, item: Item) -> str | None:
        if not self.worst(item):
            return f"{self.name} needs a task that bounds its errors, such as forecast. Use --metric smape instead"
        return super().fault(item)


class SquaredError(AbsoluteError):
    name = "mse"
    power = 2
