"""The product's own search loop, with a simulated world in place of the models."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from benchmarks.selection.worlds import World
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE, Candidate, Trial
from strategy_search.proposers.traces import contrasting
from strategy_search.selection import make_selector
from strategy_search.selection.selector import Result, Schedule, Standing
from strategy_search.selection.state import Propose, Proposed, Score, SearchState

IN_FLIGHT = 64
RESULTS = {merit: Result(merit) for merit in (0.0, 1.0)}


@dataclass(frozen=True)
class Outcome:
    winner: int
    episodes: int
    slots: int | None = None
    """The time taken, where a proposal takes one slot and so do 64 episodes."""
    standing: Standing | None = None


def search(world: World, kind: Literal["race", "paper"], effort: float = 1, rounds: int = 4) -> Outcome:
    wanted = world.proposals // rounds
    schedule = Schedule(list(map(str, world.train)), list(map(str, world.dev)), rounds, wanted, world.seed, effort)
    state = SearchState(make_selector(kind, schedule), rounds)
    finished: dict[Trial, Result] = {}
    read: set[str] = set()

    def run(trials: Iterable[Trial]) -> int:
        new = [trial for trial in trials if trial not in finished]
        finished.update({trial: RESULTS[world.scores[_number(trial.candidate)][int(trial.item)]] for trial in new})
        return math.ceil(len(new) / IN_FLIGHT)

    slots = 0
    while isinstance(action := state.next(), Score | Propose):
        slots += max(run(action.wave.trials), isinstance(action, Propose))
        if isinstance(action, Score):
            state.tell({trial: finished[trial] for trial in action.wave.trials})
        else:
            read.update(trial.item for trial in contrasting(action.traces, read, world.seed))
            parent = state.selector.standings()[0].name
            names = [str(world.propose(_number(parent))) for _ in range(wanted)]
            state.tell(Proposed([Candidate(strategy=Strategy(name=name), parent=parent) for name in names], read))
    winner = state.selector.standings()[0]
    return Outcome(_number(winner.name), len(finished), slots, winner)


def _number(name: str) -> int:
    return 0 if name == BASELINE else int(name)
