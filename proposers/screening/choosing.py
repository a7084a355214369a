"""Finds the measurements that give the gold answers, without being taken in by the best of a thousand tries."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import correlation, fmean
from typing import NamedTuple

from strategy_search.proposers.ideas import ENOUGH
from strategy_search.proposers.screening.measurements import VARYING_WORDS, Measurement, measure, measurements
from strategy_search.proposers.screening.rules import RuleFinder, Value
from strategy_search.proposers.screening.samples import FIRST_SAMPLES, Sample, template

SURE = 0.9
"""From this agreement of a readout, no other tool is tried."""
_CHECKED = 8
_GLANCE, _SHORT_LIST, _LONG_LIST = 12, 8, 30
_FINALISTS = 3
_MOST_TWINS = 4
_ALIKE, _MOST_TOGETHER = 0.95, 12
_FEWEST_FOR_A_QUESTION = 8

Measured = Mapping[Measurement, Sequence[Value]]


class Readout(NamedTuple):
    """An opening that works the answer out by itself."""

    name: str
    code: str
    """Sets `answer`, or raises one of `rules.MISFITS`."""
    toolkit: str
    agreement: float = 0
    given: Mapping[str, Value] = {}
    """By item, the answer of a rule that was fitted without it."""


def measured_readouts(samples: Sequence[Sample], briefly: bool = False) -> tuple[list[Readout], list[Measurement]]:
    """A race: measurements get more samples while they are among the best, and a nearly perfect one ends it.

    Where none does, it also gives numbers that may tell the answer together.
    """
    measured: dict[Measurement, list[Value]] = {}

    def up_to(size: int, wanted: Sequence[Measurement]) -> Measured:
        for done in {len(measured.setdefault(one, [])) for one in wanted}:
            behind = [one for one in wanted if len(measured[one]) == done]
            for one, values in measure(behind, samples[done:size]).items():
                measured[one] += values
        return {one: measured[one][:size] for one in wanted}

    def best(size: int, wanted: Sequence[Measurement], most: int, least: float = 0) -> list[Measurement]:
        finder, so_far = RuleFinder(samples[:size]), up_to(size, wanted)
        fits = {values: finder.fit(values).agreement for values in _distinct(so_far)}
        leaders = sorted((values for values in fits if fits[values] >= least), key=lambda values: -fits[values])[:most]
        # Those that have agreed so far may yet differ.
        twins = ([one for one in wanted if tuple(so_far[one]) == values][:_MOST_TWINS] for values in leaders)
        return sorted(chain.from_iterable(twins), key=lambda one: one.place)

    first = samples[:FIRST_SAMPLES]
    for wanted in (groups := measurements(first, briefly)):
        likely = best(_GLANCE, wanted, _SHORT_LIST, SURE)
        if any(one.agreement >= ENOUGH for one in _for_all(up_to(len(first), likely), first)):
            # Of several that are nearly perfect, only more samples can tell which is.
            return _for_all(up_to(len(samples), best(len(first), likely, _FINALISTS)), samples), []
    if template(first) or _kinds_of_question(first):
        return readouts(up_to(len(first), list(measured)), first), []
    wanted = best(len(first), best(2 * _GLANCE, list(measured), _LONG_LIST), _SHORT_LIST)
    numbers = _unlike(up_to(2 * _GLANCE, [*chain(*groups[:1]), *wanted]))
    return readouts(up_to(len(samples), wanted), samples), numbers


def readouts(measured: Measured, samples: Sequence[Sample]) -> list[Readout]:
    """The measurements that convincingly give the golds, best first. No two give the same answers."""
    found = _for_all(measured, samples)
    if not found or found[0].agreement < SURE:
        found += filter(None, [_by_question(measured, samples), _by_part(measured, samples)])
    return sorted(found, key=lambda readout: -readout.agreement)


def is_promising(measured: Measured, samples: Sequence[Sample]) -> bool:
    """Whether a slow tool has earned more samples."""
    finder = RuleFinder(samples)
    beats_guessing = any(finder.checked(values).agreement > finder.constant + 0.1 for values in _distinct(measured))
    return beats_guessing or any(holds_gold(values, samples) for values in measured.values())


def holds_gold(values: Sequence[Value], samples: Sequence[Sample]) -> bool:
    """Whether the gold is often somewhere in a tool's text."""
    pairs = zip(values, samples, strict=True)
    return sum(len(one.gold) > 1 and one.gold.lower() in str(value).lower() for value, one in pairs) >= len(samples) / 4


def _distinct(measured: Measured) -> dict[tuple[Value, ...], Measurement]:
    """The first measurement to give each run of values, unless they are all the same."""
    distinct: dict[tuple[Value, ...], Measurement] = {}
    for measurement, values in measured.items():
        if len(set(values) - {None}) > 1:
            distinct.setdefault(tuple(values), measurement)
    return distinct


def _unlike(measured: Measured) -> list[Measurement]:
    """Those that always give a number, each of which tells something that no earlier one does."""
    kept: dict[Measurement, Sequence[Value]] = {}
    for values, one in _distinct(measured).items():
        is_number = all(isinstance(value, int | float) for value in values)
        if is_number and all(abs(correlation(values, other)) < _ALIKE for other in kept.values()):
            kept[one] = values
    return list(kept)[:_MOST_TOGETHER]


def _for_all(measured: Measured, samples: Sequence[Sample]) -> list[Readout]:
    finder, distinct = RuleFinder(samples), _distinct(measured)
    flattered = {values: finder.surprise(finder.fit(values).agreement, one.place) for values, one in distinct.items()}
    promising = sorted((values for values in distinct if flattered[values] > 0), key=lambda one: -flattered[one])
    fits = {values: finder.checked(values) for values in promising[:_CHECKED]}
    found: dict[tuple[Value, ...], Readout] = {}
    for values, fit in sorted(fits.items(), key=lambda pair: (-pair[1].agreement, distinct[pair[0]].place)):
        if finder.surprise(fit.agreement, (one := distinct[values]).place) > 0:
            given = {sample.item.id: answer for sample, answer in zip(samples, fit.given, strict=True)}
            found.setdefault(fit.given, readout_of(one, fit.rule)._replace(agreement=fit.agreement, given=given))
    return list(found.values())


def readout_of(measurement: Measurement, rule: str = "value") -> Readout:
    answer = f"str({rule})" if measurement.toolkit == "edit" else f'"" if value is None else str({rule})'
    code = f"{measurement.opening}\nanswer = {answer}"
    return Readout(measurement.name, code, measurement.toolkit)


def _kinds_of_question(samples: Sequence[Sample]) -> dict[str, list[int]]:
    """Where a few kinds are mixed: for each a word that only it has, and the places of its samples."""
    kinds, found = [re.sub(VARYING_WORDS, " ", one.item.question.lower()) for one in samples], {}
    for kind in dict.fromkeys(kinds):
        places = [at for at, other in enumerate(kinds) if other == kind]
        others = "\n".join(one.item.question.lower() for at, one in enumerate(samples) if at not in places)
        own = [word for word in re.findall(r"\w+", kind) if word not in others]
        if others and own and len(places) >= _FEWEST_FOR_A_QUESTION:
            found[max(own, key=len)] = places
    return found


def _by_question(measured: Measured, samples: Sequence[Sample]) -> Readout | None:
    branches = []
    for word, places in _kinds_of_question(samples).items():
        part = {measurement: [values[at] for at in places] for measurement, values in measured.items()}
        branches += [(word, best) for best in _for_all(part, [samples[at] for at in places])[:1]]
    if not branches:
        return None
    cases = (f"if {word!r} in question.lower():\n{textwrap.indent(one.code, '    ')}" for word, one in branches)
    given = {item: answer for _, one in branches for item, answer in one.given.items()}
    return _joined("-or-", [one for _, one in branches], ['answer = ""', *cases], given, samples)


def _by_part(measured: Measured, samples: Sequence[Sample]) -> Readout | None:
    """Where a gold is several numbers, each may have a readout."""
    if not (around := template(samples)):
        return None
    lines, parts = [f"answer_so_far = {around[0]!r}"], []
    given = {one.item.id: around[0] for one in samples}
    columns = zip(*(re.findall(r"[0-9]+", one.gold) for one in samples), strict=True)
    for golds, after in zip(columns, around[1:], strict=True):
        apart = [replace(one, gold=gold.lstrip("0") or "0") for one, gold in zip(samples, golds, strict=True)]
        if not (found := _for_all(measured, apart)):
            return None
        width = max((len(gold) for gold in golds if gold[0] == "0"), default=1)
        padding = f".zfill({width})" if width > 1 else ""
        lines += [found[0].code, f"answer_so_far += answer{padding} + {after!r}"]
        parts.append(found[0])
        given = {item: so_far + str(found[0].given[item]).zfill(width) + after for item, so_far in given.items()}
    return _joined("-and-", parts, [*lines, "answer = answer_so_far"], given, samples)


def _joined(
    word: str, parts: Sequence[Readout], lines: Sequence[str], given: Mapping[str, Value], samples: Sequence[Sample]
) -> Readout:
    given = {one.item.id: given.get(one.item.id, "") for one in samples}
    agreement = fmean(map(Sample.credit, samples, given.values()))
    return Readout(word.join(one.name for one in parts), "\n".join(lines), parts[0].toolkit, agreement, given)
