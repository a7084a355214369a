"""The fork server: imports the libraries once, then starts and ends sandboxes as its owner asks.

A request is one small JSON object, with a socket to start a sandbox on or without one to end it. The answer is the
process id or the exit status, or else text that says what went wrong.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import cache

from strategy_search.executors.sandbox import confinement, installation, wire

# Forking after Apple's frameworks have loaded is unsafe, and sandbox-exec needs a new program anyway.
_SPAWN = sys.platform == "darwin"


def main(descriptor: str) -> None:
    owner = os.getppid()
    # The owner's signal settings are inherited, and an ignored SIGCHLD would discard every exit status.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    control = socket.socket(fileno=wire.settle(int(descriptor)))
    control.set_inheritable(False)
    children: dict[int, int] = {}
    with tempfile.TemporaryDirectory(prefix="strategy-search-") as folder:
        os.environ["MPLCONFIGDIR"] = folder
        importlib.import_module("strategy_search.executors.sandbox.worker").warm_up()
        confinement.prepare()
        try:
            _serve(control, owner, children)
        finally:
            for pid in children.values():
                _end(pid)
    # Tearing the libraries down would only keep the owner waiting.
    os._exit(0)


def _serve(control: socket.socket, owner: int, children: dict[int, int]) -> None:
    control.settimeout(1)
    # A dead owner's socket closes, unless a fork of the owner still holds it.
    while os.getppid() == owner:
        try:
            data, descriptors, _, _ = socket.recv_fds(control, wire.MAX_CONTROL_BYTES, 1)
        except TimeoutError:
            continue
        if not data:
            return
        request = json.loads(data)
        key = request.pop("key")
        answer: int | str
        try:
            if descriptors:
                answer = children[key] = _start(descriptors[0], **request)
            else:
                answer = _end(children.pop(key))
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"[:500]
        for descriptor in descriptors:
            os.close(descriptor)
        control.sendall(json.dumps(answer).encode())


def _start(channel: int, modules: list[str], unconfined: bool) -> int:
    from strategy_search.executors.sandbox import worker

    for module in modules:
        _load(module)
    arguments = (str(channel), str(os.getpid()))
    if _SPAWN:
        command = installation.command("worker", *arguments)
        if not unconfined:
            command = confinement.seatbelt(os.environ["MPLCONFIGDIR"]) + command
        os.set_inheritable(channel, True)
        return os.posix_spawn(command[0], command, os.environ, setpgroup=0)
    # A collection in a child would write to every inherited object, and so copy the pages that they all share.
    gc.freeze()
    if pid := os.fork():
        return pid
    try:
        os.setpgid(0, 0)
        worker.main(*arguments)
    finally:
        os._exit(1)


@cache
def _load(name: str) -> None:
    module = importlib.import_module(name)
    if hasattr(module, "warm_up") and not _SPAWN:
        module.warm_up()


def _end(pid: int) -> int:
    """A child is reaped only here, so until now its id cannot have passed to another process."""
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
