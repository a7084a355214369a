"""The product's own search loop and held-out test, with a simulated world in place of the models."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from benchmarks.selection.worlds import World
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE, DRAFT, PLAIN, Candidate, Trial
from strategy_search.proposers.traces import contrasting
from strategy_search.selection.race import Race
from strategy_search.selection.selector import Result, Schedule, Selector, Standing
from strategy_search.selection.sequential import PLAIN_ITEMS, HeldOutPlan, HeldOutTest, early_looks
from strategy_search.selection.state import Propose, Proposed, Score, SearchState

REASONING_USD, PICTURE_USD, DRAFT_PICTURE_USD = 0.04, 0.134, 0.0336
"""The paper's prices. Every episode, the baseline's too, is charged for one picture."""
EPISODE_USD, DRAFT_USD = REASONING_USD + PICTURE_USD, REASONING_USD + DRAFT_PICTURE_USD
PROPOSAL_USD = 0.18
"""A round of the `paper` profile's proposer, by the product's forecast. It is never sent by batch."""
BATCH_SHARE = 0.5
ROUNDS = 4
IN_FLIGHT = 64


@dataclass(frozen=True)
class Outcome:
    winner: int
    episodes: int
    episodes_usd: float
    shareable_usd: float = 0
    """What reasoners would save by sharing pictures, as they do those of an opening."""
    batch: bool = False
    reasoners: int = 1
    drafts: int = 0
    waves: int | None = None
    """How many had an episode to wait for."""
    slots: int | None = None
    """The time taken, where a proposal takes one slot and so do 64 episodes."""
    standing: Standing | None = None

    @property
    def usd(self) -> float:
        return self.episodes_usd * (BATCH_SHARE if self.batch else 1) + ROUNDS * PROPOSAL_USD


def search(
    world: World,
    selector: Callable[[Schedule], Selector] = Race,
    effort: float = 1,
    batch: bool = False,
    reasoners: int = 1,
) -> Outcome:
    wanted = world.proposals // ROUNDS
    train, dev = list(map(str, world.train)), list(map(str, world.dev))
    draft_price = DRAFT_USD / EPISODE_USD if DRAFT in world.scores else None
    schedule = Schedule(train, dev, ROUNDS, wanted, world.seed, effort, None, reasoners, draft_price, batch)
    state = SearchState(selector(schedule), ROUNDS)
    finished: dict[Trial, Result] = {}
    read: set[str] = set()

    def run(trials: Iterable[Trial]) -> int:
        new = [trial for trial in trials if trial not in finished]
        finished.update({trial: _result(_score(world, trial), trial.condition == DRAFT) for trial in new})
        return math.ceil(len(new) / IN_FLIGHT)

    slots = waves = 0
    while isinstance(action := state.next(), Score | Propose):
        taken = run(action.wave.trials)
        if isinstance(action, Score):
            slots, waves = slots + taken, waves + bool(taken)
            state.tell({trial: finished[trial] for trial in action.wave.trials})
        else:
            slots += max(taken, 1)
            read.update(trial.item for trial in contrasting(action.traces, read, world.seed))
            parent = state.selector.standings()[0].name
            children = [world.propose(_number(parent)) for _ in range(wanted)]
            state.tell(Proposed([_candidate(child, parent) for child in children], read))

    winner = state.selector.standings()[0]
    drafts = sum(trial.condition == DRAFT for trial in finished)
    real = [trial[:2] for trial in finished if trial.condition != DRAFT]
    usd, shareable = _price(finished), (len(real) - len(set(real))) * PICTURE_USD
    return Outcome(_number(winner.name), len(finished), usd, shareable, batch, reasoners, drafts, waves, slots, winner)


def held_out(world: World, outcome: Outcome) -> tuple[bool, float]:
    """Whether the test that `test = "auto"` runs calls the winner better, and what that test costs."""
    units = {str(item): str(item) for item in world.test}
    plan = HeldOutPlan(units, early_looks(len(units), outcome.batch), PLAIN_ITEMS, outcome.reasoners)
    test = HeldOutTest(plan, str(outcome.winner or BASELINE))
    asked: list[Trial] = []
    while wave := test.wave():
        asked += wave
        test.observe({trial: _score(world, trial) for trial in wave if trial.candidate != PLAIN})
    usd = _price(asked) * (BATCH_SHARE if outcome.batch else 1)
    return test.latest[0].over_baseline.verdict == "better", usd


def _price(trials: Iterable[Trial]) -> float:
    return sum(
        REASONING_USD if trial.candidate == PLAIN else DRAFT_USD if trial.condition == DRAFT else EPISODE_USD
        for trial in trials
    )


def _score(world: World, trial: Trial) -> float:
    return world.scores[trial.condition][_number(trial.candidate)][int(trial.item)]


@cache
def _result(merit: float, is_draft: bool) -> Result:
    return Result(merit, DRAFT_USD if is_draft else EPISODE_USD, drew=True)


@cache
def _candidate(number: int, parent: str) -> Candidate:
    return Candidate(strategy=Strategy(name=str(number)), parent=parent)


def _number(name: str) -> int:
    return 0 if name == BASELINE else int(name)
