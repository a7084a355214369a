"""Whether the held-out test shows a gain."""

import math
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtrit

Verdict = Literal["better", "unproven", "worse"]

RISK = 0.025
"""The chance that a 95% interval lies wholly above the truth, and likewise below it."""
FEWEST_UNITS = 6
"""Five wins and no loss still come up by luck once in 32 tests."""


@dataclass(frozen=True)
class Comparison:
    gain: float
    """The mean improvement an item, in the metric's own units. Positive is better whatever the metric."""
    interval: tuple[float, float]
    """The paired 95% interval of the gain."""
    verdict: Verdict


@dataclass(frozen=True)
class Evidence:
    """Paired scores, boiled down. `centre` and its standard `error` are in multiples of `span`."""

    gain: float = 0
    centre: float = 0
    error: float = 1
    units: float = 0
    """How many equal units they are worth."""
    span: float = 1
    limit: float = 1
    """No gain or loss can be larger."""

    def comparison(self, risk: float = RISK) -> Comparison:
        margin = critical_value(self.units, risk) * self.error
        low = max(min((self.centre - margin) * self.span, self.gain), -self.limit)
        high = min(max((self.centre + margin) * self.span, self.gain), self.limit)
        return Comparison(self.gain, (low, high), "better" if low > 0 else "worse" if high < 0 else "unproven")


def compare(
    baseline: Sequence[float], winner: Sequence[float], units: Sequence[str], higher_is_better: bool
) -> Comparison:
    """Compare two strategies' scores on the same items, whose number was fixed beforehand."""
    return weigh(baseline, winner, units, higher_is_better).comparison()


def weigh(baseline: Sequence[float], winner: Sequence[float], units: Sequence[str], higher_is_better: bool) -> Evidence:
    """Items of one unit are one piece of evidence.

    This gives a t interval over the units after adding two imaginary ones, a win and a loss as large as the largest
    seen (for right-or-wrong scores, Bonett and Price's adjustment). Without them, three wins out of three would have no
    variance and pass for certainty.
    """
    if not len(baseline) == len(winner) == len(units):
        raise ValueError(f"Scores must be paired, got {len(baseline)} and {len(winner)} for {len(units)} items.")
    scores = np.array([baseline, winner], dtype=float)
    if not np.isfinite(scores).all():
        raise ValueError("Scores must be finite. Leave out the items that have none.")
    if not scores.size:
        return Evidence()

    before, after = scores if higher_is_better else -scores
    gains = np.where(np.isclose(after, before, rtol=1e-12, atol=0), 0, after - before)
    _, unit_of, sizes = np.unique(units, return_inverse=True, return_counts=True)
    unit_gains = np.bincount(unit_of, gains) / sizes
    span = float(np.abs(unit_gains).max() or np.ptp(scores) or 1)

    effective = effective_units(sizes.tolist())
    weights = np.append(sizes / sizes.sum() * effective, [1, 1]) / (effective + 2)
    padded = np.append(unit_gains / span, [1, -1])
    centre = float(weights @ padded)
    error = float(np.linalg.norm(weights * (padded - centre)))
    limit = 1.0 if scores.min() >= 0 and scores.max() <= 1 else sys.float_info.max
    return Evidence(float(gains.mean()), centre, error, effective, span, limit)


def effective_units(sizes: Collection[int]) -> float:
    """A few large units among small ones are worth fewer than their number (Kish's effective sample size)."""
    return sum(sizes) ** 2 / max(sum(size**2 for size in sizes), 1)


def critical_value(units: float, risk: float) -> float:
    return float(stdtrit(max(units - 1, 1), 1 - risk))


def smallest_gain(items: int, units: float, risk: float = RISK) -> float:
    """The gain in accuracy, from 0 to 1, below which a test of this size ends unproven more often than not.

    It takes the two strategies to disagree on about a quarter of the items, and a unit's items to be half correlated.
    """
    if units < FEWEST_UNITS:
        return 1.0
    effective = items / (1 + (items / units - 1) / 2)
    return max(1 / math.sqrt(effective), FEWEST_UNITS / effective) * float(ndtri(risk) / ndtri(RISK))
