"""The metrics of the generated puzzles: a Sudoku's grid, a salesman's tour and a jigsaw's pieces."""

import math
import re
from typing import cast

from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.reading import answer_text

_ROW_LABEL = re.compile(r"\b(?:row ?|r)\d\b", re.IGNORECASE)


class Grid(RuleMetric):
    """Right when the digits are the gold's, however they are laid out."""

    name = "grid"
    instruction = "Answer with all the digits of the finished grid, row by row."

    def compare(self, item: Item, reply: str) -> Grade:
        digits, gold = _digits(_ROW_LABEL.sub("", answer_text(reply))), _digits(item.answer)
        if len(digits) != len(gold):
            return Grade(0.0, None, f"It has {len(digits)} digits, and the grid has {len(gold)} cells.")
        wrong = sum(said != right for said, right in zip(digits, gold, strict=True))
        return Grade(float(not wrong), digits, f"Wrong cells: {wrong} of {len(gold)}." if wrong else "")

    def fault(self, item: Item) -> str | None:
        return None if _digits(item.answer) else "the grid metric needs an answer with digits in it"


class TourGap(RuleMetric):
    """How much longer than the shortest tour, in percent, up to 100. What is not a tour scores 100."""

    name = "tour-gap"
    is_share = False
    instruction = "Answer with the cities' numbers in the order visited, separated by commas."

    def compare(self, item: Item, reply: str) -> Grade:
        cities = cast(list[list[float]], item.details["cities"])
        tour, shortest = _tour(answer_text(reply)), _tour(item.answer)
        if sorted(tour) != sorted(shortest):
            return Grade(self.worst(item), None, "It does not visit each city exactly once.")

        def length(order: list[int]) -> float:
            return math.fsum(math.dist(cities[order[leg - 1] - 1], cities[city - 1]) for leg, city in enumerate(order))

        # One spelling for a tour, wherever it starts and whichever way it runs, so that a vote counts them together.
        tour = tour[tour.index(1) :] + tour[: tour.index(1)]
        tour = min(tour, [1, *tour[:0:-1]])
        gap = round(100 * (length(tour) / length(shortest) - 1), 9)
        return Grade(min(max(0.0, gap), self.worst(item)), ", ".join(map(str, tour)))

    def fault(self, item: Item) -> str | None:
        return None if "cities" in item.details else "tour-gap needs the cities of the tsp task"


class Placed(RuleMetric):
    """The share of pieces in place. What it reads is the environment's final state."""

    name = "placed"
    instruction = 'Answer with any moves that are still to be made, separated by semicolons, or else "done".'

    def compare(self, item: Item, reply: str) -> Grade:
        gold = set(item.answer.split("; "))
        return Grade(len(gold & set(reply.split("; "))) / len(gold), reply or None)

    def fault(self, item: Item) -> str | None:
        return None if item.environment else "placed needs a task with an environment, such as jigsaw"


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text)


def _tour(text: str) -> list[int]:
    tour = [int(number) for number in re.findall("[0-9]{1,9}", text)]
    return tour[:-1] if len(tour) > 1 and tour[0] == tour[-1] else tour
