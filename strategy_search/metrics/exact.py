"""Exact match, after the answer is read out of the reply.

The gold decides only what kind of answer is looked for: an option, a yes or no, a letter, a number or a phrase.
"""

import re

from strategy_search.kernel.item import Item
from strategy_search.metrics.choice import Choice
from strategy_search.metrics.letters import read_letter
from strategy_search.metrics.metric import Accuracy, AskJudge, Grade
from strategy_search.metrics.numbers import Number, parse_number
from strategy_search.metrics.phrases import TRUTH, normalise, read_phrase, read_truth, words
from strategy_search.metrics.reading import announced, answer_text, plain

# A leading zero makes a code, not a quantity: 0042 is not 42.
_QUANTITY = re.compile(r"\$?[-+]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:[eE][-+]\d+| ?%)?")


class Exact(Accuracy):
    name = "exact"
    instruction = "Answer in as few words as you can."

    async def grade(self, item: Item, reply: str, judge: AskJudge) -> Grade:
        if item.choices:
            return await Choice().grade(item, reply, judge)
        if is_quantity(item.answer):
            return await Number().grade(item, reply, judge)
        gold = normalise(item.answer)
        answer = _read(reply, item.question, gold)
        return Grade(float(answer == gold), answer)

    def gold_fault(self, item: Item) -> str | None:
        return Choice().gold_fault(item) if item.choices else None


def is_quantity(answer: str) -> bool:
    return parse_number(answer) is not None and _QUANTITY.fullmatch(plain(answer)) is not None


def _read(reply: str, question: str, gold: str) -> str | None:
    if gold in TRUTH:
        truth = read_truth(reply)
        spelling = ("no", "yes") if gold in ("no", "yes") else ("false", "true")
        return None if truth is None else spelling[truth]
    if re.fullmatch("[a-z]", gold):
        return letter.lower() if (letter := read_letter(reply)) else None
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
