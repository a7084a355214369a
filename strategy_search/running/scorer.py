"""Runs, grades and records a run's episodes, each of them once."""

import asyncio
import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache, partial

from strategy_search.budget.ledger import RunLedger
from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Message, Request
from strategy_search.executors.framing import Setup
from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.workbench import Executor, WorkerLost, all_settled, call_model
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import Metric
from strategy_search.running.drafts import without_generation
from strategy_search.spec import RunSpec
from strategy_search.storage.journal import EpisodeKey, Journal
from strategy_search.storage.tables import EpisodeRow, Phase

RETRY_SECONDS = (1, 10, 45)
"""The waits before an errored episode is tried again. Together they outlast a provider's bad minute."""
_OUTAGE_SHARE = 0.2


class Scorer:
    def __init__(self, journal: Journal, spec: RunSpec, metric: Metric, executor: Executor, ledger: RunLedger) -> None:
        self._journal, self._spec, self._metric = journal, spec, metric
        self._executor, self._ledger = executor, ledger
        earlier = journal.episodes()
        last_score = max((row.id for row in earlier.values() if row.outcome != "errored"), default=0)
        # An error that the search has already moved past stands, or the replay would take another course.
        self.settled = {
            key: row
            for key, row in earlier.items()
            if row.outcome != "errored" or (row.phase == "search" and row.id < last_score)
        }
        self._errored_before = {key.item for key, row in earlier.items() if row.outcome == "errored"}
        self._started: dict[EpisodeKey, asyncio.Task[EpisodeRow]] = {}
        self._slots = asyncio.Semaphore(spec.config.search.concurrency)
        self._item = lru_cache(spec.config.search.concurrency)(journal.item)
        self._player = cache(self._load_player)

    def start(self, keys: Iterable[EpisodeKey], phase: Phase) -> None:
        for key in keys:
            if key not in self.settled and key not in self._started:
                self._started[key] = asyncio.create_task(self._score(key, phase))

    async def score(self, keys: Sequence[EpisodeKey], phase: Phase) -> dict[EpisodeKey, EpisodeRow]:
        self.start(keys, phase)
        await all_settled(*(self._started[key] for key in keys if key in self._started))
        rows = {key: self.settled.get(key) or self._started[key].result() for key in keys}
        self._stop_in_an_outage(rows.values())
        return rows

    async def close(self) -> None:
        for task in self._started.values():
            task.cancel()
        await asyncio.gather(*self._started.values(), return_exceptions=True)

    async def _score(self, key: EpisodeKey, phase: Phase) -> EpisodeRow:
        try:
            for pause in (*RETRY_SECONDS, None):
                async with self._slots:
                    self._ledger.check_running()
                    episode = await self._attempt(key)
                if episode.outcome != "errored" or pause is None:
                    break
                await asyncio.sleep(pause)
            row = self._journal.record_episode(key, phase, episode)
        except Exception as error:
            # Whatever ends the run, nothing more should be spent on it.
            self._ledger.stop(error)
            raise
        if episode.outcome != "errored":
            self.settled[key] = row
        return row

    async def _attempt(self, key: EpisodeKey) -> Episode:
        item = self._item(key.item)
        strategy, setup = self._player(key.candidate)
        job = Job(setup=setup, strategy=strategy, item=item, sample=key.sample, purpose=json.dumps(key))
        try:
            episode = await self._executor.run(run_episode, job)
            if episode.outcome != "errored":
                return await self._graded(item, episode, job.purpose)
        except (CallFailed, WorkerLost) as error:
            episode = Episode(outcome="errored", problem=str(error))
        if self._ledger.never_answered and not self.settled:
            raise RunStopped(f"no call has been answered: {episode.problem}")
        return episode

    async def _graded(self, item: Item, episode: Episode, purpose: str) -> Episode:
        grade = await self._metric.grade(item, episode.reply, partial(self._ask_judge, purpose))
        return episode.model_copy(update={"score": grade.score, "answer": grade.answer})

    async def _ask_judge(self, purpose: str, prompt: str) -> str:
        message = Message(role="user", parts=(prompt,))
        request = Request(role="judge", model=self._spec.config.judge, messages=(message,))
        return (await self._executor.run(call_model, request, purpose)).reply.text

    def _load_player(self, name: str) -> tuple[Strategy, Setup]:
        candidate, setup = self._journal.candidates()[name], self._spec.setup
        return self._journal.strategy(candidate), without_generation(setup) if candidate.origin == "noop" else setup

    def _stop_in_an_outage(self, wave: Collection[EpisodeRow]) -> None:
        """A lone item that the provider chokes on goes without a score, as do those that a resume did not mend."""
        for name, episodes in Counter(row.candidate for row in wave).items():
            errored = [
                row
                for row in wave
                if (row.candidate, row.outcome) == (name, "errored") and row.item_id not in self._errored_before
            ]
            if len({row.item_id for row in errored}) > 1 and len(errored) > _OUTAGE_SHARE * episodes:
                raise RunStopped(f"{len(errored)} of {episodes} episodes of {name} kept failing: {errored[0].problem}")
