"""Runs, grades and records a run's trials, each of them once."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count

from strategy_search.budget.ledger import RunLedger
from strategy_search.executors.agent import REFUSED, Job, run_episode
from strategy_search.executors.calls import Message, Request
from strategy_search.executors.gateway import CallFailed, Deferred
from strategy_search.executors.workbench import Executor, WorkerLost, all_settled, call_model
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import OPENING_ONLY, Trial
from strategy_search.metrics import Metric, MetricFailed, NoVerdict
from strategy_search.running.batching import WaitingRoom
from strategy_search.spec import RunSpec
from strategy_search.storage import calls
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow, Phase

RETRY_SECONDS = (1, 10, 45)
"""The waits before an errored episode is tried again. Together they outlast a provider's bad minute."""
OUTAGE_SHARE = 0.2
"""When more of a candidate's episodes than this keep erroring, the fault is not with their items."""
_LONGEST_TRYING_SECONDS = 600
_JUDGE_DRAWS = 3


class Scorer:
    def __init__(
        self,
        journal: Journal,
        spec: RunSpec,
        metric: Metric | None,
        executor: Executor,
        ledger: RunLedger,
        room: WaitingRoom | None = None,
    ) -> None:
        """Without a metric, it can run only openings. With a room, episodes wait there for batches."""
        self._journal, self._spec, self._metric = journal, spec, metric
        self._executor, self._ledger, self.room = executor, ledger, room
        earlier = journal.episodes()
        self._errored_before = {trial: row for trial, row in earlier.items() if row.outcome == "errored"}
        self.settled = {trial: row for trial, row in earlier.items() if row.outcome != "errored"}
        self._started: dict[Trial, asyncio.Task[EpisodeRow]] = {}
        self._choked_on: dict[str, list[EpisodeRow]] = defaultdict(list)
        self._unretried: set[Trial] = set()
        self._patient: set[Trial] = set()
        self._awaited: set[Trial] = set()
        self._passing: dict[str, Item] = {}
        self._has_scored_in_passing = False
        self._slots = asyncio.Semaphore(spec.config.search.concurrency)
        self._item = lru_cache(spec.config.search.concurrency)(journal.item)
        self._strategy = cache(
            lambda name, condition: spec.strategy_under(journal.strategy(journal.candidate_row(name)), condition)
        )

    def let_errors_stand(self, trials: Iterable[Trial]) -> None:
        """The search has moved past these, and would take another course if they were mended now."""
        self.settled |= {trial: self._errored_before[trial] for trial in trials if trial in self._errored_before}

    def start(self, trials: Iterable[Trial], phase: Phase) -> None:
        for trial in trials:
            if trial not in self.settled and trial not in self._started:
                # Experiments are few, and each depends on the last.
                if self.room and phase != "experiment":
                    self._patient.add(trial)
                self._started[trial] = asyncio.create_task(self._score(trial, phase))

    def has_begun(self, trial: Trial) -> bool:
        is_in_a_batch = self.room is not None and trial.purpose in self.room.begun
        return trial in self.settled or trial in self._started or is_in_a_batch

    def is_held_up(self) -> bool:
        """Whether every unfinished episode waits for a batch, and the run needs one of them to go on."""
        assert self.room
        unfinished = [trial for trial, task in self._started.items() if not task.done()]
        return not self._awaited.isdisjoint(unfinished) and len(unfinished) == self.room.waiting

    async def score(self, trials: Sequence[Trial], phase: Phase) -> dict[Trial, EpisodeRow]:
        self.start(trials, phase)
        self._awaited.update(trials)
        await all_settled(*(self._started[trial] for trial in trials if trial in self._started))
        return {trial: self.settled.get(trial) or self._started[trial].result() for trial in trials}

    async def in_passing(self, trial: Trial, item: Item) -> Episode:
        """One trial of a stream too long to remember, which the caller records. With no gold it is not graded."""
        self._passing[trial.item] = item
        try:
            episode = await self._with_retries(trial)
        except Exception as error:
            self._ledger.stop(error)
            raise
        finally:
            del self._passing[trial.item]
        self._has_scored_in_passing |= episode.outcome != "errored"
        return episode

    def was_rejected(self, trial: Trial) -> bool:
        """Whether a server turned the request itself down, so that waiting would not help."""
        return trial.purpose in self._ledger.rejected

    def accept(self, wave: Mapping[Trial, EpisodeRow]) -> None:
        """What fails for one item while others succeed is that item's error. What fails for all stops the run."""
        errored = {trial: row for trial, row in wave.items() if row.outcome == "errored"}
        fresh = {trial: row for trial, row in errored.items() if trial not in self.settled}
        news = {trial: row for trial, row in fresh.items() if trial.item not in self._choked_on}
        if len(errored) == len(wave):
            _stop_if_several(news.values(), "every episode of a wave failed")
        for role in set(self._ledger.rejected.values()):
            if not calls.has_reply(self._journal.store, self._journal.run_id, role):
                turned_down = [row for trial, row in news.items() if self._ledger.rejected.get(trial.purpose) == role]
                _stop_if_several(turned_down, f"the {role} has turned down every request")
        for reasoner in sorted({trial.reasoner for trial in wave}):
            self._stop_if_nothing_fits(reasoner)
        for reasoner in sorted({trial.reasoner for trial in news}) if self._spec.config.other_reasoners else ():
            if not any(trial.reasoner == reasoner for trial in self.settled):
                own = [row for trial, row in errored.items() if trial.reasoner == reasoner]
                _stop_if_several(own, f"every episode on {self._spec.reasoner_names[reasoner]} has failed")
        # Those that a resume did not mend, beside others that have a score, are given up.
        waiting = [t for t in news if not self.was_rejected(t) and t not in self._errored_before]
        for name, episodes in Counter(trial.candidate for trial in wave).items():
            if len(own := [news[trial] for trial in waiting if trial.candidate == name]) > OUTAGE_SHARE * episodes:
                _stop_if_several(own, f"{len(own)} of {episodes} episodes of {name} kept failing")
        for trial, row in errored.items():
            self._choked_on[trial.item].append(row)

    async def close(self) -> None:
        for task in self._started.values():
            task.cancel()
        await asyncio.gather(*self._started.values(), return_exceptions=True)

    def _stop_if_nothing_fits(self, reasoner: int) -> None:
        """A request that is too large, or is blocked unread, counts as a wrong answer. All of them do not."""
        rows = [row for trial, row in self.settled.items() if trial.reasoner == reasoner and row.score is not None]
        if all((row.problem or "").startswith(REFUSED) and not row.cost_usd for row in rows):
            cure = "If they are too large, start a new run with a lower image_edge or max_output_tokens"
            _stop_if_several(rows, f"{self._spec.reasoner_names[reasoner]} has taken no request. {cure}. The first")

    async def _score(self, trial: Trial, phase: Phase) -> EpisodeRow:
        try:
            episode = self._hopeless(trial) or await self._with_retries(trial)
            row = self._journal.record_episode(trial, phase, episode)
        except Exception as error:
            # Whatever ends the run, nothing more should be spent on it.
            self._ledger.stop(error)
            raise
        if episode.outcome != "errored":
            self.settled[trial] = row
        return row

    def _hopeless(self, trial: Trial) -> Episode | None:
        """An item that has only ever errored, and for several candidates, must not hold up each later wave."""
        errors = self._choked_on.get(trial.item, [])
        if len({row.candidate for row in errors}) < 2 or trial.condition == OPENING_ONLY:
            return None
        has_score = any(other.item == trial.item and row.score is not None for other, row in self.settled.items())
        return None if has_score else Episode(outcome="errored", problem=errors[0].problem)

    async def _with_retries(self, trial: Trial) -> Episode:
        spent = 0.0
        pauses: Sequence[float] = () if trial.item in self._choked_on else RETRY_SECONDS
        for pause in pauses:
            episode, seconds = await self._attempt(trial)
            spent += seconds
            is_final = trial in self._unretried or self.was_rejected(trial) or spent > _LONGEST_TRYING_SECONDS
            if episode.outcome != "errored" or is_final:
                return episode
            await asyncio.sleep(pause)
        return (await self._attempt(trial))[0]

    async def _attempt(self, trial: Trial) -> tuple[Episode, float]:
        while isinstance(outcome := await self._until_a_batch(trial), asyncio.Future):
            if not await outcome:
                self._patient.discard(trial)
        return outcome

    async def _until_a_batch(self, trial: Trial) -> tuple[Episode, float] | asyncio.Future[bool]:
        async with self._slots:
            self._ledger.check_running()
            started, item = time.monotonic(), self._passing.get(trial.item) or self._item(trial.item)
            job = Job(
                setup=self._spec.setup_under(trial.condition),
                strategy=self._strategy(trial.candidate, trial.condition),
                item=item,
                sample=trial.sample,
                purpose=trial.purpose,
                opening_only=trial.condition == OPENING_ONLY,
                may_wait=trial in self._patient,
            )
            try:
                episode = await self._executor.run(run_episode, job)
                has_gold = item.answer or trial.item not in self._passing
                if episode.outcome != "errored" and has_gold and not job.opening_only:
                    episode = await self._graded(trial, item, episode)
            except Deferred as deferred:
                assert self.room
                return await self.room.enter(job.purpose, deferred)
            except (CallFailed, WorkerLost) as error:
                episode = Episode(outcome="errored", problem=str(error))
        has_scored = self.settled or self._has_scored_in_passing
        if episode.outcome == "errored" and self._ledger.never_answered and not has_scored:
            raise RunStopped(f"no call has been answered: {episode.problem}")
        return episode, time.monotonic() - started

    async def _graded(self, trial: Trial, item: Item, episode: Episode) -> Episode:
        assert self._metric, "only openings run without one"
        # The judge's unreadable replies are on record too, so a resume has to ask for new draws.
        draws = count(self._errored_before[trial].id * _JUDGE_DRAWS if trial in self._errored_before else 0)

        async def ask_judge(prompt: str) -> str:
            message = Message(role="user", parts=(prompt,))
            request = Request(role="judge", model=self._spec.config.judge, messages=(message,), sample=next(draws))
            reply = (await self._executor.run(call_model, request, trial.purpose)).reply
            return reply.text if reply.finish == "complete" else ""

        for _ in range(_JUDGE_DRAWS):
            try:
                return episode.model_copy(update=vars(await self._metric.grade(item, episode.reply, ask_judge)))
            except NoVerdict as error:
                problem = str(error)
            except MetricFailed as error:
                raise RunStopped(str(error), "metric") from error
        self._unretried.add(trial)
        return episode.model_copy(update={"outcome": "errored", "problem": problem})


def _stop_if_several(errored: Collection[EpisodeRow], what: str) -> None:
    if len({row.item_id for row in errored}) > 1:
        raise RunStopped(f"{what}: {next(iter(errored)).problem}")
