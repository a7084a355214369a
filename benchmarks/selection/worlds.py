"""Simulated tasks and proposers, in which every candidate's true accuracy is known.

The chance of success is logistic(ability - difficulty + interaction). A seed fixes the items, the proposals and the
luck of every episode, so all methods meet the same world.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from strategy_search.kernel.trial import DRAFT, REAL, on_reasoner
from strategy_search.selection.scoreboard import Floats

DIFFICULTY_SD, INTERACTION_SD = 1.6, 0.7
KINDS = 4
"""Items come in this many equally common kinds, which only specialists tell apart."""

DRAFT_HANDICAP = 0.3
"""How much worse the average candidate does with draft pictures, in logits."""
TEST_ITEMS = 200
SECOND = on_reasoner(1)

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
    second: "SecondReasoner | None" = None


@dataclass(frozen=True)
class SecondReasoner:
    """It sees a correlated version of each talent. But the first reasoner's best candidate is a trap, and harms it."""

    agreement: float
    trap: tuple[float, float]
    """The least ability of that candidate with the first reasoner, and its ability with the second."""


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
    "transfer": Setting("A trap", normal(0, 0.6), second=SecondReasoner(0.3, trap=(1.5, -0.8))),
    "lure": Setting("A trap with the best mean gain", normal(0, 0.6), second=SecondReasoner(0.3, trap=(3, -0.8))),
}


class World:
    """Candidates are numbered as they are proposed, and the baseline is 0. Items are dev, then train, then test.

    Under drafts or a second reasoner an item is as hard as ever. The talents, and how an item suits a candidate, are
    correlated with the real ones, and the luck is new.
    """

    def __init__(self, setting: Setting, seed: int, draft_agreement: float | None = None, proposals: int = 20) -> None:
        self.setting, self.seed, self.proposals = setting, seed, proposals
        self.dev = range(setting.dev)
        self.train = range(setting.dev, setting.dev + setting.train)
        self.test = range(self.train.stop, self.train.stop + TEST_ITEMS)

        rng = np.random.default_rng(seed)
        talents = setting.talents(rng, proposals) + np.zeros(KINDS)
        blocks = _items(rng, proposals, self.train.stop + 50), _items(rng, proposals, TEST_ITEMS - 50)
        self._kinds, difficulty, suiting, luck = map(np.hstack, zip(*blocks, strict=True))
        # An episode succeeds when the ability clears its hurdle, so running it again gives the same result.
        self._talents, self._hurdles = {REAL: talents}, {REAL: difficulty - suiting + luck}

        def add(condition: str, agreement: float, handicap: float = 0) -> None:
            fresh, mean = setting.talents(rng, proposals), setting.talents(np.random.default_rng(0), 1000).mean()
            rest = np.sqrt(1 - agreement**2)
            self._talents[condition] = mean + agreement * (talents - mean) + rest * (fresh - mean)
            suits = agreement * suiting + rest * rng.normal(0, INTERACTION_SD, suiting.shape)
            self._hurdles[condition] = difficulty - suits + rng.logistic(size=suiting.shape) + handicap

        if second := setting.second:
            add(SECOND, second.agreement)
            best = talents[:, 0].argmax()
            talents[best], self._talents[SECOND][best] = max(talents[best, 0], second.trap[0]), second.trap[1]
        if draft_agreement is not None:
            add(DRAFT, draft_agreement, DRAFT_HANDICAP)
        self._abilities = {condition: [np.full(KINDS, float(setting.baseline))] for condition in self._talents}
        self.scores = {condition: [self._scores(condition)] for condition in self._talents}
        """By condition, candidate and item."""

    def propose(self, parent: int) -> int:
        number = len(self.scores[REAL])
        for condition, abilities in self._abilities.items():
            abilities.append(self._talents[condition][number - 1] + self.setting.inherits * abilities[parent])
            self.scores[condition].append(self._scores(condition))
        return number

    def accuracies(self, condition: str = REAL) -> Floats:
        """Over all the items that the task could ever hold."""
        logits = np.array(self._abilities[condition])[..., None] + np.hypot(DIFFICULTY_SD, INTERACTION_SD) * _NODES
        return np.asarray((expit(logits) @ _WEIGHTS).mean(axis=1) / _WEIGHTS.sum())

    def _scores(self, condition: str) -> list[float]:
        """Of the newest candidate."""
        abilities = self._abilities[condition]
        return list((abilities[-1][self._kinds] > self._hurdles[condition][len(abilities) - 1]).astype(float).tolist())


def _items(rng: Generator, proposals: int, count: int) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
    """Their kinds and difficulties, how each suits each candidate, and each episode's luck."""
    kinds, difficulty = rng.integers(KINDS, size=count), rng.normal(0, DIFFICULTY_SD, count)
    return (
        kinds,
        difficulty,
        rng.normal(0, INTERACTION_SD, (proposals + 1, count)),
        rng.logistic(size=(proposals + 1, count)),
    )
