"""One ability a candidate and layer, and one difficulty an item, which makes candidates comparable across items.

The expected merit is logistic(ability - difficulty), as in a Rasch model. The posterior is approximated by a normal.
How far items differ is learnt from the results, and so is the abilities' prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from strategy_search.selection.prior import Prior
from strategy_search.selection.scoreboard import Floats

DIFFICULTY_SDS = np.geomspace(0.5, 5, 7)
DIFFICULTY_LOG_ODDS = -(np.linspace(-1.5, 1.5, 7) ** 2)
"""The standard deviations that are weighed. Those in the middle are the likeliest beforehand."""
TAILS = 5
"""Degrees of freedom. With a normal prior, duds would drag the estimate of one excellent candidate down."""
LEAST_NOISE = 0.1
LEARNING_STEP = 1


@dataclass(frozen=True)
class Posterior:
    ability: Floats
    """By candidate and layer."""
    covariance: Floats
    """Of the flattened abilities."""
    difficulty: Floats
    difficulty_precision: Floats
    noise: float
    """A merit's variance as a share of a right-or-wrong score's. Graded merits say more, so theirs is under 1."""
    prior: Prior
    information: Floats
    """The precision that the episodes alone give the flattened abilities."""
    pull: Floats
    """The slope of their log likelihood at the fitted abilities."""

    def expected(self, shift: Floats | float = 0) -> Floats:
        """Each candidate's expected merit in each layer on each item, were its abilities higher by `shift`."""
        lead = (self.ability.T + shift).T[..., None] - self.difficulty
        return np.asarray(0.5 + 0.5 * np.tanh(lead * (_slope(self.difficulty_precision) / 2)))

    def targets(self) -> Floats:
        """The matrix that takes the flattened abilities to each candidate's mean over the reasoners."""
        candidates, layers = self.ability.shape
        shares = (np.arange(layers) < self.prior.reasoners) / self.prior.reasoners
        return (np.eye(candidates)[..., None] * shares).reshape(candidates, -1)


def fit(merit: Floats, prior: Prior) -> Posterior:
    """Fit a table of candidates by layers by items, with NaN where there is no score."""
    candidates, layers, items = merit.shape
    table = merit.reshape(candidates * layers, items)
    rows, columns = np.nonzero(~np.isnan(table))
    seen = table[rows, columns]
    gradedness = seen @ (1 - seen)
    ability, difficulty = np.zeros(len(table)), np.zeros(items)
    weights, identity = np.zeros(table.shape), np.eye(len(table))
    difficulty_sd, noise, stretches = 1.6, 1.0, np.ones(candidates)
    precision = np.bincount(columns, minlength=items) / 6 + difficulty_sd**-2

    for step in range(30):
        slope = _slope(precision)[columns]
        chance = expit((ability[rows] - difficulty[columns]) * slope)
        misses = seen - chance
        if gradedness:
            noise = max(misses @ misses / (misses @ misses + gradedness), LEAST_NOISE)
        weights[rows, columns] = slope * chance * (1 - chance) / noise
        item_weights, item_misses = weights.sum(axis=0), np.bincount(columns, misses, items) / noise
        if step in (LEARNING_STEP, LEARNING_STEP + 1):
            difficulty_sd = _likely_sd(item_weights, item_weights * difficulty - item_misses)
        precision = item_weights + difficulty_sd**-2
        item_pull = -item_misses - difficulty / difficulty_sd**2

        # Newton's step with the difficulties eliminated, so that the work is linear in the items.
        coupling = weights / precision
        information = np.diag(weights.sum(axis=1)) - coupling @ weights.T
        evidence = information @ ability + np.bincount(rows, misses, len(table)) / noise + coupling @ item_pull
        if step == LEARNING_STEP:
            prior = prior.learnt(information, evidence)
        before = prior.covariance(stretches)
        growth = identity + information @ before
        pull = np.linalg.solve(growth, evidence)
        change = before @ pull - ability
        item_change = item_pull / precision + change @ coupling
        largest = max(np.abs(change).max(), np.abs(item_change).max(initial=0))
        damping = 2 / max(largest, 2)
        ability, difficulty = ability + damping * change, difficulty + damping * item_change
        if step > LEARNING_STEP and largest < 0.1:
            break
        if step >= LEARNING_STEP:
            stretches = _stretches(prior, stretches, information, pull)
    covariance = np.linalg.solve(growth.T, before)
    return Posterior(ability.reshape(-1, layers), covariance, difficulty, precision, noise, prior, information, pull)


def _stretches(prior: Prior, stretches: Floats, information: Floats, pull: Floats) -> Floats:
    """Student's t as a normal whose variance widens for a candidate that has taken a long step."""
    variances = stretches * prior.spread**2
    pulls = prior.descent.T @ pull.reshape(len(stretches), -1)
    lengths = variances * ((pulls @ prior.correlations) * pulls).sum(axis=1)
    doubts = 1 / (1 + variances * information.diagonal().reshape(len(stretches), -1).sum(axis=1))
    return np.asarray((TAILS + stretches * (lengths + doubts)) / (TAILS + 1))


def _slope(difficulty_precision: Floats) -> Floats:
    """Doubt about a difficulty flattens the logistic curve by this factor (MacKay's approximation)."""
    return np.asarray((1 + np.pi / 8 / difficulty_precision) ** -0.5)


def _likely_sd(strengths: Floats, signals: Floats) -> float:
    """The posterior mean spread of the difficulties, each measured as signal / strength with that precision."""
    variances = DIFFICULTY_SDS[:, None] ** 2
    growth = 1 + variances * strengths
    log_odds = (variances * signals**2 / growth - np.log(growth)).sum(axis=1) / 2 + DIFFICULTY_LOG_ODDS
    odds = np.exp(log_odds - log_odds.max())
    return float(odds @ DIFFICULTY_SDS / odds.sum())
