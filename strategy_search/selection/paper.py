"""The fixed schedule: everyone on all of dev, the baseline and each round's best on all of train."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from strategy_search.selection.ability import fit
from strategy_search.selection.ledger import BASELINE, Cell, Floats, Ledger
from strategy_search.selection.ranking import rank, standings, wilson
from strategy_search.selection.selector import Entrant, Result, Schedule, Standing, Trial


def full_episodes(schedule: Schedule) -> int:
    """What the fixed schedule takes on these splits, whatever the effort."""
    return (schedule.rounds * schedule.candidates + 1) * len(schedule.dev) + (schedule.rounds + 1) * len(schedule.train)


class Paper:
    def __init__(self, schedule: Schedule, baseline: Entrant) -> None:
        def shortened(split: Sequence[str]) -> Sequence[str]:
            return split[: max(int(len(split) * schedule.effort), 1)]

        self._schedule = replace(schedule, train=shortened(schedule.train), dev=shortened(schedule.dev))
        self._ledger = Ledger(self._schedule, baseline)
        self._dev = np.arange(len(self._ledger.items)) < len(self._schedule.dev)
        self._newest = [BASELINE]

    def planned_episodes(self) -> int:
        return full_episodes(self._schedule)

    def trace_wave(self) -> list[Trial]:
        dropped = self._ledger.dropped()
        order = list(self._order(self._merit()))
        best = next((row for row in order if row in self._newest and not dropped[row]), order[0])
        return self._ledger.trials(
            self._ledger.affordable((best, item) for item in np.flatnonzero(~self._dev).tolist())
        )

    def mark_read(self, items: Collection[str]) -> None:
        """Train never counts towards a rank here."""

    def ahead(self) -> list[Trial]:
        share = self._ledger.dollars_left() / (self._schedule.rounds * self._schedule.candidates + 1)
        return self._ledger.trials(self._ledger.affordable(self._missing([BASELINE]), share))

    def enter(self, entrants: Sequence[Entrant]) -> None:
        self._newest = self._ledger.enter(entrants)

    def next_wave(self) -> list[Trial]:
        ledger = self._ledger
        started = [ledger.cell(trial) for trial in self.ahead()]
        return ledger.trials(ledger.affordable(dict.fromkeys(started + self._missing(range(len(ledger.entrants))))))

    def final_wave(self) -> list[Trial]:
        ledger = self._ledger
        return self.next_wave() or [trial for trial in self.trace_wave() if not ledger.heard[ledger.cell(trial)]]

    def observe(self, results: Mapping[Trial, Result]) -> None:
        self._ledger.record(results)

    def exhausted(self) -> bool:
        return False

    def standings(self) -> list[Standing]:
        merit = self._merit()
        interval = wilson(merit, self._ledger.scored[:, self._dev].sum(axis=1))
        return standings(self._ledger, self._dev, self._order(merit), merit, *interval)

    def _missing(self, rows: Iterable[int]) -> list[Cell]:
        """Dev episodes yet to run. Item by item, so that a wave which the money cuts short has still tried everyone."""
        wanted = np.zeros_like(self._ledger.heard)
        wanted[list(rows)] = self._dev
        items, candidates = np.nonzero((wanted & ~self._ledger.heard).T)
        return list(zip(candidates.tolist(), items.tolist(), strict=True))

    def _merit(self) -> Floats:
        """The mean on dev. A missing score is predicted, since leaving out a hard item would flatter a candidate."""
        merit = self._ledger.merit[:, self._dev]
        merit = merit[:, ~np.isnan(merit).all(axis=0)]
        if np.isnan(merit).any():
            merit = np.where(np.isnan(merit), fit(merit).expected(), merit)
        return np.asarray(merit.sum(axis=1) / max(merit.shape[1], 1))

    def _order(self, merit: Floats) -> Iterator[int]:
        return rank(self._ledger, self._dev, merit, lambda best: merit > merit[best] - 1e-9)
