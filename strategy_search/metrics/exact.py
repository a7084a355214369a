"""Exact match, after the answer is read out of the reply.

The gold decides only what kind of answer is looked for: an option, a yes or no, a letter, a number, a code,
a measure, a formula or a phrase.
"""

import math
import re

from strategy_search.kernel.item import Item
from strategy_search.metrics.choice import Choice
from strategy_search.metrics.codes import grade_code, is_code
from strategy_search.metrics.formulas import are_equal
from strategy_search.metrics.golds import RuleMetric
from strategy_search.metrics.letters import read_letter
from strategy_search.metrics.metric import Grade
from strategy_search.metrics.numbers import Number
from strategy_search.metrics.numerals import is_formula, parse_number, with_plain_numerals
from strategy_search.metrics.phrases import TRUTH, normalise, read_phrase, words
from strategy_search.metrics.reading import announced, answer_text, plain
from strategy_search.metrics.truth import OTHER_TRUTH, read_truth
from strategy_search.metrics.units import grade_measure, measure_in

# A leading zero makes a code, not a quantity: 0042 is not 42.
_QUANTITY = re.compile(r"\$?[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE][-+]\d+| ?%)?")


class Exact(RuleMetric):
    name = "exact"
    instruction = "Answer in as few words as you can."

    def compare(self, item: Item, reply: str) -> Grade:
        if item.choices:
            return Choice().compare(item, reply)
        if grade := _as_a_number(item, reply):
            return grade
        gold = normalise(item.answer)
        answer = gold if _means_the_same(item.answer, reply) else _read(reply, item.question, gold)
        return Grade(float(answer == gold), answer)

    def fault(self, item: Item) -> str | None:
        return Choice().fault(item) if item.choices else None


def is_quantity(answer: str) -> bool:
    return _QUANTITY.fullmatch(plain(answer)) is not None and parse_number(answer) is not None


def is_numeric_kind(answer: str) -> bool:
    return is_code(answer) or is_quantity(answer) or measure_in(answer, "") is not None


def _as_a_number(item: Item, reply: str) -> Grade | None:
    if is_code(item.answer):
        return grade_code(reply, item.answer, item.question)
    notation = with_plain_numerals(plain(item.answer))
    if is_quantity(notation) or (_is_maths(notation) and parse_number(notation) is not None):
        return Number().compare(item, reply)
    if measure := measure_in(item.answer, item.question):
        return grade_measure(reply, measure, item.question)
    return None


def _is_maths(notation: str) -> bool:
    """A formula, or a proper fraction in its lowest terms. 20/20 and 24/7 are text."""
    if fraction := re.fullmatch(r"-?([1-9]\d{0,3})/([1-9]\d{0,3})", notation):
        return int(fraction[1]) < int(fraction[2]) and math.gcd(int(fraction[1]), int(fraction[2])) == 1
    return is_formula(notation) or re.search(r"\b\d*[a-z] ?\+ ?\d|\d[xy] ?[-+]", notation) is not None


def _means_the_same(gold: str, reply: str) -> bool:
    """Whether the reply gives an equal formula, or the gold's yes or no in another language."""
    # SIM in capitals was read off a card, and is not Portuguese.
    if (truth := OTHER_TRUTH.get(normalise(gold))) is not None and not gold.isupper():
        return read_truth(reply) is truth
    if not _is_maths(formula := with_plain_numerals(plain(gold))):
        return False
    text = answer_text(reply)
    return are_equal(formula, with_plain_numerals(next(announced(text), text)).strip(" .*"))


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
