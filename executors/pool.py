"""The driver's side of the workers: hands them work, answers their asks, and replaces the ones that die."""

import asyncio
import math
import zlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Concatenate, cast

import ray
from pydantic import SecretStr
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from strategy_search.executors.actors import Ask, Worker, usable_cores, value_of
from strategy_search.executors.agent import Job
from strategy_search.executors.calls import Fault, Model
from strategy_search.executors.gateway import Ledger
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.workbench import P, T, Workbench, WorkerLost
from strategy_search.kernel.errors import RunStopped

EPISODES_PER_WORKER = 32
_UNEVEN_LOAD = 8
# A message costs about as much as the ledger's own work, but a long one would keep the worker waiting.
_ANSWERS_A_MESSAGE = 6
_LOST = (
    ray.exceptions.RayActorError,
    ray.exceptions.ActorUnschedulableError,
    ray.exceptions.ObjectLostError,
    ray.exceptions.OutOfMemoryError,
)


class Pool:
    """Ray's own retries stay off, since they would pay for calls again. Lost work is redone from the call records."""

    def __init__(
        self, ledger: Ledger, sandbox: SandboxSettings, keys: Mapping[Model, SecretStr], concurrency: int
    ) -> None:
        cores = max(int(ray.cluster_resources().get("CPU", 0)), usable_cores())
        nodes = max(len(_working_nodes()), 1)
        workers = min(max(nodes, math.ceil(concurrency / EPISODES_PER_WORKER)), cores, concurrency)
        self._link = partial(_Link, ledger, sandbox.shared_by(math.ceil(workers / nodes)), keys)
        self._links = [self._start(number) for number in range(workers)]

    async def run(
        self, work: Callable[Concatenate[Workbench, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        self._links = [self._start(n) if link.listening.done() else link for n, link in enumerate(self._links)]
        link = min(self._links, key=lambda link: link.load)
        if args and isinstance(job := args[0], Job):
            # An item's episodes keep to one worker, which then scales its pictures once.
            usual = self._links[zlib.crc32(job.item.id.encode()) % len(self._links)]
            link = usual if usual.load <= link.load + _UNEVEN_LOAD else link
        return cast(T, await link.perform(work, args, kwargs))

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self._links))

    def _start(self, number: int) -> "_Link":
        # These mostly wait, so they reserve no CPU. Ray puts such an actor on a random node unless it is pinned hard.
        if not (nodes := _working_nodes()):
            raise WorkerLost("no Ray node is alive")
        return self._link(NodeAffinitySchedulingStrategy(nodes[number % len(nodes)], soft=False))


def _working_nodes() -> list[str]:
    """A node that offers no CPU, as a cluster's head often does, gets work only when there is no other."""
    alive = [node for node in ray.nodes() if node["Alive"]]
    return [node["NodeID"] for node in [node for node in alive if node["Resources"].get("CPU")] or alive]


class _Link:
    def __init__(
        self,
        ledger: Ledger,
        sandbox: SandboxSettings,
        keys: Mapping[Model, SecretStr],
        place: NodeAffinitySchedulingStrategy,
    ) -> None:
        self._ledger = ledger
        # Keys go as arguments: Ray shows a runtime environment to anyone who can list its jobs.
        actor: Any = ray.remote(Worker).options(
            num_cpus=0, max_concurrency=100_000, scheduling_strategy=place, enable_task_events=False
        )
        self._actor = actor.remote(sandbox, keys, ledger.is_thrifty)
        self._permits: set[int] = set()
        self._answering: set[asyncio.Task[None]] = set()
        self._answers: dict[int, object] = {}
        self.load = 0
        self.listening = asyncio.create_task(self._listen())

    async def perform(self, work: object, args: object, kwargs: object) -> object:
        self.load += 1
        try:
            outcome = await self._actor.perform.remote(work, args, kwargs)
        except _LOST as error:
            await self.close()
            raise WorkerLost(f"a Ray worker died: {str(error).splitlines()[0]}") from error
        finally:
            self.load -= 1
        return value_of(outcome)

    async def close(self) -> None:
        if not self.listening.done():
            self.listening.cancel()
            await asyncio.wait([self.listening])

    async def _listen(self) -> None:
        try:
            with suppress(*_LOST):
                while True:
                    for ask in await self._actor.asks.remote():
                        self._answering.add(task := asyncio.create_task(self._answer(ask)))
                        task.add_done_callback(self._answering.discard)
        finally:
            ray.kill(self._actor)
            for task in self._answering:
                task.cancel()
            while self._permits:
                with suppress(RunStopped):
                    await self._ledger.release(self._permits.pop(), Fault("transient", "its worker ended"), None)

    async def _answer(self, ask: Ask) -> None:
        number, method, args = ask
        if method != "admit":
            self._permits.discard(args[0])
        try:
            value = await getattr(self._ledger, method)(*args)
        except Exception as error:  # The episode that asked raises it, and so brings it back to the search.
            value = error
        if isinstance(value, int):
            self._permits.add(value)
        self._answers[number] = value
        if len(self._answers) >= _ANSWERS_A_MESSAGE:
            self._send_answers()
        else:
            asyncio.get_running_loop().call_soon(self._send_answers)

    def _send_answers(self) -> None:
        if self._answers:
            answers, self._answers = self._answers, {}
            self._actor.answer.remote(answers)
