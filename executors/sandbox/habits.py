"""Makes what models write out of habit work: opening an input as a file, and IPython's `display`."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import cv2
import numpy as np
from PIL import Image

from strategy_search.executors.sandbox import host
from strategy_search.kernel.pictures import Picture

_INPUT = re.compile(r"(?:.*/)?image_?([1-9]\d?)?(?:\.(?:png|jpe?g|webp|gif|bmp|tiff?))?", re.IGNORECASE)


def indulge(pictures: Sequence[Picture]) -> None:
    def named(file: object) -> Image.Image | None:
        if isinstance(file, Image.Image):
            return file.copy()
        name = _INPUT.fullmatch(str(file)) if isinstance(file, str | os.PathLike) else None
        number = int(name[1] or 1) if name else 0
        return pictures[number - 1].open() if 0 < number <= len(pictures) else None

    def serve(owner: ModuleType, name: str, keyword: str, convert: Callable[..., object]) -> None:
        real = getattr(owner, name)

        def read(*arguments: Any, **options: Any) -> object:
            file = arguments[0] if arguments else options.get(keyword)
            if (image := named(file)) is not None:
                options.pop(keyword, None)
                return convert(image, *arguments[1:], **options)
            return real(*arguments, **options)

        setattr(owner, name, read)

    serve(Image, "open", "fp", lambda image, *_, **__: image)
    serve(cv2, "imread", "filename", _as_opencv_reads)
    if matplotlib_image := sys.modules.get("matplotlib.image"):
        serve(matplotlib_image, "imread", "fname", lambda image, *_, **__: np.array(image))
    vars(cv2).update(imshow=_show_from_opencv, waitKey=lambda *_: -1, destroyAllWindows=lambda: None)

    ipython, core, shown = map(ModuleType, ("IPython", "IPython.core", "IPython.display"))
    vars(shown).update(display=host.display, Image=_as_ipython_shows, clear_output=lambda *_, **__: None)
    vars(shown).update(dict.fromkeys(("Markdown", "HTML", "Latex", "Math"), str))
    vars(core).update(display=shown)
    # matplotlib asks any IPython that it finds for these two.
    vars(ipython).update(display=shown, core=core, get_ipython=lambda: None, version_info=(9, 0))
    sys.modules.update({module.__name__: module for module in (ipython, core, shown)})
    sys.modules["IPython.core.display"] = shown


def _as_opencv_reads(image: Image.Image, flags: int = cv2.IMREAD_COLOR) -> object:
    return cv2.imdecode(cv2.imencode(".bmp", np.asarray(host.as_image(image))[..., ::-1])[1], flags)


def _show_from_opencv(_title: str, pixels: np.ndarray) -> None:
    host.display(pixels[..., 2::-1] if pixels.ndim == 3 else pixels)


def _as_ipython_shows(data: Any = None, filename: Any = None, **_: object) -> Image.Image:
    return Picture.from_bytes(data).open() if isinstance(data, bytes) else Image.open(filename or data)
