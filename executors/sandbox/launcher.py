"""The owner's handle on the fork server."""

import asyncio
import selectors
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from strategy_search.executors.sandbox import installation, wire

_PATIENCE_SECONDS = 300
_Result = TypeVar("_Result")


class SandboxUnavailable(Exception):
    """The sandbox failed through no fault of the code in it."""


class _ServerGone(SandboxUnavailable):
    pass


class Launcher:
    """One thread does all the talking, in order. So a cancelled caller leaves no exchange half done."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sandbox-launcher")
        self._server: _Server | None = None

    async def start(self, key: int, modules: Sequence[str], *, unconfined: bool) -> tuple[int, socket.socket]:
        """A new sandbox's process id and socket. Call `end` with the same key, even if this is cancelled."""
        request = {"kind": "start", "key": key, "modules": list(modules), "unconfined": unconfined}
        try:
            return await self._in_turn(lambda: self._start(request))
        except OSError as error:
            raise SandboxUnavailable(f"cannot start a sandbox: {error}") from error

    async def end(self, key: int) -> int | None:
        """Kill a sandbox. Its exit status, or None if it was lost with the server."""
        return await self._in_turn(lambda: self._end(key))

    async def close(self) -> None:
        await self._in_turn(self._close)

    async def _in_turn(self, work: Callable[[], _Result]) -> _Result:
        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(work)))

    def _start(self, request: dict[str, Any]) -> tuple[int, socket.socket]:
        if self._server is not None:
            with suppress(_ServerGone):
                return self._server.start(request)
        self._server = _Server()
        return self._server.start(request)

    def _end(self, key: int) -> int | None:
        with suppress(_ServerGone):
            return self._server.ask({"kind": "end", "key": key})["status"] if self._server else None
        return None

    def _close(self) -> None:
        if self._server is not None:
            self._server.close()
            self._server = None


class _Server:
    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                installation.command("server", str(theirs.fileno())),
                env=installation.environment(),
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                # Ctrl-C is for the owner, which decides what to end.
                start_new_session=True,
            )

    def start(self, request: dict[str, Any]) -> tuple[int, socket.socket]:
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                return self.ask(request, theirs.fileno())["pid"], ours
        except BaseException:
            ours.close()
            raise

    def ask(self, request: dict[str, Any], *descriptors: int) -> dict[str, Any]:
        if self._log.closed:
            raise _ServerGone("the sandbox's fork server has gone")
        try:
            socket.send_fds(self._control, [b"."], descriptors)
            stream = wire.Stream(self._control.fileno())
            stream.send(wire.pack(request))
            with selectors.PollSelector() as selector:
                selector.register(self._control, selectors.EVENT_READ)
                if not selector.select(_PATIENCE_SECONDS):
                    raise TimeoutError("it stopped answering")
            answer, _ = stream.receive()
        except (OSError, EOFError) as error:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.close()
            raise _ServerGone(f"the sandbox's fork server failed: {last_words or error}") from error
        if "error" in answer:
            raise SandboxUnavailable(f"cannot start a sandbox: {answer['error']}")
        return answer

    def close(self) -> None:
        self._control.close()
        self._log.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
