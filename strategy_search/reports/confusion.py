"""Which classes are taken for which."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from strategy_search.kernel.frozen import Frozen
from strategy_search.metrics.numerals import parse_number
from strategy_search.metrics.phrases import normalise

OTHER, NO_ANSWER = "(other)", "(no answer)"
MOST_CLASSES = 200
_LONGEST_NAME = 80


class Given(NamedTuple):
    gold: str
    answer: str | None
    score: float
    offered: tuple[str, ...] = ()


class Mistake(NamedTuple):
    gold: str
    answer: str
    times: int


class Confusion(Frozen):
    golds: list[str]
    answers: list[str]
    """The golds in the same order, then options that are never right, `(other)` and `(no answer)` if any was given."""
    counts: list[list[int]]
    """Episodes, in a row for each gold and a column for each answer."""

    @property
    def mistakes(self) -> list[Mistake]:
        """The commonest first."""
        cells = (
            Mistake(gold, answer, times)
            for gold, row in zip(self.golds, self.counts, strict=True)
            for answer, times in zip(self.answers, row, strict=True)
        )
        return sorted((cell for cell in cells if cell.times and cell.gold != cell.answer), key=lambda cell: -cell.times)


def confusion(given: Sequence[Given]) -> Confusion | None:
    """None unless the answers are right or wrong, and the golds are options or are short and mostly repeated."""
    names = {normalise(one.gold): one.gold for one in reversed(given)}
    are_classes = len({one.offered for one in given}) == 1 and bool(given[0].offered)
    if not (are_classes or 2 * len(names) <= len(given)) or not 0 < len(names) <= MOST_CLASSES:
        return None
    if any(one.score not in (0, 1) or (len(one.gold) > _LONGEST_NAME and not are_classes) for one in given):
        return None
    golds = sorted(names.values(), key=_numbers_first)

    def cell(one: Given) -> tuple[str, str]:
        gold = names[normalise(one.gold)]
        # The metric decides what is right, so the diagonal always adds up to the score.
        if one.score or one.answer is None:
            return gold, gold if one.score else NO_ANSWER
        answer = names.get(normalise(one.answer), one.answer if one.answer in one.offered else OTHER)
        return gold, OTHER if answer == gold else answer

    counts = Counter(map(cell, given))
    rest = sorted({answer for _, answer in counts} - set(golds), key=lambda a: (a == NO_ANSWER, a == OTHER, a))
    answers = [*golds, *rest]
    return Confusion(golds=golds, answers=answers, counts=[[counts[gold, one] for one in answers] for gold in golds])


def _numbers_first(name: str) -> tuple[bool, float, str]:
    number = parse_number(name)
    return number is None, float(number or 0), name.casefold()
