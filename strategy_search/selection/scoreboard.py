"""What a selector has heard so far, as tables of candidates by items."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE, Candidate, Trial
from strategy_search.selection.selector import Result, Schedule

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Cell = tuple[int, int]
"""A candidate's row and an item's column."""

BASELINE_ROW = 0
CRASHES_TO_DROP = 3


class Scoreboard:
    def __init__(self, schedule: Schedule) -> None:
        self.items = [*schedule.dev, *schedule.train]
        self.columns = {item: column for column, item in enumerate(self.items)}
        self.candidates: list[Candidate] = []
        self.rows: dict[str, int] = {}
        self.merit: Floats = np.empty((0, len(self.items)))
        """NaN where the episode has not run, or has errored."""
        self.cost: Floats = self.merit.copy()
        self.heard: Flags = self.merit.astype(bool)
        self.crashed: Flags = self.merit.astype(bool)
        self._dollars = math.inf if schedule.dollars is None else schedule.dollars
        self.enter([Candidate(strategy=Strategy(name=BASELINE), origin="baseline")])

    def enter(self, candidates: Sequence[Candidate]) -> list[int]:
        """The rows of those that are new."""
        first = len(self.candidates)
        for candidate in candidates:
            if candidate.name not in self.rows:
                self.rows[candidate.name] = len(self.candidates)
                self.candidates.append(candidate)
        blank = np.zeros((len(self.candidates) - first, len(self.items)), dtype=bool)
        self.merit = np.vstack([self.merit, blank + np.nan])
        self.cost = np.vstack([self.cost, blank])
        self.heard = np.vstack([self.heard, blank])
        self.crashed = np.vstack([self.crashed, blank])
        return list(range(first, len(self.candidates)))

    def record(self, results: Mapping[Trial, Result]) -> None:
        for trial, result in results.items():
            cell = self.cell(trial)
            if not self.heard[cell]:
                self.heard[cell] = True
                self.cost[cell] = result.cost_usd
                if result.merit is not None:
                    self.merit[cell] = result.merit
                    self.crashed[cell] = result.opening_crashed

    def cell(self, trial: Trial) -> Cell:
        return self.rows[trial.candidate], self.columns[trial.item]

    def trials(self, cells: Iterable[Cell]) -> list[Trial]:
        return [Trial(self.candidates[row].name, self.items[column]) for row, column in cells]

    @property
    def scored(self) -> Flags:
        return ~np.isnan(self.merit)

    def dropped(self) -> Flags:
        """Candidates whose opening crashes as a rule, not just on an odd item."""
        crashes = self.crashed.sum(axis=1)
        dropped: Flags = (crashes >= CRASHES_TO_DROP) & (crashes > self.scored.sum(axis=1) / 2)
        dropped[BASELINE_ROW] = False
        return dropped

    def mean_costs(self) -> Floats:
        scored = self.scored
        return np.asarray((self.cost * scored).sum(axis=1) / np.maximum(scored.sum(axis=1), 1))

    def prices(self) -> Floats:
        """What a candidate's next episode will likely cost. The average candidate counts as one of its episodes."""
        means, episodes = self.mean_costs(), self.scored.sum(axis=1)
        average = means.sum() / max(np.count_nonzero(episodes), 1)
        return np.asarray((means * episodes + average) / (episodes + 1))

    def dollars_left(self) -> float:
        return max(self._dollars - float(self.cost.sum()), 0)

    def affordable(self, cells: Iterable[Cell], dollars: float = math.inf) -> list[Cell]:
        """As many of the cells, in order, as these dollars will likely buy. Finished ones are free.

        The search's own limit must hold in a bad case too, so there an episode counts as its candidate's dearest so
        far (anyone's, for a newcomer), and as more while that rests on few episodes. One dear episode is kept spare.
        """
        left = self._spendable()
        if left == math.inf:
            return list(cells)
        episodes, prices = self.scored.sum(axis=1), self.prices()
        dearest = np.maximum(self.cost.max(axis=1, initial=0), prices)
        ceilings = np.where(episodes, dearest, dearest.max()) * (1 + 1 / np.maximum(episodes, 1))
        bought = []
        for cell in cells:
            price, ceiling = (0, 0) if self.heard[cell] else (prices[cell[0]], ceilings[cell[0]])
            if price <= dollars and ceiling <= left:
                dollars, left = dollars - price, left - ceiling
                bought.append(cell)
        return bought

    def affords(self, newcomers: int) -> bool:
        return bool(2 * newcomers * self.cost.max(initial=0) <= self._spendable())

    def _spendable(self) -> float:
        return max(self.dollars_left() - float(self.cost.max(initial=0)), 0)
