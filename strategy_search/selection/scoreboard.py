"""What a selector has heard so far, as tables of candidates by layers by items.

A layer is one way of measuring a candidate: there is one for each reasoner, and then one for draft pictures.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE, DRAFT, Candidate, Trial, on_reasoner
from strategy_search.selection.selector import Result, Schedule
from strategy_search.selection.sureness import ASSURANCE, Marked, chances_of_acceptance, is_wholly_right

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Cell = tuple[int, int, int]
"""A candidate's row, a layer, and an item's column."""

BASELINE_ROW = FIRST_LAYER = 0
CRASHES_TO_DROP = 3
_UNACCEPTED_WORTH = 0.05
"""Of an answer that is not sure enough. It ranks candidates of which none reaches the wanted accuracy."""


class Scoreboard:
    def __init__(self, schedule: Schedule) -> None:
        self.items = [*schedule.dev, *schedule.train]
        self.columns = {item: column for column, item in enumerate(self.items)}
        self.conditions = [on_reasoner(number) for number in range(schedule.reasoners)]
        self.real = slice(schedule.reasoners)
        """The layers that decide the winner."""
        self.draft = None if schedule.draft_price is None else schedule.reasoners
        self.conditions += [] if self.draft is None else [DRAFT]
        self.candidates: list[Candidate] = []
        self.rows: dict[str, int] = {}
        self.merit: Floats = np.empty((0, len(self.conditions), len(self.items)))
        """NaN where the episode has not run, or its item is lost. With a wanted accuracy, only sure answers earn it."""
        self.earned: Floats = self.merit.copy()
        """The metric's own merit."""
        self.results: dict[Cell, Result] = {}
        self.cost: Floats = self.merit.copy()
        self.heard, self.scored, self.crashed, self.drew, self.by_code = (self.merit.astype(bool) for _ in range(5))
        self.shared_usd = 0.0
        """The part of all the costs that was not paid, since the same opening had run on the same item."""
        self._draft_price = schedule.draft_price or 0
        self._accuracy, self.is_closed = schedule.accuracy, False
        self._trials: set[Trial] = set()
        self._openings: set[tuple[object, ...]] = set()
        self.enter([Candidate(strategy=Strategy(name=BASELINE), origin="baseline")])

    def enter(self, candidates: Sequence[Candidate]) -> list[int]:
        """The rows of those that are new."""
        first = len(self.candidates)
        for candidate in candidates:
            if candidate.name not in self.rows:
                self.rows[candidate.name] = len(self.candidates)
                self.candidates.append(candidate)
        blank = np.zeros((len(self.candidates) - first, *self.merit.shape[1:]), dtype=bool)
        self.merit, self.earned = (np.vstack([merit, blank + np.nan]) for merit in (self.merit, self.earned))
        self.cost = np.vstack([self.cost, blank])
        self.heard, self.scored, self.crashed, self.drew, self.by_code = (
            np.vstack([flags, blank]) for flags in (self.heard, self.scored, self.crashed, self.drew, self.by_code)
        )
        return list(range(first, len(self.candidates)))

    def record(self, results: Mapping[Trial, Result]) -> None:
        """The draft episodes of a candidate that has never drawn are its real ones, and are kept as those."""
        drawing = {*np.flatnonzero(self.drew.any(axis=(1, 2))).tolist()}
        drawing.update(self.rows[trial.candidate] for trial, result in results.items() if result.drew)
        for trial in sorted(results.keys() - self._trials):
            result, (row, layer, column) = results[trial], self.cell(trial)
            is_real = layer == self.draft and row not in drawing and result.merit is not None
            if not self.heard[cell := (row, FIRST_LAYER if is_real else layer, column)]:
                self._record(cell, result)
        self._trials.update(results)
        self._mark()

    def close(self) -> None:
        self.is_closed = True
        self._mark()

    def cell(self, trial: Trial) -> Cell:
        return self.rows[trial.candidate], self.conditions.index(trial.condition), self.columns[trial.item]

    def trials(self, cells: Iterable[Cell]) -> list[Trial]:
        names = list(self.rows)
        return [Trial(names[row], self.items[column], self.conditions[layer]) for row, layer, column in cells]

    def parents(self) -> list[int | None]:
        rows = (self.rows.get(candidate.parent or "") for candidate in self.candidates)
        return [parent if parent is not None and parent < row else None for row, parent in enumerate(rows)]

    def episodes(self) -> Indices:
        """How many scores each candidate has."""
        return np.asarray(self.scored.sum(axis=(1, 2)))

    def code_shares(self) -> Floats:
        return np.asarray(self.by_code.sum(axis=(1, 2)) / np.maximum(self.episodes(), 1))

    def drawing_rates(self) -> Floats:
        """The share of a candidate's episodes that call the generator. All, for one that has not run."""
        episodes = self.episodes()
        return np.where(episodes, self.drew.sum(axis=(1, 2)) / np.maximum(episodes, 1), 1)

    def open_cells(self) -> Flags:
        """Those that would be news. Drafts are none for a candidate that never draws."""
        unheard = ~self.heard
        if self.draft is not None:
            unheard[self.drawing_rates() == 0, self.draft] = False
        return unheard

    def repeats(self) -> Flags:
        """Draft episodes that drew nothing, where the real one has run too: both are the same calls."""
        repeats = np.zeros_like(self.heard)
        if self.draft is not None:
            repeats[:, self.draft] = ~self.drew[:, self.draft] & self.scored[:, FIRST_LAYER]
        return repeats

    def dropped(self) -> Flags:
        """Candidates whose opening crashes as a rule, not just on an odd item."""
        crashes = self.crashed.any(axis=1).sum(axis=1)
        dropped: Flags = (crashes >= CRASHES_TO_DROP) & (crashes > self.scored.any(axis=1).sum(axis=1) / 2)
        dropped[BASELINE_ROW] = False
        return dropped

    def mean_costs(self) -> Floats:
        """By candidate and layer."""
        answered = ~np.isnan(self.earned)
        return np.asarray((self.cost * answered).sum(axis=2) / np.maximum(answered.sum(axis=2), 1))

    def item_costs(self) -> Floats:
        """What a candidate costs in use. Until it has had real pictures, that is estimated from its drafts."""
        costs = self.mean_costs()
        if self.draft is None:
            return costs[:, FIRST_LAYER]
        from_drafts = costs[:, self.draft] * (1 + self.drawing_rates() * (1 / max(self._draft_price, 0.01) - 1))
        return np.where(self.scored[:, FIRST_LAYER].any(axis=1), costs[:, FIRST_LAYER], from_drafts)

    def _mark(self) -> None:
        """An error is its candidate's miss where another is answered, and the item's where it fails for several.

        One on an item that nobody else has tried is a miss too, unless only items have been to blame so far.
        """
        errored = self.heard & np.isnan(self.earned)
        unanswered = (errored == self.heard).all(axis=0)
        lost = unanswered & (errored.sum(axis=0) > 1)
        is_blameless = ~(errored & ~unanswered).any(axis=(1, 2)) & lost.any()
        self.scored = self.heard & ~lost & ~(errored & is_blameless[:, None, None])
        self.merit = np.where(self.scored, np.nan_to_num(self.earned), np.nan)
        for row, layer in np.argwhere(self.scored.any(axis=2)).tolist() if self._accuracy else ():
            self._discount_the_unsure(row, layer)

    def _discount_the_unsure(self, row: int, layer: int) -> None:
        """While there are items to come, a candidate has the benefit of the doubt."""
        assert self._accuracy
        columns = np.flatnonzero(self.scored[row, layer])
        results = [self.results[row, layer, column] for column in columns.tolist()]
        right = [is_wholly_right(result.merit or 0) for result in results]
        marked = [
            Marked(result.confidence, "code" if result.by_code else "model", result.answer, is_right)
            for result, is_right in zip(results, right, strict=True)
        ]
        bar = ASSURANCE * (1 if self.is_closed else len(columns) / len(self.items))
        accepted = np.minimum(chances_of_acceptance(marked, self._accuracy) / bar, 1) ** 3 * right
        self.merit[row, layer, columns] *= _UNACCEPTED_WORTH + (1 - _UNACCEPTED_WORTH) * accepted

    def _record(self, cell: Cell, result: Result) -> None:
        self.heard[cell], self.cost[cell], self.results[cell] = True, result.cost_usd, result
        if result.merit is not None:
            self.earned[cell], self.by_code[cell] = result.merit, result.by_code
            self.crashed[cell], self.drew[cell] = result.opening_crashed, result.drew
        if result.opening_usd:
            row, layer, column = cell
            strategy = self.candidates[row].strategy
            opening = strategy.opening, strategy.image_samples, layer == self.draft, column
            self.shared_usd += result.opening_usd if opening in self._openings else 0
            self._openings.add(opening)
