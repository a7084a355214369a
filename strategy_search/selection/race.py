"""A third of the fixed schedule's episodes, each spent where it best decides the winner.

Newcomers get a few items each. After that a wave goes to whoever may still be the best, from any round, on the items
and in the layer that tell most about them. Nobody is out for good, unless their opening crashes.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from strategy_search.kernel.trial import Candidate, Trial, Wave
from strategy_search.selection.belief import Belief
from strategy_search.selection.paper import full_episodes
from strategy_search.selection.purse import Purse, drafts_an_episode
from strategy_search.selection.scoreboard import BASELINE_ROW, FIRST_LAYER, Cell, Flags, Floats, Indices, Scoreboard
from strategy_search.selection.selector import Result, Schedule, Standing
from strategy_search.selection.worth import contest, information, most_telling

FEWEST_PER_CANDIDATE = 10
"""On small splits a third would be too few episodes to notice a good candidate."""
MORE_WITH_DRAFTS, MORE_IN_BATCHES = 1.07, 1.17
"""Cheaper episodes buy back some of what is lost by screening with drafts, or by looking at the results less often."""
MOST_FOR_TRACES = 0.14
WAVES_A_ROUND = 4
"""As many as the fixed schedule waits for its dev episodes at 64 in flight. What a round leaves goes to the final."""
MOST_FINAL_WAVES, FINAL_BATCHES = 8, 3
SMALLEST_WAVE = 4
FEWEST_TRACES = 2
TRIES_A_SCORE = 5
"""A candidate is left alone once it takes more episodes than this to get one that does not error."""
DRAFT_OPENER_SHARE = 0.15
"""Drafts may mislead, so an opener of drafts is short, and leaves the rest of its share to the follow-up."""
LEAST_AGREEMENT = 0.5
"""Newcomers start on drafts while these agree this well with real pictures, or else tell more for their price."""
SETTLED = 0.005
"""The expected regret, in logits, that is not worth another wave: about a tenth of a point."""
FLAWLESS = 0.98
PROMISING_RUN = 12
CONVINCING_RUN = 20, 40
"""Forty flawless items end the search, or all the ranking items if there are at least twenty."""


@dataclass(frozen=True)
class Tactics:
    """The settings that were tuned in simulation. The benchmark also runs a race with the refinements turned off."""

    opener_share: float = 0.33
    follow_up_share: float = 0.35
    """Shares of the search's episodes and dollars, over all rounds. The final waves get what is left."""
    reach: tuple[float, float] = 0.6, 0.2
    """The share of the doubt that further episodes are expected to settle, in the first half and at the very end."""
    leap_chance: float = 0.05
    """That a candidate is a leap from the rest, before it has run."""
    counts_traces: bool = True


class Race:
    def __init__(self, schedule: Schedule, tactics: Tactics | None = None) -> None:
        self._schedule, self._tactics = schedule, tactics or Tactics()
        self._board = Scoreboard(schedule)
        self._planned = _planned_episodes(schedule)
        self._purse = Purse(self._board, schedule, self._planned)

        # Racing starts on dev and traces come from the far end of train, so the two seldom want the same item.
        shuffle = np.random.default_rng(abs(schedule.seed)).permutation
        dev, train = shuffle(len(schedule.dev)), len(schedule.dev) + shuffle(len(schedule.train))
        self._racing_order: Indices = np.concatenate([dev, train])
        self._tracing_order: list[int] = train[::-1].tolist()
        self._ranked: Flags = np.ones(len(self._board.items), dtype=bool)
        self._counts: Flags = self._ranked[None].copy()

        self._round = 0
        self._newcomers: list[int] = []
        self._opening: tuple[list[int], Indices] = [], self._racing_order
        self._step = 0
        self._waves_left = FINAL_BATCHES + 1 if schedule.batch else WAVES_A_ROUND * schedule.rounds
        self._closed = False
        self._reconsider()

    def planned_episodes(self) -> int:
        return self._planned

    def trace_wave(self) -> list[Trial]:
        """The leader on train items that no proposer has read, enough of them to expect both failures and successes.

        Every item offered leaves the ranking, read or not: the reader picks by outcome, so what it leaves over would
        be a biased sample.
        """
        board, fresh = self._board, self._fresh()
        if self._schedule.batch and fresh:
            # The follow-up has run them, and a new leader is not worth hours of waiting.
            ready = (self._traces_of(row) for row in self._belief.order() if board.scored[row, FIRST_LAYER, fresh[0]])
            if len(cells := [cell for cell in next(ready, []) if board.heard[cell]]) >= FEWEST_TRACES:
                return board.trials(cells)
        return board.trials(self._traces_of(self._belief.leader))

    def mark_read(self, items: Collection[str]) -> None:
        self._retire([self._board.columns[item] for item in items], for_all=True)

    def ahead(self) -> list[Trial]:
        return [] if self._schedule.batch else self._board.trials(self._baseline_opener())

    def enter(self, candidates: Sequence[Candidate]) -> None:
        self._opening = self._plan_opening()
        self._newcomers = self._board.enter(candidates)
        self._counts = np.vstack([self._counts, *[self._ranked] * len(self._newcomers)])
        self._round, self._step = self._round + 1, 0
        self._reconsider()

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
        purse, cells = self._purse, self._check_leader()
        # One small wave is kept back, for a leader that comes to the front at the very end.
        if (waves := self._final_waves_left()) > 0:
            weights = purse.weights()
            smallest = SMALLEST_WAVE * weights[self._belief.leader, FIRST_LAYER]
            spare = purse.episodes_left() - smallest
            episodes = min(max(math.ceil(spare / waves), smallest), spare) - sum(weights[cell[:2]] for cell in cells)
            dollars = max(purse.dollars_left() / waves, SMALLEST_WAVE * purse.prices().max())
            cells += self._most_telling(episodes, dollars)
        return self._board.trials(purse.affordable(dict.fromkeys(cells)))

    def begin(self, wave: Wave) -> None:
        if wave.kind == "traces":
            self._retire([self._board.columns[trial.item] for trial in wave.trials], not self._tactics.counts_traces)
        elif wave.kind == "round":
            self._step = wave.step + 1
            self._waves_left = self._waves_left if self._schedule.batch else max(self._waves_left - 1, 2)
        elif wave.kind == "final":
            self._waves_left = self._final_waves_left()

    def close(self) -> None:
        self._closed = True

    def affords(self, newcomers: int) -> bool:
        return self._purse.affords(newcomers)

    def observe(self, results: Mapping[Trial, Result]) -> None:
        self._board.record(results)
        self._reconsider()

    def exhausted(self) -> bool:
        leader, board = self._belief.leader, self._board
        done = (board.scored[leader, board.real] & self._ranked).sum(axis=1).min()
        return self._is_flawless(board.merit[leader, board.real]) and bool(done >= self._convincing_run())

    def agreement(self) -> dict[str, float]:
        with_first = self._belief.fit.prior.correlations[FIRST_LAYER].tolist()
        return dict(zip(self._board.conditions[1:], with_first[1:], strict=True))

    def standings(self) -> list[Standing]:
        return self._belief.standings(is_final=self._closed)

    def _reconsider(self) -> None:
        self._belief = Belief(self._board, self._ranked, self._counts, self._schedule.max_item_usd)

    def _retire(self, columns: list[int], for_all: bool) -> None:
        """A whole wave of traces still counts for the candidates that were written before it was read."""
        if columns := [column for column in columns if self._ranked[column]]:
            self._ranked[columns] = False
            self._counts[:, columns] = not for_all
            self._reconsider()

    def _fresh(self) -> list[int]:
        return [item for item in self._tracing_order if self._ranked[item]]

    def _traces_of(self, row: int) -> list[Cell]:
        """With real pictures, which are what the proposer has to improve on. Other reasoners get half of the items."""
        board, purse, merit = self._board, self._purse, self._belief.merit[row]
        strong = merit >= 0.5
        rarer = min(merit, 1 - merit) if self._round else 1 / 4
        most = max(int(self._a_round(MOST_FOR_TRACES) / purse.weights()[row, FIRST_LAYER]), FEWEST_TRACES)
        wanted = min(round(2 / min(max(rarer, 1 / 6), 1 / 3)), most)

        offered = [item for item in self._tracing_order if not self._ranked[item]]
        finished = [item for item in offered if board.scored[row, FIRST_LAYER, item]]
        untried = [item for item in offered if not board.heard[row, FIRST_LAYER, item]]
        # A strong leader is short of failures, so it starts on what its forerunners failed; a weak one the reverse.
        ease = np.nansum(board.merit[:, FIRST_LAYER] - 0.5, axis=0).tolist()
        untried.sort(key=ease.__getitem__, reverse=not strong)
        items = (self._fresh() + untried)[:wanted]
        cells = [(row, FIRST_LAYER, item) for item in items]
        cells += [(row, layer, item) for item in items[: wanted // 2] for layer in range(1, board.real.stop)]
        dollars = max(self._dollars_a_round(MOST_FOR_TRACES), FEWEST_TRACES * purse.prices()[row, FIRST_LAYER])
        if len(cells := purse.affordable(cells, dollars)) >= wanted:
            finished = [item for item in finished if (board.merit[row, FIRST_LAYER, item] < 0.5) == strong]
        return cells + [(row, FIRST_LAYER, item) for item in finished]

    def _screening_layers(self) -> list[int]:
        """Drafts, for as long as they tell more for their price than real pictures do."""
        board = self._board
        if board.draft is not None:
            agreement = self._belief.fit.prior.draft_agreement
            worth = agreement**2 * drafts_an_episode(self._schedule.draft_price)
            if worth > 1 or agreement > LEAST_AGREEMENT:
                return [board.draft, *range(1, board.real.stop)]
        return list(range(board.real.stop))

    def _plan_opening(self) -> tuple[list[int], Indices]:
        """The layers in which newcomers start, and the items in the order of what they tell of a typical candidate."""
        layers = self._screening_layers()
        told = information(self._belief.fit)[:, layers[0]].mean(axis=0)
        return layers, self._racing_order[np.argsort(-told[self._racing_order], kind="stable")]

    def _baseline_opener(self) -> list[Cell]:
        if self._board.heard[BASELINE_ROW][:, self._ranked].any():
            return []
        layers = self._screening_layers()
        items = self._racing_order[: min(self._opener_size(), len(self._schedule.dev))].tolist()
        share = self._tactics.opener_share / max(self._schedule.candidates, 1)
        dollars = max(self._dollars_a_round(share), self._purse.prices()[BASELINE_ROW, layers].sum())
        return self._purse.affordable([(BASELINE_ROW, layer, item) for item in items for layer in layers], dollars)

    def _price_check(self) -> list[Cell]:
        """One item each for the first candidates under a budget: they may cost many times what the baseline does."""
        if self._round > 1 or self._schedule.dollars is None or not self._board.cost.any():
            return []
        return self._opener(most_items=1)

    def _opener(self, most_items: float = math.inf) -> list[Cell]:
        """All newcomers on the same few items: as many as the round's share buys, and at least one."""
        newcomers, purse, share = self._newcomers, self._purse, self._opener_share(self._opening[0])
        cells = self._baseline_opener()
        if newcomers:
            layers, items = self._opening
            size = min(round(self._a_round(share) / purse.weights()[newcomers][:, layers].sum()), most_items)
            if price := purse.prices()[newcomers][:, layers].sum():
                size = min(size, self._dollars_a_round(share) / price)
            done = self._board.heard[newcomers[0]].any(axis=0)
            items = items[(self._ranked & ~done)[items]][: max(int(max(size, 1)) - done.sum(), 0)].tolist()
            cells += [self._as_news(row, layer, item) for item in items for layer in layers for row in newcomers]
        return purse.affordable(cells)

    def _as_news(self, row: int, layer: int, item: int) -> Cell:
        never_draws = layer == self._board.draft and self._board.scored[row].any() and not self._board.drew[row].any()
        return row, FIRST_LAYER if never_draws else layer, item

    def _passed_over(self) -> list[Cell]:
        """Candidates that a smaller budget never reached."""
        if not (rows := np.flatnonzero(~self._board.heard.any(axis=(1, 2))).tolist()):
            return []
        items, layers = self._rankable()[: self._opener_size()], self._screening_layers()
        return self._purse.affordable([(row, layer, item) for item in items for layer in layers for row in rows])

    def _follow_up(self) -> list[Cell]:
        tactics, is_last = self._tactics, self._round >= self._schedule.rounds
        share = tactics.follow_up_share + tactics.opener_share - self._opener_share(self._opening[0])
        cells = self._most_telling(self._a_round(share), self._dollars_a_round(share))
        if self._schedule.batch and not is_last and self._fresh():
            cells += [cell for cell in self._traces_of(self._belief.leader) if self._ranked[cell[2]]]
        return self._purse.affordable(dict.fromkeys(cells))

    def _check_flawless(self) -> list[Cell]:
        """Give a leader that has yet to fail enough items to end the search, which saves the remaining rounds."""
        board, leader = self._board, self._belief.leader
        merits = board.merit[leader]
        promising = self._is_flawless(merits, PROMISING_RUN) or self._is_flawless(merits[board.real], PROMISING_RUN)
        if not promising or self._round >= self._schedule.rounds:
            return []
        cells = []
        for layer in range(board.real.stop):
            wanted = max(self._convincing_run() - (board.scored[leader, layer] & self._ranked).sum(), 0)
            items = [item for item in self._rankable() if not board.heard[leader, layer, item]]
            cells += [(leader, layer, item) for item in items[:wanted]]
        return self._purse.affordable(cells, self._dollars_a_round(1))

    def _check_leader(self) -> list[Cell]:
        """It needs real pictures. Then the baseline is tried where it did best, until beaten once or shown to tie."""
        board, leader = self._board, self._belief.leader
        if leader == BASELINE_ROW:
            return []
        if (wanted := SMALLEST_WAVE - (board.heard[leader, FIRST_LAYER] & self._ranked).sum()) > 0 and board.draft:
            items = [item for item in self._rankable() if not board.heard[leader, FIRST_LAYER, item]]
            return [(leader, FIRST_LAYER, item) for item in items[:wanted]]
        merits = board.merit[leader, board.real]
        if ((merits > board.merit[BASELINE_ROW, board.real]) & self._ranked).any():
            return []
        untried = self._ranked & board.scored[leader, board.real] & ~board.heard[BASELINE_ROW, board.real]
        places = sorted(np.argwhere(untried).tolist(), key=lambda place: -merits[*place])
        return [(BASELINE_ROW, layer, item) for layer, item in places[:SMALLEST_WAVE]]

    def _most_telling(self, episodes: float, dollars: float) -> list[Cell]:
        """The episodes that take most off the expected regret; most a dollar, if the dollars would not buy those."""
        board, purse, fitted, tactics = self._board, self._purse, self._belief.fit, self._tactics
        episodes, dollars = min(episodes, purse.episodes_left()), min(dollars, purse.dollars_left())
        left = purse.episodes_left() / max(self._planned, 1)
        reach = float(np.interp(left, [0, 0.5], tactics.reach[::-1]))
        stakes, regret = contest(fitted, self._belief.running(), reach, tactics.leap_chance)
        if regret < SETTLED * reach or episodes < 1 or not board.items:
            return []
        items, informations = self._by_information(int(episodes))
        layers = len(board.conditions)

        def best(prices: Floats, allowance: float) -> list[Cell]:
            cells: list[Cell] = []
            for row, place in most_telling(fitted, stakes, informations, prices.ravel()):
                if (allowance := allowance - weights.flat[row]) < 0:
                    break
                cells.append((*divmod(row, layers), int(items[row, place])))
            return cells

        weights = purse.weights()
        cells = best(weights, episodes)
        if dollars < math.inf:
            prices = purse.prices()
            if sum(prices[cell[:2]] for cell in cells) > dollars:
                cells = best(np.maximum(prices, prices.max() / 100), episodes)
        return purse.affordable(cells, dollars)

    def _by_information(self, most: int) -> tuple[Indices, Floats]:
        """Each ability's items, most telling first, and what each would tell: nothing if it cannot be run."""
        board = self._board
        told = (information(self._belief.fit) * (self._ranked & board.open_cells()))[..., self._racing_order]
        told[board.dropped()] = 0
        places = np.argsort(-told, axis=2, kind="stable")[..., :most]
        told = np.take_along_axis(told, places, axis=2)
        # What keeps erroring never gets surer, and would otherwise draw all the episodes.
        patience = 3 * self._opener_size() + TRIES_A_SCORE * board.scored.sum(axis=2) - board.heard.sum(axis=2)
        told[np.arange(told.shape[2]) >= patience[..., None]] = 0
        return self._racing_order[places].reshape(-1, told.shape[2]), told.reshape(-1, told.shape[2])

    def _rankable(self) -> list[int]:
        return list(self._racing_order[self._ranked[self._racing_order]].tolist())

    def _is_flawless(self, merits: Floats, fewest: int = 1) -> bool:
        """Whether they are right on essentially everything, traces included."""
        scores = merits[~np.isnan(merits)]
        return bool(len(scores) >= fewest and scores.mean() >= FLAWLESS)

    def _convincing_run(self) -> int:
        return min(max(int(self._ranked.sum()), CONVINCING_RUN[0]), CONVINCING_RUN[1])

    def _final_waves_left(self) -> int:
        return min(self._waves_left - 1, MOST_FINAL_WAVES)

    def _opener_share(self, layers: list[int]) -> float:
        return DRAFT_OPENER_SHARE if layers == [self._board.draft] else self._tactics.opener_share

    def _opener_size(self) -> int:
        entrants = max(self._schedule.candidates, 1) * self._schedule.reasoners
        return max(self._a_round(self._tactics.opener_share) // entrants, 1)

    def _a_round(self, share: float) -> int:
        return int(self._planned * share / max(self._schedule.rounds, 1))

    def _dollars_a_round(self, share: float) -> float:
        if self._schedule.dollars is None:
            return math.inf
        return self._schedule.dollars * share / max(self._schedule.rounds, 1)


def _planned_episodes(schedule: Schedule) -> int:
    """Reasoners tell of each other and share their pictures, so each further one adds less than the one before."""
    full = full_episodes(replace(schedule, reasoners=1))
    usual = max(full // 3, min(full, FEWEST_PER_CANDIDATE * (schedule.rounds * schedule.candidates + 1)))
    more = MORE_WITH_DRAFTS ** (schedule.draft_price is not None) * MORE_IN_BATCHES**schedule.batch
    return int(usual * schedule.effort * more * math.sqrt(schedule.reasoners))
