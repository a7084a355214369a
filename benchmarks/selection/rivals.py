"""Other packages' ways of choosing a winner, with their default settings, on the same proposals."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.core.result import GEPAResult

from benchmarks.selection.search import EPISODE_USD, Outcome
from benchmarks.selection.worlds import World
from strategy_search.kernel.trial import REAL

optuna.logging.set_verbosity(optuna.logging.ERROR)
_decisions: dict[tuple[int, int, int], bool] = {}


def wilcoxon(world: World, rounds: int = 4) -> Outcome:
    """Each candidate runs through dev in a random order until it is pruned. No episodes are charged for traces."""
    rng = np.random.default_rng([world.seed, 1])
    best, episodes = 0, len(world.dev)
    for _ in range(rounds):
        for candidate in [world.propose(best) for _ in range(world.proposals // rounds)]:
            order = rng.permutation(world.dev).tolist()
            leader, scores = ([world.scores[REAL][row][item] for item in order] for row in (best, candidate))
            steps = _steps_until_pruned(leader, scores)
            episodes += steps
            if steps == len(order) and sum(scores) > sum(leader):
                best = candidate
    return Outcome(best, episodes, episodes * EPISODE_USD)


def _steps_until_pruned(leader: list[float], scores: list[float]) -> int:
    """The pruner is slow, and with right-or-wrong scores a few counts fix its answer, so each case is asked once."""
    wins = losses = 0
    total, to_beat = 0.0, sum(leader) / len(leader)
    for steps, (theirs, ours) in enumerate(zip(leader, scores, strict=True), 1):
        wins, losses, total = wins + (ours > theirs), losses + (ours < theirs), total + ours
        if losses <= wins or total / steps >= to_beat:
            continue  # It never prunes a candidate that is not behind.
        case = steps, wins, losses
        if case not in _decisions:
            _decisions[case] = _prunes(leader, scores[:steps])
        if _decisions[case]:
            return steps
    return len(scores)


def _prunes(leader: list[float], scores: list[float]) -> bool:
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    best = optuna.trial.create_trial(value=sum(leader) / len(leader), intermediate_values=dict(enumerate(leader)))
    study.add_trial(best)
    trial = optuna.trial.create_trial(
        state=optuna.trial.TrialState.RUNNING, intermediate_values=dict(enumerate(scores))
    )
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.pruners.WilcoxonPruner().prune(study, trial)


class GepaAdapter:
    """A candidate's text is its number in the world. Every call is counted."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.episodes = 0

    def evaluate(
        self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[int, float]:
        self.episodes += len(batch)
        scores = [self.world.scores[REAL][int(candidate["number"])][item] for item in batch]
        return EvaluationBatch(outputs=scores, scores=scores, trajectories=batch if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[int, float], components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {"number": [{"score": score} for score in eval_batch.scores]}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        return {"number": str(self.world.propose(int(candidate["number"])))}

    def log(self, message: str) -> None:
        """Keeps GEPA quiet."""


def run_gepa(world: World) -> Outcome:
    """Runs until it has had as many proposals as the others."""
    adapter = GepaAdapter(world)
    result: GEPAResult[float, int] = optimize(
        seed_candidate={"number": "0"},
        trainset=list(world.train),
        valset=list(world.dev),
        adapter=adapter,  # type: ignore[arg-type]  # Its protocol types the proposal hook as a settable field.
        stop_callbacks=lambda gepa_state: len(world.scores[REAL]) > world.proposals,
        max_metric_calls=5000,  # A parent that is right on all of train would be drawn and skipped for ever.
        cache_evaluation=False,
        logger=adapter,
        seed=world.seed,
    )
    return Outcome(int(result.candidates[result.best_idx]["number"]), adapter.episodes, adapter.episodes * EPISODE_USD)
