"""From estimates to standings: who is ahead, and who takes a tie."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from strategy_search.selection.scoreboard import BASELINE_ROW, Flags, Floats, Scoreboard
from strategy_search.selection.selector import Standing

Z95 = 1.96
SAME_COST = 1.05
"""Mean costs within this ratio differ by chance: the candidates ran on different items."""


def wilson(merit: Floats, episodes: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a share. It is on the wide side for graded merits, and 0 to 1 with no episodes."""
    centre = (merit * episodes + Z95**2 / 2) / (episodes + Z95**2)
    margin = Z95 * np.sqrt(episodes * merit * (1 - merit) + Z95**2 / 4) / (episodes + Z95**2)
    return np.clip(centre - margin, 0, merit), np.clip(centre + margin, merit, 1)


def rank(board: Scoreboard, ranked: Flags, merit: Floats, ties_with: Callable[[int], Flags]) -> Iterator[int]:
    """Rows, best first. Those with no score on a ranking item, and the dropped, come last."""
    costs = board.mean_costs().tolist()
    dropped = board.dropped()
    placed = board.scored[:, ranked].any(axis=1) & ~dropped
    placed[BASELINE_ROW] = True
    waiting = [row for row in np.argsort(-merit, kind="stable").tolist() if placed[row]]
    while waiting:
        ties = ties_with(waiting[0])
        tied = [row for row in waiting if ties[row]]
        cheapest = min(costs[row] for row in tied)
        cheap = [row for row in tied if costs[row] <= cheapest * SAME_COST]
        best = (
            BASELINE_ROW
            if BASELINE_ROW in tied
            else min(cheap, key=lambda row: board.candidates[row].strategy.complexity)
        )
        yield best
        waiting.remove(best)
    yield from sorted(np.flatnonzero(~placed).tolist(), key=lambda row: bool(dropped[row]))


def standings(
    board: Scoreboard, ranked: Flags, order: Iterable[int], merit: Floats, low: Floats, high: Floats
) -> list[Standing]:
    """Where there is no estimate, as for the baseline before the first round, the plain mean stands in."""
    scored, dropped, costs = board.scored, board.dropped(), board.mean_costs()
    episodes = scored.sum(axis=1)
    plain = np.nansum(board.merit, axis=1) / np.maximum(episodes, 1)
    estimated = scored[:, ranked].any(axis=1) & ~dropped
    figures = np.where(estimated, [merit, low, high], [plain, *wilson(plain, episodes)]).T.tolist()
    return [
        Standing(
            name=board.candidates[row].name,
            merit=figures[row][0],
            low=figures[row][1],
            high=figures[row][2],
            episodes=int(episodes[row]),
            cost_usd=float(costs[row]),
            dropped=bool(dropped[row]),
        )
        for row in order
    ]
