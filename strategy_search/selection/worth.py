"""What one more episode is worth to the choice of a winner."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, ndtr

from strategy_search.selection.ability import Posterior
from strategy_search.selection.scoreboard import BASELINE_ROW, Flags, Floats

COMPANY = 0.6
"""The precision that an item's difficulty is expected to gain from rivals who will run on it too."""
LEAP_CHANCE, LEAP_SD = 0.05, 1.2
"""That a candidate is a leap from the rest, before it has run, and about how many logits that is."""
HARM_WEIGHT = 4
"""How much more it matters whether the winner harms a reasoner than whether it is the best, logit for logit."""
_LEVELS = np.linspace(0, 1, 48)


def information(fit: Posterior) -> Floats:
    """How much each item would tell about each ability: most where the outcome is open and the difficulty known."""
    chance = fit.expected()
    weight = chance * (1 - chance) / fit.noise
    return np.asarray(weight / (1 + weight / (fit.difficulty_precision + COMPANY)))


def contest(fit: Posterior, running: Flags, reach: float) -> tuple[Floats, float]:
    """The stakes, which are how fast the expected regret falls with each entry of the covariance, and that regret.

    What rides on a pair of candidates is proportional to the density of a dead heat between them for first place.
    `reach` is the share of the doubt that the remaining episodes can hope to settle.
    """
    targets = fit.targets()[running]
    leads = targets - targets.mean(axis=0)
    mean = leads @ fit.ability.ravel()
    variance = np.maximum(((leads @ fit.covariance) * leads).sum(axis=1), 1e-6)
    sd = np.sqrt(variance * reach)
    low, high = (mean - 4 * sd).max(), (mean + 4 * sd).max()
    levels, width = low + (high - low) * _LEVELS, (high - low) * _LEVELS[1]
    z = (levels - mean[:, None]) / sd[:, None]
    below = ndtr(z)
    hazard = _normal(z) / (sd[:, None] * below)
    on_top = hazard * below.prod(axis=0) * width
    heats = on_top @ hazard.T
    stakes = targets.T @ (np.diag(heats.sum(axis=1)) - heats) @ targets
    best = float(on_top.sum(axis=0) @ levels)
    rates, upside = _leaps(fit, running, leads, best)
    stakes += (leads.T * rates / variance**2) @ leads
    if fit.prior.reasoners > 1:
        gains, z, sd = _gains(fit)
        rates = HARM_WEIGHT * on_top.sum(axis=1)[:, None] * (_normal(z) / sd)[running]
        gains = gains[running].reshape(rates.size, -1)
        stakes += (gains.T * rates.ravel()) @ gains
    return stakes, best - float(mean.max()) + upside


def chance_of_harm(fit: Posterior) -> Floats:
    """For each candidate, the chance that it is below the baseline with the reasoner that it suits least."""
    return np.asarray(ndtr(-_gains(fit)[1].min(axis=1)))


def most_telling(fit: Posterior, stakes: Floats, told: Floats, prices: Floats) -> Iterator[tuple[int, int, int]]:
    """Places in `told`, a table of what episodes would tell, by worth for the price. Each counts on those before it."""
    covariance, table = fit.covariance.copy(), told.reshape(prices.size, -1).copy()
    variances = covariance.diagonal()
    rates = ((covariance @ stakes) * covariance).sum(axis=1)
    best, prices = table.max(axis=1), prices.ravel()
    while True:
        gains = best / (1 + best * variances)
        worth = rates * gains / prices
        if worth[row := int(worth.argmax())] <= 0:
            return
        place = int(table[row].argmax())
        yield row // told.shape[1], row % told.shape[1], place
        table[row, place] = 0
        best[row] = table[row].max()
        moved = covariance[row] * gains[row] ** 0.5
        staked = stakes @ moved
        rates += moved * (moved * (moved @ staked) - 2 * (covariance @ staked))
        covariance -= moved[:, None] * moved


def _leaps(fit: Posterior, running: Flags, leads: Floats, best: float) -> tuple[Floats, float]:
    """A normal posterior soon forgets that a candidate with few episodes may be far better than all the others.

    This gives the worth of a unit of information in finding that out, and the regret that such leaps add.
    """
    jumps = np.repeat(fit.prior.descent, fit.ability.shape[1], axis=0)[:, running]
    felt = fit.information @ jumps
    unexplained = jumps - fit.covariance @ felt
    doubt = 1 / ((felt * unexplained).sum(axis=0) + LEAP_SD**-2)
    size = doubt * (fit.pull @ jumps)
    odds = np.log(LEAP_CHANCE / (1 - LEAP_CHANCE)) + np.log(doubt / LEAP_SD**2) / 2 + size**2 / doubt / 2
    own = (leads * unexplained.T).sum(axis=1)
    mean, sd = leads @ fit.ability.ravel(), np.maximum(np.abs(own) * np.sqrt(doubt), 1e-6)
    z = (mean + own * size - best) / sd
    upside = expit(odds) * sd * (z * ndtr(z) + _normal(z))
    return upside * (best - mean + sd) ** 2, float(upside.sum())


def _gains(fit: Posterior) -> tuple[Floats, Floats, Floats]:
    """By candidate and reasoner: the contrast with the baseline, its estimate in standard errors, and that error."""
    abilities = np.eye(fit.ability.size).reshape(*fit.ability.shape, -1)[:, : fit.prior.reasoners]
    gains = abilities - abilities[BASELINE_ROW]
    sd = np.sqrt(np.maximum(((gains @ fit.covariance) * gains).sum(axis=2), 1e-6))
    return gains, gains @ fit.ability.ravel() / sd, sd


def _normal(z: Floats) -> Floats:
    return np.asarray(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
