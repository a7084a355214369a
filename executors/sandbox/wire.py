"""What crosses between a sandbox and its owner, and how much of it.

A message is a length, a JSON header, then the blobs whose lengths the header lists. Nothing is ever unpickled, and
pictures leave a sandbox as bare pixels, so the owner runs no decoder on bytes that the code chose.
"""

import io
import json
import os
import struct
from collections.abc import Sequence
from typing import Any

MAX_TEXT = 4000
MAX_ANSWER = 100_000
MAX_PICTURES = 8
"""That one block of code may display."""
MAX_SENT_PICTURES = 256
"""That one call may hand to the host."""
MAX_EDGE = 2048
MAX_PIXELS = MAX_PICTURES * MAX_EDGE**2
MAX_HOST_CALLS = 128
MAX_HEADER_BYTES = 2**23
MAX_CONTROL_BYTES = 2**13
OUT_OF_MEMORY = 112
"""The exit status of a sandbox too full even to say so."""

LENGTH = struct.Struct("!I")


def pack(header: dict[str, Any], blobs: Sequence[bytes] = ()) -> list[bytes]:
    encoded = json.dumps({**header, "blobs": [len(blob) for blob in blobs]}).encode()
    return [LENGTH.pack(len(encoded)) + encoded, *blobs]


def settle(descriptor: int) -> int:
    """Move a socket to descriptor 3. A sandbox thereby closes the fork server's own, however high it began."""
    if descriptor != 3:
        os.dup2(descriptor, 3)
        os.close(descriptor)
    return 3


class Stream:
    """A blocking end of a socket. It trusts what it reads; `process` reads what a sandbox sends."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.BufferedRWPair(io.FileIO(descriptor, closefd=False), io.FileIO(descriptor, "w", closefd=False))

    def send(self, parts: Sequence[bytes]) -> None:
        self._file.writelines(parts)
        self._file.flush()

    def receive(self) -> tuple[dict[str, Any], list[bytes]]:
        (length,) = LENGTH.unpack(self._file.read(LENGTH.size))
        header = json.loads(self._file.read(length))
        return header, [self._file.read(size) for size in header.pop("blobs")]
