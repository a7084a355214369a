"""Reads a number out of a reply."""

import re
from decimal import Decimal
from functools import lru_cache

from strategy_search.metrics.denials import is_denied, without_ruled_out
from strategy_search.metrics.formulas import value_of
from strategy_search.metrics.numerals import NUMERAL, is_formula, value_in, with_plain_numerals, written
from strategy_search.metrics.phrases import words
from strategy_search.metrics.reading import answer_text, read_one, sentences

_NO_VALUE = "\ufffd"
"""Stands in for a bound or a piece of algebra. It counts as an answer given, but as none that can be read."""
_NOT_A_COUNT = re.compile(
    r"\b(?:(?:image|picture|figure|step) \d{1,2}|(?:each|every|this|that|the|which|no) one|one another)\b"
    r"|[第图] ?\d{1,2}(?!\d)|</?[a-z_]{2,20}>",
    re.IGNORECASE,
)
_UNIT_POWER = re.compile(r"(?:(?<=[a-zA-Z]{2})|(?<=[\d /]m)|(?<=[ /]s))\^(?:-?\d|\(-?\d\))")
_THOUSANDS = re.compile(r"(?<=\d)k\b")
_MONEY_SCALE = re.compile(r"([$€£]\d[\d.,]{0,20}+)(M|B|bn)\b(?!\$)")
_ARITHMETIC = re.compile(
    r"(?:[\d()√π^]|\.(?=\d)|(?<=[\d)π]) ?[-+*/\u00d7] ?(?=[-\d(√π])|-(?=[\d(√π])"
    r"|(?<=[\d)]) (?=[√π])|(?<=√) )++"
)
_HAS_RESULT = re.compile(r" ?[=≈] ?[-\d(√]")
_OPERAND = rf"(?:\d[\d.]{{0,30}}+|{_NO_VALUE})"
_ALGEBRA = re.compile(
    rf"""(?<!\d)(?:{_OPERAND}(?:[abinrxyz]\b|e\b(?![-+]\d)|\ ?[-+/]\ ?[nrxyz]\b|\ ?\\[a-z]{{2,20}}(?:\{{\d{{1,9}}\}})?)
    |(?:\b[nrxyz]\ ?[-+/]|\\[a-z]{{2,20}}|\b(?:log|ln|exp|sin|cos|tan)|±)[ _({{]{{0,3}}{_OPERAND})
    |^[-\u2013\u2014]\ [\d.]{{1,30}}$""",
    re.VERBOSE,
)
_BOUND_BEFORE = re.compile(
    r"""(?:\b(?:(?:more|less|(?!rather|other)\w{2,12}er)\ than(?:\ or\ equal\ to)?
        |at\ (?:the\ )?(?:very\ )?(?:least|most)|(?<!cross\ )(?<!crosses\ )over|under|exceed(?:s|ing)?|almost|nearly
        |(?<!shown\ )(?<!seen\ )(?<!image\ )(?:above|below)
        |(?<!add\ )(?<!adds\ )(?<!adding\ )(?<!sum\ )(?<!sums\ )up\ to|upwards\ of|in\ excess\ of
        |a\ (?:min|max)imum\ of|^(?:min|max)(?:imum|\.)?|beyond|(?:más|menos|plus|moins|mais)\ de|(?:più|meno)\ di
        |(?:mehr|weniger)\ als|mindestens|höchstens|über|unter|al\ ?menos?|au\ (?:moins|plus)
        |(?:больше|меньше|более|менее)(?:\ чем)?)
    |(?:<|(?<![-=])>|[≤≥⩽⩾≦≧])=?|超过|[至最][少多]有?|[大小多少高低]于|不[到足止])
    (?:\ (?:about|around|roughly|approximately))?[ *"'€£¥~]{0,4}$""",
    re.IGNORECASE | re.VERBOSE,
)
_BOUND_AFTER = re.compile(
    r"""[*%]{0,3}(?:\+(?!\ ?[\d(])|\ ?[<≤≥]|\ >|[多余]|\w?(?:以[上下内]|或更|未満|\ ?(?:이상|이하|미만))
    |[ -](?:plus|odd)\b(?!\ \w)
    |(?:\ \w{1,20})?,?\ (?:(?:or|and)\ (?:more|less|fewer|greater|higher|lower|above|below|over|under|up)\b
        |(?:at\ (?:the\ )?(?:very\ )?(?:least|most)|max|(?:max|min)imum)\b(?![ :=]{1,3}\w)))""",
    re.IGNORECASE | re.VERBOSE,
)
_BELOW_ZERO = re.compile(r"(?<![\d.-])(\d[\d.]{0,30}+)(?: degrees| ?°[CF]?)? below zero\b")
_TOTAL = re.compile(
    r"(?:[-+*x/\u00d7]|plus|minus|times) ?\d[^=\n]{0,40}=|\btotal(?:ing|ling|s)?\b|\bexactly\b|共", re.IGNORECASE
)
_IN_ALL = re.compile(r"\b(?:in total|in all|altogether)\b", re.IGNORECASE)
_NEVER = re.compile(r"(?<!\bI )\b(?:never|do(?:es)?(?: not|n't)) (\w{1,20})", re.IGNORECASE)
_NOTHING = re.compile(r"\bthere (?:are|is) no(?:ne)?\b(?! (?:way|image|picture|answer))|^none\.?$", re.IGNORECASE)


def read_number(reply: str, question: str = "") -> Decimal | None:
    given = _numbers_in(_NOT_A_COUNT.sub(" ", question))

    def mentions(passage: str) -> set[Decimal | None]:
        found = _numbers_in(passage)
        # In "the two lines cross three times", the two is the question's. In "2 or 3" it is a second guess.
        return found if re.search(r"\bor\b|或|\d, ?\d", passage) else (found - given) or found

    number = read_one(reply, mentions, also=_total_or_opening, prepare=lambda text: _prepared(text, question, given))
    return Decimal(0) if number is None and _says_none(answer_text(reply), question) else number


def _prepared(text: str, question: str, given: set[Decimal | None]) -> str:
    """The text with each formula worked out, and without the numbers that are bounds, denied or no counts."""
    text = _MONEY_SCALE.sub(lambda money: f"{money[1]} {'million' if money[2] == 'M' else 'billion'}", text)
    text = _UNIT_POWER.sub("", with_plain_numerals(_NOT_A_COUNT.sub(" ", text)))
    text = _BELOW_ZERO.sub(r"-\1", text)
    text = re.sub(r"(?<![\w)])(?<![\d)] )-\((\d[\d.]{0,30})\)", r"-\1", text)
    text = _THOUSANDS.sub(" thousand", text)
    text = _ALGEBRA.sub(_NO_VALUE, _ARITHMETIC.sub(_worked_out, text))

    def as_meant(numeral: re.Match[str]) -> str:
        before = text[max(0, numeral.start() - 44) : numeral.start()]
        if _ends_in_a_bound(before) or _BOUND_AFTER.match(text, numeral.end()):
            # "Three are taller than 2 m" only repeats the question's bound.
            return "" if value_in(numeral) in given else _NO_VALUE
        if not numeral["digits"] and is_denied(text, numeral.start()):
            return ""
        # Asked "how many millions?", "3 million" means 3.
        is_asked_in_scale = numeral["scale"] and numeral["scale"].casefold() in question.casefold()
        return written(value_in(numeral, scaled=False)) if is_asked_in_scale else numeral[0]

    return without_ruled_out(NUMERAL.sub(as_meant, text), r"-?\d{1,30}+(?:[.,/]\d{1,30}+){0,9}+", question)


@lru_cache(256)  # A model that is stuck in a loop repeats itself thousands of times.
def _ends_in_a_bound(text: str) -> bool:
    return _BOUND_BEFORE.search(text) is not None


def _worked_out(run: re.Match[str]) -> str:
    follows_a_letter = re.match("[a-zA-Z]", run.string[run.start() - 1 : run.start()])
    is_sum = is_formula(run[0]) or re.search(r"[\d)] ?[-+*/\u00d7]", run[0])
    if is_sum and not follows_a_letter and _HAS_RESULT.match(run.string, run.end()):
        return "total"
    if not is_formula(run[0]):
        return run[0]
    # The run takes in the brackets of the sentence round it too.
    unclosed = run[0].count("(") - run[0].count(")")
    formula = run[0].removeprefix("(" * unclosed).removesuffix(")" * -unclosed)
    value = None if follows_a_letter else value_of(formula)
    if value is None:
        return _NO_VALUE
    return written(value) if abs(value.adjusted()) < 6 else f"{value:e}"


def _says_none(text: str, question: str) -> bool:
    """As in "there are no crossings", or "they do not touch" where the question asks how often they touch."""
    denied = {verb.casefold() for verb in _NEVER.findall(text)}
    if not (_NOTHING.search(text) or denied & set(words(question))):
        return False
    return not _numbers_in(_NOT_A_COUNT.sub(" ", text))


def _numbers_in(text: str) -> set[Decimal | None]:
    return {*map(value_in, NUMERAL.finditer(text)), *([None] if _NO_VALUE in text else [])}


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
    bare = [part for part in parts if NUMERAL.fullmatch(part.strip("*.!% "))]
    return bare[0] if len(bare) == 1 and bare[0] in (parts[0], parts[-1]) else ""
