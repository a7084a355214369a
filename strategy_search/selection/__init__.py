"""Ways of spending episodes on choosing a winner, and the held-out verdict on it."""

from typing import Literal

from strategy_search.selection.paper import Paper
from strategy_search.selection.race import Race
from strategy_search.selection.selector import Schedule, Selector


def make_selector(kind: Literal["race", "paper"], schedule: Schedule) -> Selector:
    return Race(schedule) if kind == "race" else Paper(schedule)
