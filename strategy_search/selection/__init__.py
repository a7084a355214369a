"""Ways of spending episodes on choosing a winner, and the held-out verdict on it."""

from collections.abc import Callable
from typing import Literal

from strategy_search.selection.paper import Paper
from strategy_search.selection.race import Race
from strategy_search.selection.selector import Schedule, Selector

SELECTORS: dict[str, Callable[[Schedule], Selector]] = {"race": Race, "paper": Paper}


def make_selector(kind: Literal["race", "paper"], schedule: Schedule) -> Selector:
    return SELECTORS[kind](schedule)
