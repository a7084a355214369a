"""How many episodes a race gets, and how it shares them out. The figures were tuned in simulation."""

import math
from dataclasses import replace

from strategy_search.selection.paper import full_episodes
from strategy_search.selection.selector import Schedule

FEWEST_PER_CANDIDATE = 10
"""On small splits a third would be too few episodes to notice a good candidate."""
MORE_WITH_DRAFTS, MORE_IN_BATCHES = 1.07, 1.17
"""Cheaper episodes buy back some of what is lost by screening with drafts, or by looking at the results less often."""

TRACES_SHARE, OPENER_SHARE, FOLLOW_UP_SHARE = 0.14, 0.33, 0.35
"""Of the search's episodes and dollars, over all rounds. The final waves get what is left."""
DRAFT_OPENER_SHARE = 0.15
"""Drafts may mislead, so an opener of drafts is short, and leaves the rest of its share to the follow-up."""
LEAST_AGREEMENT = 0.5
"""Newcomers start on drafts while these agree this well with real pictures, or else tell more for their price."""
REACH = 0.2, 0.6
"""The share of the doubt that further episodes are expected to settle, at the very end and in the first half."""
SETTLED = 0.005
"""The expected regret, in logits, that is not worth another wave: about a tenth of a point."""
LONG_SHOT_ITEMS = 4
"""The opener of a newcomer that pays, against code that is plainly better than the baseline."""
WAVES_A_ROUND = 4
"""As many as the fixed schedule waits for its dev episodes at 64 in flight. What a round leaves goes to the final."""
FINAL_WAVES, FINAL_BATCHES = 5, 3
SMALLEST_WAVE = 4
FEWEST_TRACES = 2


def planned_episodes(schedule: Schedule) -> int:
    """Reasoners tell of each other and share their pictures, so each further one adds less than the one before."""
    full = full_episodes(replace(schedule, reasoners=1))
    usual = max(full // 3, min(full, FEWEST_PER_CANDIDATE * (schedule.rounds * schedule.candidates + 1)))
    more = MORE_WITH_DRAFTS ** (schedule.draft_price is not None) * MORE_IN_BATCHES**schedule.batch
    for_a_threshold = len(schedule.train) + len(schedule.dev) if schedule.accuracy else 0
    return int(usual * schedule.effort * more * math.sqrt(schedule.reasoners) + for_a_threshold * schedule.effort)
