"""Spreads pictures over a processor's cores. A core each is far faster than all the cores on one after another."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
R = TypeVar("R")

_changing = threading.Lock()


def on_a_core_each(work: Callable[[T], R], pictures: Sequence[T], device: str = "cpu") -> list[R]:
    """They go in turn on an accelerator, and where they are so few that most cores would wait."""
    with _changing:
        cores = torch.get_num_threads()
        each = _threads(cores).map if device == "cpu" and 2 * len(pictures) > max(cores, 2) else map
    return list(each(torch.inference_mode()(work), pictures))


@cache
def _threads(cores: int) -> ThreadPoolExecutor:
    """Limiting a thread also sets the number that later ones begin with, so all start now, and that is put back."""
    threads, all_limited = ThreadPoolExecutor(cores, "core"), threading.Barrier(cores)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # A thread's first use of torch would undo the limit.
        torch.set_num_threads(1)
        all_limited.wait()

    list(threads.map(keep_to_one_core, range(cores)))
    torch.set_num_threads(cores)
    return threads
