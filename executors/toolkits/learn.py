"""The `learn` toolkit, as an opening sees it. Whatever is handed to these is what the product fits on."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn, cast

import numpy as np
from PIL import Image

from strategy_search.executors.sandbox import host
from strategy_search.executors.toolkits.edit.dials import measure_dial
from strategy_search.executors.toolkits.edit.marks import lab, measure_spots, measure_streaks

__all__ = ["recognise", "similar", "choose", "measure_spots", "measure_streaks", "measure_dial"]  # noqa: RUF022

EDGE = 224
EXAMPLE_EDGE = 384
# Multiples of both usual patch sizes, 14 and 16.
_STEP, _MOST_EDGE = 112, 896


class Guess(NamedTuple):
    answer: Any
    confidence: float
    scores: dict[str, float]


class _Unfitted:
    """What a call gives while it is being fitted. The opening ends when it uses that, so that calls which do not build
    on one another, such as a record's fields, are fitted in one run."""

    def _end(self, *_: object) -> NoReturn:
        sys.exit()

    __getattr__ = __getitem__ = __iter__ = __len__ = __eq__ = __repr__ = _end


class Known(NamedTuple):
    image: Image.Image
    answer: str
    similarity: float


def recognise(
    *views: object, name: str = "", encoders: Sequence[str] | None = None, edge: int = EDGE, flaws: bool = False
) -> Guess:
    """A guess at the answer (`.answer`, `.confidence`, `.scores`), a class or a number, learnt from what this same call
    is handed on every labelled item. A view is a picture, a list of pictures (tiles, crops of candidates; one call for
    them all), a dict of numbers, or a list of dicts (things found: it learns which to count, or which tell the class).
    Each `name` is learnt apart: give the field of a gold that has several, or `question` where a few recur. `encoders`
    picks among those of the config ("siglip", "dinov2"), and `edge` is the size at which they see: 112, 224, 336 and
    so on. `flaws` also compares each patch with those of the sound items, which finds small defects."""
    if not views:
        raise TypeError("recognise needs a view, such as image_1")
    if edge % _STEP or not 0 < edge <= _MOST_EDGE:
        raise ValueError(f"`edge` is a multiple of {_STEP}, up to {_MOST_EDGE}")
    pictures: list[Image.Image] = []
    described = [_described(view, edge, pictures) for view in views]
    named = [encoders] if isinstance(encoders, str) else encoders and list(encoders)
    return _guess(_ask("recognise", name, pictures, views=described, encoders=named, flaws=bool(flaws))[0])


def similar(view: object, k: int = 4) -> list[Known]:
    """The `k` labelled items whose view is most like this picture, nearest first, each with `.image`, `.answer` and
    `.similarity`. Display them as worked examples. The recipe then carries the labelled pictures."""
    shown = host.as_image(view).copy()
    shown.thumbnail((EXAMPLE_EDGE, EXAMPLE_EDGE))
    found, images = _ask("similar", "", [squared(view, EDGE), shown], views=[{"picture": 1}], k=k)
    if found is None:
        return cast(list[Known], _Unfitted())
    return [Known(image, *facts) for image, facts in zip(images, found, strict=True)]


def choose(options: Iterable[object], name: str = "") -> Guess:
    """A guess at which option is the answer, learnt from which of them matched the gold on labelled items. An option
    is text, a number, or a dict with "text", such as a piece from `find_text`: its form, its "box", the words round it,
    whether the question names those, and its other keys all count. A gold that recurs, such as a shop's name, mends an
    option that nearly spells it. `name` is as for `recognise`. With no options it answers ""."""
    if isinstance(options, str):
        raise TypeError("choose takes a list of options, such as read_text(image_1).split()")
    plain = [dict(option) if isinstance(option, Mapping) else {"text": option} for option in options]
    if not all("text" in option for option in plain):
        raise ValueError('an option that is a dict needs a "text"')
    return _guess(_ask("choose", name, [], options=[option | {"text": str(option["text"])} for option in plain])[0])


def warm_up() -> None:
    """OpenCV builds its colour tables at first use, which takes longer than to measure a picture."""
    lab(Image.new("RGB", (1, 1)))


def squared(picture: object, edge: int) -> Image.Image:
    return host.as_image(picture).resize((edge, edge), Image.Resampling.BICUBIC, reducing_gap=3)


def _described(view: object, edge: int, pictures: list[Image.Image]) -> dict[str, Any]:
    if host.is_picture(view):
        pictures.append(squared(view, edge))
        return {"picture": 1}
    if isinstance(view, Mapping) and view.keys() == {"rings"} and np.ndim(view["rings"]) == 3:
        return {"rings": np.nan_to_num(np.asarray(view["rings"], float)).round(2).tolist()}
    if isinstance(view, Mapping):
        return {"numbers": dict(entry for name, value in view.items() for entry in _numbers(str(name), value))}
    if not isinstance(view, list | tuple):
        raise TypeError(f"a view is a picture, a dict of numbers, or a list of either, not {type(view).__name__}")
    if view and all(isinstance(one, Mapping) for one in view):
        return {"finds": _columns(view)}
    for image in map(host.as_image, view):
        # A small crop holds no more detail when it is enlarged, and would take as long as a whole photo.
        pictures.append(squared(image, min(edge, _STEP) if max(image.size) <= _STEP else edge))
    return {"pictures": len(view)}


def _columns(finds: Sequence[Mapping[Any, Any]]) -> dict[str, list[float | None]]:
    """A text, such as a colour's name, gets a column of its own. "box" is for cropping."""
    rows = [
        dict(
            entry
            for name, value in find.items()
            if name != "box"
            for entry in ([(f"{name}={value}", 1.0)] if isinstance(value, str) else _numbers(str(name), value))
        )
        for find in finds
    ]
    names = dict.fromkeys(name for row in rows for name in row) or ["found"]
    return {name: [row.get(name, 0 if "=" in name else None) for row in rows] for name in names}


def _numbers(name: str, value: Any) -> Iterable[tuple[str, float]]:
    """What is None or not finite was not found, and is left out."""
    try:
        values = np.asarray(value, float)
    except (TypeError, ValueError):
        raise TypeError(f"{name!r} should be a number or a list of numbers, not {value!r:.40}") from None
    names = [f"{name}[{place}]" for place in range(values.size)] if values.ndim else [name]
    return ((one, number) for one, number in zip(names, values.ravel().tolist(), strict=True) if np.isfinite(number))


def _ask(
    function: str, name: str, pictures: Sequence[Image.Image], **arguments: object
) -> tuple[Any, list[Image.Image]]:
    frame = sys._getframe(2)
    # `inspect` would look through every module for the source, which takes as long as a small encoder.
    line, _, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    place = [line, column] if frame.f_code.co_filename == "<block 1>" else None
    return host.ask_host(function, *pictures, label=str(name), place=place, **arguments)


def _guess(told: Mapping[str, Any] | None) -> Guess:
    return cast(Guess, _Unfitted()) if told is None else Guess(**told)
