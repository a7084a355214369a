"""Simulated tasks and proposers, in which every candidate's true accuracy is known.

The chance of success is logistic(ability - difficulty + interaction). A seed fixes the items, the proposals and the
luck of every episode, so all methods meet the same world.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from strategy_search.selection.scoreboard import Floats

DIFFICULTY_SD, INTERACTION_SD = 1.6, 0.7
KINDS = 4
"""Items come in this many equally common kinds, which only specialists tell apart."""

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


@dataclass(frozen=True)
class Setting:
    title: str
    talents: Callable[[Generator, int], Floats]
    """The proposals' abilities: a column, or one column for each kind of item."""
    inherits: bool = False
    """Whether a talent is added to the parent's ability."""
    baseline: float = 0
    train: int = 50
    dev: int = 50


def normal(mean: float, sd: float) -> Callable[[Generator, int], Floats]:
    return lambda rng, count: rng.normal(mean, sd, (count, 1))


def specialists(rng: Generator, count: int) -> Floats:
    """Each is far better than the baseline on one kind of item, and somewhat worse on the rest."""
    speciality = np.eye(KINDS)[rng.integers(KINDS, size=count)]
    return rng.normal(-0.3, 0.4, (count, 1)) + 3 * speciality


def needle(rng: Generator, count: int) -> Floats:
    talents = rng.normal(-0.2, 0.15, (count, 1))
    talents[rng.integers(count)] = 1.2
    return talents


def few_useful(rng: Generator, count: int) -> Floats:
    """Three are right 60 to 95% of the time, the rest 15 to 25%."""
    talents = rng.uniform(-2.55, -1.65, (count, 1))
    talents[rng.choice(count, 3, replace=False)] = rng.uniform(0.6, 4.2, (3, 1))
    return talents


SETTINGS = {
    "narrow": Setting("Logistic, s.d. 0.25", normal(0.25, 0.25)),
    "medium": Setting("Logistic, s.d. 0.5", normal(0.25, 0.5)),
    "wide": Setting("Logistic, s.d. 0.9", normal(0.25, 0.9)),
    "specialists": Setting("Specialists", specialists),
    "inheritance": Setting("Children inherit", normal(-0.1, 0.4), inherits=True),
    "needle": Setting("One needle among duds", needle),
    "small": Setting("Few useful, train 12, dev 24", few_useful, baseline=-2.1, train=12, dev=24),
    "no-gain": Setting("No real gain", normal(0, 0)),
}


class World:
    """Candidates are numbered as they are proposed, and the baseline is 0. Items are dev, then train, then test."""

    def __init__(self, setting: Setting, seed: int, proposals: int = 20, test: int = 50) -> None:
        rng = np.random.default_rng(seed)
        self.setting, self.seed, self.proposals = setting, seed, proposals
        self.dev = range(setting.dev)
        self.train = range(setting.dev, setting.dev + setting.train)
        self.test = range(self.train.stop, self.train.stop + test)
        shape = proposals + 1, self.test.stop
        self._talents = setting.talents(rng, proposals) + np.zeros(KINDS)
        self._kinds = rng.integers(KINDS, size=shape[1])
        # An episode succeeds when the ability clears its hurdle, so running it again gives the same result.
        self._hurdles = (
            rng.normal(0, DIFFICULTY_SD, shape[1]) - rng.normal(0, INTERACTION_SD, shape) + rng.logistic(size=shape)
        )
        self._abilities: list[Floats] = []
        self.scores: list[list[float]] = []
        self._add(np.full(KINDS, float(setting.baseline)))

    def propose(self, parent: int) -> int:
        talent = self._talents[len(self._abilities) - 1]
        return self._add(talent + self._abilities[parent] if self.setting.inherits else talent)

    def accuracies(self) -> Floats:
        """Over all the items that the task could ever hold."""
        logits = np.array(self._abilities)[..., None] + np.hypot(DIFFICULTY_SD, INTERACTION_SD) * _NODES
        return np.asarray((expit(logits) @ _WEIGHTS).mean(axis=1) / _WEIGHTS.sum())

    def _add(self, ability: Floats) -> int:
        number = len(self._abilities)
        self._abilities.append(ability)
        self.scores.append((ability[self._kinds] > self._hurdles[number]).astype(float).tolist())
        return number
