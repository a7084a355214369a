"""A third of the fixed schedule's episodes, each spent where it best decides the winner.

Newcomers get a few items each. After that a wave goes to whoever may still be the best, from any round, on the items
that tell most about them. Nobody is out for good, unless their opening crashes.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from strategy_search.kernel.trial import Candidate, Trial, Wave
from strategy_search.selection.ability import Fit, fit
from strategy_search.selection.paper import full_episodes
from strategy_search.selection.ranking import Z95, rank, standings
from strategy_search.selection.scoreboard import BASELINE_ROW, Cell, Flags, Floats, Indices, Scoreboard
from strategy_search.selection.selector import Result, Schedule, Standing
from strategy_search.selection.worth import contest, falls_in_variance, information

FEWEST_PER_CANDIDATE = 10
"""On small splits a third would be too few episodes to notice a good candidate."""
MOST_FOR_TRACES, OPENER_SHARE, FOLLOW_UP_SHARE = 0.14, 0.3, 0.16
"""Shares of the search's episodes and dollars, over all rounds. The final waves get the rest."""
WAVES_A_ROUND = 4
"""As many as the fixed schedule waits for its dev episodes at 64 in flight. What a round leaves goes to the final."""
MOST_FINAL_WAVES = 8
SMALLEST_WAVE = 4
FEWEST_TRACES = 2
TRIES_A_SCORE = 5
"""A candidate is left alone once it takes more episodes than this to get one that does not error."""
SETTLED = 0.005
"""The expected regret, in logits, that is not worth another wave: about a tenth of a point."""
CAUTION = 1.1
"""Widens the intervals, since the fit treats the spreads of ability and difficulty as known."""
SAME_MERIT = 0.002
TWIN_ITEMS = 12
"""A candidate ties with one that has not beaten it once on this many shared items."""
FLAWLESS = 0.98
PROMISING_RUN = 12
CONVINCING_RUN = 20, 40
"""Forty flawless items end the search, or all the ranking items if there are at least twenty."""


class Race:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._board = Scoreboard(schedule)
        full = full_episodes(schedule)
        usual = max(full // 3, min(full, FEWEST_PER_CANDIDATE * (schedule.rounds * schedule.candidates + 1)))
        self._planned = int(usual * schedule.effort)

        # Racing starts on dev and traces come from the far end of train, so the two seldom want the same item.
        shuffle = np.random.default_rng(abs(schedule.seed)).permutation
        dev, train = shuffle(len(schedule.dev)), len(schedule.dev) + shuffle(len(schedule.train))
        self._racing_order: Indices = np.concatenate([dev, train])
        self._tracing_order: list[int] = train[::-1].tolist()
        self._ranked: Flags = np.ones(len(self._board.items), dtype=bool)

        self._round = 0
        self._newcomers: list[int] = []
        self._step = 0
        self._waves_left = WAVES_A_ROUND * schedule.rounds
        self._closed = False
        self._fitted: Fit | None = None

    def planned_episodes(self) -> int:
        return self._planned

    def trace_wave(self) -> list[Trial]:
        """The leader on train items that no proposer has read, enough of them to expect both failures and successes.

        Every item offered leaves the ranking, read or not: the reader picks by outcome, so what it leaves over would
        be a biased sample.
        """
        board = self._board
        merit = self._merit()
        leader = next(self._order(merit))
        strong = merit[leader] >= 0.5
        rarer = min(merit[leader], 1 - merit[leader]) if self._round else 1 / 4
        wanted = min(round(2 / np.clip(rarer, 1 / 6, 1 / 3)), max(self._a_round(MOST_FOR_TRACES), FEWEST_TRACES))

        offered = [item for item in self._tracing_order if not self._ranked[item]]
        finished = [item for item in offered if board.scored[leader, item]]
        untried = [item for item in offered if not board.heard[leader, item]]
        # A strong leader is short of failures, so it starts on what its forerunners failed; a weak one the reverse.
        untried.sort(key=lambda item: float(np.nansum(board.merit[:, item] - 0.5)), reverse=not strong)
        fresh = [item for item in self._tracing_order if self._ranked[item]]
        items = (fresh + untried)[: min(wanted, self._episodes_left())]
        dollars = max(self._dollars_a_round(MOST_FOR_TRACES), FEWEST_TRACES * board.prices()[leader])
        cells = board.affordable([(leader, item) for item in items], dollars)
        if len(cells) == wanted:
            finished = [item for item in finished if (board.merit[leader, item] < 0.5) == strong]
        return board.trials(cells + [(leader, item) for item in finished])

    def mark_read(self, items: Collection[str]) -> None:
        columns = [self._board.columns[item] for item in items]
        if self._ranked[columns].any():
            self._ranked[columns] = False
            self._fitted = None

    def ahead(self) -> list[Trial]:
        return self._board.trials(self._baseline_opener())

    def enter(self, candidates: Sequence[Candidate]) -> None:
        self._newcomers = self._board.enter(candidates)
        self._round, self._step = self._round + 1, 0
        self._fitted = None

    def round_wave(self) -> Wave | None:
        steps = [self._price_check, self._opener, self._follow_up, self._check_flawless]
        for step in range(self._step, len(steps)):
            if cells := steps[step]():
                return Wave("round", self._round, tuple(self._board.trials(cells)), step)
        cells = self._passed_over()
        return Wave("round", self._round, tuple(self._board.trials(cells)), len(steps)) if cells else None

    def final_wave(self) -> list[Trial]:
        if self.exhausted():
            return []
        cells = self._check_baseline()
        # One small wave is kept back, for a leader that comes to the front at the very end.
        if (waves := self._final_waves_left()) > 0:
            spare = self._episodes_left() - SMALLEST_WAVE
            episodes = min(max(math.ceil(spare / waves), SMALLEST_WAVE), spare)
            dollars = max(self._board.dollars_left() / waves, SMALLEST_WAVE * self._board.prices().max())
            cells += self._most_telling(episodes - len(cells), dollars)
        return self._board.trials(self._board.affordable(list(dict.fromkeys(cells))[: self._episodes_left()]))

    def begin(self, wave: Wave) -> None:
        if wave.kind == "traces":
            self.mark_read([trial.item for trial in wave.trials])
        elif wave.kind == "round":
            self._step, self._waves_left = wave.step + 1, max(self._waves_left - 1, 2)
        elif wave.kind == "final":
            self._waves_left = self._final_waves_left()

    def close(self) -> None:
        self._closed = True

    def affords(self, newcomers: int) -> bool:
        return self._board.affords(newcomers)

    def observe(self, results: Mapping[Trial, Result]) -> None:
        self._board.record(results)
        self._fitted = None

    def exhausted(self) -> bool:
        leader = next(self._order(self._merit()))
        return self._flawless_run(leader) >= self._convincing_run()

    def standings(self) -> list[Standing]:
        fitted, merit = self._fit(), self._merit()
        margin = CAUTION * Z95 * np.sqrt(np.diag(fitted.covariance))
        return standings(
            self._board, self._ranked, self._order(merit), merit, self._merit(-margin), self._merit(margin)
        )

    def _baseline_opener(self) -> list[Cell]:
        if self._board.heard[BASELINE_ROW, self._ranked].any():
            return []
        items = self._racing_order[: min(self._opener_size(), len(self._schedule.dev), self._episodes_left())]
        share = OPENER_SHARE / max(self._schedule.candidates, 1)
        dollars = max(self._dollars_a_round(share), self._board.prices()[BASELINE_ROW])
        return self._board.affordable([(BASELINE_ROW, item) for item in items.tolist()], dollars)

    def _price_check(self) -> list[Cell]:
        """One item each for the first candidates under a budget: they may cost many times what the baseline does."""
        if self._round > 1 or self._schedule.dollars is None or not self._board.cost.any():
            return []
        return self._opener(most_items=1)

    def _opener(self, most_items: float = math.inf) -> list[Cell]:
        """All newcomers on the same few items: as many as the round's share buys, and at least one."""
        board, newcomers = self._board, self._newcomers
        cells = self._baseline_opener()
        if newcomers:
            size = min(self._a_round(OPENER_SHARE) // len(newcomers), most_items)
            if price := board.prices()[newcomers].sum():
                size = min(size, self._dollars_a_round(OPENER_SHARE) / price)
            wanted = int(min(max(size, 1), self._ranked.sum())) - board.heard[newcomers[0]].sum()
            items = self._by_information()[0][newcomers[0], : max(wanted, 0)].tolist()
            cells += [(row, item) for item in items for row in newcomers]
        return board.affordable(cells[: self._episodes_left()])

    def _passed_over(self) -> list[Cell]:
        """Candidates that a smaller budget never reached."""
        rows = np.flatnonzero(~self._board.heard.any(axis=1)).tolist()
        items = self._racing_order[self._ranked[self._racing_order]][: self._opener_size()].tolist()
        return self._board.affordable([(row, item) for item in items for row in rows][: self._episodes_left()])

    def _follow_up(self) -> list[Cell]:
        return self._most_telling(self._a_round(FOLLOW_UP_SHARE), self._dollars_a_round(FOLLOW_UP_SHARE))

    def _check_flawless(self) -> list[Cell]:
        """Give a leader that has yet to fail enough items to end the search, which saves the remaining rounds."""
        leader = next(self._order(self._merit()))
        run = self._flawless_run(leader)
        if not run or self._board.scored[leader].sum() < PROMISING_RUN or self._round >= self._schedule.rounds:
            return []
        items = self._racing_order[(self._ranked & ~self._board.heard[leader])[self._racing_order]]
        wanted = min(max(self._convincing_run() - run, 0), self._episodes_left())
        return self._board.affordable([(leader, item) for item in items[:wanted].tolist()], self._dollars_a_round(1))

    def _check_baseline(self) -> list[Cell]:
        """Try the baseline where the leader did best, until it is beaten once or has shown that they tie."""
        board = self._board
        leader = next(self._order(self._merit()))
        lead = (board.merit[leader] - board.merit[BASELINE_ROW])[self._ranked]
        if leader == BASELINE_ROW or (lead > 0).any():
            return []
        items = np.flatnonzero(self._ranked & board.scored[leader] & ~board.heard[BASELINE_ROW]).tolist()
        items.sort(key=lambda item: -board.merit[leader, item])
        return [(BASELINE_ROW, item) for item in items[:SMALLEST_WAVE]]

    def _most_telling(self, episodes: int, dollars: float) -> list[Cell]:
        """The episodes that take most off the expected regret; most a dollar, if the dollars would not buy those."""
        board = self._board
        episodes = min(episodes, self._episodes_left())
        variance, stake, regret = contest(self._fit(), ~board.dropped())
        if regret < SETTLED or episodes <= 0:
            return []
        items, informations = self._by_information()
        worth = stake[:, None] * falls_in_variance(variance, informations[:, :episodes])
        # A candidate whose episodes keep erroring never gets surer, and would otherwise draw them all.
        patience = 3 * self._opener_size() + TRIES_A_SCORE * board.scored.sum(axis=1) - board.heard.sum(axis=1)
        worth[np.arange(worth.shape[1]) >= patience[:, None]] = 0

        def best(values: Floats) -> list[Cell]:
            top = np.argsort(-values, axis=None, kind="stable")[:episodes]
            rows, places = np.unravel_index(top[values.flat[top] > 0], values.shape)
            return list(zip(rows.tolist(), items[rows, places].tolist(), strict=True))

        cells, prices = best(worth), board.prices()
        if prices[[row for row, _ in cells]].sum() > min(dollars, board.dollars_left()):
            cells = best(worth / np.maximum(prices, prices.max() / 100)[:, None])
        return board.affordable(cells, dollars)

    def _by_information(self) -> tuple[Indices, Floats]:
        """Each candidate's items, most telling first, and what each would tell: nothing if it cannot be run."""
        told = (information(self._fit()) * (self._ranked & ~self._board.heard))[:, self._racing_order]
        places = np.argsort(-told, axis=1, kind="stable")
        return self._racing_order[places], np.take_along_axis(told, places, axis=1)

    def _fit(self) -> Fit:
        if self._fitted is None:
            counts = self._ranked & ~self._board.dropped()[:, None]
            self._fitted = fit(np.where(counts, self._board.merit, np.nan))
        return self._fitted

    def _merit(self, shift: Floats | float = 0) -> Floats:
        return np.asarray(self._fit().expected(shift) @ self._ranked / max(self._ranked.sum(), 1))

    def _order(self, merit: Floats) -> Iterator[int]:
        scores = self._board.merit[:, self._ranked]
        enough = np.full(len(merit), np.clip(scores.shape[1] // 2, 1, TWIN_ITEMS))
        if self._closed:
            enough[BASELINE_ROW] = min(enough[BASELINE_ROW], SMALLEST_WAVE)

        def ties_with(best: int) -> Flags:
            # Estimates of two candidates that behave alike drift apart on the items that only one of them has run.
            lead = scores[best] - scores
            twins = ((lead <= 0).sum(axis=1) >= enough) & ~(lead > 0).any(axis=1)
            return np.asarray(twins | (merit > merit[best] - SAME_MERIT))

        return rank(self._board, self._ranked, merit, ties_with)

    def _flawless_run(self, row: int) -> int:
        """How many ranking items a candidate has done, if it is right on essentially everything, traces included."""
        scored = self._board.scored[row]
        flawless = self._board.merit[row, scored].sum() >= FLAWLESS * scored.sum()
        return int((scored & self._ranked).sum()) if flawless else 0

    def _convincing_run(self) -> int:
        return int(np.clip(self._ranked.sum(), *CONVINCING_RUN))

    def _final_waves_left(self) -> int:
        return min(self._waves_left - 1, MOST_FINAL_WAVES)

    def _episodes_left(self) -> int:
        return max(self._planned - int(self._board.heard.sum()), 0)

    def _opener_size(self) -> int:
        return max(self._a_round(OPENER_SHARE) // max(self._schedule.candidates, 1), 1)

    def _a_round(self, share: float) -> int:
        return int(self._planned * share / max(self._schedule.rounds, 1))

    def _dollars_a_round(self, share: float) -> float:
        if self._schedule.dollars is None:
            return math.inf
        return self._schedule.dollars * share / max(self._schedule.rounds, 1)
