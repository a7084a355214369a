"""Run every method on the same seeds of a world, and put each winner to the held-out test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.selection.rivals import run_gepa, wilcoxon
from benchmarks.selection.search import Outcome, search
from benchmarks.selection.worlds import SETTINGS, World
from strategy_search.selection.scoreboard import Floats
from strategy_search.selection.verdict import compare

Method = Callable[[World], Outcome]

METHODS: dict[str, Method] = {
    "paper": partial(search, kind="paper"),
    "race": partial(search, kind="race"),
    "WilcoxonPruner": wilcoxon,
    "GEPA": run_gepa,
}
REDUCED: dict[str, Method] = {
    "paper, a third": partial(search, kind="paper", effort=1 / 3),
    "race, a quarter": partial(search, kind="race", effort=0.751),
    "race, a fifth": partial(search, kind="race", effort=0.601),
}
LOGISTIC = "narrow", "medium", "wide"
"""The worlds in which the reduced efforts run too."""


@dataclass(frozen=True)
class Runs:
    """One value a seed. NaN where a method has no such figure."""

    regret: Floats
    """In points of accuracy."""
    gain: Floats
    """The winner's true lead over the baseline, in points."""
    episodes: Floats
    slots: Floats
    better: Floats
    """1 where the held-out verdict was "better"."""
    covered: Floats
    """1 where the winner's interval in the standings held its true accuracy."""


def measure(world: str, seeds: range) -> dict[str, Runs]:
    methods = METHODS | REDUCED if world in LOGISTIC else METHODS
    return {
        name: Runs(*np.array([_run(method, World(SETTINGS[world], seed)) for seed in seeds], dtype=float).T)
        for name, method in methods.items()
    }


def _run(method: Method, world: World) -> list[float | None]:
    outcome = method(world)
    accuracies = world.accuracies()
    accuracy, standing = accuracies[outcome.winner], outcome.standing
    baseline, winner = ([world.scores[row][item] for item in world.test] for row in (0, outcome.winner))
    verdict = compare(baseline, winner, list(map(str, world.test)), higher_is_better=True).verdict
    covered = standing.low <= accuracy <= standing.high if standing else None
    regret, gain = 100 * (accuracies.max() - accuracy), 100 * (accuracy - accuracies[0])
    return [regret, gain, outcome.episodes, outcome.slots, verdict == "better", covered]
