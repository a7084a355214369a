"""Compares a bare value with a gold: an opening's `final_answer`, or one field of an object. Nothing is hunted for."""

import math
import re
from decimal import Decimal

from strategy_search.metrics.amounts import currencies_in
from strategy_search.metrics.codes import digits_of, is_code
from strategy_search.metrics.dates import is_moment, is_same_moment
from strategy_search.metrics.formulas import are_equal
from strategy_search.metrics.numerals import is_formula, parse_number, with_plain_numerals
from strategy_search.metrics.phrases import normalise
from strategy_search.metrics.reading import plain
from strategy_search.metrics.truth import ANY_TRUTH, TRUTH
from strategy_search.metrics.units import measure_in

_BLANKS = {"", "none", "null", "nil", "nan", "n/a", "-", "--", "unknown", "not available", "not found", "not visible"}
# A leading zero makes a code, not a quantity: 0042 is not 42. So do letters before a bare run, as in the plate RM 123.
_QUANTITY = re.compile(r"[-+]?(?:0|[1-9]\d*|0\d(?=\.))(?:\.\d+)?(?:[eE][-+]\d+| ?%)?")
_LETTERED = re.compile(r"\d*[A-Za-z]{2,}[ -]?\d+|[A-Za-z][ -]?\d+|\d+ ?(?!USD|EUR|GBP)[A-Z]+|\d+ pounds?")


def is_same(said: str, gold: str, tolerance: float = 0, question: str = "", day_first: object = None) -> bool:
    """The gold decides what kind of value it is."""
    said, gold = plain(said), plain(gold)
    if not gold or not said:
        return is_blank(said) and not gold
    if is_moment(gold):
        return is_same_moment(said, gold, day_first)
    if is_code(gold):
        return digits_of(said) == digits_of(gold)
    if is_number(gold):
        return is_near(number_in(said), said, gold, tolerance)
    if measure := measure_in(gold, question):
        number, unit = measure_in(said, question) or (parse_number(said), measure[1])
        return number is not None and unit == measure[1] and abs(number - measure[0]) <= Decimal(str(tolerance))
    if (truth := truth_of(gold)) is not None:
        return truth_of(said.lower()) is truth
    if is_maths(formula := with_plain_numerals(gold)) and are_equal(formula, with_plain_numerals(said)):
        return True
    return is_same_text(said, gold)


def is_same_text(said: str, gold: str) -> bool:
    """Apart from `normalise`, a hyphen is a space, and a plate or a serial number may be written in other groups."""
    ours, theirs = (re.sub(r"(?<=[^\W\d])-(?=\w)|(?<=\w)-(?=[^\W\d])", " ", normalise(text)) for text in (said, gold))
    if not (gold.isupper() and re.search(r"\d", gold)):
        return ours == theirs
    # B-AB 12 and BA-B 12 are different plates, though either may be written BAB12.
    groups = [re.findall(r"\d+|[^\d\s·•-]+", text) for text in (ours, theirs)]
    return groups[0] == groups[1] or "".join(groups[0]) == theirs or "".join(groups[1]) == ours


def is_near(number: Decimal | None, said: str, gold: str, tolerance: float = 0, question: str = "") -> bool:
    """Whether the number that was read out of `said` is the gold's, in no other currency."""
    if number is None or (wanted := number_in(gold, question)) is None or has_other_currency(said, gold):
        return False
    # 125.000 is a thousand times more beside some currencies, but it is still a right copy of 125.000.
    copied = re.search(r"\d+\.\d{3}\b", gold)
    if copied and copied[0] in said and currencies_in(f"{said}; {gold}") and number in (wanted * 1000, wanted / 1000):
        return True
    return abs(number - wanted) <= Decimal(str(tolerance))


def has_other_currency(said: str, gold: str) -> bool:
    return bool((wanted := currencies_in(gold)) and (given := currencies_in(said)) and not wanted & given)


def number_in(value: str, question: str = "") -> Decimal | None:
    """The number that the whole value spells, with or without a unit."""
    return measure[0] if (measure := measure_in(value, question)) else parse_number(value)


def truth_of(value: str) -> bool | None:
    # SIM in capitals was read off a card, and is not Portuguese.
    return (TRUTH if value.isupper() else ANY_TRUTH).get(normalise(value))


def is_blank(value: str) -> bool:
    """Whether it is what programs and models write where they have no value."""
    return normalise(value) in _BLANKS


def is_quantity(answer: str) -> bool:
    if (answer := plain(answer)) and _LETTERED.fullmatch(answer):
        return False
    return _QUANTITY.fullmatch(with_plain_numerals(answer)) is not None and parse_number(answer) is not None


def is_number(answer: str) -> bool:
    """A quantity, or a formula that comes to one. PI 2599 is a plate."""
    if is_quantity(answer):
        return True
    return not answer.isupper() and is_maths(with_plain_numerals(plain(answer))) and parse_number(answer) is not None


def is_maths(notation: str) -> bool:
    """A formula, or a proper fraction in its lowest terms. 20/20 and 24/7 are text."""
    if fraction := re.fullmatch(r"-?([1-9]\d{0,3})/([1-9]\d{0,3})", notation):
        return int(fraction[1]) < int(fraction[2]) and math.gcd(int(fraction[1]), int(fraction[2])) == 1
    return is_formula(notation) or re.search(r"\b\d*[a-z] ?\+ ?\d|\d[xy] ?[-+]", notation) is not None
