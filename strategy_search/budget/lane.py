"""The pace of the calls to one model."""

import asyncio
import time
from contextlib import suppress

from strategy_search.executors.calls import Fault

_NARROWING = 0.7
_LONGEST_GUESSED_PAUSE = 30


class Lane:
    """Calls back off together: a fault narrows the lane, a throttle also closes it a while, a reply widens it."""

    def __init__(self) -> None:
        self._width = float("inf")
        self._inside = 0
        self._closed_until = 0.0
        self._narrowed_at = 0.0
        self._throttles = 0
        self._queue = asyncio.Lock()
        self._moved = asyncio.Event()

    async def enter(self) -> None:
        async with self._queue:
            while (pause := self._closed_until - time.monotonic()) > 0 or self._inside + 1 > self._width:
                self._moved.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._moved.wait(), pause if pause > 0 else None)
            self._inside += 1

    def leave(self) -> None:
        self._inside -= 1
        self._moved.set()

    def answered(self) -> None:
        self._throttles = 0
        self._width += 1

    def faulted(self, fault: Fault, sent_at: float) -> None:
        now = time.monotonic()
        # Calls that were in flight together report one bad moment, not many.
        if sent_at >= self._narrowed_at:
            self._narrowed_at = now
            self._width = max(min(self._width, self._inside) * _NARROWING, 1)
            self._throttles += fault.kind == "throttled"
        guess = min(2 ** (self._throttles - 1), _LONGEST_GUESSED_PAUSE) if fault.kind == "throttled" else 0
        self._closed_until = max(self._closed_until, now + (guess if fault.retry_after is None else fault.retry_after))

    def open_wide(self) -> None:
        """Let everyone through, to be told that the run is stopping."""
        self._width, self._closed_until = float("inf"), 0
        self._moved.set()
