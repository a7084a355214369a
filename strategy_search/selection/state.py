"""The search loop, turned inside out: `next` says what is wanted, and `tell` hears how it went. It does no I/O."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from strategy_search.kernel.trial import REAL, Candidate, Trial, Wave
from strategy_search.selection.selector import Result, Selector
from strategy_search.selection.sequential import HeldOutPlan, HeldOutTest


@dataclass(frozen=True)
class Score:
    wave: Wave


@dataclass(frozen=True)
class Propose:
    wave: Wave
    traces: Mapping[Trial, float]
    """The merits of the train episodes that the proposer may read."""


@dataclass(frozen=True)
class Test:
    """A wave of the held-out test."""

    winner: str
    trials: tuple[Trial, ...]


@dataclass(frozen=True)
class Done:
    winner: str


@dataclass(frozen=True)
class Proposed:
    candidates: Sequence[Candidate]
    read: Collection[str] = ()
    """The train items that the proposer saw."""


@dataclass(frozen=True)
class Tested:
    scores: Mapping[Trial, float | None]
    """In the metric's own units. None for an errored episode."""
    constant: Mapping[str, float] | None = None
    """The scores of the best constant answer, by item."""


Action = Score | Propose | Test | Done


class SearchState:
    """`decided` are the waves of a search that is being resumed. They are gone through again before any is planned."""

    def __init__(
        self,
        selector: Selector,
        rounds: int,
        held_out: HeldOutPlan | None = None,
        decided: Iterable[Wave] = (),
        winner: str | None = None,
    ) -> None:
        self.selector, self.rounds, self.winner = selector, rounds, winner
        self.round = 0
        """How many rounds have been proposed."""
        self.test: HeldOutTest | None = None
        """It begins once the winner is fixed."""
        self._held_out, self._decided = held_out or HeldOutPlan({}), deque(decided)
        self._open: Wave | None = None
        self._last: Wave | None = None
        self._traces: dict[Trial, float] = {}

    def next(self) -> Action:
        """The same action, until it is told of."""
        if self.winner is None and self._open is None:
            self._open = self._decided.popleft() if self._decided else self._plan()
            if self._open:
                self.selector.begin(self._open)
            else:
                self.close()
        if self._open:
            return Propose(self._open, self._traces) if self._open.kind == "proposal" else Score(self._open)
        assert self.winner is not None
        self.test = self.test or HeldOutTest(self._held_out, self.winner)
        return Test(self.winner, trials) if (trials := self.test.wave()) else Done(self.winner)

    def tell(self, outcome: Mapping[Trial, Result] | Proposed | Tested) -> None:
        wave, self._last, self._open = self._open, self._open, None
        if isinstance(outcome, Tested):
            assert self.test
            self.test.observe(outcome.scores, outcome.constant)
        elif isinstance(outcome, Proposed):
            assert wave
            self.round = wave.round
            self.selector.mark_read(outcome.read)
            self.selector.enter(outcome.candidates)
        else:
            self.selector.observe(outcome)
            merits = {trial: result.merit for trial, result in outcome.items() if trial.condition == REAL}
            self._traces = {trial: merit for trial, merit in merits.items() if merit is not None}

    def stop_proposing(self) -> None:
        """Drop the proposal that is wanted, and all later ones. The winner is still raced for."""
        self.rounds, self._open = self.round, None

    def close(self) -> None:
        """Decide the winner now, from all that has been heard."""
        self.selector.close()
        self.winner, self._open = self.selector.leader(), None

    def _plan(self) -> Wave | None:
        selector, following = self.selector, self.round + 1
        last = self._last.kind if self._last else None
        if last in ("proposal", "round") and (wave := selector.round_wave()):
            return wave
        if last != "final" and following <= self.rounds:
            if last == "traces":
                return Wave("proposal", following, tuple(selector.ahead()))
            if not selector.exhausted():
                return Wave("traces", following, tuple(selector.trace_wave()))
        return Wave("final", self.round, trials) if (trials := tuple(selector.final_wave())) else None
