"""A third of the fixed schedule's episodes, each spent where it best decides the winner.

Newcomers get a few items each. After that a wave goes to whoever may still be the best, from any round, on the items
and in the layer that tell most about them. Nobody is out for good, unless their opening crashes.
What code answers costs nothing, so it runs first, and on every item.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from strategy_search.kernel.trial import Candidate, Trial, Wave
from strategy_search.selection import tactics
from strategy_search.selection.allowance import Allowance, drafts_an_episode
from strategy_search.selection.belief import BASELINE_TWIN_ITEMS, MOSTLY_CODE, Belief
from strategy_search.selection.cascades import best_cascade
from strategy_search.selection.items import Items
from strategy_search.selection.scoreboard import BASELINE_ROW, FIRST_LAYER, Cell, Floats, Scoreboard
from strategy_search.selection.selector import Cascade, Result, Schedule, Standing
from strategy_search.selection.worth import contest, information, most_telling

_SWEEP = -1
"""In place of a step: a sweep may come before any of them."""


class Race:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._board, self._items = Scoreboard(schedule), Items(schedule)
        self._allowance = Allowance(self._board, schedule, tactics.planned_episodes(schedule))
        self._round = self._step = 0
        self._answering: Collection[str] = ()
        self._waves_left = tactics.FINAL_BATCHES + 1 if schedule.batch else tactics.WAVES_A_ROUND * schedule.rounds
        self._reconsider()

    def planned_episodes(self) -> int:
        return self._allowance.episodes

    def trace_wave(self) -> list[Trial]:
        """The leader on train items that no proposer has read.

        By batch the follow-up has run them already, and a leader that is newer than that is not worth hours of waiting.
        """
        finished = self._finished_traces() if self._schedule.batch else []
        return self._board.trials(finished or self._traces(self._belief.leader, is_first=not self._round))

    def mark_read(self, items: Collection[str]) -> None:
        self._retire(items, still_count=False)

    def ahead(self) -> list[Trial]:
        return [] if self._schedule.batch else self._board.trials(self._baseline_opener())

    def enter(self, candidates: Sequence[Candidate], answering: Collection[str] = ()) -> None:
        layers, order = self._screening_layers(), self._items.racing_order
        told = information(self._belief.posterior)[:, layers[0]].mean(axis=0)
        self._opener_layers, self._opener_items = layers, order[np.argsort(-told[order], kind="stable")]
        self._opener_share = tactics.DRAFT_OPENER_SHARE if layers == [self._board.draft] else tactics.OPENER_SHARE
        self._newcomers, self._answering = self._enter(candidates), answering
        self._round, self._step = self._round + 1, 0

    def cascade(self) -> Cascade | None:
        return best_cascade(self._board, self._belief, self._schedule.max_item_usd)

    def enter_late(self, candidate: Candidate) -> None:
        self._enter([candidate])

    def round_wave(self) -> Wave | None:
        steps = [self._price_check, self._opener, self._follow_up, self._check_flawless]
        for step, plan in [(_SWEEP, self._sweep), *[*enumerate(steps)][self._step :], (len(steps), self._passed_over)]:
            if cells := plan():
                return Wave("round", self._round, tuple(self._board.trials(cells)), step)
        return None

    def final_wave(self) -> list[Trial]:
        if (cells := self._sweep(is_final=True)) or self.exhausted():
            return self._board.trials(cells)
        # The budget may have been raised since the last round ended.
        return self._board.trials(self._passed_over() or self._final(self._final_waves_left()))

    def begin(self, wave: Wave) -> None:
        if wave.kind == "traces":
            # All are retired, read or not: the reader picks by outcome, so what it leaves would be a biased sample.
            self._retire([trial.item for trial in wave.trials], still_count=True)
        elif wave.kind == "round" and wave.step != _SWEEP:
            self._step = wave.step + 1
            self._waves_left = self._waves_left if self._schedule.batch else max(self._waves_left - 1, 2)
        elif wave.kind == "final":
            self._waves_left = self._final_waves_left()

    def close(self) -> None:
        self._board.close()
        self._reconsider()

    def affords(self, newcomers: int) -> bool:
        return self._allowance.affords(newcomers)

    def observe(self, results: Mapping[Trial, Result]) -> None:
        self._board.record(results)
        self._reconsider()

    def exhausted(self) -> bool:
        return self._belief.leaves_little()

    def agreement(self) -> dict[str, float]:
        with_first = self._belief.posterior.prior.correlations[FIRST_LAYER].tolist()
        return dict(zip(self._board.conditions[1:], with_first[1:], strict=True))

    def standings(self) -> list[Standing]:
        return self._belief.standings()

    def _reconsider(self) -> None:
        self._belief = Belief(self._board, self._items, self._schedule.max_item_usd)

    def _enter(self, candidates: Sequence[Candidate]) -> list[int]:
        self._items.enter(len(rows := self._board.enter(candidates)))
        self._reconsider()
        return rows

    def _retire(self, items: Collection[str], still_count: bool) -> None:
        # A resume enters a cascade sooner than the search that made it did, which must not give it more items.
        counting = [still_count and candidate.origin != "cascade" for candidate in self._board.candidates]
        if self._items.retire((self._board.columns[item] for item in items), counting):
            self._reconsider()

    # The cells of each kind of wave. These change nothing.

    def _traces(self, row: int, is_first: bool = False) -> list[Cell]:
        """Enough train items to expect both failures and successes, with real pictures. Other reasoners get half."""
        board, allowance, merit = self._board, self._allowance, self._belief.merit[row]
        episodes, dollars = self._a_round(tactics.TRACES_SHARE)
        strong = merit >= 0.5
        rarer = 1 / 4 if is_first else min(merit, 1 - merit)
        most = max(int(episodes / allowance.weights()[row, FIRST_LAYER]), tactics.FEWEST_TRACES)
        wanted = min(round(2 / min(max(rarer, 1 / 6), 1 / 3)), most)

        offered = self._items.offered_traces()
        finished = [item for item in offered if board.scored[row, FIRST_LAYER, item]]
        untried = [item for item in offered if not board.heard[row, FIRST_LAYER, item]]
        # A strong leader is short of failures, so it starts on what its forerunners failed; a weak one the reverse.
        ease = np.nansum(board.merit[:, FIRST_LAYER] - 0.5, axis=0).tolist()
        untried.sort(key=ease.__getitem__, reverse=not strong)
        items = (self._items.fresh_traces() + untried)[:wanted]
        cells = [(row, FIRST_LAYER, item) for item in items]
        cells += [(row, layer, item) for item in items[: wanted // 2] for layer in range(1, board.real.stop)]
        dollars = max(dollars, tactics.FEWEST_TRACES * allowance.prices()[row, FIRST_LAYER])
        if len(cells := allowance.affordable(cells, dollars)) >= wanted:
            finished = [item for item in finished if (board.merit[row, FIRST_LAYER, item] < 0.5) == strong]
        return cells + [(row, FIRST_LAYER, item) for item in finished]

    def _finished_traces(self) -> list[Cell]:
        """Those of the best candidate that has already run the next trace items, if there are enough."""
        board, fresh = self._board, self._items.fresh_traces()
        ready = (row for row in self._belief.order() if fresh and board.scored[row, FIRST_LAYER, fresh[0]])
        cells = [cell for cell in next(map(self._traces, ready), []) if board.heard[cell]]
        return cells if len(cells) >= tactics.FEWEST_TRACES else []

    def _sweep(self, is_final: bool = False) -> list[Cell]:
        """Candidates that code answers go through every item, in growing steps in case they begin to call a model.

        Those that call one now and then do so only as the leader or a cascade. The leader that a threshold is to be
        set for does so whatever it calls.
        """
        board, by_code = self._board, self._board.code_shares()
        free: list[Cell] = []
        paid: list[Cell] = []

        def unrun(row: int, is_step: bool = False, layers: int = board.real.stop) -> list[Cell]:
            done, order = int(board.heard[row].any(axis=0).sum()), self._items.racing_order
            items = order[~board.heard[row, FIRST_LAYER, order]][: (3 * done + 8 if done else 1) if is_step else None]
            return [(row, layer, item) for item in items.tolist() for layer in range(layers)]

        for row in np.flatnonzero(~board.dropped()).tolist():
            candidate, has_run = board.candidates[row], board.heard[row].any()
            if by_code[row] == 1:
                free += unrun(row, is_step=True)
            elif candidate.origin == "cascade":
                paid += unrun(row)
            elif not has_run:
                paid += unrun(row, is_step=True) if candidate.name in self._answering else []
            elif by_code[row] >= MOSTLY_CODE and row == self._belief.leader:
                paid += unrun(row, is_step=True)
            elif is_final and self._schedule.accuracy and row == self._belief.leader:
                paid += unrun(row, layers=1)
        return free + self._allowance.affordable(paid)

    def _price_check(self) -> list[Cell]:
        """One item each for the first candidates under a budget: they may cost many times what the baseline does."""
        is_needed = self._round == 1 and self._schedule.dollars is not None and self._board.cost.any()
        return self._opener(most_items=1) if is_needed else []

    def _opener(self, most_items: float = math.inf) -> list[Cell]:
        """All newcomers on the same few items, the most telling first: what the round's share buys, or at least one."""
        board, allowance, layers, items = self._board, self._allowance, self._opener_layers, self._opener_items
        cells = self._baseline_opener()
        if newcomers := self._newcomers:
            episodes, dollars = self._a_round(self._opener_share)
            most_items = min(most_items, tactics.LONG_SHOT_ITEMS if self._belief.is_above_baseline() else math.inf)
            size = min(round(episodes / allowance.weights()[newcomers][:, layers].sum()), most_items)
            if price := allowance.prices()[newcomers][:, layers].sum():
                size = min(size, dollars / price)
            done, draws = np.asarray(board.heard.any(axis=1)), board.drawing_rates() > 0
            cells += [
                (row, FIRST_LAYER if layer == board.draft and not draws[row] else layer, item)
                for item in items[self._items.ranked[items]][: int(max(size, 1))].tolist()
                for layer in layers
                for row in newcomers
                if not done[row, item]
            ]
        return allowance.affordable(cells)

    def _baseline_opener(self) -> list[Cell]:
        if self._board.heard[BASELINE_ROW][:, self._items.ranked].any():
            return []
        layers = self._screening_layers()
        items = self._items.racing_order[: min(self._opener_size(), len(self._schedule.dev))].tolist()
        _, dollars = self._a_round(tactics.OPENER_SHARE / max(self._schedule.candidates, 1))
        dollars = max(dollars, self._allowance.prices()[BASELINE_ROW, layers].sum())
        return self._allowance.affordable([(BASELINE_ROW, layer, item) for item in items for layer in layers], dollars)

    def _follow_up(self) -> list[Cell]:
        if self._belief.is_far_ahead():
            return []
        cells = self._most_telling(*self._a_round(tactics.FOLLOW_UP_SHARE + tactics.OPENER_SHARE - self._opener_share))
        if self._schedule.batch and self._round < self._schedule.rounds:
            cells += [cell for cell in self._traces(self._belief.leader) if self._items.ranked[cell[2]]]
        return self._allowance.affordable(dict.fromkeys(cells))

    def _check_flawless(self) -> list[Cell]:
        """Give a leader that has yet to fail enough items to end the search, which saves the remaining rounds."""
        if self._round >= self._schedule.rounds or not self._belief.is_promising():
            return []
        cells = [
            (self._belief.leader, layer, item)
            for layer, short in enumerate(self._belief.short_of_convincing())
            for item in self._items.rankable(~self._board.heard[self._belief.leader, layer])[:short]
        ]
        return self._allowance.affordable(cells, self._a_round(1)[1])

    def _passed_over(self) -> list[Cell]:
        """Candidates that a smaller budget never reached."""
        if not (rows := np.flatnonzero(~self._board.heard.any(axis=(1, 2))).tolist()):
            return []
        items, layers = self._items.rankable()[: self._opener_size()], self._screening_layers()
        return self._allowance.affordable([(row, layer, item) for item in items for layer in layers for row in rows])

    def _final(self, waves: int) -> list[Cell]:
        """One small wave is kept back beyond these `waves`, for a leader that comes to the front at the very end."""
        if self._belief.is_far_ahead():
            return []
        allowance, cells = self._allowance, self._check_leader()
        if waves > 0:
            weights = allowance.weights()
            smallest = tactics.SMALLEST_WAVE * weights[self._belief.leader, FIRST_LAYER]
            spare = allowance.episodes_left() - smallest
            episodes = min(max(math.ceil(spare / waves), smallest), spare) - sum(weights[cell[:2]] for cell in cells)
            dollars = max(allowance.dollars_left() / waves, tactics.SMALLEST_WAVE * allowance.prices().max())
            cells += self._most_telling(episodes, dollars)
        return allowance.affordable(dict.fromkeys(cells))

    def _check_leader(self) -> list[Cell]:
        """It needs real pictures. Then the baseline is tried where it did best, until beaten once or shown to tie."""
        board, ranked, leader = self._board, self._items.ranked, self._belief.leader
        if leader == BASELINE_ROW:
            return []
        heard = board.heard[leader, FIRST_LAYER]
        if board.draft is not None and (wanted := tactics.SMALLEST_WAVE - (heard & ranked).sum()) > 0:
            return [(leader, FIRST_LAYER, item) for item in self._items.rankable(~heard)[:wanted]]
        merits = board.merit[leader, board.real]
        if ((merits > board.merit[BASELINE_ROW, board.real]) & ranked).any():
            return []
        untried = ranked & board.scored[leader, board.real] & ~board.heard[BASELINE_ROW, board.real]
        places = sorted(np.argwhere(untried).tolist(), key=lambda place: -merits[*place])
        return [(BASELINE_ROW, layer, item) for layer, item in places[:BASELINE_TWIN_ITEMS]]

    def _most_telling(self, episodes: float, dollars: float) -> list[Cell]:
        """The episodes that take most off the expected regret; most a dollar, if the dollars would not buy those."""
        board, allowance, posterior = self._board, self._allowance, self._belief.posterior
        episodes, dollars = min(episodes, allowance.episodes_left()), min(dollars, allowance.dollars_left())
        reach = float(np.interp(allowance.episodes_left() / max(allowance.episodes, 1), [0, 0.5], tactics.REACH))
        outrun = self._belief.outrun()
        stakes, regret = contest(posterior, self._belief.running() & ~outrun, reach)
        if regret < tactics.SETTLED * reach or episodes < 1 or not board.items:
            return []
        order, weights = self._items.racing_order, allowance.weights()
        told = (information(posterior) * (self._items.ranked & board.open_cells()))[..., order]
        told[board.dropped() | outrun] = 0

        def best(prices: Floats) -> list[Cell]:
            cells: list[Cell] = []
            left = episodes
            for row, layer, place in most_telling(posterior, stakes, told, prices):
                if (left := left - weights[row, layer]) < 0:
                    break
                cells.append((row, layer, int(order[place])))
            return cells

        cells, prices = best(weights), allowance.prices()
        if sum(prices[cell[:2]] for cell in cells) > dollars:
            cells = best(np.maximum(prices, prices.max() / 100))
        return allowance.affordable(cells, dollars)

    def _screening_layers(self) -> list[int]:
        board = self._board
        if board.draft is not None:
            agreement = self._belief.posterior.prior.draft_agreement
            worth = agreement**2 * drafts_an_episode(self._schedule.draft_price)
            if worth > 1 or agreement > tactics.LEAST_AGREEMENT:
                return [board.draft, *range(1, board.real.stop)]
        return list(range(board.real.stop))

    def _opener_size(self) -> int:
        entrants = max(self._schedule.candidates, 1) * self._schedule.reasoners
        return max(self._a_round(tactics.OPENER_SHARE)[0] // entrants, 1)

    def _a_round(self, share: float) -> tuple[int, float]:
        """That share of one round's episodes and dollars."""
        rounds = max(self._schedule.rounds, 1)
        return int(self._allowance.episodes * share / rounds), self._allowance.dollars * share / rounds

    def _final_waves_left(self) -> int:
        return min(self._waves_left - 1, tactics.FINAL_WAVES)
