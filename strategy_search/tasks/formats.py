"""A workbook stores 0.25 and a number format where the sheet shows 25%. This gives the text that is shown."""

import datetime
import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]|general|am/pm|y+|m+|d+|h+|s+|e[-+]|.', re.IGNORECASE | re.DOTALL)
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE)
# Excel draws its short date, its long date and its system time in the way of the computer's region.
_REGIONAL = re.compile(r"^(?:mm-dd-yy|m/d/yy h:mm)$|\[\$-(?:f[48]00|x-sys)", re.IGNORECASE)
_NOT_ENGLISH = re.compile(r"\[\$-(?!0*[0-9a-f]{0,2}09\]|en\b)", re.IGNORECASE)
_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAY_ZERO = datetime.datetime(1899, 12, 31)
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)

Moment = datetime.date | datetime.time | datetime.timedelta


@dataclass(frozen=True)
class Unshown:
    """A cell whose look cannot be told. It is a fault only in a column where the look matters."""

    value: object
    cell: str
    format: str


def shown(cell: Any) -> object:
    value, format = cell.value, cell.number_format or "General"
    if isinstance(value, bool) or not isinstance(value, int | float | Moment) or format.lower() in ("general", "@"):
        return value
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(format):
        if token == ";":
            sections.append([])
        elif token[0] not in "_*" and not _COLOUR.fullmatch(token):
            sections[-1].append(token)
    if any(re.match(r"\[[<>=]", token) for section in sections for token in section):
        text = None
    elif isinstance(value, Moment):
        text = None if _REGIONAL.search(format) else _moment(value, sections[0])
    else:
        text = _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), sections)
    return Unshown(value, cell.coordinate, format) if text is None else text


def _number(value: Decimal, sections: list[list[str]]) -> str | None:
    """A quantity loses its currency, unit and thousands marks, so that it is still scored as a number."""
    tokens = sections[1] if value < 0 and len(sections) > 1 else sections[0]
    marks = "".join(token.lower() if re.fullmatch(r"[0-9#?.,%/]|[eE][-+]", token) else " " for token in tokens).strip()
    if not value.is_finite() or any(token[0] == "[" and token[1:2] != "$" for token in tokens):
        return None
    if words := _words(value, sections):
        return words
    if not marks and "general" in map(str.lower, tokens):
        return f"{value:f}"
    if found := re.fullmatch(r"([#0?,]*[#0?]|)(?:\.([#0?]*))? *(%?)", marks):
        whole, decimals, percent = found.groups("")
        if (whole or decimals) and (decimals or percent or not whole.startswith("00")):
            number = _rounded(value * (100 if percent else 1), len(decimals))
            digits, _, fraction = f"{number if number else abs(number):f}".partition(".")
            return f"{digits}.{fraction.rstrip('0').ljust(decimals.count('0'), '0')}".rstrip(".") + percent
    if found := re.fullmatch(r"0\.?(0*)e[-+]0+", marks):
        return f"{float(_rounded(value, len(found[1]) - value.adjusted())):.{len(found[1])}E}"
    if found := re.fullmatch(r"([#0] +)?[#?]+/(\?+|[1-9]\d*)", marks):
        return _fraction(value, bool(found[1]), found[2])
    if re.fullmatch("0[0 ]*", marks) and value >= 0:
        # A code, such as 0042 or 555-0100. The first place takes the digits that the others have no room for.
        code = f"{_rounded(value, 0):f}".zfill(places := marks.count("0"))
        parts = iter([code[: len(code) - places + 1], *code[len(code) - places + 1 :]])
        return "".join(next(parts) if token == "0" else _literal(token) for token in tokens)
    return None


def _words(value: Decimal, sections: list[list[str]]) -> str:
    """What a format such as "Yes";;"No" shows in place of the number."""
    place = 1 if value < 0 else 0 if value else 2
    tokens = sections[place if place < len(sections) else 0]
    text = "".join(map(_literal, tokens)) if all(token[0] in '"\\' for token in tokens) else ""
    return text if any(map(str.isalpha, text)) else ""


def _rounded(value: Decimal, places: int) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)


def _fraction(value: Decimal, mixed: bool, divisor: str) -> str:
    if divisor.isdigit():
        below = int(divisor)
        above = int(_rounded(abs(value) * below, 0))
    else:
        above, below = Fraction(abs(value)).limit_denominator(10 ** len(divisor) - 1).as_integer_ratio()
    whole, above = divmod(above, below) if mixed else (0, above)
    text = f"{whole or ''} {above}/{below}".strip() if above or not mixed else str(whole)
    return f"-{text}" if value < 0 else text


def _moment(value: Moment, tokens: list[str]) -> str | None:
    if isinstance(value, datetime.timedelta):
        if not 0 <= value.days < 10**6:
            return None
        at = _DAY_ZERO + value
    elif isinstance(value, datetime.time):
        at = datetime.datetime.combine(_DAY_ZERO, value)
    else:
        at = value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
    codes = [token.lower() for token in tokens]
    places = min(codes.count("0"), 3)
    # Seconds are rounded, and the larger units cut off.
    at += min(datetime.timedelta(seconds=0.5 / 10**places), datetime.datetime.max - at)
    elapsed = (at - _DAY_ZERO) // datetime.timedelta(seconds=1)
    numbers = {"d": at.day, "h": (at.hour % 12 or 12) if "am/pm" in codes else at.hour, "s": at.second}
    totals = {"h": elapsed // 3600, "m": elapsed // 60, "s": elapsed}
    month, day = _MONTHS.split()[at.month - 1], _DAYS.split()[at.weekday()]
    names = {"mmm": month[:3], "mmmm": month, "ddd": day[:3], "dddd": day, "am/pm": "AM" if at.hour < 12 else "PM"}
    units = [found[1] if (found := re.match(r"\[?([ymdhs])", code)) else "" for code in codes]
    decimals = iter(f"{at.microsecond:06}")
    parts = []
    for place, (token, code, unit) in enumerate(zip(tokens, codes, units, strict=True)):
        if code in names and not any(map(_NOT_ENGLISH.match, codes)):
            parts.append(names[code])
        elif re.fullmatch(r"\[(?:h+|m+|s+)\]", code):
            parts.append(str(totals[unit]).zfill(len(code) - 2))
        elif code in ("m", "mm"):
            is_minute = "".join(units[:place]).endswith("h") or "".join(units[place + 1 :]).startswith("s")
            parts.append(str(at.minute if is_minute else at.month).zfill(len(code)))
        elif code in ("d", "dd", "h", "hh", "s", "ss"):
            parts.append(str(numbers[unit]).zfill(len(code)))
        elif code in ("yy", "yyyy"):
            parts.append(f"{at.year:04}"[-len(code) :])
        elif code == "0":
            parts.append(next(decimals, "0"))
        # A language code of more than four digits also picks another calendar or other numerals.
        elif re.fullmatch(r'["\\].*|[^a-z[#?]|\[\$-(?:[0-9a-f]{1,4}|[a-z]{2}-[a-z]{2})\]', code):
            parts.append(_literal(token))
        else:
            return None
    return "".join(parts)


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return token[1:] if token[0] == "\\" else token.strip('"')
