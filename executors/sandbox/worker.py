"""One sandbox from the inside: confine, load the inputs, then run cells until the owner hangs up."""

import importlib
import os
import random
import signal
import sys
from types import ModuleType
from typing import Any

import cv2
import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from strategy_search.executors.errors import BadInput
from strategy_search.executors.pictures import Picture
from strategy_search.executors.sandbox import cell, confinement, host, wire

# What the fork server has imported costs a sandbox neither time nor memory of its own.
for _module in ("numpy.random", "scipy.ndimage", "PIL.ImageDraw", "PIL.ImageEnhance", "PIL.ImageFilter"):
    importlib.import_module(_module)
Image.init()
plt.switch_backend("agg")
cell.redirect_viewers()


def main(descriptor: str, parent: str) -> None:
    confinement.die_with(int(parent))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    stream = host.link.stream = wire.Stream(_keep_only(int(descriptor)))
    notebook = _open_notebook(stream)
    while notebook:
        request, _ = stream.receive()
        host.link.overflowed, host.link.calls = False, 0
        text, raised = notebook.run(request["code"])
        text = text.encode(errors="backslashreplace").decode()
        stream.send(host.pack({"kind": "done", "text": text, "raised": raised}, host.link.shown))
        host.link.shown.clear()


def _keep_only(descriptor: int) -> int:
    """Above all, let go of the fork server's own socket."""
    os.dup2(1, 2)
    os.dup2(descriptor, 3)
    os.closerange(4, 1024)
    return 3


def _open_notebook(stream: wire.Stream) -> cell.Notebook | None:
    setup, blobs = stream.receive()
    variables = _variables(setup["modules"])
    confinement.limit_resources(setup["memory_mib"])
    try:
        if not setup["unconfined"]:
            confinement.confine()
    except Exception as error:
        stream.send(wire.pack({"kind": "unconfinable", "text": f"{type(error).__name__}: {error}"}))
        return None
    for number, blob in enumerate(blobs, 1):
        try:
            variables[f"image_{number}"] = Picture.from_bytes(blob).open()
        except (BadInput, MemoryError) as error:
            cause = error if isinstance(error, BadInput) else "the picture needs a higher `[sandbox] memory_mib`"
            stream.send(wire.pack({"kind": "unreadable", "text": f"image_{number}: {cause}"}))
            return None
    _seed(setup["seed"])
    stream.send(wire.pack({"kind": "ready"}))
    return cell.Notebook(variables, seconds=setup["cell_seconds"], memory_mib=setup["memory_mib"])


def _variables(modules: list[str]) -> dict[str, Any]:
    # A real module, because dataclasses and pickle look a class's module up by name.
    sys.modules["__main__"] = ModuleType("__main__")
    variables = vars(sys.modules["__main__"])
    variables.update(np=np, Image=Image, display=host.display, exit=sys.exit, quit=sys.exit)
    for module in map(importlib.import_module, modules):
        variables.update({name: getattr(module, name) for name in module.__all__})
    return variables


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    cv2.setRNGSeed(seed % 2**31)
    # Where `default_rng()` gets its entropy when it is given no seed.
    vars(np.random.bit_generator)["randbits"] = random.Random(seed).getrandbits
