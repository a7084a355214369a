"""Exact match, after the answer is read out of the reply.

The gold decides only what kind of answer is looked for: an option, a yes or no, a letter, a number, a code,
a measure, a formula or a phrase.
"""

import re

from strategy_search.kernel.item import Item
from strategy_search.metrics.choice import Choice
from strategy_search.metrics.codes import grade_code, is_code
from strategy_search.metrics.dates import is_moment, is_same_moment
from strategy_search.metrics.letters import read_letter
from strategy_search.metrics.metric import Grade, RuleMetric
from strategy_search.metrics.numeric import Number
from strategy_search.metrics.phrases import WAVERING, normalise, read_phrase, words
from strategy_search.metrics.reading import announced, answer_text, plain
from strategy_search.metrics.truth import TRUTH, read_truth
from strategy_search.metrics.units import measure_in
from strategy_search.metrics.values import is_number, is_same, is_same_text, truth_of

_BOUND = re.compile(r"\b(?:before|after|until|since|between|from|past|to|by)\b", re.IGNORECASE)


class Exact(RuleMetric):
    name = "exact"

    def compare(self, item: Item, reply: str) -> Grade:
        if item.choices:
            return Choice().compare(item, reply)
        if not is_moment(plain(item.answer)):
            if is_code(item.answer):
                return grade_code(reply, item.answer, item.question)
            if is_number(item.answer) or measure_in(item.answer, item.question):
                return Number().compare(item, reply)
        gold = normalise(item.answer)
        answer = _read(reply, item.question, gold)
        is_right = answer == gold or _means_the_same(item, reply, answer)
        return Grade(float(is_right), gold if is_right else answer)

    def compare_value(self, item: Item, value: str) -> Grade:
        if item.choices:
            return Choice().compare_value(item, value)
        if is_number(item.answer) and not is_code(item.answer):
            return Number().compare_value(item, value)
        is_right = is_same(value, item.answer, question=item.question, day_first=item.details.get("day_first"))
        return Grade(float(is_right), normalise(item.answer if is_right else value)[:200] or None)

    def fault(self, item: Item) -> str | None:
        return Choice().fault(item) if item.choices else None


def _means_the_same(item: Item, reply: str, phrase: str | None) -> bool:
    """Whether the reply gives the gold in another spelling, notation or language."""
    if (truth := truth_of(gold := item.answer)) is not None:
        return read_truth(reply) is truth
    text = answer_text(reply)
    passages = [text, next(announced(text), text).strip(" .*")]
    if is_moment(plain(gold)):
        firm = (passage for passage in passages if not WAVERING.search(passage) and not _BOUND.search(passage))
        return any(is_same_moment(one, plain(gold), item.details.get("day_first"), True) for one in firm)
    return any(is_same(passage, gold) for passage in passages) or is_same_text(phrase or "", gold)


def _read(reply: str, question: str, gold: str) -> str | None:
    if gold in TRUTH:
        truth = read_truth(reply)
        spelling = ("no", "yes") if gold in ("no", "yes") else ("false", "true")
        return None if truth is None else spelling[truth]
    if re.fullmatch("[a-z]", gold):
        return letter.lower() if (letter := read_letter(reply, question)) else None
    # A gold may itself be a sentence, which must not be taken apart.
    text = answer_text(reply)
    if gold in (normalise(text), normalise(next(announced(text), ""))):
        return gold
    phrase = read_phrase(reply, question)
    # "A red car" answers "What colour is the car?", unless the question offered "red" among its options.
    if phrase and phrase.startswith(f"{gold} "):
        asked, rest = set(words(question)), words(phrase.removeprefix(gold))
        if len(rest) == 1 and asked.issuperset(rest) and not asked.issuperset(words(gold)):
            return gold
    return phrase
