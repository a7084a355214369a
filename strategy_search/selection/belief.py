"""What a race makes of the results so far. It is worked out once, and replaced when there is news."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from strategy_search.selection.ability import Fit, fit
from strategy_search.selection.items import Items
from strategy_search.selection.prior import Prior
from strategy_search.selection.ranking import Z95, bars, rank, standings
from strategy_search.selection.scoreboard import BASELINE_ROW, FIRST_LAYER, Flags, Floats, Scoreboard
from strategy_search.selection.selector import Bar, Standing

CAUTION = 1.1
"""Widens the intervals, since the fit treats the spreads of ability and difficulty as known."""
SAME_MERIT = 0.002
TWIN_ITEMS = 12
"""A candidate ties with one that has not beaten it once on this many shared items."""
BASELINE_TWIN_ITEMS = 4
"""The same for the baseline at the end, when it has been tried where the leader did best."""


class Belief:
    def __init__(self, board: Scoreboard, items: Items, max_item_usd: float | None) -> None:
        self._board, self._ranked, self._max_item_usd = board, items.ranked, max_item_usd
        self.counted: Flags = board.scored & items.counts[:, None] & ~board.repeats()

    @cached_property
    def fit(self) -> Fit:
        board = self._board
        prior = Prior.beforehand(board.parents(), board.real.stop, board.draft is not None)
        return fit(np.where(self.counted & ~board.dropped()[:, None, None], board.merit, np.nan), prior)

    @cached_property
    def merit(self) -> Floats:
        return self._merit()

    @cached_property
    def barred(self) -> list[Bar]:
        return bars(self._board, self._max_item_usd, lambda: self.fit)

    @cached_property
    def leader(self) -> int:
        return next(self.order())

    def running(self) -> Flags:
        """Those that may yet win. One dear episode among a few does not rule a candidate out."""
        board = self._board
        running: Flags = ~board.dropped() & (np.array(self.barred) != "harm")
        if self._max_item_usd is not None:
            costs, counts = board.cost * board.scored, board.scored.sum(axis=2)
            usual = (costs.sum(axis=2) - costs.max(axis=2, initial=0)) / np.maximum(counts - 1, 1)
            usual = usual[:, [FIRST_LAYER, board.draft or FIRST_LAYER]].max(axis=1)
            running &= usual <= self._max_item_usd * (1 + 1e-9)
        running[self.leader] = True
        return running

    def order(self, is_final: bool = False) -> Iterator[int]:
        board, merit = self._board, self.merit
        scores = board.merit[:, board.real][..., self._ranked].reshape(len(merit), -1)
        enough = np.full(len(merit), min(max(self._ranked.sum() // 2, 1), TWIN_ITEMS) * board.real.stop)
        if is_final:
            enough[BASELINE_ROW] = min(enough[BASELINE_ROW], BASELINE_TWIN_ITEMS)

        def ties_with(best: int) -> Flags:
            # Estimates of two candidates that behave alike drift apart on the items that only one of them has run.
            lead = scores[best] - scores
            twins = ((lead <= 0).sum(axis=1) >= enough) & ~(lead > 0).any(axis=1)
            return np.asarray(twins | (merit > merit[best] - SAME_MERIT))

        return rank(board, self.counted, merit, self.barred, ties_with)

    def standings(self, is_final: bool) -> list[Standing]:
        targets = self.fit.targets()
        margin = CAUTION * Z95 * np.sqrt(((targets @ self.fit.covariance) * targets).sum(axis=1))
        estimates = self.merit, self._merit(-margin), self._merit(margin)
        return standings(self._board, self.counted, self.order(is_final), self.barred, *estimates)

    def _merit(self, shift: Floats | float = 0) -> Floats:
        expected = self.fit.expected(shift)[:, self._board.real].mean(axis=1)
        return np.asarray(expected @ self._ranked / max(self._ranked.sum(), 1))
