"""Has each of a run's trials run, graded and recorded, once."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial

from strategy_search.executors.agent import Job
from strategy_search.executors.workbench import all_settled
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import OPENING_ONLY, Trial
from strategy_search.metrics.boxes import SENT_EDGE, Overlap
from strategy_search.running.fitting import Fitter
from strategy_search.running.grader import Grader
from strategy_search.running.outages import Outages
from strategy_search.running.runner import Runner
from strategy_search.spec import RunSpec
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow, Phase


class Scorer:
    def __init__(self, journal: Journal, spec: RunSpec, runner: Runner, grader: Grader | None) -> None:
        """Without a grader, it can run only openings."""
        self._journal, self._spec, self._runner, self._grader = journal, spec, runner, grader
        earlier = journal.episodes()
        self._errored_before = {trial: row for trial, row in earlier.items() if row.outcome == "errored"}
        self.settled = {trial: row for trial, row in earlier.items() if row.outcome != "errored"}
        self.outages = Outages(journal, spec, self.settled, self._errored_before, runner.ledger.rejected)
        runner.has_worked = any(row.seconds for row in self.settled.values())
        self.fitter = Fitter(journal, spec, runner, grader.metric if grader else None)
        self._started: dict[Trial, asyncio.Task[EpisodeRow]] = {}
        self._awaited: set[Trial] = set()
        self._item = lru_cache(spec.config.search.concurrency)(journal.item)
        self._stored = cache(
            lambda name, condition: spec.strategy_under(journal.strategy(journal.candidate_row(name)), condition)
        )

    def let_errors_stand(self, trials: Iterable[Trial]) -> None:
        """The search has moved past these, and would take another course if they were mended now."""
        self.settled |= {trial: self._errored_before[trial] for trial in trials if trial in self._errored_before}

    def start(self, trials: Iterable[Trial], phase: Phase) -> None:
        for trial in trials:
            if trial not in self.settled and trial not in self._started:
                self._started[trial] = asyncio.create_task(self._score(trial, phase))

    async def score(self, trials: Sequence[Trial], phase: Phase) -> dict[Trial, EpisodeRow]:
        self.start(trials, phase)
        self._awaited.update(trials)
        await all_settled(*(self._started[trial] for trial in trials if trial in self._started))
        return {trial: self.settled.get(trial) or self._started[trial].result() for trial in trials}

    def has_begun(self, trial: Trial) -> bool:
        is_in_a_batch = self._runner.room is not None and trial.purpose in self._runner.room.begun
        return trial in self.settled or trial in self._started or is_in_a_batch

    def is_held_up(self) -> bool:
        """Whether every unfinished episode waits for a batch, and the run needs one of them to go on."""
        assert self._runner.room
        unfinished = [trial for trial, task in self._started.items() if not task.done()]
        return not self._awaited.isdisjoint(unfinished) and len(unfinished) == self._runner.room.waiting

    async def close(self) -> None:
        for task in self._started.values():
            task.cancel()
        await self.fitter.close()
        await asyncio.gather(*self._started.values(), return_exceptions=True)

    async def _score(self, trial: Trial, phase: Phase) -> EpisodeRow:
        try:
            episode = self.outages.hopeless(trial) or await self._graded(trial, await self._run(trial, phase))
            self._runner.stop_if_unreachable(episode)
            row = self._journal.record_episode(trial, phase, episode)
        except Exception as error:
            # Whatever ends the run, nothing more should be spent on it.
            self._runner.ledger.stop(error)
            raise
        if episode.outcome != "errored":
            self.settled[trial] = row
        return row

    async def _run(self, trial: Trial, phase: Phase) -> Episode:
        # The trial holds none of the runner's slots while its strategy is fitted.
        stored = self._stored(trial.candidate, trial.condition)
        strategy = await self.fitter.for_trial(trial.candidate, stored, trial.item, is_test=phase == "test")

        def job() -> Job:
            return Job(
                setup=self._spec.setup_under(trial.condition),
                strategy=strategy,
                item=self._item(trial.item),
                sample=trial.sample,
                opening_only=trial.condition == OPENING_ONLY,
            )

        # Experiments are few, and each depends on the last.
        may_wait = self._runner.room is not None and phase != "experiment"
        return await self._runner.run(trial.purpose, job, may_wait, retries=not self.outages.has_choked_on(trial.item))

    async def _graded(self, trial: Trial, episode: Episode) -> Episode:
        if trial.condition == OPENING_ONLY and not (episode.is_final and self._grader):
            return episode
        assert self._grader, "only openings run without one"
        afresh = self._errored_before[trial].id if trial in self._errored_before else 0
        return await self._grader.grade(trial.purpose, partial(self._as_sent, trial), episode, afresh)

    def _as_sent(self, trial: Trial) -> Item:
        """A box in pixels may be meant in the scaled copy that the model saw."""
        item, framing = self._item(trial.item), self._stored(trial.candidate, trial.condition).framing
        if not framing or self._spec.metric.name != Overlap.name:
            return item
        return item.model_copy(update={"details": item.details | {SENT_EDGE: framing.image_edge}})
