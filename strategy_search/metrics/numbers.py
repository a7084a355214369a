"""Reads a number out of a reply, in digits or in words, and the metrics that score one."""

import re
from dataclasses import dataclass
from decimal import Decimal

from strategy_search.kernel.item import Item
from strategy_search.metrics.metric import Accuracy, AskJudge, Grade
from strategy_search.metrics.phrases import words
from strategy_search.metrics.reading import answer_text, is_denied, plain, read_one, sentences

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())},
    **{word: 20 + 10 * place for place, word in enumerate(_TENS.split())},
    "once": 1,
    "twice": 2,
    "thrice": 3,
}
_SCALES = {"hundred": 100, "thousand": 1000}
_WORD = "|".join([*_WORDS, *_SCALES])
_DIGITS = r"[-+]?(?:(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,2})?"
_NUMBER = re.compile(
    rf"(?<![\w.])(?P<digits>{_DIGITS})(?:/(?P<divisor>[2-9]|[1-9]\d{{1,8}}))?(?!\d|\.\d|(?:st|nd|rd|th|d)\b)"
    rf"|\b(?P<words>(?:{_WORD})(?:(?:[ -]|(?<=hundred) and )(?:{_WORD})\b){{0,6}})\b",
    re.IGNORECASE,
)
_NOT_A_COUNT = re.compile(
    r"\b(?:(?:image|picture|figure|step) \d{1,2}|(?:each|every|this|that|the|which|no) one|one another)\b",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"[-+*x/\u00d7] ?\d[^=\n]{0,40}=|\btotal(?:ing|ling|s)?\b", re.IGNORECASE)
_IN_ALL = re.compile(r"\b(?:in total|in all|altogether)\b", re.IGNORECASE)
_NEVER = re.compile(r"(?<!\bI )\b(?:never|do(?:es)?(?: not|n't)) (\w{1,20})", re.IGNORECASE)
_NOTHING = re.compile(r"\bthere (?:are|is) no(?:ne)?\b(?! (?:way|image|picture|answer))|^none\.?$", re.IGNORECASE)


def parse_number(text: str) -> Decimal | None:
    """The number that the whole text spells, if it does."""
    match = _NUMBER.fullmatch(plain(text).removeprefix("$").removesuffix("%").strip())
    return _value(match) if match else None


def read_number(reply: str, question: str = "") -> Decimal | None:
    given = _numbers_in(question)

    def mentions(passage: str) -> set[Decimal]:
        found = _numbers_in(passage)
        # In "the two lines cross three times", the two is the question's. In "2 or 3" it is a second guess.
        return found if re.search(r"\bor\b|\d, ?\d", passage) else (found - given) or found

    number = read_one(reply, mentions, also=_total_or_opening)
    return Decimal(0) if number is None and _says_none(answer_text(reply), question) else number


def written(number: Decimal) -> str:
    """One spelling for each value, so that a vote counts 3 and 3.0 together."""
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


@dataclass(frozen=True)
class Number(Accuracy):
    """Right when within `tolerance` of the gold, in the gold's own units."""

    tolerance: float = 0
    name = "number"
    instruction = "Answer with a number."

    async def grade(self, item: Item, reply: str, judge: AskJudge) -> Grade:
        number, gold = read_number(reply, item.question), parse_number(item.answer)
        if number is None or gold is None:
            return Grade(0.0, None)
        return Grade(float(abs(number - gold) <= Decimal(str(self.tolerance))), written(number))

    def gold_fault(self, item: Item) -> str | None:
        return number_fault(item)


class Smape:
    """CAPTURe's error, 100 |p - y| / (|p| + |y|). The denominator is not halved, and no answer scores 100."""

    name = "smape"
    higher_is_better = False
    is_share = False
    uses_judge = False
    instruction = "Answer with a number."

    async def grade(self, item: Item, reply: str, judge: AskJudge) -> Grade:
        number, gold = read_number(reply, item.question), parse_number(item.answer)
        if number is None or gold is None:
            return Grade(100.0, None)
        return Grade(float(100 * abs(number - gold) / ((abs(number) + abs(gold)) or 1)), written(number))

    def merit(self, item: Item, score: float) -> float:
        return 1 - score / 100

    def gold_fault(self, item: Item) -> str | None:
        return number_fault(item)


def number_fault(item: Item) -> str | None:
    if parse_number(item.answer) is not None:
        return None
    return f"the answer {item.answer[:60]!r} is not a number such as 12 or 3.5. For text, use --metric exact"


def _says_none(text: str, question: str) -> bool:
    """As in "there are no crossings", or "they do not touch" where the question asks how often they touch."""
    denied = {verb.casefold() for verb in _NEVER.findall(text)}
    return bool(_NOTHING.search(text) or denied & set(words(question))) and not _numbers_in(text)


def _numbers_in(text: str) -> set[Decimal]:
    text = _NOT_A_COUNT.sub(" ", text)
    return {_value(match) for match in _NUMBER.finditer(text) if not is_denied(text, match.start())}


def _value(match: re.Match[str]) -> Decimal:
    if match["digits"]:
        value = Decimal(match["digits"].replace(",", ""))
        return value / int(match["divisor"]) if match["divisor"] else value
    thousands = rest = 0
    for word in re.split("[ -]", match["words"].casefold()):
        if word == "thousand":
            thousands, rest = 1000 * (rest or 1), 0
        elif word == "hundred":
            rest = 100 * (rest or 1)
        else:
            rest += _WORDS.get(word, 0)
    return Decimal(thousands + rest)


def _total_or_opening(text: str) -> str:
    """The result of the reply's last sum, or else a number that is its whole first or last sentence."""
    parts = sentences(text)
    for part in reversed(parts):
        if ending := _IN_ALL.search(part):
            if _numbers_in(after := part[ending.end() :]):
                return after
            return re.split(r", |=|\b(?:making|for|giving)\b", part[: ending.start()])[-1]
        if len(sides := _TOTAL.split(part)) > 1:
            return sides[-1]
    bare = [part for part in parts if parse_number(part.strip("*.! ")) is not None]
    return bare[0] if len(bare) == 1 and bare[0] in (parts[0], parts[-1]) else ""
