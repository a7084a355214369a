"""What a block of code finds when it starts: in a sandbox, and in an exported skill's script."""

import importlib
import random
import sys
from types import ModuleType
from typing import Any

import cv2
import numpy as np
from PIL import Image

from strategy_search.executors.sandbox import host


def variables(modules: list[str]) -> dict[str, Any]:
    # A real module, because dataclasses and pickle look a class's module up by name.
    sys.modules["__main__"] = ModuleType("__main__")
    names = vars(sys.modules["__main__"])
    names.update(np=np, Image=Image, display=host.display, exit=sys.exit, quit=sys.exit)
    for module in map(importlib.import_module, modules):
        names.update({name: getattr(module, name) for name in module.__all__})
    return names


def seed(number: int) -> None:
    random.seed(number)
    np.random.seed(number % 2**32)
    cv2.setRNGSeed(number % 2**31)
    # Where `default_rng()` gets its entropy when it is given no seed.
    vars(np.random.bit_generator)["randbits"] = random.Random(number).getrandbits
