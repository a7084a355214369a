"""One ability a candidate and one difficulty an item, which makes candidates comparable across different items.

The expected merit is logistic(ability - difficulty), as in a Rasch model. Both have normal priors, and the posterior is
approximated by a normal. How far candidates differ, and how far items do, is learnt from the results.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from strategy_search.selection.scoreboard import Floats

FIELD_SD = 2.0
"""The prior doubt about the ability that the candidates have in common."""
ABILITY_SDS = np.geomspace(0.15, 2.4, 7)
DIFFICULTY_SDS = np.geomspace(0.5, 5, 7)
"""The standard deviations that are weighed. Those in the middle are the likeliest beforehand."""
PRIOR_LOG_ODDS = -(np.linspace(-1.5, 1.5, 7) ** 2)
TAILS = 5
"""Degrees of freedom. With a normal prior, duds would drag the estimate of one excellent candidate down."""
LEAST_NOISE = 0.1
LEARNING_STEPS = 1, 2


@dataclass(frozen=True)
class Fit:
    ability: Floats
    covariance: Floats
    difficulty: Floats
    difficulty_precision: Floats
    noise: float
    """A merit's variance as a share of a right-or-wrong score's. Graded merits say more, so theirs is under 1."""

    def expected(self, shift: Floats | float = 0) -> Floats:
        """Each candidate's expected merit on each item, were its ability higher by `shift`."""
        lead = (self.ability + shift)[:, None] - self.difficulty
        return np.asarray(expit(lead * _slope(self.difficulty_precision)))


def fit(merit: Floats) -> Fit:
    """Fit a table of candidates by items, with NaN where there is no score."""
    candidates, items = merit.shape
    rows, columns = np.nonzero(~np.isnan(merit))
    seen = merit[rows, columns]
    gradedness = seen @ (1 - seen)
    ability, difficulty = np.zeros(candidates), np.zeros(items)
    weights = np.zeros(merit.shape)
    ability_sd, difficulty_sd, noise = 1.0, 1.6, 1.0
    precision = np.bincount(columns, minlength=items) / 6 + difficulty_sd**-2

    for step in range(30):
        slope = _slope(precision)[columns]
        chance = expit((ability[rows] - difficulty[columns]) * slope)
        misses = seen - chance
        if gradedness:
            noise = max(misses @ misses / (misses @ misses + gradedness), LEAST_NOISE)
        weights[rows, columns] = slope * chance * (1 - chance) / noise
        item_weights, item_misses = weights.sum(axis=0), np.bincount(columns, misses, items) / noise
        if step in LEARNING_STEPS:
            difficulty_sd = _likely_sd(DIFFICULTY_SDS, item_weights, item_weights * difficulty - item_misses)
        precision = item_weights + difficulty_sd**-2
        pull = -item_misses - difficulty / difficulty_sd**2

        # Newton's step with the difficulties eliminated, so that the work is linear in the items.
        coupling = weights / precision
        information = np.diag(weights.sum(axis=1)) - coupling @ weights.T
        evidence = information @ ability + np.bincount(rows, misses, candidates) / noise + coupling @ pull
        if step in LEARNING_STEPS:
            ability_sd = _spread(information, evidence)
        # Student's t as a normal whose variance widens for a candidate that is far from the rest.
        distance = (ability - ability.mean()) ** 2 + 1 / (information.diagonal() + ability_sd**-2)
        tightness = (TAILS + 1) / (TAILS * ability_sd**2 + distance)
        prior = np.diag(tightness) - np.outer(tightness, tightness) / (tightness.sum() + FIELD_SD**-2)
        covariance = np.linalg.inv(information + prior)
        change = covariance @ evidence - ability
        item_change = pull / precision + change @ coupling
        largest = max(np.abs(change).max(), np.abs(item_change).max(initial=0))
        damping = 2 / max(largest, 2)
        ability, difficulty = ability + damping * change, difficulty + damping * item_change
        if step >= 2 and largest < 0.1:
            break
    return Fit(ability, covariance, difficulty, precision, noise)


def _slope(difficulty_precision: Floats) -> Floats:
    """Doubt about a difficulty flattens the logistic curve by this factor (MacKay's approximation)."""
    return np.asarray((1 + np.pi / 8 / difficulty_precision) ** -0.5)


def _spread(information: Floats, evidence: Floats) -> float:
    """The posterior mean of how far abilities differ, with the ability that they have in common integrated out."""
    common = information.sum(axis=1)
    common_precision = common.sum() + FIELD_SD**-2
    strengths, directions = np.linalg.eigh(information - np.outer(common, common) / common_precision)
    signals = (evidence - common * evidence.sum() / common_precision) @ directions
    return _likely_sd(ABILITY_SDS, strengths, signals)


def _likely_sd(sds: Floats, strengths: Floats, signals: Floats) -> float:
    """The posterior mean spread of independent effects, each measured as signal / strength with that precision."""
    variances = sds[:, None] ** 2
    growth = 1 + variances * strengths
    log_odds = (variances * signals**2 / growth - np.log(growth)).sum(axis=1) / 2 + PRIOR_LOG_ODDS
    odds = np.exp(log_odds - log_odds.max())
    return float(odds @ sds / odds.sum())
