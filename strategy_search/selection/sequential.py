"""The held-out test, in waves. It does no I/O, and its course follows from the scores alone.

The looks are fixed before any item is scored, and each gets a part of the risk that one fixed test would take. The
parts add up to the whole, so all the looks' intervals hold the true gain together 95% of the time, however the looks
depend on each other. The last one seen is therefore valid whatever the reason for stopping there.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.special import ndtr

from strategy_search.kernel.trial import BASELINE, PLAIN, Trial, on_reasoner
from strategy_search.selection.verdict import (
    FEWEST_UNITS,
    RISK,
    Comparison,
    Evidence,
    critical_value,
    effective_units,
    weigh,
)

EarlyStop = Literal["settled", "out_of_reach", "nothing_to_prove"]

PLAIN_ITEMS = 20
"""The row without tools is only for interest, so a test that may stop early scores it on no more."""
_LOOKS, _LOOKS_BY_BATCH = (20, 30, 40, 55, 75, 100, 140), (40, 100)
_LATEST_LOOK = 0.8
"""A look after this share of the items would save too few to be worth its risk."""
_EARLY_RISK = 0.005
_ITEMS_FOR_A_SCORE = 50
_LEAST_SCORED = 0.8
_HOPE_OF_BETTER, _HOPE_OF_WORSE = 0.02, 0.5
"""The least chances of a verdict for which the test goes on. `worse` and `unproven` both mean: keep the baseline."""


def early_looks(items: int, by_batch: bool = False) -> tuple[int, ...]:
    """After how many items a test of up to `items` looks at its scores. A batch takes hours, so it has few looks."""
    return tuple(look for look in (_LOOKS_BY_BATCH if by_batch else _LOOKS) if look <= _LATEST_LOOK * items)


def risks(looks: Sequence[int]) -> list[float]:
    """For each early look, and then for the last. The earliest get most, as they can save most."""
    early = [_EARLY_RISK / look / sum(1 / other for other in looks) for look in looks]
    return [*early, RISK - sum(early)]


@dataclass(frozen=True)
class HeldOutPlan:
    units: Mapping[str, str]
    """The unit of each item that may be tested."""
    looks: Sequence[int] = ()
    """From `early_looks`. With none, every item is scored in one wave."""
    plain_items: int = 0
    reasoners: int = 1
    higher_is_better: bool = True


class Finding(NamedTuple):
    """What the test has shown on one reasoner."""

    asked: Sequence[str]
    items: Sequence[str]
    """Those of `asked` on which both the winner and the baseline have a score."""
    over_baseline: Comparison
    over_constant: Comparison | None
    early_stop: EarlyStop | None


class HeldOutTest:
    """Each reasoner is tested for as long as its own verdict is open."""

    def __init__(self, plan: HeldOutPlan, winner: str) -> None:
        self.plan, self.winner = plan, winner
        self.findings: dict[int, Finding] = {}
        """By reasoner, as of its latest look."""
        self._order, sizes = _in_proportion(plan.units), Counter(plan.units.values()).values()
        self._units = effective_units(sizes)
        self._is_moot = bool(plan.looks) and (winner == BASELINE or len(sizes) < FEWEST_UNITS)
        self.most_items = min(len(self._order), _ITEMS_FOR_A_SCORE) if self._is_moot else len(self._order)
        early = [] if self._is_moot else [look for look in plan.looks if look < self.most_items]
        self._looks, self._risks = [0, *early, self.most_items], [0, *risks(early)]
        self._look = 1
        self._open = list(range(plan.reasoners)) if self._order else []
        self._scores: dict[Trial, float] = {}

    def wave(self) -> tuple[Trial, ...]:
        """Empty once the test is over. An item's trials are neighbours, so a stop leaves few of them unpaired."""
        if not self._open:
            return ()
        names, trials = dict.fromkeys([self.winner, BASELINE]), []
        for place in range(self._looks[self._look - 1], self._looks[self._look]):
            item = self._order[place]
            trials += [Trial(name, item, on_reasoner(reasoner)) for reasoner in self._open for name in names]
            if place < self.plan.plain_items and 0 in self._open:
                trials.append(Trial(PLAIN, item))
        return tuple(trials)

    def observe(self, scores: Mapping[Trial, float | None], constant: Mapping[str, float] | None = None) -> None:
        """The wave's scores in the metric's own units, and by item those of the best constant answer."""
        self._scores |= {trial: score for trial, score in scores.items() if score is not None}
        self.findings |= {reasoner: self._finding(reasoner, constant) for reasoner in self._open}
        self._look += 1
        self._open = [one for one in self._open if self._look < len(self._looks) and not self.findings[one].early_stop]

    def _finding(self, reasoner: int, constant: Mapping[str, float] | None) -> Finding:
        asked, condition = self._order[: self._looks[self._look]], on_reasoner(reasoner)
        pairs = {item: (Trial(BASELINE, item, condition), Trial(self.winner, item, condition)) for item in asked}
        items = [item for item, pair in pairs.items() if all(trial in self._scores for trial in pair)]
        baseline, winner = ([self._scores[pairs[item][side]] for item in items] for side in (0, 1))
        rivals = [baseline, [constant[item] for item in items]] if constant else [baseline]
        units = [self.plan.units[item] for item in items]
        evidence = [weigh(rival, winner, units, self.plan.higher_is_better) for rival in rivals]
        found = [one.comparison(self._risks[self._look]) for one in evidence]

        stop: EarlyStop | None = None
        if len(asked) < len(self._order):
            if self._is_moot:
                stop = "nothing_to_prove" if self.winner == BASELINE else "out_of_reach"
            # Items that error are seldom a fair sample, so a look that lacks many decides nothing.
            elif len(items) >= _LEAST_SCORED * len(asked):
                stop = self._reason_to_stop(evidence, found, len(asked) / self.most_items)
        return Finding(asked, items, found[0], found[1] if constant else None, stop)

    def _reason_to_stop(self, evidence: list[Evidence], found: list[Comparison], share: float) -> EarlyStop | None:
        if found[0].verdict == "unproven":
            better, worse = (self._chance(evidence[0], share, side) for side in (1, -1))
            return None if better >= _HOPE_OF_BETTER or worse >= _HOPE_OF_WORSE else "out_of_reach"
        # A gain over the baseline is proven only once it is more than a shift in guessing.
        is_open = found[0].verdict == "better" and found[-1].verdict == "unproven"
        return None if is_open and self._chance(evidence[-1], share, 1) >= _HOPE_OF_BETTER else "settled"

    def _chance(self, evidence: Evidence, share: float, side: int) -> float:
        """That the last look will find a difference on this side, over all true gains that the scores so far allow."""
        needed = critical_value(self._units, self._risks[-1])
        so_far = side * evidence.centre / evidence.error
        return float(ndtr((so_far - needed * math.sqrt(share)) / math.sqrt(1 - share)))


def _in_proportion(units: Mapping[str, str]) -> list[str]:
    """An order whose every beginning draws on each unit by its size, so that all looks estimate the same gain."""
    members: dict[str, list[str]] = {}
    for item, unit in units.items():
        members.setdefault(unit, []).append(item)
    turn = {
        item: (rank + (place + 0.5) / len(members)) / len(items)
        for place, items in enumerate(members.values())
        for rank, item in enumerate(items)
    }
    return sorted(turn, key=turn.__getitem__)
