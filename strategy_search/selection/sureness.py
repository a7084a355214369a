"""Calibrates a strategy's confidence, sets the threshold of acceptance, and bounds what the test shows of it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It loads `optimize`, which is slow to import, only on first use.
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, expit

from strategy_search.kernel.acceptance import Acceptance, Curve
from strategy_search.selection.verdict import effective_units

CLAIM_RISK = 0.05
ASSURANCE = 0.95
"""How likely the accepted answers must be to reach the wanted accuracy, going by the items that set the threshold."""
UNFAMILIAR = 0.1
"""A raw confidence up to this is worth nothing: it is how a learner marks a picture unlike all the labelled ones."""
_LEAST_THRESHOLD = 0.5
_COMMON_ANSWER = 8
"""An answer has an accuracy of its own once it was given this often, pulled as strongly towards the usual one."""
_RISE = 1e-3

Floats = NDArray[np.float64]


class Marked(NamedTuple):
    """An answer whose fate is known."""

    raw: float | None
    answered_by: str
    answer: str | None
    right: bool
    """Wholly."""


def is_wholly_right(merit: float) -> bool:
    return math.isclose(merit, 1)


def fit_acceptance(marked: Sequence[Marked], wanted: float | None) -> Acceptance:
    """The lowest threshold that is likely enough to hold, or one that accepts nothing."""
    acceptance = _calibrated(marked)
    if wanted is None:
        return acceptance
    levels, taken, hits = _tallies(_confidences(acceptance, marked), [one.right for one in marked])
    holds = (_chance(levels, taken, _smoothed(taken, hits), wanted) >= ASSURANCE) & (hits >= wanted * taken)
    return acceptance.model_copy(update={"wanted": wanted, "threshold": float(levels[holds].min(initial=1))})


def chances_of_acceptance(marked: Sequence[Marked], wanted: float) -> Floats:
    """For each answer, that a threshold which takes it in would hold. A race ranks on this, as it has no cliffs."""
    confidences = _confidences(_calibrated(marked), marked)
    levels, taken, hits = _tallies(confidences, [one.right for one in marked])
    return np.maximum.accumulate(_chance(levels, taken, hits, wanted))[np.searchsorted(levels, confidences)]


def trade_off(acceptance: Acceptance, marked: Sequence[Marked]) -> list[tuple[float, float]]:
    """The share accepted and its accuracy at each threshold, surest first."""
    _, taken, hits = _tallies(_confidences(acceptance, marked), [one.right for one in marked])
    return [(count / len(marked), hit / count) for count, hit in zip(taken.tolist(), hits.tolist(), strict=True)][::-1]


def at_least(right: Sequence[bool], units: Sequence[str]) -> float:
    """Clopper and Pearson's one-sided bound on an accuracy, from as many items as the units are worth."""
    if not any(right):
        return 0
    worth, accuracy = effective_units(Counter(units).values()), sum(right) / len(right)
    return float(betaincinv(worth * accuracy, worth * (1 - accuracy) + 1, CLAIM_RISK))


def items_needed(wanted: float, units: Sequence[str] = ()) -> int:
    """How many accepted items, all right, show that accuracy, if they are grouped as these are."""
    a_unit = len(units) / effective_units(Counter(units).values()) if units else 1
    return math.ceil(math.ceil(math.log(CLAIM_RISK) / math.log(wanted)) * a_unit)


def _calibrated(marked: Sequence[Marked]) -> Acceptance:
    answered = [one for one in marked if one.answer is not None]
    sure = [one for one in answered if one.raw is not None]
    silent = [one for one in answered if one.raw is None]
    usual = (sum(one.right for one in silent) + 1) / (len(silent) + 2) if silent else 0
    given, hits = Counter(str(one.answer) for one in silent), Counter(one.answer for one in silent if one.right)
    return Acceptance(
        curves={
            source: _curve([one for one in sure if one.answered_by == source])
            for source in sorted({one.answered_by for one in sure})
        },
        by_answer={
            answer: (hits[answer] + _COMMON_ANSWER * usual) / (times + _COMMON_ANSWER)
            for answer, times in sorted(given.items())
            if times >= _COMMON_ANSWER
        },
        usual=usual,
    )


def _curve(marked: Sequence[Marked]) -> Curve:
    """Centred isotonic regression, which rises all the way, so that a threshold can fall between any two answers."""
    raw, right = np.array([one.raw for one in marked], dtype=float), np.array([one.right for one in marked])
    # A strategy whose confidences are all small has its own idea of "near zero".
    floor = min(UNFAMILIAR, float(np.median(raw)) / 4)
    if not (familiar := raw > floor).any():
        return ((0, 0),)
    raw, right = raw[familiar], right[familiar]
    levels, level_of, counts = np.unique(raw.round(6), return_inverse=True, return_counts=True)
    fitted = scipy.optimize.isotonic_regression(np.bincount(level_of, right) / counts, weights=counts)
    starts = fitted.blocks[:-1]
    centres = np.add.reduceat(levels * counts, starts) / fitted.weights
    # Half a miss and half a hit keep a short run of right answers from passing for certainty.
    rates = (fitted.x[starts] * fitted.weights + 0.5) / (fitted.weights + 1)
    rates = scipy.optimize.isotonic_regression(rates, weights=fitted.weights).x
    knots = np.unique([min(max(levels[0], 2 * floor), centres[0]), *centres, 1])
    rising = np.interp(knots, centres, rates) * (1 - _RISE * (1 - knots))
    return ((floor, 0), *((x, y) for x, y in zip(knots.tolist(), rising.tolist(), strict=True) if x > floor))


def _confidences(acceptance: Acceptance, marked: Sequence[Marked]) -> list[float]:
    return [acceptance.judge(one.raw, one.answered_by, one.answer).confidence for one in marked]


def _tallies(confidences: Sequence[float], right: Sequence[bool]) -> tuple[Floats, Floats, Floats]:
    """Each distinct confidence, lowest first, with how many answers are at least that sure and how many are right."""
    levels, level_of, counts = np.unique(confidences, return_inverse=True, return_counts=True)
    return levels, _from_the_top(counts), _from_the_top(np.bincount(level_of, right, len(levels)))


def _smoothed(taken: Floats, hits: Floats) -> Floats:
    """The hits if the odds of a miss are a power of the rank. Where a few misses fell would sway the threshold."""
    counts, rights = -np.diff(taken, append=0), -np.diff(hits, append=0)
    ranks = np.log((taken - counts / 2) / taken.max(initial=1))

    def misfit(line: Floats) -> float:
        odds = line[0] + line[1] * ranks
        return float(counts @ np.logaddexp(0, odds) - rights @ odds + line @ line / 40)

    level, slope = scipy.optimize.minimize(misfit, np.zeros(2)).x
    return _from_the_top(counts * expit(level + slope * ranks))


def _chance(levels: Floats, taken: Floats, hits: Floats, wanted: float) -> Floats:
    """That the accuracy at each threshold reaches the wanted one, under Jeffreys' prior."""
    return np.asarray((1 - betainc(hits + 0.5, taken - hits + 0.5, wanted)) * (levels >= _LEAST_THRESHOLD))


def _from_the_top(values: NDArray[np.number]) -> Floats:
    return np.asarray(values[::-1].cumsum()[::-1], dtype=float)
