"""What one more episode is worth to the choice of a winner."""

import numpy as np
from scipy.special import ndtr

from strategy_search.selection.ability import Fit
from strategy_search.selection.scoreboard import Flags, Floats

COMPANY = 0.6
"""The precision that an item's difficulty is expected to gain from rivals who will run on it too."""


def information(fit: Fit) -> Floats:
    """How much each item would tell about each ability: most where the outcome is open and the difficulty known."""
    chance = fit.expected()
    weight = chance * (1 - chance) / fit.noise
    return np.asarray(1 / (1 / weight + 1 / (fit.difficulty_precision + COMPANY)))


def contest(fit: Fit, running: Flags) -> tuple[Floats, Floats, float]:
    """Each candidate's variance against the others, the stake that rides on it, and the expected regret, in logits.

    The stake is the rate at which the expected regret falls with the candidate's variance. That is proportional to
    the density of a dead heat between it and the best of the rest.
    """
    share = running / running.sum()
    with_field = fit.covariance @ share
    variance = np.maximum(np.diag(fit.covariance) - 2 * with_field + share @ with_field, 1e-6)
    mean, sd = fit.ability[running, None], np.sqrt(variance[running, None])
    levels, width = np.linspace((mean - 4 * sd).max(), (mean + 4 * sd).max(), 48, retstep=True)
    z = (levels - mean) / sd
    below = ndtr(z)
    hazard = np.exp(-(z**2) / 2) / (sd * np.sqrt(2 * np.pi) * below)
    on_top = hazard * below.prod(axis=0) * width
    stake = np.zeros(len(running))
    stake[running] = (on_top * (hazard.sum(axis=0) - hazard)).sum(axis=1)
    return variance, stake, float(on_top.sum(axis=0) @ (levels - mean.max()))


def falls_in_variance(variance: Floats, information: Floats) -> Floats:
    """What each further episode takes off a candidate's variance, when they come in the order of the columns."""
    after = 1 / (1 / variance[:, None] + information.cumsum(axis=1))
    return np.asarray(information * after**2 / (1 - information * after))
