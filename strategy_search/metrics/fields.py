"""An answer that is a JSON object, such as the fields of a receipt, scored field by field."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from strategy_search.kernel.item import Item
from strategy_search.metrics.exact import Exact, is_numeric_kind, is_quantity
from strategy_search.metrics.golds import RuleMetric
from strategy_search.metrics.literals import literal, objects_in
from strategy_search.metrics.metric import Grade
from strategy_search.metrics.numbers import Number
from strategy_search.metrics.phrases import TRUTH, normalise
from strategy_search.metrics.reading import whole_answer

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_ANSWER_CHARACTERS = 2000


@dataclass(frozen=True)
class Fields(RuleMetric):
    """The share of the gold's values that the reply has right. Keys that the gold lacks are ignored."""

    tolerance: float = 0
    instruction: str = "Answer with one JSON object."
    name = "fields"

    def compare(self, item: Item, reply: str) -> Grade:
        gold = literal(item.answer)
        if not isinstance(gold, dict) or (said := _object_in(reply, gold)) is None:
            return Grade(0.0, None, "No whole JSON object could be read.")
        results = list(self._checked(said, gold, ()))
        wrong = [f"{'.'.join(map(str, place))} {fault}" for place, fault in results if fault]
        answer = json.dumps(said, ensure_ascii=False, sort_keys=True)[:_ANSWER_CHARACTERS]
        return Grade((len(results) - len(wrong)) / len(results), answer, "; ".join(wrong))

    def fault(self, item: Item) -> str | None:
        if is_object(item.answer):
            return None
        return f'the answer {item.answer[:60]!r} is not a JSON object with fields, such as {{"total": 12.5}}'

    def _checked(self, said: Any, gold: Any, place: Place) -> Iterator[tuple[Place, str]]:
        """Each of the gold's values, with what is wrong with the reply's, or "" if nothing is."""
        if isinstance(gold, dict) and gold:
            values = {_key(key): value for key, value in said.items()} if isinstance(said, dict) else {}
            for key, value in gold.items():
                given = said[key] if values and key in said else values.get(_key(key))
                yield from self._checked(given, value, (*place, key))
        elif isinstance(gold, list) and gold:
            entries = said if isinstance(said, list) else [said]
            for position, value in enumerate(gold):
                yield from self._checked(entries[position] if entries[position:] else None, value, (*place, position))
            yield from (((*place, position), "is one too many") for position in range(len(gold), len(entries)))
        elif self._agrees(_text(said), _text(gold)):
            yield place, ""
        else:
            yield place, f"is {_text(said)[:60]!r}, not {_text(gold)[:60]!r}" if _text(said) else "is missing"

    def _agrees(self, said: str, gold: str) -> bool:
        if not said or not gold:
            return said == gold
        item = Item(id="", question="", answer=gold)
        if self.tolerance and is_quantity(gold):
            return bool(Number(self.tolerance).compare(item, said).score)
        # Text is compared whole: a field's value is not a sentence to find an answer in.
        is_read = normalise(gold) in TRUTH or is_numeric_kind(gold)
        return normalise(said) == normalise(gold) or (is_read and bool(Exact().compare(item, said).score))


def is_object(answer: str) -> bool:
    return answer.lstrip().startswith("{") and isinstance(value := literal(answer), dict) and bool(value)


def instruction_with_keys(answers: list[str]) -> str:
    """Names the keys that all the golds have. A key that only some have could give those items' answers away."""
    keys = [set(literal(answer)) for answer in answers if is_object(answer)]
    shared = ", ".join(json.dumps(key, ensure_ascii=False) for key in sorted(set.intersection(*keys or [set()])))
    return f"Answer with one JSON object that has the keys {shared}." if shared else Fields.instruction


def _object_in(reply: str, gold: dict[str, Any]) -> dict[str, Any] | None:
    """The last object that has any of the gold's keys, perhaps wrapped as `{"answer": {...}}`."""
    objects = objects_in(whole_answer(reply))
    for outer in reversed(objects):
        for candidate in (outer, *outer.values()):
            if isinstance(candidate, dict) and set(map(_key, candidate)) & set(map(_key, gold)):
                return candidate
    return objects[-1] if objects else None


def _key(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.casefold())


def _text(value: Any) -> str:
    if value in (None, [], {}):
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
