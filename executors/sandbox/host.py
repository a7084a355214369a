"""How code inside a sandbox reaches the outside: `display` and `ask_host`. Toolkit modules import both from here."""

import json
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np
from PIL import Image, ImageColor

from strategy_search.executors.sandbox import wire
from strategy_search.kernel.pictures import Picture, flatten

_FEW_LABELS, _DARK = 20, 64


class ToolError(Exception):
    """The host could not do what was asked."""


@dataclass
class Link:
    """The running cell's line to the owner."""

    stream: wire.Stream | None = None
    shown: list[Image.Image] = field(default_factory=list)
    overflowed: bool = False
    calls: int = 0
    final: tuple[str, float | None] | None = None
    """What `final_answer` was given: the text, and the confidence."""
    is_lesson: bool = False
    after_block: Callable[[], None] = lambda: None
    """What a toolkit wants done when a block has ended, also by an error."""


link = Link()


def display(*pictures: object, **_layout: object) -> None:
    """Show Pillow images, numpy arrays or matplotlib figures. Anything else is printed."""
    for picture in pictures:
        if is_collection(picture):
            display(*picture)
        elif not is_picture(picture):
            print(picture)
        elif len(link.shown) < wire.MAX_PICTURES:
            link.shown.append(render(picture))
        else:
            link.overflowed = True


def ask_host(name: str, /, *images: object, **arguments: object) -> tuple[Any, list[Image.Image]]:
    """Call one of the episode's services. Images arrive no longer than `wire.MAX_EDGE`, so speak in fractions."""
    if link.stream is None:
        raise ToolError(f"{name} works only inside a sandbox")
    if link.calls >= wire.MAX_HOST_CALLS:
        raise ToolError(f"one block of code may make {wire.MAX_HOST_CALLS} such calls at most")
    if len(images) > wire.MAX_SENT_PICTURES:
        raise ToolError(f"one call takes {wire.MAX_SENT_PICTURES} pictures at most, not {len(images)}")
    plain = json.loads(json.dumps(arguments, default=_plain, allow_nan=False))
    message = pack({"kind": "ask", "service": name, "arguments": plain}, [render(image) for image in images])
    if len(message[0]) > wire.MAX_HEADER_BYTES:
        raise ToolError(f"the arguments are over the limit of {wire.MAX_HEADER_BYTES >> 20} MiB")
    if sum(map(len, message[1:])) > 3 * wire.MAX_PIXELS:
        raise ToolError(f"one call takes {wire.MAX_PIXELS // 10**6} megapixels at most: scale the pictures down")
    link.calls += 1
    # The time limit must not strike halfway through a message.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPROF})
    try:
        link.stream.send(message)
        answer, blobs = link.stream.receive()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    if "error" in answer:
        raise ToolError(answer["error"])
    return answer["value"], [Picture.from_bytes(blob).open() for blob in blobs]


def pack(header: dict[str, Any], images: list[Image.Image]) -> list[bytes]:
    return wire.pack(header | {"sizes": [image.size for image in images]}, [image.tobytes() for image in images])


def is_picture(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 2 or (value.ndim == 3 and value.shape[2] in (1, 3, 4))
    # Whoever holds a figure has imported matplotlib. Toolkits imported for their docstrings need not.
    figures = sys.modules.get("matplotlib.figure")
    return isinstance(value, Image.Image) or (figures is not None and isinstance(value, figures.Figure))


def is_collection(value: Any) -> TypeGuard[Sequence[object]]:
    """Whether to show a value's parts one by one, as for a tool's picture and its list of what it found."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return any(is_picture(v) or is_collection(v) for v in value)


def as_image(picture: Any) -> Image.Image:
    """Anything that can be displayed, as an RGB image at full size. An RGB image is returned as it is."""
    if not is_picture(picture):
        found = f"an array of shape {picture.shape}" if isinstance(picture, np.ndarray) else type(picture).__name__
        raise TypeError(f"expected a picture, such as image_1, but got {found}")
    if isinstance(picture, np.ndarray):
        picture = _from_array(picture)
    elif not isinstance(picture, Image.Image):
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        canvas = picture.canvas if isinstance(picture.canvas, FigureCanvasAgg) else FigureCanvasAgg(picture)
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        picture = Image.frombytes("RGBA", size, pixels)
    if 0 in picture.size:
        raise ValueError(f"the picture is empty: {picture.width} x {picture.height} pixels")
    return picture if picture.mode == "RGB" and not picture.has_transparency_data else flatten(picture)


def render(picture: object) -> Image.Image:
    """A snapshot that is small enough to send."""
    image = as_image(picture)
    scale = min(1, wire.MAX_EDGE / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"expected text, numbers or lists of them, but got {type(value).__name__}")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.size == 0:
        raise ValueError(f"the picture is empty: an array of shape {array.shape}")
    if _holds_labels(array):
        return Image.fromarray(_coloured(array.reshape(array.shape[:2])))
    if array.dtype != np.uint8:
        values = np.nan_to_num(array.astype(np.float32), posinf=0, neginf=0)
        low, high = float(values.min()), float(values.max())
        # Masks and shares run to 1 and pixels to 255. Anything else is a measurement, and is stretched.
        if low >= 0 and high <= 255:
            low, high = 0, 1 if high <= 1 else 255
        array = ((values - low) * (255 / (high - low or 1))).round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _holds_labels(array: np.ndarray) -> bool:
    """Whether its values number regions, from 0 or -1, and would be all but black as shades of grey."""
    is_whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and bool((np.modf(array)[0] == 0).all()))
    if not is_whole or array.shape[2:] not in ((), (1,)) or array.min() < -1 or np.isinf(array.max()):
        return False
    if (high := int(array.max())) <= _FEW_LABELS:
        return True
    is_patchy = array.shape[1] > 1 and np.mean(array[:, 1:] == array[:, :-1]) > 0.5
    return bool(is_patchy and high != 255 and (high < _DARK or (array.itemsize > 1 and len(np.unique(array)) >= high)))


def _coloured(labels: np.ndarray) -> np.ndarray:
    """0 is black and a mask is white. Successive hues are a golden angle apart."""
    hues = [ImageColor.getrgb(f"hsv({number * 137 % 360}, 80%, 100%)") for number in range(360)]
    colours = np.array(hues, np.uint8)[(labels.astype(np.int64) - 1) % len(hues)]
    colours[(labels < 0) | (labels.max() <= 1)] = 255
    colours[labels == 0] = 0
    return colours
