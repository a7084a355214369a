"""What a race makes of the results so far. It is worked out once, and replaced when there is news."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from strategy_search.selection.ability import Posterior, fit
from strategy_search.selection.items import Items
from strategy_search.selection.prior import Prior
from strategy_search.selection.ranking import Z95, bars, rank, standings, wilson
from strategy_search.selection.scoreboard import BASELINE_ROW, FIRST_LAYER, Flags, Floats, Scoreboard
from strategy_search.selection.selector import Bar, Standing

CAUTION = 1.1
"""Widens the intervals, since the fit treats the spreads of ability and difficulty as known."""
SAME_MERIT = 0.002
TWIN_ITEMS = 12
"""A candidate ties with one that has not beaten it once on this many shared items."""
BASELINE_TWIN_ITEMS = 4
"""The same for the baseline at the end, when it has been tried where the leader did best."""
FLAWLESS = 0.98
PROMISING_RUN = 12
CONVINCING_RUN = 20, 40
"""Forty flawless items end the search, or all the ranking items if there are at least twenty."""
MOSTLY_CODE = 0.75
LITTLE_TO_GAIN, GOOD_ENOUGH = 0.95, 0.8
"""The merits at which a leader that code answers ends the rounds: in any case, and if it is far ahead."""
FAR_AHEAD = 0.15
MISSES_TO_MEND = 6
"""A candidate that pays has had its chance once it has met this many of the leading code's misses."""


class Belief:
    def __init__(self, board: Scoreboard, items: Items, max_item_usd: float | None) -> None:
        self._board, self._ranked, self._max_item_usd = board, items.ranked, max_item_usd
        self.counted: Flags = board.scored & items.counts[:, None] & ~board.repeats()

    @cached_property
    def posterior(self) -> Posterior:
        board = self._board
        prior = Prior.beforehand(board.parents(), board.real.stop, board.draft is not None)
        return fit(np.where(self.counted & ~board.dropped()[:, None, None], board.merit, np.nan), prior)

    @cached_property
    def merit(self) -> Floats:
        return self._merit()

    @cached_property
    def barred(self) -> list[Bar]:
        return bars(self._board, self._max_item_usd, lambda: self.posterior)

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

    def standings(self) -> list[Standing]:
        estimates = self.merit, self._merit(-self._margin), self._merit(self._margin)
        return standings(self._board, self.counted, self.order(self._board.is_closed), self.barred, *estimates)

    def leaves_little(self) -> bool:
        """Whether the leader is so good that no further round is worth its price."""
        if _is_flawless(self._board.merit[self.leader, self._board.real]) and not any(self.short_of_convincing()):
            return True
        enough = GOOD_ENOUGH if self.is_far_ahead() else LITTLE_TO_GAIN
        return self._code_leads() and bool(self.merit[self.leader] >= enough)

    def is_promising(self) -> bool:
        merits = self._board.merit[self.leader]
        return _is_flawless(merits, PROMISING_RUN) or _is_flawless(merits[self._board.real], PROMISING_RUN)

    def short_of_convincing(self) -> list[int]:
        """For each reasoner, how many more ranking items the leader needs."""
        done = (self._board.scored[self.leader, self._board.real] & self._ranked).sum(axis=1)
        return list(np.maximum(np.clip(self._ranked.sum(), *CONVINCING_RUN) - done, 0).tolist())

    def is_above_baseline(self) -> bool:
        """Whether code leads, and is plainly better than the baseline."""
        baseline = self._board.merit[BASELINE_ROW][self._board.scored[BASELINE_ROW]]
        if not (len(baseline) and self._code_leads()):
            return False
        return bool(self.merit[self.leader] > wilson(baseline.mean(), np.array(len(baseline)))[1])

    def is_far_ahead(self) -> bool:
        """Whether it also looks far better than all that has paid so far."""
        board = self._board
        paying = (board.code_shares() < MOSTLY_CODE) & (board.episodes() > 0) & ~board.dropped()
        return self.is_above_baseline() and bool(self.merit[self.leader] - self.merit[paying].max() >= FAR_AHEAD)

    def outrun(self) -> Flags:
        """Where code plainly leads, those that cannot reach it, and those that mend none of its misses."""
        if not self.is_above_baseline():
            return np.zeros(len(self.merit), dtype=bool)
        scores = self._board.merit[:, self._board.real]
        met = (~np.isnan(scores) & (scores[self.leader] < 0.5)).sum(axis=(1, 2))
        is_no_help = (met >= MISSES_TO_MEND) & ~(scores > scores[self.leader]).any(axis=(1, 2))
        outrun: Flags = is_no_help | (self._merit(self._margin) < self.merit[self.leader])
        outrun[self.leader] = False
        return outrun

    @cached_property
    def _margin(self) -> Floats:
        targets = self.posterior.targets()
        return np.asarray(CAUTION * Z95 * np.sqrt(((targets @ self.posterior.covariance) * targets).sum(axis=1)))

    def _code_leads(self) -> bool:
        is_code = self._board.code_shares() >= MOSTLY_CODE
        return bool(is_code.any() and is_code[self.leader] and self.counted[self.leader].sum() >= CONVINCING_RUN[0])

    def _merit(self, shift: Floats | float = 0) -> Floats:
        expected = self.posterior.expected(shift)[:, self._board.real].mean(axis=1)
        return np.asarray(expected @ self._ranked / max(self._ranked.sum(), 1))


def _is_flawless(merits: Floats, fewest: int = 1) -> bool:
    """Whether they are right on essentially everything, traces included."""
    scores = merits[~np.isnan(merits)]
    return bool(len(scores) >= fewest and scores.mean() >= FLAWLESS)
