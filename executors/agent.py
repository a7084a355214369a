"""One episode: the opening runs, and unless it answers, the reasoner thinks and writes code until it does."""

import asyncio
from bisect import bisect_right
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from decimal import Decimal
from itertools import accumulate
from string import ascii_uppercase
from typing import Any, Literal

from strategy_search.executors import prices
from strategy_search.executors.backends import is_resident
from strategy_search.executors.calls import Message, Reply, Request
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.framing import Setup
from strategy_search.executors.gateway import CallFailed, Deferred, Patience, Record
from strategy_search.executors.learning.encoders import Encoders
from strategy_search.executors.replies import split_reply
from strategy_search.executors.sandbox.crowd import CrowdedOut
from strategy_search.executors.sandbox.launcher import SandboxUnavailable
from strategy_search.executors.sandbox.session import Session
from strategy_search.executors.toolkits.catalogue import (
    ENVIRONMENT_TOOLKIT,
    PROGRAM_TOOLKIT,
    open_environment,
    toolkits_of,
)
from strategy_search.executors.workbench import Workbench, all_settled
from strategy_search.kernel.episode import Asked, Episode, Guessed, Outcome, Step
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy

REFUSED = "the model refused"
# Leaves room for the draws within one episode, so that two samples of an episode share no call.
_DRAWS_PER_SAMPLE = 10_000


class Job(Frozen):
    setup: Setup
    strategy: Strategy
    """Pinned."""
    item: Item
    sample: int = 0
    purpose: str = ""
    opening_only: bool = False
    keeps_pictures: bool = True
    """Whether what its code shows will be stored or sent on, and so is worth compressing."""
    lesson: Literal["free", "paid"] | None = None
    """Runs the opening in order to fit it, and says whether that may call a model."""
    may_wait: bool = False
    """Whether its calls may be put off to batches, which ends this attempt with `Deferred`."""


class Lesson(Episode):
    shown: tuple[Any, ...] = ()
    """What the calls that have no head were handed, until the opening needed one's result."""
    has_called_a_model: bool = False


class _Failure(Exception):
    """The strategy or the model ended the episode without an answer."""


async def run_episode(bench: Workbench, job: Job) -> Episode:
    with suppress(CrowdedOut):
        return await _attempt(bench, job, is_reserved=False)
    # The calls that it has made are recorded, so starting again costs nothing.
    async with bench.sandboxes.crowd.reserved_place:
        return await _attempt(bench, job, is_reserved=True)


async def _attempt(bench: Workbench, job: Job, is_reserved: bool) -> Episode:
    agent = _Agent(bench, job)
    steps: list[Step] = []
    outcome: Outcome = "scored"
    problem = ""
    try:
        async with agent.sandbox(is_reserved) as session:
            async for step in agent.steps(session):
                steps.append(step)
            agent.seconds += session.seconds
    except CrowdedOut:
        raise
    except _Failure as failure:
        outcome, problem = "failed", str(failure)
    except (CallFailed, SandboxUnavailable) as error:
        outcome, problem = "errored", str(error)
    if agent.lesson is not None:
        shown = tuple(agent.lesson)
        return Lesson(outcome=outcome, problem=problem, shown=shown, has_called_a_model=agent.has_called_a_model)
    return Episode(
        outcome=outcome,
        steps=tuple(steps),
        reply=await agent.result(steps[-1].thought) if outcome == "scored" and steps else "",
        is_final=agent.final is not None and not agent.environment,
        answered_by="code" if agent.final is not None and not agent.has_called_a_model else "model",
        confidence=agent.confidence if outcome == "scored" else None,
        problem=problem,
        opening_crashed=agent.opening_crashed,
        cost_usd=agent.cost,
        seconds=agent.seconds,
    )


class _Agent:
    """One episode under way. It is also the `Scope` that the toolkits' services work in."""

    def __init__(self, bench: Workbench, job: Job) -> None:
        assert job.strategy.framing, "strategies are pinned before they run"
        self._bench, self._job = bench, job
        self.item, self.strategy, self.framing = job.item, job.strategy, job.strategy.framing
        self.reasoner, self.generator = job.setup.reasoner, job.setup.generator
        self.specialists, self.environment = job.setup.specialists, open_environment(job.item, job.strategy)
        self.cost, self.seconds, self.opening_crashed = Decimal(0), 0.0, False
        self.has_called_a_model = False
        self.final: str | None = None
        self.confidence: float | None = None
        self.asked: list[Asked] = []
        self.guesses: list[Guessed] = []
        self.lesson: list[Any] | None = [] if job.lesson else None
        self._repeats: Counter[str] = Counter()
        self._keys: list[str] = []

    @property
    def encoders(self) -> Encoders:
        return self._bench.encoders

    def sandbox(self, is_reserved: bool) -> AbstractAsyncContextManager[Session]:
        toolkits = list(toolkits_of(self.strategy).values())
        if toolkits and self.environment:
            toolkits.append(ENVIRONMENT_TOOLKIT)
        return self._bench.sandboxes.session(
            modules=[toolkit.module for toolkit in toolkits if toolkit.module],
            sources=self.framing.own_toolkits,
            images=self.item.images,
            services={
                name: service for kit in (PROGRAM_TOOLKIT, *toolkits) for name, service in kit.services(self).items()
            },
            seed=self._job.sample,
            question=self.item.question,
            choices=self.item.choices,
            is_lesson=self.lesson is not None,
            is_reserved=is_reserved,
        )

    async def steps(self, session: Session) -> AsyncIterator[Step]:
        opening = None
        if code := self.strategy.opening:
            opening, self.opening_crashed = await self._run(session, Step(opening=True, code=code), self.cost)
            yield opening
        if self._job.opening_only or self.final is not None:
            return

        # Scaling a large photo would hold up every other episode in this process.
        conversation = await asyncio.to_thread(Conversation, self.strategy, self.framing, self.item, opening)
        for turns_left in reversed(range(self.strategy.max_turns)):
            cost_before = self.cost
            reply = await self._ask(conversation.system, conversation.messages(last_turn=not turns_left), turns_left)
            thought, code = split_reply(reply.text) if self.framing.tools_offered else ("", "")
            if not (code and turns_left and reply.finish == "complete"):
                yield Step(thought=reply.text.strip(), cost_usd=self.cost - cost_before)
                self.confidence = reply.confidence
                # Moves that were made in an environment stand, even if the turns have run out.
                _require_answer(reply, wants_more_turns=bool(code) and not self.environment)
                # A model in this process cannot be held to a schema.
                if not is_resident(self.reasoner) and (messages := conversation.asking_for_json(reply, not turns_left)):
                    yield await self._as_json(conversation.system, messages)
                return
            step, _ = await self._run(session, Step(thought=thought, code=code), cost_before)
            yield step
            if self.final is not None:
                return
            await asyncio.to_thread(conversation.add, reply, step)

    async def _run(self, session: Session, step: Step, cost_before: Decimal) -> tuple[Step, bool]:
        """The step with all that its code did, and whether that raised."""
        asked, guessed = len(self.asked), len(self.guesses)
        output = await session.run(step.code, compress=self._job.keeps_pictures)
        if output.final:
            self.final, self.confidence = output.final
        done = {"observation": output.text, "images": output.pictures, "cost_usd": self.cost - cost_before}
        noted = {"asked": tuple(self.asked[asked:]), "guesses": tuple(self.guesses[guessed:])}
        return step.model_copy(update=done | noted), output.raised and not output.final

    async def _ask(self, system: str, messages: tuple[Message, ...], turns_left: int) -> Reply:
        is_last = not (turns_left and self.framing.tools_offered)
        request = Request(role="reasoner", model=self.reasoner, system=system, messages=messages, is_last=is_last)
        if self.item.choices and not self.framing.tools_offered and is_resident(self.reasoner):
            # A model in this process then answers in one pass, and tells how sure it is.
            request = request.model_copy(update={"choices": tuple(ascii_uppercase[: len(self.item.choices)])})
        if self.strategy.memory:
            # A short memory can bring the same messages round again, and the recorded reply would loop for ever.
            self._repeats[key := request.key] += 1
            request = request.model_copy(update={"sample": self._repeats[key] - 1})
        (reply,) = await self.call(request)
        return reply

    async def _as_json(self, system: str, messages: tuple[Message, ...]) -> Step:
        """Only now is it held to the schema, which would have left it no room to think."""
        request = Request(role="reasoner", model=self.reasoner, system=system, messages=messages, is_last=True)
        cost_before, self.confidence = self.cost, None
        (reply,) = await self.call(request.model_copy(update={"json_schema": self.framing.answer_schema}))
        _require_answer(reply, wants_more_turns=False)
        return Step(thought=reply.text.strip(), cost_usd=self.cost - cost_before)

    async def result(self, last_words: str) -> str:
        """An environment takes the answer as last moves, which is how a strategy without tools plays."""
        if self.final is not None:
            last_words = f"<answer>{self.final}</answer>"
        if not self.environment:
            return last_words
        # A move in a 3D scene may have to render it.
        await asyncio.to_thread(self.environment.act, last_words.rpartition("<answer>")[2].partition("</answer>")[0])
        return self.environment.state()

    async def call(self, *requests: Request) -> list[Reply]:
        """As many go at once as the episode's limit has room for."""
        offset, cap = self._job.sample * _DRAWS_PER_SAMPLE, self._job.setup.max_episode_usd
        waiting = [request.model_copy(update={"sample": request.sample + offset}) for request in requests]
        if self.lesson:
            raise _Failure("a call is to be fitted first")
        if any(request.role != "specialist" for request in requests):
            if self._job.lesson == "free":
                raise _Failure("a model was called on an item that is only learnt from")
            self.has_called_a_model = True
        replies: list[Reply] = []
        while waiting:
            if not (room := bisect_right(list(accumulate(map(prices.bound, waiting))), cap - self.cost)):
                raise _Failure(f"the next call could have taken the episode past its limit of ${cap} (max_episode_usd)")
            sent, waiting = waiting[:room], waiting[room:]
            records = await self._records(sent)
            # Reused and discounted calls count at full price, so that an episode costs and ends the same anywhere.
            self.cost += sum(map(_full_price, sent, records))
            self.seconds += max(record.seconds for record in records)
            replies += [record.reply for record in records]
        return replies

    async def _records(self, requests: Sequence[Request]) -> list[Record]:
        patience: Patience = "none"
        if self._job.may_wait:
            # A wave's first calls come all at once, which suits a batch. After that, flex is as cheap and sooner.
            patience = "if_no_flex" if self._keys else "batch"
            self._keys += [request.key for request in requests]
        deferred: list[Request] = []

        async def record_of(request: Request) -> Record | None:
            try:
                return await self._bench.gateway.call(request, self._job.purpose, patience)
            except Deferred as later:
                deferred.extend(later.requests)
                return None

        records = await all_settled(*map(record_of, requests))
        if deferred:
            raise Deferred(deferred, frozenset(self._keys))
        return list(filter(None, records))


def _full_price(request: Request, record: Record) -> Decimal:
    reply = record.reply
    return prices.cost(request, reply.usage, len(reply.pictures)) if record.tier else record.cost_usd


def _require_answer(reply: Reply, wants_more_turns: bool) -> None:
    if reply.finish == "refused":
        raise _Failure(f"{REFUSED}: {reply.text}")
    if "</answer>" in reply.text:
        return
    if reply.finish == "cut_off":
        raise _Failure("the reply reached max_output_tokens before an answer")
    if wants_more_turns:
        raise _Failure("the turns ran out before an answer")
