"""Ways of spending episodes on choosing a winner, and the held-out verdict on it."""

from collections.abc import Callable
from typing import Literal

from strategy_search.selection.paper import Paper
from strategy_search.selection.race import Race
from strategy_search.selection.selector import Entrant, Schedule, Selector

SELECTORS: dict[str, Callable[[Schedule, Entrant], Selector]] = {"race": Race, "paper": Paper}


def make_selector(kind: Literal["race", "paper"], schedule: Schedule, baseline: Entrant) -> Selector:
    return SELECTORS[kind](schedule, baseline)
