"""What episodes and proposers work with in one process: the door to the models, and the sandboxes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Concatenate, ParamSpec, Protocol, Self, TypeVar

from strategy_search.executors import backends
from strategy_search.executors.calls import Request
from strategy_search.executors.gateway import Gateway, Ledger, Record
from strategy_search.executors.learning.encoders import Encoders, LocalEncoders
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings

P = ParamSpec("P")
T = TypeVar("T")


class Workbench:
    def __init__(self, gateway: Gateway, sandbox: SandboxSettings, encoders: Encoders | None = None) -> None:
        self.gateway, self.encoders = gateway, encoders or LocalEncoders()
        self.sandboxes = Sandboxes(sandbox)

    @classmethod
    def here(cls, ledger: Ledger, sandbox: SandboxSettings) -> Self:
        """With this process's keys, and any local model loaded into it."""
        return cls(Gateway(ledger, lambda model, role: backends.connect(model, role, backends.api_key(model))), sandbox)

    async def run(
        self, work: Callable[Concatenate["Workbench", P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await work(self, *args, **kwargs)

    async def close(self) -> None:
        await self.sandboxes.close()
        await self.gateway.close()


class Executor(Protocol):
    """Runs work on a workbench: in this process, or in a Ray actor."""

    async def run(
        self, work: Callable[Concatenate[Workbench, P], Awaitable[T]], *args: P.args, **kwargs: P.kwargs
    ) -> T: ...

    async def close(self) -> None: ...


class WorkerLost(Exception):
    """The process that held the work died."""


async def call_model(bench: Workbench, request: Request, purpose: str) -> Record:
    return await bench.gateway.call(request, purpose)


async def check_sandbox(bench: Workbench) -> None:
    await bench.sandboxes.self_test()


async def all_settled(*work: Awaitable[T]) -> list[T]:
    """Like `gather`, but an error waits for the rest: work that is being paid for is never abandoned."""
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
