"""Keeps the memory of one owner's sandboxes under a total.

Most sandboxes use little, so all start at once. When together they pass the total, the largest is killed, and its
episode runs again in a reserved place, where only its own limit binds it. A crowd thus never changes a result.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from strategy_search.executors.sandbox.launcher import SandboxUnavailable
from strategy_search.executors.sandbox.settings import SandboxSettings

if TYPE_CHECKING:
    from strategy_search.executors.sandbox.process import Process

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class CrowdedOut(SandboxUnavailable):
    """The sandbox was ended to make room. Do its work again inside `Crowd.reserved_place`."""


class Crowd:
    def __init__(self, settings: SandboxSettings) -> None:
        self.total_mib = (settings.total_memory_mib or _machine_mib() // 2) // settings.owners
        # Half of the total stays for the small ones. One place there must be, or a large episode could never run.
        self.reserved_place = asyncio.Semaphore(max(1, self.total_mib // 2 // settings.memory_mib))
        self.members: set[Process] = set()

    def thin_out(self) -> None:
        excess = sum(member.own_mib for member in self.members) - self.total_mib
        if excess <= 0:
            return
        for member in sorted(self.members, key=lambda member: -member.own_mib):
            if excess > 0 and member.own_mib and not member.is_reserved:
                excess -= member.own_mib
                member.evict()


def _machine_mib() -> int:
    sizes = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return int(min(sizes)) >> 20
