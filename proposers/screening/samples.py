"""The learning items that ideas are screened on, and what their answers look like."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

import numpy as np
from PIL import Image

from strategy_search.executors.learning.calls import MAX_NAME
from strategy_search.kernel.item import Item
from strategy_search.proposers.traces import spelt_out

EDGE = 640
"""Larger pictures are scaled to this, in the screening and in the openings that measure them."""
FIRST_SAMPLES, MOST_SAMPLES = 40, 160
"""Every idea may be tried on the first, and only the best on the rest."""
MOST_PICTURES = 4
_MOST_LABELS, _UNITS_A_QUESTION = 12, 6
_MOST_PARTS = 4
_NEAR = 0.05
_FLAT_LEVELS, _FLAT_SHARE = 3, 0.5
# Longer runs of digits, and those with a leading zero, are codes and not amounts.
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]{0,4})(\.[0-9]{1,6})?")


@dataclass(frozen=True)
class Sample:
    item: Item
    gold: str
    """Of a multiple choice, the right option's text."""
    unit: str
    """Samples of one unit are near-duplicates, so one of them cannot vouch for another."""
    slack: float = 0
    """Under a graded metric, the miss at which an amount is worth nothing."""

    @property
    def edge(self) -> int:
        """The longest side of any of its pictures, before they are scaled down."""
        return max(max(picture.width, picture.height) for picture in self.item.images[:MOST_PICTURES])

    @cached_property
    def pictures(self) -> tuple[Image.Image, ...]:
        # This way a large photo is never decoded in full, and only once in a search.
        pictures = self.item.images[:MOST_PICTURES]
        return tuple((picture.for_provider(EDGE) if self.edge > EDGE else picture).open() for picture in pictures)

    def credit(self, answer: object) -> float:
        """From 0 to 1. A near miss of a large amount counts half, since many metrics forgive it."""
        if isinstance(answer, int | float) and _AMOUNT.fullmatch(self.gold):
            miss = abs(answer - float(self.gold))
            if self.slack:
                return max(0, 1 - miss / self.slack)
            return 1 if miss < 1e-9 else 0.5 * (miss <= _NEAR * abs(float(self.gold)))
        return str(answer).lower().split() == self.gold.lower().split()


def samples_of(items: Sequence[Item], is_graded: bool = False) -> list[Sample]:
    samples = [Sample(item, spelt_out(item, item.answer).strip(), item.group or item.id) for item in items]
    if is_graded and (numbers := amounts(samples)):
        slack = 2 * median(abs(number - median(numbers)) for number in numbers)
        return [replace(one, slack=slack) for one in samples]
    return samples


def are_photos(samples: Sequence[Sample]) -> bool:
    """A drawing, chart or scan is mostly a few flat colours, even under grain."""

    def flat_share(picture: Image.Image) -> float:
        small = picture.resize((96, 96), Image.Resampling.BOX)
        change = np.abs(np.asarray(small, int) - np.asarray(small.quantize(6).convert("RGB"))).max(axis=2)
        return float((change <= _FLAT_LEVELS).mean())

    return median(flat_share(one.pictures[0]) for one in samples[:8]) < _FLAT_SHARE


def template(samples: Sequence[Sample]) -> list[str]:
    """What stands around the numbers, where every gold is a few numbers in one form, such as "3 x 4"."""
    first, *others = (re.split(r"[0-9]+", one.gold) for one in samples)
    is_shared = all(other == first for other in others) and not amounts(samples)
    return first if is_shared and 2 <= len(first) - 1 <= _MOST_PARTS else []


def is_text(samples: Sequence[Sample]) -> bool:
    """Whether the golds are words or codes of which there are many, which are more likely read than worked out."""
    return not (amounts(samples) or labels(samples)) and median(len(one.gold) for one in samples) > 1


def amounts(samples: Sequence[Sample]) -> list[float] | None:
    """The golds as numbers, if they all are."""
    return [float(one.gold) for one in samples] if all(_AMOUNT.fullmatch(one.gold) for one in samples) else None


def labels(samples: Sequence[Sample]) -> list[str]:
    """The golds, if they are a few that each recur in other units. Anything else would be a list of train answers."""
    spelling = {one.gold.lower(): one.gold for one in samples}
    units = Counter(gold for gold, _ in {(one.gold.lower(), one.unit) for one in samples})
    recurring = sorted(gold for gold, count in units.items() if count > 1)
    covered = sum(one.gold.lower() in recurring for one in samples) >= 0.9 * len(samples)
    return [spelling[gold] for gold in recurring] if covered and 1 < len(recurring) <= _MOST_LABELS else []


def few_questions(items: Sequence[Item]) -> list[str]:
    """The questions, if there are a few that each recur often enough to be learnt apart."""
    units = Counter(question for question, _ in {(item.question, item.group or item.id) for item in items})
    usual = sorted(one for one, count in units.items() if count >= _UNITS_A_QUESTION and len(one) <= MAX_NAME)
    is_covered = sum(item.question in usual for item in items) >= 0.8 * len(items)
    return usual if is_covered and 1 < len(usual) <= _MOST_LABELS else []


def wording(samples: Sequence[Sample]) -> str:
    """Guidance on the form that the answers take; empty if they share none."""
    golds = [one.gold for one in samples]
    if any(one.item.choices for one in samples):
        return ""
    if numbers := amounts(samples):
        kind = "a whole number" if all(number.is_integer() for number in numbers) else "a number"
        return f"The answer is {kind}, usually from {min(numbers):g} to {max(numbers):g}."
    if known := labels(samples):
        return f"The answer is one of these: {', '.join(known)}."
    forms = {r"[^\W\d]": "a single letter", r"\d+": "a run of digits: give all of them", r"[^\W\d]+": "a single word"}
    fitting = (form for pattern, form in forms.items() if all(re.fullmatch(pattern, gold) for gold in golds))
    return next((f"The answer is {form}." for form in fitting), "")
