"""The Ray actors: workers that each hold many episodes, and one host for each in-process model and for the encoders."""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any, cast

import ray
from pydantic import SecretStr

from strategy_search.executors import backends
from strategy_search.executors.calls import Backend, Fault, Model, Role
from strategy_search.executors.cluster import REAL_HOME
from strategy_search.executors.gateway import CallFailed, Deferred, Gateway, Record, Ticket
from strategy_search.executors.learning.encoders import LocalEncoders
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.workbench import Workbench, WorkerLost
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.frozen import fingerprint

Ask = tuple[int, str, tuple[Any, ...]]
"""A number to answer to, the name of a `Ledger` method, and its arguments."""

# Every model, specialist and encoder must fit on one GPU, or one would wait forever.
_GPU_SHARE = 0.0625


class Worker:
    """The driver polls `asks` for what the episodes want of its ledger.

    Ray can call only actors. The ledger cannot be one, since the driver is the run's only writer and the home is on
    its disk alone; and `ray.util.queue` would put one more actor between the two for every call.
    """

    def __init__(self, sandbox: SandboxSettings, keys: Mapping[Model, SecretStr], is_thrifty: bool) -> None:
        _restore_home()
        self._keys = keys
        self._ledger = _RemoteLedger(is_thrifty)
        encoders = _Shared("encoders", LocalEncoders, partial(WorkerLost, "the process that holds the encoders died"))
        self._bench = Workbench(Gateway(self._ledger, self._connect), sandbox, encoders)

    async def perform(self, work: Callable[..., Awaitable[object]], args: Any, kwargs: Any) -> object:
        return await _outcome(work(self._bench, *args, **kwargs))

    async def asks(self) -> list[Ask]:
        outbox = self._ledger.outbox
        return [await outbox.get(), *(outbox.get_nowait() for _ in range(outbox.qsize()))]

    async def answer(self, answers: Mapping[int, object]) -> None:
        for number, value in answers.items():
            self._ledger.waiting.pop(number).set_result(value)

    def _connect(self, model: Model, role: Role) -> Backend:
        if backends.is_resident(model):
            lost = partial(Fault, "transient", f"the process that holds {model.model} died", billed=False)
            return _Shared(
                fingerprint([model.provider, model.model]), partial(backends.connect, model, role, None), lost
            )
        key = self._keys.get(model)
        return backends.connect(model, role, key.get_secret_value() if key else None)


class _RemoteLedger:
    def __init__(self, is_thrifty: bool) -> None:
        self.is_thrifty = is_thrifty
        self.outbox: asyncio.Queue[Ask] = asyncio.Queue()
        self.waiting: dict[int, asyncio.Future[object]] = {}
        self._numbers = itertools.count()

    async def admit(self, ticket: Ticket) -> Record | int | None:
        return cast(Record | int | None, await self._ask("admit", ticket))

    async def settle(self, permit: int, record: Record) -> None:
        await self._ask("settle", permit, record)

    async def release(self, permit: int, fault: Fault, billed_usd: Decimal | None) -> None:
        await self._ask("release", permit, fault, billed_usd)

    async def _ask(self, method: str, *args: object) -> object:
        number = next(self._numbers)
        answer = self.waiting[number] = asyncio.get_running_loop().create_future()
        self.outbox.put_nowait((number, method, args))
        return value_of(await asyncio.shield(answer))


class Host:
    """Holds what all workers share because it is large: a model's back end, or the encoders."""

    def __init__(self, make: Callable[[], object]) -> None:
        _restore_home()
        # Ray allows an actor as many threads as the CPUs that it reserves, and this one reserves none.
        os.environ["OMP_NUM_THREADS"] = str(usable_cores())
        # Threads that spin while they wait all but stop when another program takes one of their cores.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        self._held = make()

    async def perform(self, method: str, *args: object) -> object:
        return await _outcome(getattr(self._held, method)(*args))


class _Shared:
    """Stands in for what a `Host` holds. The first worker to need the host starts it, again if it died."""

    def __init__(self, name: str, make: Callable[[], object], lost: Callable[[], Exception]) -> None:
        self._name, self._make, self._lost = name, make, lost
        self._host: Any = None
        self._finding = asyncio.Lock()
        self.send, self.see, self.read = (partial(self._perform, method) for method in ("send", "see", "read"))

    async def close(self) -> None:
        self._host = None

    async def _perform(self, method: str, *args: Any) -> Any:
        async with self._finding:
            self._host = host = self._host or await asyncio.to_thread(self._find)
        try:
            return value_of(await host.perform.remote(method, *args))
        except ray.exceptions.RayActorError as error:
            self._host = None
            raise self._lost() from error

    def _find(self) -> Any:
        gpus = _GPU_SHARE if ray.cluster_resources().get("GPU") else 0
        return (
            ray.remote(Host).options(name=self._name, get_if_exists=True, num_cpus=0, num_gpus=gpus).remote(self._make)
        )


async def _outcome(work: Awaitable[object]) -> object:
    """An expected error goes back as a value, so that Ray does not write a traceback into its message."""
    try:
        return await work
    except (BadInput, CallFailed, Deferred, Fault, RunStopped, WorkerLost) as expected:
        return expected


def value_of(outcome: object) -> Any:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def usable_cores() -> int:
    """Unlike `os.cpu_count`, this heeds a container's limit."""
    return max(int(ray._private.utils.get_num_cpus()), 1)


def _restore_home() -> None:
    """An embedded Ray has a private home, but the model cache is under the user's."""
    os.environ["HOME"] = os.environ.get(REAL_HOME, os.environ.get("HOME", "/"))
