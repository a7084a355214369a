"""The search loop, turned inside out: `next` says what is wanted, and `tell` hears how it went. It does no I/O."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from strategy_search.kernel.trial import REAL, Candidate, Trial, Wave
from strategy_search.selection.selector import Cascade, Result, Selector


@dataclass(frozen=True)
class Score:
    wave: Wave


@dataclass(frozen=True)
class Propose:
    wave: Wave
    traces: Mapping[Trial, float]
    """The merits of the train episodes that the proposer may read."""


@dataclass(frozen=True)
class Combine:
    """Answered by `combined`."""

    cascade: Cascade


@dataclass(frozen=True)
class Done:
    winner: str


@dataclass(frozen=True)
class Proposed:
    candidates: Sequence[Candidate]
    read: Collection[str] = ()
    """The train items that the proposer saw."""
    answering: Collection[str] = ()
    """The candidates whose opening gave an answer when it was checked."""


Action = Score | Propose | Combine | Done


class SearchState:
    """`decided` are the waves of a search that is being resumed. They are gone through again before any is planned."""

    def __init__(
        self, selector: Selector, rounds: int, decided: Iterable[Wave] = (), winner: str | None = None
    ) -> None:
        self.selector, self.rounds, self.winner = selector, rounds, winner
        self.round = 0
        """How many rounds have been proposed."""
        self._decided = deque(decided)
        self._open: Wave | None = None
        self._last: Wave | None = None
        self._traces: dict[Trial, float] = {}
        self._may_combine = True

    def next(self) -> Action:
        """The same action, until it is told of."""
        if self.winner is None and self._open is None:
            is_new = not self._decided
            wave = self._plan() if is_new else self._decided.popleft()
            if wave is None or wave.kind == "final":
                if is_new and self._may_combine and (cascade := self.selector.cascade()):
                    return Combine(cascade)
                self._may_combine = False
            if wave:
                self.selector.begin(wave)
                self._open = wave
            else:
                self.close()
        if self._open:
            return Propose(self._open, self._traces) if self._open.kind == "proposal" else Score(self._open)
        assert self.winner is not None
        return Done(self.winner)

    def combined(self, candidate: Candidate | None) -> None:
        """None where the pair could not be made into one strategy."""
        self._may_combine = False
        if candidate:
            self.selector.enter_late(candidate)

    def tell(self, outcome: Mapping[Trial, Result] | Proposed) -> None:
        wave, self._last, self._open = self._open, self._open, None
        if isinstance(outcome, Proposed):
            assert wave
            self.round = wave.round
            self.selector.mark_read(outcome.read)
            self.selector.enter(outcome.candidates, outcome.answering)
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
        self.winner, self._open = self.selector.standings()[0].name, None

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
