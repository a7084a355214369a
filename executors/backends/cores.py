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
    cores, infer = torch.get_num_threads(), torch.inference_mode()(work)
    are_spread = device == "cpu" and 2 * len(pictures) > max(cores, 2)
    return list((_threads(cores).map if are_spread else map)(infer, pictures))


@cache
def _threads(cores: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores, "core", _keep_to_one_core)


def _keep_to_one_core() -> None:
    with _changing, ThreadPoolExecutor(1) as other:
        usual = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the number that later threads begin with, which another thread can put back without us.
        other.submit(torch.set_num_threads, usual).result()
