"""Scoring, which is a step of its own after an episode has run."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count

from strategy_search.executors.calls import Message, Model, Request
from strategy_search.executors.workbench import call_model
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.item import Item
from strategy_search.metrics import Metric, MetricFailed, NoVerdict
from strategy_search.running.runner import Runner, timed

_JUDGE_DRAWS = 3


class Grader:
    def __init__(self, metric: Metric, judge: Model, runner: Runner, concurrency: int) -> None:
        self.metric, self._judge, self._runner = metric, judge, runner
        self._slots = asyncio.Semaphore(concurrency)

    async def grade(self, purpose: str, item: Callable[[], Item], episode: Episode, afresh: int = 0) -> Episode:
        """The judge's unreadable replies are on record too, and each value of `afresh` asks it for new ones."""
        if episode.outcome == "errored":
            return episode

        async def attempt() -> tuple[Episode, float]:
            async with self._slots:
                return await timed(self._graded(purpose, item(), episode, afresh))

        try:
            return await self._runner.retried(purpose, attempt)
        except NoVerdict as error:
            return episode.model_copy(update={"outcome": "errored", "problem": str(error)})
        except MetricFailed as error:
            raise RunStopped(str(error), "metric") from error

    async def _graded(self, purpose: str, item: Item, episode: Episode, afresh: int) -> Episode:
        draws = count(afresh * _JUDGE_DRAWS)

        async def ask_judge(prompt: str) -> str:
            message = Message(role="user", parts=(prompt,))
            request = Request(role="judge", model=self._judge, messages=(message,), sample=next(draws))
            reply = (await self._runner.executor.run(call_model, request, purpose)).reply
            return reply.text if reply.finish == "complete" else ""

        grade = partial(self.metric.grade, item, episode.reply, ask_judge, episode.is_final)
        for _ in range(_JUDGE_DRAWS - 1):
            with suppress(NoVerdict):
                return episode.model_copy(update=vars(await grade()))
        return episode.model_copy(update=vars(await grade()))
