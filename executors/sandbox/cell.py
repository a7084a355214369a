"""Runs blocks of code as a notebook would, and words what happened for a model to read."""

import ast
import io
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from strategy_search.executors.sandbox import host, installation, wire
from strategy_search.kernel.frozen import encodable

_MAX_ERROR = 800
_MAX_FRAMES = 3
_ADDRESS = re.compile(r"(?<=\bat )0x[0-9a-fA-F]{6,16}\b|\b0x[0-9a-fA-F]{12}\b")
_FOLDERS = {str(form) for folder in installation.code_folders() for form in (folder, folder.resolve())}
_FOLDERS |= {sys.modules["strategy_search"].__path__[0], sys.executable}
_PATH = re.compile("|".join(map(re.escape, sorted(_FOLDERS, key=len, reverse=True))))


class _OutOfTime(BaseException):
    """Not an `Exception`, so that the code's own handlers let it pass."""


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        # More than is shown, since scrubbing shortens it.
        super().write(text[: max(0, 8 * wire.MAX_TEXT - self.tell())])
        return len(text)

    def close(self) -> None:
        pass


class Notebook:
    def __init__(self, variables: dict[str, Any], *, seconds: float, memory_mib: int) -> None:
        self._variables = variables
        self._seconds = seconds
        self._memory_mib = memory_mib
        self._sources: dict[str, list[str]] = {}

    def run(self, code: str) -> tuple[str, bool]:
        """The text, and whether the code raised. Its pictures are left in `host.link`."""
        host.link.shown, host.link.overflowed, host.link.calls = [], False, 0
        name = f"<block {len(self._sources) + 1}>"
        self._sources[name] = re.split(r"\r\n?|\n", code)
        printed = sys.stdout = sys.stderr = _Printed()
        failure = ""
        try:
            signal.signal(signal.SIGPROF, _interrupt)
            signal.setitimer(signal.ITIMER_PROF, self._seconds)
            try:
                self._execute(code, name)
            except Exception:
                # Not after the time has run out, when nothing would stop it.
                with suppress(Exception):
                    host.link.after_block()
                raise
            else:
                host.link.after_block()
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except _OutOfTime:
            # No line number: where the clock struck differs from run to run.
            failure = f"TimeoutError: the code was stopped at its limit of {self._seconds:g} seconds."
        except BaseException as error:
            if not (isinstance(error, SystemExit) and error.code in (None, 0)):
                failure = self._explain(error, name)
        _close_figures()
        parts = [_shorten(_scrub(printed.getvalue()), wire.MAX_TEXT).rstrip()]
        if host.link.overflowed:
            parts.append(f"[Only the first {wire.MAX_PICTURES} pictures are shown.]")
        return encodable("\n".join(filter(None, [*parts, failure]))), bool(failure)

    def _execute(self, code: str, name: str) -> None:
        tree = ast.parse(code, name)
        last = tree.body[-1] if tree.body and not code.rstrip().endswith(";") else None
        if isinstance(last, ast.Expr):
            tree.body.pop()
        exec(compile(tree, name, "exec"), self._variables)
        if isinstance(last, ast.Expr):
            _show_value(eval(compile(ast.Expression(last.value), name, "eval"), self._variables))
        _show_figures()

    def _explain(self, error: BaseException, current: str) -> str:
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, SyntaxError) and error.filename == current:
            places, message = [(current, error.lineno or 1)], error.msg
        elif isinstance(error, MemoryError):
            message = f"the code went over its limit of {self._memory_mib} MiB."
        elif isinstance(error, PermissionError):
            message = f"{error}. There are no files, network or subprocesses here: use variables and display()."
        else:
            message = str(error)
        lines = []
        for name, line in list(dict.fromkeys(place for place in places if place[0] in self._sources))[-_MAX_FRAMES:]:
            source = "".join(self._sources[name][line - 1 : line]).strip()[:160]
            lines.append(f"Line {line}{'' if name == current else ' of an earlier block'}: {source}")
        summary = f"{type(error).__name__}: {message}".removesuffix(": ")
        return "\n".join([*lines, _shorten(_scrub(summary[: 8 * _MAX_ERROR]), _MAX_ERROR).rstrip()])


def redirect_viewers() -> None:
    """Point the usual ways of showing something at the observation."""
    _replace(Image.Image, "show", lambda image, *_, **__: host.display(image))
    _replace(warnings, "showwarning", lambda message, category, *_, **__: print(f"{category.__name__}: {message}"))


def redirect_figures() -> None:
    """As much for matplotlib, whose import is most of an exported script's time and so waits until it is needed."""
    import matplotlib.pyplot as plt
    from matplotlib.figure import Figure

    _replace(plt, "show", lambda *_, **__: _show_figures())
    _replace(Figure, "show", lambda figure, *_, **__: _show_once(figure))


def _replace(owner: object, name: str, viewer: Callable[..., None]) -> None:
    setattr(owner, name, viewer)


def _interrupt(*_: object) -> None:
    raise _OutOfTime


def _show_value(value: object) -> None:
    values = value if isinstance(value, list | tuple) and value else [value]
    # A bare array is more often numbers to read than a picture.
    if all(host.is_picture(each) and not isinstance(each, np.ndarray) for each in values):
        for picture in values:
            _show_once(picture)
    elif host.is_collection(value) and not any(isinstance(v, np.ndarray) for v in value):
        for part in value:
            _show_value(part)
    elif not all(each is None or _is_artist(each) for each in values):
        print(repr(value))


def _is_artist(value: object) -> bool:
    artists = sys.modules.get("matplotlib.artist")
    return artists is not None and isinstance(value, artists.Artist)


def _show_figures() -> None:
    if plt := sys.modules.get("matplotlib.pyplot"):
        for figure in map(plt.figure, plt.get_fignums()):
            if figure.axes or figure.images or figure.texts:
                _show_once(figure)
    _close_figures()


def _close_figures() -> None:
    if plt := sys.modules.get("matplotlib.pyplot"):
        plt.close("all")


def _show_once(picture: object) -> None:
    image = host.render(picture)
    if not any(image.size == shown.size and image.tobytes() == shown.tobytes() for shown in host.link.shown):
        host.display(image)


def _scrub(text: str) -> str:
    """Without what differs between runs and machines, since model calls are reused by their content."""
    return _PATH.sub("...", _ADDRESS.sub("0x...", text))


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[Cut at {limit} characters.]"
