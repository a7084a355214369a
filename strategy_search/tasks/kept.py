"""What loading a task has worked out about its pictures, kept in the home so that the next load need not."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from strategy_search.executors import kept
from strategy_search.kernel.home import default_home

_REVISION = 1
"""To be raised when a picture's size, its look or its copies would come out differently."""
# A task can be looked at even where the home cannot be used.
_UNUSABLE = (OSError, sqlite3.Error)


def make_home() -> None:
    """Only a task with many pictures is worth it. A look at a small one leaves nothing behind."""
    with suppress(OSError):
        default_home().mkdir(mode=0o700, parents=True, exist_ok=True)


def recalled(*key: object) -> Any:
    with suppress(*_UNUSABLE):
        if default_home().is_dir() and (found := kept.find(ascii((_REVISION, *key)))):
            return json.loads(found.data)
    return None


def remember(value: object, *key: object) -> None:
    with suppress(*_UNUSABLE):
        if default_home().is_dir():
            kept.keep(ascii((_REVISION, *key)), kept.Kept(json.dumps(value).encode(), 0))


def once(work: Callable[[], object], *key: object) -> Any:
    """The result must be JSON, and a tuple may come back as a list."""
    if (value := recalled(*key)) is None:
        remember(value := work(), *key)
    return value
