"""From estimates to standings: who is ahead, who may not win, and who takes a tie."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from strategy_search.selection.ability import Posterior
from strategy_search.selection.scoreboard import BASELINE_ROW, Flags, Floats, Scoreboard
from strategy_search.selection.selector import Bar, Standing
from strategy_search.selection.worth import chance_of_harm

Z95 = 1.96
SAME_COST = 1.05
"""Mean costs within this ratio differ by chance: the candidates ran on different items."""
BARGAIN_COST, BARGAIN_LOSS = 0.5, 0.02
"""A candidate whose code saves over half of the best one's cost takes its place, if it is this close in merit."""
_ITEM_SD = 0.3
HARM_SHOWN = 0.8
"""A candidate is shown to harm a reasoner once that is this likely, after the pull of its other results."""


def wilson(merit: Floats, episodes: Floats) -> tuple[Floats, Floats]:
    """The 95% interval of a share. It is on the wide side for graded merits, and 0 to 1 with no episodes."""
    centre = (merit * episodes + Z95**2 / 2) / (episodes + Z95**2)
    margin = Z95 * np.sqrt(episodes * merit * (1 - merit) + Z95**2 / 4) / (episodes + Z95**2)
    return np.clip(centre - margin, 0, merit), np.clip(centre + margin, merit, 1)


def bars(board: Scoreboard, max_item_usd: float | None, fitted: Callable[[], Posterior]) -> list[Bar]:
    dear = harmful = np.zeros(len(board.candidates), dtype=bool)
    if max_item_usd is not None:
        dear = board.item_costs() > max_item_usd * (1 + 1e-9)
    if board.real.stop > 1:
        harmful = chance_of_harm(fitted()) > HARM_SHOWN
    return ["cost" if is_dear else "harm" if harms else "" for is_dear, harms in zip(dear, harmful, strict=True)]


def rank(
    board: Scoreboard, counted: Flags, merit: Floats, barred: list[Bar], ties_with: Callable[[int], Flags]
) -> Iterator[int]:
    """Rows, best first. Then come the barred, those with no score that counts, and the dropped.

    The baseline is the winner of last resort, so it leads the barred when it is one of them.
    """
    # Where the models are free, their calls are what takes the time.
    by_code, dollars = board.code_shares(), board.item_costs()
    costs = (dollars if dollars.any() else 1 - by_code).tolist()
    dropped = board.dropped()
    placed = counted.any(axis=(1, 2)) & ~dropped
    placed[BASELINE_ROW] = True
    ordered = [row for row in np.argsort(-merit, kind="stable").tolist() if placed[row]]
    waiting = [row for row in ordered if not barred[row]]

    def loss(first: int, other: int) -> float:
        """Estimates are pulled together, so the plain means must bear them out, as far as the first one's is known."""
        ahead, behind = (board.merit[row][counted[row]] for row in (first, other))
        if not len(ahead):
            return float(merit[first] - merit[other])
        doubt = _ITEM_SD * np.sqrt(max(1 / len(ahead) - 1 / len(behind), 0))
        return float(max(merit[first] - merit[other], ahead.mean() - behind.mean() - doubt))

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
        bargains = (row for row in waiting if by_code[row] and costs[row] < BARGAIN_COST * costs[best])
        best = next((row for row in bargains if ties[row] or loss(best, row) <= BARGAIN_LOSS), best)
        yield best
        waiting.remove(best)
    yield from sorted((row for row in ordered if barred[row]), key=lambda row: row != BASELINE_ROW)
    yield from sorted(np.flatnonzero(~placed).tolist(), key=lambda row: bool(dropped[row]))


def standings(
    board: Scoreboard, counted: Flags, order: Iterable[int], barred: list[Bar], *estimates: Floats
) -> list[Standing]:
    """`estimates` are the merits and their intervals' ends. Where there is none, the plain mean stands in."""
    episodes, dropped, costs = board.episodes(), board.dropped(), board.item_costs()
    plain = np.nansum(board.merit, axis=(1, 2)) / np.maximum(episodes, 1)
    estimated = counted.any(axis=(1, 2)) & ~dropped
    figures = np.where(estimated, estimates, [plain, *wilson(plain, episodes.astype(float))]).T.tolist()
    return [
        Standing(
            name=board.candidates[row].name,
            merit=figures[row][0],
            low=figures[row][1],
            high=figures[row][2],
            episodes=int(episodes[row]),
            cost_usd=float(costs[row]),
            dropped=bool(dropped[row]),
            barred=barred[row],
        )
        for row in order
    ]
