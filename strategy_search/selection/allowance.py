"""What a race may still spend, in episodes and in dollars, and what the next episodes will take of each."""

import math
from collections.abc import Iterable

import numpy as np

from strategy_search.selection.scoreboard import FIRST_LAYER, Cell, Floats, Scoreboard
from strategy_search.selection.selector import Schedule

MOST_DRAFTS_AN_EPISODE = 3
"""However cheap drafts are, there must be enough real pictures to decide among the finalists."""


def drafts_an_episode(draft_price: float | None) -> float:
    """How many of a race's episodes one with a real picture counts as."""
    return 1 if draft_price is None else 1 / min(max(draft_price, 1 / MOST_DRAFTS_AN_EPISODE), 1)


class Allowance:
    def __init__(self, board: Scoreboard, schedule: Schedule, episodes: int) -> None:
        self._board, self.episodes = board, episodes
        self.dollars = math.inf if schedule.dollars is None else schedule.dollars
        self._premium = drafts_an_episode(schedule.draft_price) - 1

    def weights(self) -> Floats:
        """By candidate and layer, how many episodes the next one will likely count as."""
        board = self._board
        weights = np.ones(board.merit.shape[:2])
        if self._premium:
            weights[:, board.real] += self._premium * board.drawing_rates()[:, None]
        return weights

    def prices(self) -> Floats:
        """By candidate and layer, what the next episode will likely cost. The average candidate counts as one more."""
        board = self._board
        means, episodes, weights = board.mean_costs(), board.scored.sum(axis=2), self.weights()
        tried = np.count_nonzero(episodes - board.by_code.sum(axis=2), axis=0)
        average = np.where(tried, means.sum(axis=0) / np.maximum(tried, 1), means.sum() / max(tried.sum(), 1))
        prices = (means * episodes + average) / (episodes + 1)
        if board.draft is not None:
            from_drafts = means[:, board.draft] * weights[:, FIRST_LAYER]
            prices[:, FIRST_LAYER] = np.maximum(prices[:, FIRST_LAYER], from_drafts * (episodes[:, FIRST_LAYER] == 0))
        return np.asarray(prices)

    def episodes_left(self) -> float:
        board = self._board
        paid = int((board.heard & ~board.by_code).sum())
        return max(self.episodes - paid - self._premium * int(board.drew[:, board.real].sum()), 0)

    def dollars_left(self) -> float:
        return max(self.dollars - float(self._board.cost.sum()) + self._board.shared_usd, 0)

    def affordable(self, cells: Iterable[Cell], dollars: float = math.inf) -> list[Cell]:
        """As many of the cells, in order, as these dollars will likely buy. Finished ones are free.

        The search's own limit must hold in a bad case too, so there an episode counts as its candidate's dearest so
        far (anyone's, for a newcomer), and as more while that rests on few episodes. One dear episode is kept spare.
        """
        board, left, episodes = self._board, self._spendable(), self.episodes_left()
        weights = self.weights()
        prices = ceilings = np.zeros_like(weights)
        if left < math.inf:
            scores, prices = board.scored.sum(axis=2), self.prices()
            dearest = np.maximum(board.cost.max(axis=2, initial=0), prices)
            ceilings = np.where(scores, dearest, dearest.max()) * (1 + 1 / np.maximum(scores, 1))
        charges = np.stack([weights, prices, ceilings], axis=2).tolist()
        bought = []
        for cell in cells:
            weight, price, ceiling = (0, 0, 0) if board.heard[cell] else charges[cell[0]][cell[1]]
            if weight <= episodes and price <= dollars and ceiling <= left:
                episodes, dollars, left = episodes - weight, dollars - price, left - ceiling
                bought.append(cell)
        return bought

    def affords(self, newcomers: int) -> bool:
        return bool(2 * newcomers * self._board.cost.max(initial=0) <= self._spendable())

    def _spendable(self) -> float:
        return max(self.dollars_left() - float(self._board.cost.max(initial=0)), 0)
