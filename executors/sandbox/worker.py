"""One sandbox from the inside: confine, load the inputs, then run cells until the owner hangs up."""

import ctypes
import gc
import importlib
import os
import signal
import sys

import matplotlib.pyplot as plt
from PIL import Image

from strategy_search.executors.sandbox import cell, confinement, host, namespace, wire
from strategy_search.executors.sandbox.settings import OPT_OUT, Start
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture

_LIBC = ctypes.CDLL(None)


def warm_up() -> None:
    """Fill the caches in the fork server, where all sandboxes share them, rather than once in each."""
    for module in ("scipy.ndimage", "PIL.ImageDraw", "PIL.ImageEnhance", "PIL.ImageFilter"):
        importlib.import_module(module)
    Image.init()
    plt.imshow(Image.new("RGB", (8, 8)))
    plt.plot([0, 1], [0, 1], label="line")
    plt.title("title")
    host.render(plt.gcf())
    plt.close("all")
    _release_memory()


def main(descriptor: str, parent: str) -> None:
    confinement.die_with(int(parent))
    # Left to the fork server, which would otherwise compile its libraries at every start after an install by uv.
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    stream = host.link.stream = wire.Stream(wire.settle(int(descriptor)))
    os.closerange(4, 1024)
    # Standard error was the fork server's log, and this folder's name is random.
    os.dup2(1, 2)
    del os.environ["MPLCONFIGDIR"]
    cell.redirect_viewers()
    cell.redirect_figures()
    try:
        notebook = _open_notebook(stream)
    except BadInput as error:
        return stream.send(wire.pack({"kind": "unable", "text": str(error)[: wire.MAX_TEXT]}))
    stream.send(wire.pack({"kind": "ready"}))
    try:
        while True:
            _run_cell(stream, notebook)
    except MemoryError:
        os._exit(wire.OUT_OF_MEMORY)


def _run_cell(stream: wire.Stream, notebook: cell.Notebook) -> None:
    request, _ = stream.receive()
    text, raised = notebook.run(request["code"])
    done = {"kind": "done", "text": text, "raised": raised, "final": host.link.final}
    reply = host.pack(done, host.link.shown)
    # Before replying, since the owner then pauses this process.
    host.link.shown.clear()
    if not (host.link.final or host.link.is_lesson):
        _release_memory()
    stream.send(reply)


def _release_memory() -> None:
    """A sandbox spends most of its life waiting for a model, beside hundreds of others."""
    gc.collect()
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def _open_notebook(stream: wire.Stream) -> cell.Notebook:
    setup, blobs = stream.receive()
    confinement.limit_resources(setup["memory_mib"])
    try:
        if not setup["unconfined"]:
            confinement.confine()
    except Exception as error:
        raise BadInput(
            f"Model-written code cannot be confined here ({type(error).__name__}: {error}). "
            f"That takes Linux 5.13 or later with Landlock on, and libseccomp. {OPT_OUT}"
        ) from error
    variables = namespace.variables(Start(**setup["start"]), list(map(Picture.from_bytes, blobs)))
    return cell.Notebook(variables, seconds=setup["cell_seconds"], memory_mib=setup["memory_mib"])
