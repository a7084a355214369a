"""Baseline and winner on the same held-out items."""

import math
from typing import Literal, NamedTuple

from strategy_search.kernel.trial import BASELINE
from strategy_search.reports.summary import Report
from strategy_search.storage import browsing
from strategy_search.storage.browsing import Attempt
from strategy_search.storage.store import Store

Change = Literal["fixed", "broken", "same"]


class Pair(NamedTuple):
    baseline: Attempt
    winner: Attempt
    change: Change


def pairs(store: Store, run: Report) -> list[Pair]:
    """The items on which both have a score. `fixed` is a better score, whichever way the metric runs."""
    if not (run.winner and run.winner.final) or run.winner.name == BASELINE:
        return []
    attempts = browsing.held_out_attempts(store, run.run, [BASELINE, run.winner.name])
    baselines = {attempt.item_id: attempt for attempt in attempts if attempt.candidate == BASELINE}
    found = []
    for after in (attempt for attempt in attempts if attempt.candidate != BASELINE):
        before = baselines.get(after.item_id)
        if before and before.score is not None and after.score is not None:
            improved = (after.score > before.score) == run.metric.higher_is_better
            change: Change = "same" if math.isclose(after.score, before.score) else "fixed" if improved else "broken"
            found.append(Pair(before, after, change))
    return found
