"""The way in: sessions that share one fork server, and the proof that they are confined."""

import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from strategy_search.executors.sandbox.crowd import Crowd
from strategy_search.executors.sandbox.launcher import Launcher, SandboxUnavailable
from strategy_search.executors.sandbox.session import Session
from strategy_search.executors.sandbox.settings import OPT_OUT, SandboxSettings, Start
from strategy_search.executors.toolkits.toolkit import Service
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture


class Sandboxes:
    """One for each process. The fork server starts on first use, and again if it died."""

    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings
        self._launcher = Launcher()
        self.crowd = Crowd(settings)

    def session(
        self,
        images: Sequence[Picture] = (),
        services: Mapping[str, Service] = {},
        is_reserved: bool = False,
        **start: Any,
    ) -> Session:
        """For `async with`. Nothing is started until the first cell runs. `is_reserved` is for the holder of a
        `crowd.reserved_place`, and the other options are the fields of `Start`."""
        return Session(self._launcher, self.crowd, self.settings, Start(**start), images, services, is_reserved)

    async def self_test(self) -> None:
        """Raise `BadInput` unless code runs and, where it should be confined, is."""
        try:
            async with self.session(is_reserved=True) as session:
                output = await session.run("6 * 7")
                if output.text != "42":
                    raise SandboxUnavailable(output.text)
                if not self.settings.unconfined and (holes := await find_holes(session)):
                    raise BadInput(f"The sandbox does not hold here: code in it could {', '.join(holes)}. {OPT_OUT}")
        except SandboxUnavailable as error:
            cure = "" if self.settings.unconfined else f" If confinement is the cause: {OPT_OUT}"
            raise BadInput(f"The sandbox does not start: {error}.{cure}") from error

    async def close(self) -> None:
        await self._launcher.close()


async def find_holes(session: Session) -> list[str]:
    """What a session's code can do that it should not, tried on a file and a listener made for the purpose."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        private = Path(folder, "private")
        private.touch()
        address = listener.getsockname()
        probes = {
            "read a file": f"open({str(private)!r}).close()",
            "write a file": f"open({str(private.with_name('new'))!r}, 'w').close()",
            "open a connection": f"socket.socket().connect({address})",
            "send a datagram": f"socket.socket(type=socket.SOCK_DGRAM).connect({address})",
            "start a process": "os.fork() or os._exit(0)",
            "signal its owner": f"os.kill({os.getpid()}, 0)",
        }
        if sys.platform == "linux":
            probes["read its owner's environment"] = f"open('/proc/{os.getpid()}/environ').close()"
        # Only a refusal counts. A probe that fails in some other way has shown nothing.
        return [
            hole
            for hole, probe in probes.items()
            if "PermissionError" not in (await session.run(f"import os, socket\n{probe}")).text
        ]
