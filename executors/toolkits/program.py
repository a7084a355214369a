"""What makes an opening a program: it can answer, and it can ask the reasoner. Every sandbox has these."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from strategy_search.executors.sandbox import host, wire

__all__ = ["final_answer", "ask", "ask_each", "only_if_sure"]  # noqa: RUF022 - as a model should read them

_bars: list[float] = []


class Said(str):
    """The reasoner's answer."""

    confidence: float | None = None


class _Unsure(BaseException):
    pass


def final_answer(value: object, confidence: float | None = None) -> None:
    """End the episode with this answer: text, a number, an option's text, a list or a dict. It is scored as it stands,
    and no reasoner is called. `confidence` runs from 0 to 1."""
    if host.link.is_lesson:
        return
    if confidence is None:
        confidence = getattr(value, "confidence", None)
    if confidence is not None and not 0 <= confidence <= 1:
        raise ValueError(f"a confidence runs from 0 to 1, and this is {confidence}")
    text = _as_text(_plain(value))
    if _bars and (confidence or 0) < _bars[-1]:
        raise _Unsure
    # It stands even if the code catches the exit.
    host.link.final = host.link.final or (text, None if confidence is None else float(confidence))
    sys.exit()


def ask(prompt: str, *pictures: object, choices: Sequence[str] = ()) -> Said:
    """Ask the reasoner one question about these pictures. Gives its answer as text, whose `.confidence` is None where
    the provider tells none. With `choices`, it answers with one of them. Asked the same again, it answers afresh."""
    shown = [one for given in pictures for one in (given if host.is_collection(given) else [given])]
    return _ask(prompt, shown, choices, each=False)[0]


def ask_each(prompt: str, pictures: Iterable[object], choices: Sequence[str] = ()) -> list[Said]:
    """Ask the same question about each picture, all at once. Gives the answers in order."""
    if host.is_picture(pictures):
        raise TypeError("ask_each takes a list of pictures. For one picture, use ask")
    return _ask(prompt, shown, choices, each=True) if (shown := list(pictures)) else []


@contextmanager
def only_if_sure(confidence: float) -> Iterator[None]:
    """In a `with` block: a `final_answer` that is less confident than this, or has no confidence, leaves the block and
    not the episode. All that the block printed and displayed is dropped, and names that it rebound are put back, so the
    code after it starts afresh."""
    names = vars(sys.modules["__main__"])
    printed, shown, before = sys.stdout.tell(), len(host.link.shown), dict(names)
    # The block may draw on the inputs.
    names.update(deepcopy({name: value for name, value in before.items() if re.fullmatch(r"image(s|_\d+)", name)}))
    _bars.append(confidence)
    try:
        yield
    except _Unsure:
        pass
    finally:
        _bars.pop()
    sys.stdout.truncate(sys.stdout.seek(printed))
    del host.link.shown[shown:]
    names.update(before)


def _ask(prompt: str, pictures: Sequence[object], choices: Sequence[str], each: bool) -> list[Said]:
    if isinstance(choices, str):
        raise TypeError('`choices` is a list of texts, such as ["yes", "no"]')
    replies, _ = host.ask_host("ask", *pictures, prompt=prompt, choices=list(map(str, choices)), each=each)
    answers = [Said(text) for text, _ in replies]
    for answer, (_, confidence) in zip(answers, replies, strict=True):
        answer.confidence = confidence
    return answers


def _plain(value: Any) -> Any:
    """As JSON would hold it. A guess stands for its answer."""
    value = getattr(value, "answer", value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple | set):
        return [_plain(part) for part in (sorted(value) if isinstance(value, set) else value)]
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if host.is_picture(value):
        raise TypeError("a picture is no answer: display it instead")
    return value if value is None or isinstance(value, str | int) else str(value)


def _as_text(value: Any) -> str:
    if value is None:
        raise ValueError("None is no answer. Where the code has none, let the opening end, and the reasoner goes on")
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, allow_nan=False)
    if len(text) > wire.MAX_ANSWER:
        raise ValueError(f"an answer may have {wire.MAX_ANSWER:,} characters, and this has {len(text):,}")
    return text.encode(errors="replace").decode()
