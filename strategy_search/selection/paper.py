"""The fixed schedule: everyone on all of dev, the baseline and each round's best on all of train."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from strategy_search.kernel.trial import Candidate, Trial, Wave
from strategy_search.selection.ability import Posterior, fit
from strategy_search.selection.prior import Prior
from strategy_search.selection.ranking import bars, rank, standings, wilson
from strategy_search.selection.scoreboard import BASELINE_ROW, FIRST_LAYER, Floats, Scoreboard
from strategy_search.selection.selector import Bar, Result, Schedule, Standing


def full_episodes(schedule: Schedule) -> int:
    """What the fixed schedule takes on these splits, whatever the effort."""
    on_dev = (schedule.rounds * schedule.candidates + 1) * len(schedule.dev)
    return schedule.reasoners * on_dev + (schedule.rounds + 1) * len(schedule.train)


class Paper:
    def __init__(self, schedule: Schedule) -> None:
        def shortened(split: Sequence[str]) -> Sequence[str]:
            return split[: max(int(len(split) * schedule.effort), 1)]

        self._schedule = replace(schedule, train=shortened(schedule.train), dev=shortened(schedule.dev))
        # The board holds every item, since an earlier and larger budget may have run those that are now left out.
        self._board = Scoreboard(replace(schedule, draft_price=None))
        self._dev = np.isin(self._board.items, self._schedule.dev)
        self._train = [self._board.columns[item] for item in self._schedule.train]
        self._round, self._newest = 0, [BASELINE_ROW]

    def planned_episodes(self) -> int:
        return full_episodes(self._schedule)

    def trace_wave(self) -> list[Trial]:
        dropped, barred = self._board.dropped(), self._barred()
        order = list(self._order(self._merit(), barred))
        best = next((row for row in order if row in self._newest and not (dropped[row] or barred[row])), order[0])
        return self._board.trials((best, FIRST_LAYER, item) for item in self._train)

    def mark_read(self, items: Collection[str]) -> None:
        """Train never counts towards a rank here."""

    def ahead(self) -> list[Trial]:
        return self._missing([BASELINE_ROW])

    def enter(self, candidates: Sequence[Candidate], answering: Collection[str] = ()) -> None:
        self._round, self._newest = self._round + 1, self._board.enter(candidates)

    def round_wave(self) -> Wave | None:
        return Wave("round", self._round, trials) if (trials := tuple(self._on_dev())) else None

    def final_wave(self) -> list[Trial]:
        board = self._board
        return self._on_dev() or [trial for trial in self.trace_wave() if not board.heard[board.cell(trial)]]

    def begin(self, wave: Wave) -> None:
        """The schedule follows from the results alone."""

    def cascade(self) -> None:
        """The paper has none."""

    def enter_late(self, candidate: Candidate) -> None:
        self._board.enter([candidate])

    def close(self) -> None:
        self._board.close()

    def affords(self, newcomers: int) -> bool:
        """Its `effort` was fitted to the budget beforehand."""
        return True

    def observe(self, results: Mapping[Trial, Result]) -> None:
        self._board.record(results)

    def exhausted(self) -> bool:
        return False

    def agreement(self) -> dict[str, float]:
        return {condition: self._fit().prior.reasoner_agreement for condition in self._board.conditions[1:]}

    def standings(self) -> list[Standing]:
        merit, barred, counted = self._merit(), self._barred(), self._board.scored & self._dev
        interval = wilson(merit, counted.any(axis=1).sum(axis=1))
        return standings(self._board, counted, self._order(merit, barred), barred, merit, *interval)

    def _on_dev(self) -> list[Trial]:
        return list(dict.fromkeys([*self.ahead(), *self._missing(range(len(self._board.candidates)))]))

    def _missing(self, rows: Iterable[int]) -> list[Trial]:
        """Dev episodes yet to run. Item by item, so that a wave which the money cuts short has still tried everyone."""
        wanted = np.zeros_like(self._board.heard)
        wanted[list(rows)] = self._dev
        places = np.argwhere((wanted & ~self._board.heard).T).tolist()
        return self._board.trials((row, layer, item) for item, layer, row in places)

    def _on_tried_dev(self) -> Floats:
        return self._board.merit[..., self._dev & self._board.scored.any(axis=(0, 1))]

    def _fit(self) -> Posterior:
        strangers = [None] * len(self._board.candidates)
        return fit(self._on_tried_dev(), Prior.beforehand(strangers, self._schedule.reasoners))

    def _merit(self) -> Floats:
        """The mean on dev. A missing score is predicted, since leaving out a hard item would flatter a candidate."""
        merit = self._on_tried_dev()
        if np.isnan(merit).any():
            merit = np.where(np.isnan(merit), self._fit().expected(), merit)
        return np.asarray(merit.mean(axis=1).sum(axis=1) / max(merit.shape[2], 1))

    def _barred(self) -> list[Bar]:
        return bars(self._board, self._schedule.max_item_usd, self._fit)

    def _order(self, merit: Floats, barred: list[Bar]) -> Iterator[int]:
        return rank(self._board, self._board.scored & self._dev, merit, barred, lambda best: merit > merit[best] - 1e-9)
