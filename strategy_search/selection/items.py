"""Which items a race ranks on, and which it has given up to the proposer."""

from collections.abc import Iterable, Sequence

import numpy as np

from strategy_search.selection.scoreboard import Flags, Indices
from strategy_search.selection.selector import Schedule


class Items:
    def __init__(self, schedule: Schedule) -> None:
        # Racing starts on dev and traces come from the far end of train, so the two seldom want the same item.
        shuffle = np.random.default_rng(abs(schedule.seed)).permutation
        dev, train = shuffle(len(schedule.dev)), len(schedule.dev) + shuffle(len(schedule.train))
        self.racing_order: Indices = np.concatenate([dev, train])
        self._tracing_order: list[int] = train[::-1].tolist()
        self.ranked: Flags = np.ones(len(self.racing_order), dtype=bool)
        """Those that no proposer has been offered."""
        self.counts: Flags = self.ranked[None].copy()
        """By candidate: the ranked items, and those that were offered as traces only after it was written."""

    def enter(self, newcomers: int) -> None:
        self.counts = np.vstack([self.counts, *[self.ranked] * newcomers])

    def retire(self, columns: Iterable[int], still_count: Sequence[bool]) -> bool:
        """`still_count` is by candidate. Returns whether any was ranked until now."""
        columns = [column for column in columns if self.ranked[column]]
        self.ranked[columns], self.counts[:, columns] = False, np.array(still_count)[:, None]
        return bool(columns)

    def rankable(self, among: Flags | bool = True) -> list[int]:
        return list(self.racing_order[(self.ranked & among)[self.racing_order]].tolist())

    def fresh_traces(self) -> list[int]:
        return [item for item in self._tracing_order if self.ranked[item]]

    def offered_traces(self) -> list[int]:
        return [item for item in self._tracing_order if not self.ranked[item]]
