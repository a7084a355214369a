"""What the search loop asks of a way of choosing the winner.

A selector hands out episodes in waves, and hears a whole wave's results before it plans the next. Its choices thus
depend on the results alone, never on which came back first: a provider's bad minute cannot change the winner, and a
resumed run makes the same choices again from its records.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from strategy_search.kernel.trial import Candidate, Trial, Wave

Bar = Literal["", "cost", "harm"]
"""Why a candidate may not win: it costs more an item than the cap, or it is shown to harm one of the reasoners."""


@dataclass(frozen=True)
class Result:
    merit: float | None
    """From 0 (worst) to 1 (best) whatever the metric. None for an errored episode."""
    cost_usd: float = 0
    opening_crashed: bool = False
    drew: bool = False
    """Whether the generator was called. A draft episode that did not is the very same as the real one."""
    opening_usd: float = 0
    """The part of the cost that is not paid again when the same opening runs on the same item."""
    by_code: bool = False
    """Whether it was answered with no model."""
    confidence: float | None = None
    answer: str | None = None


@dataclass(frozen=True)
class Cascade:
    """The `cheap` candidate where its confidence reaches the `threshold`, and else the `dear` one."""

    cheap: str
    dear: str
    threshold: float
    merit: float
    """What their recorded results predict, like `deferred`: the share of items that go to the dear one."""
    deferred: float


@dataclass(frozen=True)
class Standing:
    name: str
    merit: float
    """The estimated mean merit over the ranking items and the reasoners, with its 95% interval in `low` and `high`."""
    low: float
    high: float
    episodes: int
    cost_usd: float
    """The mean cost of an episode of the first reasoner, with real pictures."""
    dropped: bool = False
    barred: Bar = ""


@dataclass(frozen=True)
class Schedule:
    train: Sequence[str]
    dev: Sequence[str]
    rounds: int = 4
    candidates: int = 5
    seed: int = 0
    effort: float = 1
    """The share of its usual episodes that the selector may use, where the budget cannot buy them all."""
    dollars: float | None = None
    """What all of a race's episodes may cost together."""
    reasoners: int = 1
    draft_price: float | None = None
    """What an episode with a draft picture costs, as a share of one with a real picture. None without drafts."""
    batch: bool = False
    """Whether a wave takes hours, so that there should be few."""
    max_item_usd: float | None = None
    """The most that the winner may cost an item."""
    accuracy: float | None = None
    """If given, candidates rank by the share of items that they answer surely enough to be this often right."""


class Selector(Protocol):
    """Made from a `Schedule`. Planning a wave changes nothing; only `begin` commits to it."""

    def planned_episodes(self) -> int:
        """How many episodes a whole search takes at most, those for traces included."""

    def trace_wave(self) -> list[Trial]:
        """Train episodes for the next proposal to choose its traces from. Finished ones cost nothing again."""

    def ahead(self) -> list[Trial]:
        """Episodes that a later wave is sure to hold, which may as well run while the proposer thinks."""

    def round_wave(self) -> Wave | None:
        """None once the round is decided."""

    def final_wave(self) -> list[Trial]:
        """Asked after the last round, early or not, until it is empty."""

    def begin(self, wave: Wave) -> None:
        """This wave will be run. It may have been planned under another budget, or by another release."""

    def observe(self, results: Mapping[Trial, Result]) -> None:
        """Hear a wave of any kind. A trial that was heard before counts once."""

    def mark_read(self, items: Collection[str]) -> None:
        """The proposer has seen these train items, so they may no longer count towards a rank."""

    def enter(self, candidates: Sequence[Candidate], answering: Collection[str] = ()) -> None:
        """Start a round, of any size. `answering` names those whose opening answered an item when it was checked."""

    def cascade(self) -> Cascade | None:
        """Asked when the rounds are over: a pair that is worth entering as one more candidate."""

    def enter_late(self, candidate: Candidate) -> None:
        """Without starting a round."""

    def close(self) -> None:
        """No more waves will come."""

    def exhausted(self) -> bool:
        """Whether further rounds have nothing left to gain."""

    def affords(self, newcomers: int) -> bool:
        """Whether the search's dollars would buy one episode each for this many more candidates."""

    def agreement(self) -> dict[str, float]:
        """For each other condition, the learnt correlation of the candidates' abilities with those under the first."""

    def standings(self) -> list[Standing]:
        """Best first: the first wins if the search ends now. Ties go to the cheaper, then the simpler."""
