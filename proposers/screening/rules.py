"""Fits the simplest rule that turns a measured value into the gold answer, and says how far it can be trusted.

A rule is a Python expression in `value`, so that what was checked here is what an opening runs. It has a few numbers or
labels at most, each of which rests on several units, so it cannot hold the answers of single items.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtrc

from strategy_search.executors.learning.recognising import decimals_of
from strategy_search.proposers.screening.samples import Sample, amounts, labels

Value = Any
"""A number, a text, the sizes of things that may count, or None where the measurement failed."""
Pairs = Sequence[tuple[Value, Sample]]

_FEWEST_UNITS = 3
_FOLDS = 10
_MOST_BRANCHES = 8
_EVEN_CUTS, _WIDE_CUTS = 40, 12
_SAMPLES_FOR_A_BAND, _FEWEST_ANGLES = 20, 8
_LEAST_LEAD = 0.15
_FALSE_ALARMS = 0.02
"""For the first measurement. All of them together get about eight times this."""
MISFITS = (ValueError, TypeError, LookupError, ArithmeticError)
"""What a measurement or a rule raises on a picture that it does not suit."""
_EXTRACTS = (
    r'"".join(value.split())',
    r're.sub(r"\D", "", value)',
    r're.sub(r"[\W_]", "", value)',
    r'max(re.findall(r"\d+", value.replace(" ", "")), key=len)',
    r're.findall(r"-?\d+(?:\.\d+)?", value)[0]',
    r're.findall(r"-?\d+(?:\.\d+)?", value)[-1]',
    r'max(re.findall(r"-?\d+(?:\.\d+)?", value), key=float)',
    "max(value.split(), key=len)",
    "value.splitlines()[0]",
    "value.splitlines()[-1]",
    'value.partition(":")[2].strip()',
    "len(value.split())",
    "len(value.splitlines())",
    'len("".join(value.split()))',
)


class FittedRule(NamedTuple):
    rule: str
    agreement: float
    """The samples' mean credit."""
    given: tuple[Value, ...] = ()
    """Each sample's answer, which is "" where there is none."""


class RuleFinder:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        numbers = amounts(samples)
        self._numeric, self._labels = numbers is not None, {label.lower() for label in labels(samples)}
        self._extracts = (*_EXTRACTS, *_by_form(samples))
        guesses: set[object] = {*(numbers or (one.gold for one in samples))}
        self.constant = max(fmean(one.credit(guess) for one in samples) for guess in guesses)
        """The agreement of always giving the best single answer."""

    def fit(self, values: Sequence[Value]) -> FittedRule:
        """Flattering, since the rule is judged on the samples that it was fitted to."""
        return self._best(list(zip(values, self.samples, strict=True)))

    def checked(self, values: Sequence[Value]) -> FittedRule:
        """Each unit is judged by a rule that was fitted without it."""
        pairs = list(zip(values, self.samples, strict=True))
        folds = {unit: at % _FOLDS for at, unit in enumerate(dict.fromkeys(one.unit for one in self.samples))}
        others = {fold: [pair for pair in pairs if folds[pair[1].unit] != fold] for fold in set(folds.values())}
        rules = {fold: self._best(some).rule if some else "value" for fold, some in others.items()}
        given = tuple(_applied(rules[folds[one.unit]], value) for value, one in pairs)
        return FittedRule(self._best(pairs).rule, fmean(map(Sample.credit, self.samples, given)), given)

    def surprise(self, agreement: float, place: int) -> float:
        """Above 0 where useless measurements would seldom agree this well, and higher the more seldom.

        Measurements come simplest first, and the allowance for false alarms is shared out as one over their `place`.
        So an obvious one convinces on a dozen units, and the thousandth needs many more.
        """
        if agreement < self.constant + _LEAST_LEAD:
            return 0
        count, chance = len({one.unit for one in self.samples}), max(self.constant, 1e-3)
        luck = max(bdtrc(math.floor(agreement * count + 1e-9) - 1, count, chance), 1e-300)
        return math.log(_FALSE_ALARMS / (luck * place))

    def _best(self, pairs: Pairs) -> FittedRule:
        best = FittedRule('""', -1)
        for rule in self._rules([pair for pair in pairs if pair[0] is not None]):
            agreement = sum(one.credit(_applied(rule, value)) for value, one in pairs) / len(pairs)
            # Rules come simplest first, and a later one has to win by more than one sample.
            if agreement > best.agreement + 1.01 / len(pairs):
                best = FittedRule(rule, agreement)
            if best.agreement == 1:
                break
        return best._replace(agreement=max(best.agreement, 0))

    def _rules(self, pairs: Pairs) -> Iterator[str]:
        yield from () if any(isinstance(value, tuple) for value, _ in pairs) else ["value"]
        if not pairs:
            return
        if all(isinstance(value, int | float) for value, _ in pairs):
            if self._numeric:
                yield from _lines(pairs)
                yield from _round_a_dial(pairs)
            if self._labels:
                yield from _ranges([pair for pair in pairs if pair[1].gold.lower() in self._labels])
        elif all(isinstance(value, tuple) for value, _ in pairs):
            yield from _tallies(pairs) if self._numeric else ()
        elif all(isinstance(value, str) for value, _ in pairs):
            if not all(value.isalpha() for value, _ in pairs):
                yield from self._extracts
            if self._labels:
                yield from _renaming(pairs)


def _applied(rule: str, value: Value) -> Value:
    try:
        return "" if value is None else _compiled(rule)(value)
    except MISFITS:
        return ""


@lru_cache(maxsize=256)
def _compiled(rule: str) -> Callable[[Value], Value]:
    # Labels enter a rule only through repr, so nothing in a data file can become code.
    function: Callable[[Value], Value] = eval(f"lambda value: {rule}", {"re": re})
    return function


def _by_form(samples: Sequence[Sample]) -> Iterator[str]:
    """Picks out of a longer text what has the golds' form, as a date or a serial number has."""

    def kind(run: re.Match[str]) -> str:
        return r"\d+" if run[0].isdigit() else "[A-Za-z]+" if run[0].isalpha() else re.escape(run[0])

    forms = Counter(re.sub(r"[0-9]+|[A-Za-z]+|[\W_]", kind, one.gold) for one in samples)
    patterns = [form for form, count in forms.items() if count >= max(0.7 * len(samples), 2 * _FEWEST_UNITS)]
    if all(one.gold.isalnum() for one in samples):
        lengths = [len(one.gold) for one in samples]
        letter = r"\d" if all(one.gold.isdigit() for one in samples) else r"\w"
        patterns.append(rf"\b{letter}{{{min(lengths)},{max(lengths)}}}\b")
    for pattern, text, end in product(patterns, ("value", 'value.replace(" ", "")'), (0, -1)):
        yield f"re.findall({pattern!r}, {text})[{end}]"


def _lines(pairs: Pairs) -> Iterator[str]:
    """Fence posts are one more than panels, and a bar's height is its value on some scale."""
    xs, ys = np.array([(value, float(one.gold)) for value, one in pairs], float).T
    if all(isinstance(value, int) for value, _ in pairs):
        for divisor in (1, 2, 3, 4):
            ((offset, count),) = Counter((ys * divisor - xs).round().astype(int).tolist()).most_common(1)
            if count >= _FEWEST_UNITS and (offset, divisor) != (0, 1):
                shifted = f"value{_plus(offset)}"
                yield shifted if divisor == 1 else f"round({f'({shifted})' if offset else shifted} / {divisor})"
    across, up = xs[:, None] - xs, ys[:, None] - ys
    if (apart := (across > 0) & (up != 0)).any():
        # Theil and Sen's line, which a few failed measurements do not tilt.
        slope = float(np.median(up[apart] / across[apart]))
        places = decimals_of([one.gold for _, one in pairs])
        yield f"round(value{f', {places}' if places else ''})"
        line = f"{slope:.5g} * value{_plus(np.median(ys - slope * xs))}"
        yield f"round({line}{f', {places}' if places else ''})"
        if not places and len(set(ys)) > _FEWEST_UNITS and (step := math.gcd(*map(int, ys))) > 1:
            yield f"{step} * round(({line}) / {step})"


def _round_a_dial(pairs: Pairs) -> Iterator[str]:
    """An angle wraps round where the dial's scale does not, so it is counted from where the golds follow it best."""
    angles, golds = np.array([(value, float(one.gold)) for value, one in pairs], float).T
    if len(pairs) < _FEWEST_ANGLES or not (angles.min() >= 0 and 180 < angles.max() <= 360 and np.ptp(golds)):
        return
    ordered = np.sort(angles)
    starts = ((ordered[:-1] + ordered[1:]) / 2).round()
    ranks = ((angles - starts[:, None]) % 360).argsort().argsort()
    start = starts[np.abs(ranks @ (golds - golds.mean())).argmax()]
    for rule in _lines([(float((value - start) % 360), one) for value, one in pairs]):
        yield rule.replace("value", f"((value - {start:g}) % 360)")


def _tallies(pairs: Pairs) -> Iterator[str]:
    """Counts the things that are over a size, or between two: the sizes at which the counts miss the golds least."""
    golds = np.array([float(one.gold) for _, one in pairs])
    pooled = np.sort(np.concatenate([value for value, _ in pairs]))[-int(4 * np.abs(golds).sum() + len(pairs)) :]
    if len(sizes := np.unique(pooled)) < 2:
        return
    gaps = (sizes[:-1] + sizes[1:]) / 2
    even, widest = np.linspace(0, len(gaps) - 1, _EVEN_CUTS).astype(int), np.diff(sizes).argsort()[-_WIDE_CUTS:]
    cuts = gaps[np.union1d(even, widest)]
    over = np.array([len(value) - np.searchsorted(np.sort(value), cuts, "right") for value, _ in pairs])

    def misses(counts: Any) -> Any:
        """By the last axis. One sample that is far out must not move a threshold."""
        return np.sqrt(np.abs(counts - golds)).sum(axis=-1)

    yield f"sum(size > {cuts[misses(over.T).argmin()]:.4g} for size in value)"
    if len(pairs) >= _SAMPLES_FOR_A_BAND:
        low, high = divmod(int(misses(over.T[:, None] - over.T).argmin()), len(cuts))
        yield f"sum({cuts[low]:.4g} < size <= {cuts[high]:.4g} for size in value)"


def _plus(number: float) -> str:
    return f" {'+' if number > 0 else '-'} {abs(number):.5g}" if number else ""


def _ranges(pairs: Pairs) -> Iterator[str]:
    """Cuts the values into ranges with one label each, for as long as a cut makes them purer."""
    if len({one.unit for _, one in pairs}) < 2 * _FEWEST_UNITS:
        return
    ordered = sorted(pairs, key=lambda pair: pair[0])
    spelling = {one.gold.lower(): one.gold for _, one in ordered}
    marks = np.array([[one.gold.lower() == label for label in spelling] for _, one in ordered])
    before = np.vstack([np.zeros(len(spelling)), marks.cumsum(axis=0)])

    def purity(start: Any, end: Any) -> Any:
        return ((before[end] - before[start]) ** 2).sum(axis=-1) / (end - start)

    def cuts(start: int, end: int) -> Iterator[tuple[float, int]]:
        places = np.array([at for at in range(start + 1, end) if ordered[at - 1][0] < ordered[at][0]], int)
        gains = purity(start, places) + purity(places, end) - purity(start, end)
        for gain, at in sorted(zip(gains.tolist(), places.tolist(), strict=True), reverse=True):
            sides = (ordered[start:at], ordered[at:end])
            if gain > 1.5 and all(len({one.unit for _, one in side}) >= _FEWEST_UNITS for side in sides):
                yield gain, at
                return

    edges = [0, len(ordered)]
    for _ in range(min(len(spelling), _MOST_BRANCHES - 1)):
        if not (best := max((cut for span in pairwise(edges) for cut in cuts(*span)), default=None)):
            return
        edges = sorted([*edges, best[1]])
        *names, last = (
            list(spelling.values())[(before[end] - before[start]).argmax()] for start, end in pairwise(edges)
        )
        limits = ((ordered[at - 1][0] + ordered[at][0]) / 2 for at in edges[1:-1])
        branches = (f"{name!r} if value < {limit:.5g} else " for name, limit in zip(names, limits, strict=True))
        yield f"{''.join(branches)}{last!r}"


def _renaming(pairs: Pairs) -> Iterator[str]:
    """Where the measurement's words are not the task's, as with "square" for "yes"."""
    met: dict[str, list[Sample]] = defaultdict(list)
    for value, one in pairs:
        met[value].append(one)
    usual = {
        value: Counter(one.gold for one in group).most_common(1)[0][0]
        for value, group in sorted(met.items())
        if len({one.unit for one in group}) >= _FEWEST_UNITS
    }
    if 1 < len(usual) <= _MOST_BRANCHES:
        yield f'{usual!r}.get(value, "")'
