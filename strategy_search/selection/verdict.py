"""Whether the held-out test shows a gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

Verdict = Literal["better", "unproven", "worse"]

FEWEST_UNITS = 6
"""Five wins and no loss still come up by luck once in 32 tests."""


@dataclass(frozen=True)
class Comparison:
    gain: float
    """The mean improvement an item, in the metric's own units. Positive is better whatever the metric."""
    interval: tuple[float, float]
    """The paired 95% interval of the gain."""
    verdict: Verdict


def compare(
    baseline: Sequence[float], winner: Sequence[float], units: Sequence[str], higher_is_better: bool
) -> Comparison:
    """Compare two strategies' scores on the same items. Items of one unit are one piece of evidence.

    This is a t interval over the units after adding two imaginary ones, a win and a loss as large as the largest seen
    (for right-or-wrong scores, Bonett and Price's adjustment). Without them, three wins out of three would have no
    variance and pass for certainty.
    """
    if not len(baseline) == len(winner) == len(units):
        raise ValueError(f"Scores must be paired, got {len(baseline)} and {len(winner)} for {len(units)} items.")
    scores = np.array([baseline, winner], dtype=float)
    if not np.isfinite(scores).all():
        raise ValueError("Scores must be finite. Leave out the items that have none.")
    if not scores.size:
        return Comparison(0.0, (-1.0, 1.0), "unproven")

    before, after = scores if higher_is_better else -scores
    gains = np.where(np.isclose(after, before, rtol=1e-12, atol=0), 0, after - before)
    _, unit_of, sizes = np.unique(units, return_inverse=True, return_counts=True)
    unit_gains = np.bincount(unit_of, gains) / sizes
    span = float(np.abs(unit_gains).max() or np.ptp(scores) or 1)

    # A few large units among small ones are worth fewer than their number (Kish's effective sample size).
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    weights = np.append(sizes / sizes.sum() * effective, [1, 1]) / (effective + 2)
    padded = np.append(unit_gains / span, [1, -1])
    centre = weights @ padded
    margin = stdtrit(max(effective - 1, 1), 0.975) * np.linalg.norm(weights * (padded - centre))

    gain = float(gains.mean())
    limit = 1.0 if scores.min() >= 0 and scores.max() <= 1 else np.finfo(float).max
    low = float(max(min(float(centre - margin) * span, gain), -limit))
    high = float(min(max(float(centre + margin) * span, gain), limit))
    return Comparison(gain, (low, high), "better" if low > 0 else "worse" if high < 0 else "unproven")


def smallest_gain(items: int, units: int) -> float:
    """The gain in accuracy, from 0 to 1, below which a test of this size ends unproven more often than not.

    It takes the two strategies to disagree on about a quarter of the items, and a unit's items to be half correlated.
    """
    if units < FEWEST_UNITS:
        return 1.0
    effective = items / (1 + (items / units - 1) / 2)
    return max(1 / math.sqrt(effective), FEWEST_UNITS / effective)
