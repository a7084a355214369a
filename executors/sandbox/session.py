"""One episode's sandbox: runs its cells, serves their calls, and decides whose fault a death was."""

import asyncio
import itertools
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from psutil import NoSuchProcess

from strategy_search.executors.sandbox import wire
from strategy_search.executors.sandbox.crowd import Crowd, CrowdedOut
from strategy_search.executors.sandbox.launcher import Launcher, SandboxUnavailable
from strategy_search.executors.sandbox.process import Message, OverLimit, Process
from strategy_search.executors.sandbox.settings import SandboxSettings, Start
from strategy_search.executors.toolkits.toolkit import Service, ToolError
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.pictures import Picture

_START_SECONDS = 120
# Confined code cannot send signals, so these were someone else's.
_FROM_OUTSIDE = {-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, -signal.SIGQUIT}
_LOST = "Its output and all variables are lost. The input images and the tools are still there."
_keys = itertools.count()


class Output(Frozen):
    text: str
    pictures: tuple[Picture, ...] = ()
    raised: bool = False
    final: tuple[str, float | None] | None = None
    """What `final_answer` was given."""


@dataclass
class Session:
    _launcher: Launcher
    _crowd: Crowd
    _settings: SandboxSettings
    _begins_with: Start
    _images: Sequence[Picture]
    _services: Mapping[str, Service]
    _is_reserved: bool
    _key: int | None = None
    _process: Process | None = None
    seconds: float = 0
    """The processor time of its cells."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._end()

    async def run(self, code: str, compress: bool = True) -> Output:
        """Run one cell. The code's own failures are in the output; an exception is never its fault."""
        try:
            return await self._run(self._process or await self._start(), code, compress)
        except OverLimit as limit:
            await self._after_death()
            return Output(text=f"The code {limit}. {_LOST}", raised=True)
        except NoSuchProcess:
            status = await self._after_death()
            if status is None or status in _FROM_OUTSIDE:
                raise SandboxUnavailable("the sandbox was killed from outside, perhaps for lack of memory") from None
            full = f"went over its limit of {self._settings.memory_mib} MiB"
            cause = full if status == wire.OUT_OF_MEMORY else "crashed the interpreter"
            return Output(text=f"The code {cause}. {_LOST}", raised=True)
        except BaseException:
            await self._end()
            raise

    async def _start(self) -> Process:
        images = await asyncio.to_thread(lambda: [image.for_sandbox() for image in self._images])
        self._key, settings = next(_keys), self._settings
        pid, channel = await self._launcher.start(self._key, self._begins_with.modules, unconfined=settings.unconfined)
        try:
            process = Process(pid, channel, self._crowd, memory_mib=settings.memory_mib, is_reserved=self._is_reserved)
            self._process = process
            process.allow(_START_SECONDS)
            message, _ = await process.exchange(
                settings.model_dump() | {"start": self._begins_with.model_dump()}, images
            )
        except (NoSuchProcess, OverLimit) as error:
            status = await self._after_death()
            raise SandboxUnavailable(f"the sandbox ended as it started (status {status})") from error
        if message.kind != "ready":
            raise BadInput(message.text or "a toolkit may call a model only inside its functions, not as it loads")
        return process

    async def _run(self, process: Process, code: str, compress: bool) -> Output:
        process.allow(self._settings.cell_seconds)
        message, pictures = await process.exchange({"code": code}, (), compress)
        for _ in range(wire.MAX_HOST_CALLS):
            if message.kind != "ask":
                break
            message, pictures = await process.exchange(*await self._serve(message, pictures), compress)
        if message.kind != "done":
            raise OverLimit(f"went over its limit of {wire.MAX_HOST_CALLS} calls to the host")
        self.seconds += process.pause()
        return Output(text=message.text, pictures=tuple(pictures), raised=message.raised, final=message.final)

    async def _serve(self, message: Message, pictures: list[Picture]) -> tuple[dict[str, Any], Sequence[Picture]]:
        if message.service not in self._services:
            return {"error": f"{message.service} is not available in this episode"}, ()
        try:
            value, made = await self._services[message.service](message.arguments, pictures)
        except ToolError as error:
            return {"error": str(error)}, ()
        return {"value": value}, made

    async def _after_death(self) -> int | None:
        """The exit status, unless the sandbox died for the sake of the others."""
        was_evicted = self._process and self._process.was_evicted
        status = await self._end()
        if was_evicted:
            raise CrowdedOut("the sandboxes together went over [sandbox] total_memory_mib")
        return status

    async def _end(self) -> int | None:
        key, process, self._key, self._process = self._key, self._process, None, None
        try:
            return None if key is None else await self._launcher.end(key)
        finally:
            if process:
                process.close()
