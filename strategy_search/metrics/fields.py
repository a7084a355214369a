"""An answer that is a JSON object, such as the fields of a receipt, scored field by field."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any, Self

from strategy_search.kernel.item import Item
from strategy_search.metrics.literals import literal, objects_in
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.reading import whole_answer
from strategy_search.metrics.values import is_blank, is_same

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""


class Fields(RuleMetric):
    """The share of the gold's values that the reply has right. Keys that the gold lacks are ignored."""

    instruction = "Answer with one JSON object."
    name = "fields"

    def compare(self, item: Item, reply: str) -> Grade:
        return self._graded(item, object_in(whole_answer(reply), literal(item.answer) or ()))

    def compare_value(self, item: Item, value: str) -> Grade:
        return self._graded(item, literal(value))

    def matches(self, value: str, item: Item, name: str) -> bool:
        wanted = field_of(literal(item.answer), name)
        said = literal(value) if isinstance(wanted, dict | list) else value
        return not any(fault for _, fault in _checked(said, wanted, self._sameness(item)))

    def fitted_to(self, items: Sequence[Item]) -> Self:
        """Names the keys that all the golds have. A key that only some have could give those items' answers away."""
        keys = [set(literal(item.answer)) for item in items if is_object(item.answer)]
        shared = ", ".join(json.dumps(key, ensure_ascii=False) for key in sorted(set.intersection(*keys or [set()])))
        return self.instructed(f"Answer with one JSON object that has the keys {shared}.") if shared else self

    def fault(self, item: Item) -> str | None:
        if is_object(item.answer):
            return None
        return f'the answer {item.answer[:60]!r} is not a JSON object with fields, such as {{"total": 12.5}}'

    def _sameness(self, item: Item) -> Callable[[str, str], bool]:
        return partial(is_same, tolerance=self.tolerance, day_first=item.details.get("day_first"))

    def _graded(self, item: Item, said: object) -> Grade:
        if not isinstance(said, dict):
            return Grade(0.0, None, "No whole JSON object could be read.")
        results = list(_checked(said, literal(item.answer), self._sameness(item)))
        wrong = [f"{'.'.join(map(str, place))} {fault}" for place, fault in results if fault]
        answer = json.dumps(said, ensure_ascii=False, sort_keys=True)
        return Grade((len(results) - len(wrong)) / len(results), answer, "; ".join(wrong))


def field_scores(answer: str | None, gold: str, tolerance: float = 0, day_first: object = None) -> dict[str, float]:
    """For each of the gold's keys, the share of its values that a graded answer has right. Empty for other golds.

    The record is wholly right when all are 1. `day_first` is the item's detail of that name.
    """
    marks, same = defaultdict(list), partial(is_same, tolerance=tolerance, day_first=day_first)
    for place, fault in _checked(literal(answer or ""), literal(gold), same) if is_object(gold) else ():
        marks[str(place[0])].append(answer is not None and not fault)
    return {key: fmean(right) for key, right in marks.items()}


def field_of(record: object, name: str) -> Any:
    """Keys match whatever their case, spaces and underscores."""
    if not isinstance(record, dict):
        return None
    return record[name] if name in record else {_key(key): value for key, value in record.items()}.get(_key(name))


def has_field(record: dict[str, Any], name: str) -> bool:
    return _key(name) in map(_key, record)


def _checked(said: Any, gold: Any, same: Callable[[str, str], bool], place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Each of the gold's values, with what is wrong with the reply's, or "" if nothing is."""
    if isinstance(said, list) and len(said) == 1 and not isinstance(gold, list):
        # Donut's golds drop the list round a lone entry, such as a receipt's one line.
        yield from _checked(said[0], gold, same, place)
    elif isinstance(gold, dict) and gold:
        for key, value in gold.items():
            yield from _checked(field_of(said, key), value, same, (*place, key))
    elif isinstance(gold, list) and gold:
        entries = said if isinstance(said, list) else [said]
        for at, value in enumerate(gold):
            yield from _checked(entries[at] if entries[at:] else None, value, same, (*place, at))
        yield from (((*place, at), "is one too many") for at in range(len(gold), len(entries)))
    # Constrained output has only null to offer where a gold among numbers says "N/A".
    elif (said is None and is_blank(text_of(gold))) or same(text_of(said), text_of(gold)):
        yield place, ""
    else:
        yield place, f"is {text_of(said)[:60]!r}, not {text_of(gold)[:60]!r}" if text_of(said) else "is missing"


def is_object(answer: str) -> bool:
    return answer.lstrip().startswith("{") and isinstance(value := literal(answer), dict) and bool(value)


def object_in(text: str, keys: Collection[str]) -> dict[str, Any] | None:
    """The last object that has any of the keys, perhaps wrapped as `{"answer": {...}}`."""
    objects = objects_in(text)
    for outer in reversed(objects):
        for candidate in (outer, *outer.values()):
            if isinstance(candidate, dict) and any(has_field(candidate, key) for key in keys):
                return candidate
    return objects[-1] if objects else None


def _key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.casefold())


def text_of(value: Any) -> str:
    if value in (None, [], {}):
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
