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


def on_a_core_each(work: Callable[[T], R], pictures: Sequence[T]) -> list[R]:
    """So few that most cores would wait get them all, in turn."""
    cores, infer = torch.get_num_threads(), torch.inference_mode()(work)
    return list((_threads(cores).map if 2 * len(pictures) > max(cores, 2) else map)(infer, pictures))


@cache
def _threads(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, "core", _keep_to_one_core)


def _keep_to_one_core() -> None:
    with _changing, ThreadPoolExecutor(1) as other:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the number that later threads begin with, which another thread can put back without us.
        other.submit(torch.set_num_threads, usual).result()
