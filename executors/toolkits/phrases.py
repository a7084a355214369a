"""From OCR's pieces to all that could be an answer: words, runs of them, lines, and what can be given a known form.

A form is a mask such as "AA99 AAA". In it A is a letter, 9 a digit and X either, and anything else stands for itself.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

Piece = dict[str, Any]

_LOOK_ALIKE = {
    "9": dict(zip("OoQDIlZSsGTBgq", "00001125567899", strict=True)),
    "A": dict(zip("0124568", "OIZASGB", strict=True)),
    "X": {},
}
_POSSIBLE = {"9": f"[\\d{''.join(_LOOK_ALIKE['9'])}]", "A": f"[\\D{''.join(_LOOK_ALIKE['A'])}]", "X": "."}
_WORD = re.compile(r"\S*?[^\W\d][:#](?=\w)|\S+")
_MOST_LINES, _MOST_REPAIRS, _NEAR_WORDS = 4, 3, 4


class Word(NamedTuple):
    text: str
    box: tuple[float, float, float, float]
    score: float
    starts_piece: bool
    ends_piece: bool


def digest_of(image: Image.Image) -> str:
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()


def box_round(corners: Iterable[Iterable[float]], size: Sequence[int]) -> list[float]:
    points = np.array(corners, float)
    box = np.concatenate([points.min(axis=0), points.max(axis=0) + 1]) / np.tile(size, 2)
    return [round(edge, 4) for edge in box.clip(0, 1).tolist()]


def lines_of(pieces: Iterable[Piece], aspect: float) -> list[list[Piece]]:
    """From the top down, along the page's own slope, and each from the left. `aspect` is its width over its height."""
    pieces = list(pieces)
    widest = sorted(pieces, key=lambda piece: piece["box"][0] - piece["box"][2])[: 1 + len(pieces) // 2]
    slope = aspect * median([piece["slope"] for piece in widest] or [0])

    def level(piece: Piece) -> float:
        left, top, right, bottom = piece["box"]
        return float(top + bottom - slope * (left + right)) / 2

    def height(piece: Piece) -> float:
        left, top, right, bottom = piece["box"]
        return float(max(bottom - top - abs(slope) * (right - left), (bottom - top) / 4))

    lines: list[list[Piece]] = []
    for piece in sorted(pieces, key=level):
        if lines and level(piece) - level(lines[-1][0]) <= min(height(lines[-1][0]), height(piece)) / 2:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line, key=lambda piece: piece["box"]) for line in lines]


def phrases(lines: Sequence[Sequence[Piece]], forms: Sequence[str], most_words: int) -> list[Piece]:
    """In reading order. One that has a form says how many `repairs` that took."""
    worded = [line for line in ([word for piece in line for word in _words(piece)] for line in lines) if line]
    found: dict[tuple[str, tuple[float, ...]], Piece] = {}
    for row, line in enumerate(worded):
        for count in range(1, min(_MOST_LINES, len(worded) - row) + 1):
            words = [word for one in worded[row : row + count] for word in one]
            runs = [run for form in (forms if count <= 2 else ()) for run in _formed(words, form)]
            plain = _runs(words, most_words, count)
            runs[:0] = [(" ".join(word.text for word in words[a:b]), a, b, {}) for a, b in plain]
            for text, start, end, facts in runs:
                if start < len(line) and end > len(words) - len(worded[row + count - 1]):
                    phrase = _phrase(text, words, start, end, worded[row - 1] if row else ()) | facts
                    key = text, tuple(phrase["box"])
                    known = found.get(key, {}).get("repairs", _MOST_REPAIRS + 1)
                    found[key] = (
                        found[key] if known <= facts.get("repairs", _MOST_REPAIRS) else phrase | {"lines": count}
                    )
    return list(found.values())


def _words(piece: Piece) -> Iterator[Word]:
    left, top, right, bottom = piece["box"]
    step, found = (right - left) / max(len(piece["text"]), 1), list(_WORD.finditer(piece["text"]))
    for word in found:
        box = left + step * word.start(), top, left + step * word.end(), bottom
        yield Word(word[0], box, piece["score"], word is found[0], word is found[-1])


def _runs(words: Sequence[Word], most_words: int, lines: int) -> Iterator[tuple[int, int]]:
    """A few words may start and end anywhere. More must keep to one edge of a piece, and over several lines to both."""
    for start, first in enumerate(words):
        for end, last in enumerate(words[start : start + most_words], start + 1):
            if first.starts_piece + last.ends_piece >= (2 if lines > 1 else end - start > 2):
                yield start, end


def _formed(words: Sequence[Word], form: str) -> Iterator[tuple[str, int, int, Piece]]:
    """Each stretch of letters and digits that nearly has the form, with the words that it starts and ends in."""
    text, ends = " ".join(word.text for word in words), list(accumulate(len(word.text) + 1 for word in words))
    places, slots = [at for at, one in enumerate(text) if one.isalnum()], re.findall("[A9X]", form)
    joints = re.split("[A9X]", form)
    possible = f"(?={''.join(map(_POSSIBLE.__getitem__, slots))})"
    for found in re.finditer(possible, "".join(text[at] for at in places)) if slots else ():
        taken = places[found.start() : found.start() + len(slots)]
        fitted = [_fitted(text[at], slot) for at, slot in zip(taken, slots, strict=True)]
        swaps = sum(new != text[at].upper() for new, at in zip(fitted, taken, strict=True))
        if swaps > max(1, len(slots) // 3):
            continue
        gaps = (text[at + 1 : following] for at, following in pairwise(taken))
        repairs = swaps + sum(gap.strip() != joint.strip() for gap, joint in zip(gaps, joints[1:], strict=False))
        repairs += _cut(text[taken[0] :: -1]) + _cut(text[taken[-1] :])
        if repairs <= min(_MOST_REPAIRS, len(slots) // 2):
            start, last = np.searchsorted(ends, (taken[0], taken[-1]), "right").tolist()
            spelt = joints[0] + "".join(one + joint for one, joint in zip(fitted, joints[1:], strict=True))
            yield spelt, start, last + 1, {"repairs": repairs, "sound": int(not repairs)}


def _fitted(character: str, slot: str) -> str:
    return _LOOK_ALIKE[slot].get(character, character.upper())


def _cut(onwards: str) -> int:
    """The repairs that it counts as to end a stretch after this text's first character. A number is seldom cut."""
    if re.match(r"\d[.,]?\d", onwards):
        return 2
    return int(onwards[:2].isalpha() and len(onwards) > 1)


def _phrase(text: str, words: Sequence[Word], start: int, end: int, line_above: Sequence[Word]) -> Piece:
    lefts, tops, rights, bottoms = zip(*(word.box for word in words[start:end]), strict=True)
    left, right = min(lefts), max(rights)
    return {
        "text": text,
        "box": [round(edge, 4) for edge in (left, min(tops), right, max(bottoms))],
        "score": min(word.score for word in words[start:end]),
        "whole": (words[start].starts_piece + words[end - 1].ends_piece) / 2,
        "before": " ".join(word.text for word in words[max(0, start - _NEAR_WORDS) : start]),
        "after": " ".join(word.text for word in words[end : end + 2]),
        "above": " ".join(word.text for word in line_above[: 2 * _NEAR_WORDS]),
        "heading": " ".join(_heading(line_above, left, right)),
    }


def _heading(line_above: Sequence[Word], left: float, right: float) -> list[str]:
    """The words of the first piece that stands right over that stretch."""
    start = 0
    for end, word in enumerate(line_above, 1):
        if word.ends_piece:
            if line_above[start].box[0] < right and word.box[2] > left:
                return [one.text for one in line_above[start:end][:_NEAR_WORDS]]
            start = end
    return []
