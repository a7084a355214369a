"""How many episodes a race gets, and how it shares them out."""

import math
from dataclasses import dataclass, replace

from strategy_search.selection.paper import full_episodes
from strategy_search.selection.selector import Schedule

FEWEST_PER_CANDIDATE = 10
"""On small splits a third would be too few episodes to notice a good candidate."""
MORE_WITH_DRAFTS, MORE_IN_BATCHES = 1.07, 1.17
"""Cheaper episodes buy back some of what is lost by screening with drafts, or by looking at the results less often."""


@dataclass(frozen=True)
class Tactics:
    """The settings that were tuned in simulation. The benchmark also runs a race with the refinements turned off."""

    traces_share: float = 0.14
    opener_share: float = 0.33
    follow_up_share: float = 0.35
    """Shares of the search's episodes and dollars, over all rounds. The final waves get what is left."""
    draft_opener_share: float = 0.15
    """Drafts may mislead, so an opener of drafts is short, and leaves the rest of its share to the follow-up."""
    least_agreement: float = 0.5
    """Newcomers start on drafts while these agree this well with real pictures, or else tell more for their price."""
    reach: tuple[float, float] = 0.6, 0.2
    """The share of the doubt that further episodes are expected to settle, in the first half and at the very end."""
    leap_chance: float = 0.05
    """That a candidate is a leap from the rest, before it has run."""
    final_waves: int = 5
    counts_traces: bool = True


def planned_episodes(schedule: Schedule) -> int:
    """Reasoners tell of each other and share their pictures, so each further one adds less than the one before."""
    full = full_episodes(replace(schedule, reasoners=1))
    usual = max(full // 3, min(full, FEWEST_PER_CANDIDATE * (schedule.rounds * schedule.candidates + 1)))
    more = MORE_WITH_DRAFTS ** (schedule.draft_price is not None) * MORE_IN_BATCHES**schedule.batch
    return int(usual * schedule.effort * more * math.sqrt(schedule.reasoners))
