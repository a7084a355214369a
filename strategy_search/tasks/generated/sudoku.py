"""Sudoku, given as text."""

import random

from strategy_search.kernel.item import Item

_CELLS = range(81)
_GROUPS = [(cell // 9, 9 + cell % 9, 18 + cell // 27 * 3 + cell % 9 // 3) for cell in _CELLS]
_PEERS = [[peer for peer in _CELLS if peer != cell and {*_GROUPS[peer]} & {*_GROUPS[cell]}] for cell in _CELLS]


def make(rng: random.Random) -> Item:
    solution = [0] * 81
    _fill(solution, 0, rng)
    puzzle, blanks = solution.copy(), rng.randint(25, 45)
    for cell in rng.sample(_CELLS, 81):
        # A cell is emptied only while its peers force its digit. Read backwards, that is the one way to solve it.
        if puzzle.count(0) < blanks and len(_candidates(puzzle, cell)) == 1:
            puzzle[cell] = 0
    question = "Solve this Sudoku, where a dot is an empty cell. Each row, column and 3x3 box must hold 1 to 9."
    return Item(id="", question=f"{question}\n{_written(puzzle)}", answer=_written(solution))


def _fill(grid: list[int], cell: int, rng: random.Random) -> bool:
    if cell == 81:
        return True
    candidates = _candidates(grid, cell)
    for digit in rng.sample(candidates, len(candidates)):
        grid[cell] = digit
        if _fill(grid, cell + 1, rng):
            return True
    grid[cell] = 0
    return False


def _candidates(grid: list[int], cell: int) -> list[int]:
    return sorted(set(range(1, 10)) - {grid[peer] for peer in _PEERS[cell]})


def _written(grid: list[int]) -> str:
    return "\n".join(" ".join(str(digit or ".") for digit in grid[start : start + 9]) for start in _CELLS[::9])
