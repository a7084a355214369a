"""The owner's handle on the fork server."""

import asyncio
import json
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


class Launcher:
    """One thread does all the talking, in order. So a cancelled caller leaves no exchange half done."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="sandbox-launcher")
        self._server: subprocess.Popen[bytes] | None = None

    async def start(self, key: int, modules: Sequence[str], *, unconfined: bool) -> tuple[int, socket.socket]:
        """A new sandbox's process id and socket. Call `end` with the same key, even if this is cancelled."""
        try:
            return await self._in_turn(self._start, {"key": key, "modules": modules, "unconfined": unconfined})
        except OSError as error:
            raise SandboxUnavailable(f"cannot start a sandbox: {error}") from error

    async def end(self, key: int) -> int | None:
        """Kill a sandbox. Its exit status, or None if it was lost with the server."""
        with suppress(SandboxUnavailable):
            return await self._in_turn(self._ask, {"key": key})
        return None

    async def close(self) -> None:
        await self._in_turn(self._close)

    async def _in_turn(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(work, *arguments)))

    def _start(self, request: dict[str, Any]) -> tuple[int, socket.socket]:
        if self._server is None or self._server.poll() is not None:
            self._close()
            self._launch()
        ours, theirs = socket.socketpair()
        with theirs:
            return self._ask(request, theirs.fileno()), ours

    def _launch(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_PATIENCE_SECONDS)
        with theirs:
            self._server = subprocess.Popen(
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

    def _ask(self, request: dict[str, Any], *descriptors: int) -> int:
        if self._server is None:
            raise SandboxUnavailable("the sandbox's fork server has gone")
        try:
            socket.send_fds(self._control, [json.dumps(request).encode()], descriptors)
            answer: int | str = json.loads(self._control.recv(wire.MAX_CONTROL_BYTES))
        except (OSError, ValueError) as error:
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            self._close()
            raise SandboxUnavailable(f"the sandbox's fork server failed: {last_words or 'no answer'}") from error
        if isinstance(answer, str):
            raise SandboxUnavailable(f"cannot start a sandbox: {answer}")
        return answer

    def _close(self) -> None:
        if server := self._server:
            self._server = None
            self._control.close()
            self._log.close()
            with suppress(subprocess.TimeoutExpired):
                server.wait(10)
            server.kill()
            server.wait()
