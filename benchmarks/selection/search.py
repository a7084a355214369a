"""The product's search loop around its own selectors, with a simulated world in place of the models."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from benchmarks.selection.worlds import World
from strategy_search.selection import make_selector
from strategy_search.selection.selector import Entrant, Result, Schedule, Standing, Trial

TRACES = 6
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
    candidates = world.proposals // rounds
    schedule = Schedule(list(map(str, world.train)), list(map(str, world.dev)), rounds, candidates, world.seed, effort)
    selector = make_selector(kind, schedule, Entrant("0"))
    finished: dict[Trial, Result] = {}
    read: set[str] = set()

    def run(wave: list[Trial]) -> int:
        new = [trial for trial in wave if trial not in finished]
        finished.update({trial: RESULTS[world.scores[int(trial.candidate)][int(trial.item)]] for trial in new})
        return math.ceil(len(new) / IN_FLIGHT)

    def hear(wave: list[Trial]) -> int:
        slots = run(wave)
        selector.observe({trial: finished[trial] for trial in wave})
        return slots

    slots = 0
    for _ in range(rounds):
        if selector.exhausted():
            break
        wave = selector.trace_wave()
        slots += hear(wave)
        slots += max(run(selector.ahead()), 1)
        traces = pick_traces({trial: finished[trial] for trial in wave}, read)
        read.update(traces)
        selector.mark_read(traces)
        parent = selector.standings()[0].name
        selector.enter([Entrant(str(world.propose(int(parent))), parent) for _ in range(candidates)])
        while wave := selector.next_wave():
            slots += hear(wave)
    while wave := selector.final_wave():
        slots += hear(wave)
    winner = selector.standings()[0]
    return Outcome(int(winner.name), len(finished), slots, winner)


def pick_traces(results: dict[Trial, Result], read: set[str]) -> list[str]:
    """The items of a few episodes, failures and successes in turn, those read before first."""
    scored = sorted((trial.item not in read, trial.item, result.merit) for trial, result in results.items())
    failures = [item for _, item, merit in scored if merit is not None and merit < 0.5]
    successes = [item for _, item, merit in scored if merit is not None and merit >= 0.5]
    return [item for pair in zip_longest(failures, successes) for item in pair if item is not None][:TRACES]
