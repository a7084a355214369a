"""A gold such as "12 years". A reply may leave the unit out or spell it another way, but may not name another."""

import re
from decimal import Decimal

from strategy_search.metrics.numerals import NUMERAL, value_in, with_plain_numerals
from strategy_search.metrics.phrases import words
from strategy_search.metrics.reading import plain

_UNITS = """
    year yr y 年 岁, month mo 个月, week wk 周, day 天, hour hr h 小时, minute min 分钟,
    second sec s 秒, millisecond ms,
    millimetre millimeter mm 毫米, centimetre centimeter cm 厘米, metre meter m 米,
    kilometre kilometer km 千米 公里,
    inch inches in, foot feet ft, yard yd, mile mi, pixel px, unit, acre, hectare ha, mph, km/h kph kmh, m/s, rpm,
    milligram mg, gram g 克, kilogram kilo kg 千克 公斤, tonne t, ton, pound lb, ounce oz,
    millilitre milliliter ml 毫升, litre liter l 升, gallon gal, cup, degree deg ° 度, °c celsius, °f fahrenheit,
    radian rad, kelvin, volt v, amp ampere, ohm ω, watt w, kilowatt kw, kwh, joule j, newton n, hertz hz, psi, bar,
    mbar, hpa, mpa, atm, mmhg, inhg, kgf/cm kg/cm, milliamp ma, millivolt mv, kilovolt kv, l/min lpm, decibel db,
    pascal pa, kpa, calorie cal, kcal, mol mole, cent, percent %, time
"""
_NAMES = {spelling: unit.split()[0] for unit in _UNITS.split(",") for spelling in unit.split()}
_POWERS = {"square": "2", "sq": "2", "squared": "2", "cubic": "3", "cubed": "3"}
_UNIT = re.compile(
    r"[* -]{0,3}(?:(?P<before>square|sq|cubic)\.? )?(?:degrees? (?=[cf]\b|celsius|fahrenheit))?"
    r"(?P<name>° ?[cf]\b|[°%]|[^\W\d]{1,20}(?:/[a-z]{1,3})?)(?:\^?\(?(?P<power>[23])\)?| (?P<after>squared|cubed))?"
)
_NOT_UNITS = {"is", "are", "was", "and", "as", "because", "since", "based", "according", "on", "at", "of", "total"}


def measure_in(answer: str, question: str) -> tuple[Decimal, str] | None:
    """The number and the unit that the whole answer spells. What the question counts is a unit too."""
    text = with_plain_numerals(plain(answer)).casefold().removesuffix(".").removesuffix(" old")
    if not (numeral := NUMERAL.match(text)) or not (unit := _UNIT.fullmatch(text, numeral.end())):
        return None
    # "12 g" is a weight, but "12G" may well be a seat.
    is_a_label = re.search(r"\d[A-Z]$", answer)
    is_known = _name(unit) in _NAMES.values() or f"how many {unit['name']}" in " ".join(words(question))
    return (value_in(numeral), _spelling(unit)) if is_known and not is_a_label else None


def other_unit(said: str, number: Decimal, unit: str) -> str:
    """The unit in which the text gives this number, if that is not `unit`."""
    text = with_plain_numerals(plain(said)).casefold()
    following = (_UNIT.match(text, found.end()) for found in NUMERAL.finditer(text) if value_in(found) == number)
    named = [_spelling(found) for found in following if found and not _is_prose(found)]
    return named[-1] if named and unit not in named else ""


def _is_prose(unit: re.Match[str]) -> bool:
    return unit["name"] in _NOT_UNITS or (unit["name"] == "in" and bool(re.match(r" \w", unit.string[unit.end() :])))


def _name(unit: re.Match[str]) -> str:
    name = unit["name"].replace(" ", "")
    name = f"°{name}" if name in ("c", "f") else name
    return _NAMES.get(name) or _NAMES.get(name.removesuffix("s"), name.removesuffix("s"))


def _spelling(unit: re.Match[str]) -> str:
    power = unit["power"] or _POWERS.get(unit["before"] or unit["after"])
    return f"{_name(unit)}^{power}" if power else _name(unit)
