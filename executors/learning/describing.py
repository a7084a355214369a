"""What `choose` knows of each option: its form, its place, the words round it, and whether the question names those."""

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any, NamedTuple, TypeGuard
from zlib import crc32

import numpy as np
from rapidfuzz import fuzz

Option = Mapping[str, Any]
_WORD = re.compile(r"[^\W\d_]{2,}")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_CODE_LENGTH, _LONGEST_QUESTION = 12, 300


class Options(NamedTuple):
    """A sparse row for each. A page has hundreds, and a fit holds thousands of pages, so features go by their hash."""

    texts: Sequence[str]
    starts: Any
    features: Any
    values: Any


def described(options: Sequence[Option], question: str = "") -> Options:
    texts = [str(option.get("text", "")) for option in options]
    rows = list(_features(options, texts, "".join(_WORD.findall(question.casefold()))))
    return Options(
        texts,
        np.cumsum([0, *map(len, rows)]),
        np.fromiter((_hashed(name) for row in rows for name in row), np.uint32),
        np.fromiter((value for row in rows for value in row.values()), np.float16),
    )


@lru_cache(maxsize=2**14)
def _hashed(name: str) -> int:
    return crc32(name.encode(errors="replace"))


def _features(options: Sequence[Option], texts: Sequence[str], asked: str) -> Iterator[dict[str, float]]:
    boxed = [(option["box"], text) for option, text in zip(options, texts, strict=True) if _is_box(option.get("box"))]
    words = [_words(option, boxed) for option in options]
    numbers = [
        dict([("place", place), *_numbers(option, text), *_named(near, asked)])
        for place, (option, text, near) in enumerate(zip(options, texts, words, strict=True))
    ]
    ranked = {key: sorted({one[key] for one in numbers if key in one}) for key in set().union(*numbers)}
    repeats = Counter(texts)
    for option, text, near, own in zip(options, texts, words, numbers, strict=True):
        names = [*_form(text), f"repeats {min(repeats[text], 4)}"]
        names += [f"{key} has {word}" for key, some in near.items() for word in some[:20]]
        if _is_box(option.get("box")):
            names += [f"{axis} at {int(8 * own[axis])}" for axis in ("left", "right", "top")]
        if 0 <= own.get("score", -1) <= 1:
            names += [f"doubt over {step}" for step in range(int(math.log2(201 - 200 * own["score"])))]
        features = dict.fromkeys(names, 1.0)
        for key, value in own.items():
            rank, last = bisect_left(ranked[key], value), len(ranked[key]) - 1
            features[f"{key} rank"] = rank / (last or 1)
            features[key] = value if 0 <= value <= 1 else math.asinh(value) / 4
            if rank < 2:
                features[f"{key} least {rank}"] = 1
            if last - rank < 2:
                features[f"{key} most {last - rank}"] = 1
        yield {name: value for name, value in features.items() if value}


def _form(text: str) -> Iterator[str]:
    kinds = ["9" if one.isdigit() else "A" if one.isupper() else "a" if one.isalpha() else one for one in text[:40]]
    form, runs = "".join(kinds), "".join(kind for kind, _ in groupby(kinds))
    yield from (f"form {form}", f"runs {runs}", f"length {min(len(text), 24)}", f"ends {form[-3:]}")
    yield from (f"starts {runs[:2]}", *(f"holds {kind}" for kind in dict.fromkeys(runs)))
    if "9" in form and len(text) <= _CODE_LENGTH:
        # No month begins with 9, and a misread is otherwise like a date in every way.
        yield from (f"{form} has {one} at {at}" for at, one in enumerate(text) if one.isalnum())


def _words(option: Option, boxed: Sequence[tuple[Sequence[float], str]]) -> dict[str, list[str]]:
    texts = {key: value for key, value in option.items() if isinstance(value, str)}
    if _is_box(box := option.get("box")) and not texts.keys() & {"before", "above"}:
        texts = _beside(box, boxed) | texts
    return {key: _WORD.findall(value.casefold()) for key, value in texts.items()}


def _named(words: Mapping[str, Sequence[str]], asked: str) -> Iterator[tuple[str, float]]:
    """How much of the question stands there, and how much of that comes last, as a label does before its entry."""
    for key, some in words.items():
        lengths = [len(word) * _is_in(word, asked) for word in some]
        if any(lengths):
            yield f"{key} named", sum(lengths)
            yield f"{key} named last", sum(takewhile(bool, reversed(lengths)))


@lru_cache(maxsize=2**12)
def _is_in(word: str, asked: str) -> bool:
    """Loosely, since OCR misspells words and runs them together."""
    return word in asked or (len(word) > 4 and fuzz.partial_ratio(word, asked[:_LONGEST_QUESTION]) >= 80)


def _numbers(option: Option, text: str) -> Iterator[tuple[str, float]]:
    numbers = ((key, value) for key, value in option.items() if isinstance(value, int | float))
    yield from ((key, float(value)) for key, value in numbers if abs(value) < 1e300)
    if len(found := _NUMBER.findall(text)) == 1 and len(found[0]) < 15:
        whole, cents = re.fullmatch(r"(.*?)(?:[.,](\d{1,2}))?", found[0]).groups("0")  # type: ignore[union-attr]
        yield f"amount {cents != '0'}", float(f"{re.sub('[.,]', '', whole)}.{cents}")
    if _is_box(box := option.get("box")):
        yield from {"left": box[0], "top": box[1], "right": box[2], "height": box[3] - box[1]}.items()


def _beside(box: Sequence[float], boxed: Sequence[tuple[Sequence[float], str]]) -> dict[str, str]:
    middle = (box[1] + box[3]) / 2
    before = [(other[2], text) for other, text in boxed if other[1] <= middle <= other[3] and other[0] < box[0]]
    above = [(other[3], text) for other, text in boxed if other[3] < middle and other[0] < box[2] and other[2] > box[0]]
    return {"before": " ".join(text for _, text in sorted(before)[-3:]), "above": max(above, default=(0, ""))[1]}


def _is_box(value: Any) -> TypeGuard[list[float]]:
    is_four = isinstance(value, list) and len(value) == 4
    return is_four and all(isinstance(edge, int | float) and abs(edge) < 1e300 for edge in value)
