"""One sandbox from the outside. Nothing that it sends is trusted, nor is it trusted to keep its own limits."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

import psutil
from PIL import Image
from pydantic import Field, ValidationError, model_validator

from strategy_search.executors.sandbox import wire
from strategy_search.executors.sandbox.crowd import Crowd
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.pictures import Picture

_TICK_SECONDS = 0.2
# Shared libraries count as resident too.
_LIBRARY_MIB = 512

_Edge = Annotated[int, Field(ge=1, le=wire.MAX_EDGE)]
_Share = Annotated[float, Field(ge=0, le=1)]


class OverLimit(Exception):
    """The process has to be killed. The message completes "The code ..."."""


class Message(Frozen):
    kind: Literal["ready", "unable", "ask", "done"]
    text: str = Field(default="", max_length=2 * wire.MAX_TEXT)
    raised: bool = False
    final: tuple[Annotated[str, Field(max_length=wire.MAX_ANSWER)], _Share | None] | None = None
    service: str = Field(default="", max_length=200)
    arguments: dict[str, Any] = Field(default_factory=dict)
    sizes: list[tuple[_Edge, _Edge]] = Field(default_factory=list, max_length=wire.MAX_SENT_PICTURES)
    blobs: list[int]

    @model_validator(mode="after")
    def _blobs_are_pixels(self) -> Self:
        if self.blobs != [3 * width * height for width, height in self.sizes]:
            raise ValueError("the blobs do not fit the sizes")
        if sum(self.blobs) > 3 * wire.MAX_PIXELS or (self.kind != "ask" and len(self.sizes) > wire.MAX_PICTURES):
            raise ValueError("the pictures are too many")
        return self


class Process:
    """Its methods raise `psutil.NoSuchProcess` once it has ended."""

    def __init__(self, pid: int, channel: socket.socket, crowd: Crowd, *, memory_mib: int, is_reserved: bool) -> None:
        self._system, self._channel, self._memory_mib = psutil.Process(pid), channel, memory_mib
        channel.setblocking(False)
        self._inherited_mib, self.own_mib = self._unshared_mib(), 0
        self._crowd, self.is_reserved, self.was_evicted = crowd, is_reserved, False
        crowd.members.add(self)

    def allow(self, seconds: float) -> None:
        """Wake the process and start its clocks."""
        self._seconds, self._asleep, self._busy_before = seconds, 0.0, self._busy()
        self._system.resume()

    def pause(self) -> float:
        """Nobody watches between cells, so nothing may run then. Returns the processor time that the cell took."""
        self._system.suspend()
        seconds = self._busy() - self._busy_before
        self._weigh()
        return seconds

    def evict(self) -> None:
        self.was_evicted, self.own_mib = True, 0
        with suppress(psutil.NoSuchProcess):
            self._system.kill()

    def close(self) -> None:
        self._crowd.members.discard(self)
        self._channel.close()

    async def exchange(
        self, header: dict[str, Any], pictures: Sequence[Picture] = (), compress: bool = True
    ) -> tuple[Message, list[Picture]]:
        """Send a message, and watch the process until it answers."""
        talk = asyncio.create_task(self._talk(wire.pack(header, [picture.data for picture in pictures])))
        try:
            while not (await asyncio.wait([talk], timeout=_TICK_SECONDS))[0]:
                self._check()
        finally:
            # It must have let go of the socket before that is closed.
            if talk.cancel():
                await asyncio.wait([talk])
        message, blobs = talk.result()
        return message, await asyncio.to_thread(_encode, message, blobs, compress) if blobs else []

    def _check(self) -> None:
        with self._system.oneshot():
            busy, resident_mib = self._busy() - self._busy_before, self._system.memory_info().rss >> 20
            self._weigh()
            # Sampled, not read off the wall clock: waiting for a core or for a late owner is not sleeping.
            if self._system.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                self._asleep += _TICK_SECONDS
        # The slack lets the process stop by itself first, which keeps its variables.
        if busy > 1.25 * self._seconds + 1 or self._asleep > 2 * self._seconds + 1:
            raise OverLimit(f"was stopped at its limit of {self._seconds:g} seconds")
        if resident_mib > self._memory_mib + _LIBRARY_MIB:
            raise OverLimit(f"went over its limit of {self._memory_mib} MiB")

    def _busy(self) -> float:
        return float(sum(self._system.cpu_times()[:2]))

    def _unshared_mib(self) -> int:
        memory = self._system.memory_info()
        return int(memory.rss - getattr(memory, "shared", 0)) >> 20

    def _weigh(self) -> None:
        if not self.was_evicted:
            self.own_mib = max(0, self._unshared_mib() - self._inherited_mib)
            self._crowd.thin_out()

    async def _talk(self, parts: list[bytes]) -> tuple[Message, list[bytearray]]:
        try:
            for part in parts:
                await asyncio.get_running_loop().sock_sendall(self._channel, part)
            (length,) = wire.LENGTH.unpack(await self._read(wire.LENGTH.size))
            if length > wire.MAX_HEADER_BYTES:
                raise OverLimit("sent the host a message that it cannot read")
            message = Message.model_validate_json(await self._read(length))
            return message, [await self._read(size) for size in message.blobs]
        except ValidationError as error:
            raise OverLimit("sent the host a message that it cannot read") from error
        except (ConnectionError, EOFError) as error:
            # A hang-up comes just before an exit, whose status tells whose fault it was. Or the code closed the socket.
            while self._system.status() != psutil.STATUS_ZOMBIE:
                await asyncio.sleep(0.01)
            raise psutil.NoSuchProcess(self._system.pid) from error

    async def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            count = await asyncio.get_running_loop().sock_recv_into(self._channel, rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data


def _encode(message: Message, blobs: list[bytearray], compress: bool) -> list[Picture]:
    images = (Image.frombytes("RGB", size, blob) for size, blob in zip(message.sizes, blobs, strict=True))
    # A service may know a picture by its bytes.
    is_quick = not compress and message.kind == "done"
    return list(map(Picture.uncompressed if is_quick else Picture.from_image, images))
