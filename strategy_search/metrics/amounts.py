"""Amounts as documents print them: with a currency, in another country's notation, or as accountants write a loss."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cache

from babel import numbers
from babel.core import get_global

# English comes first, so that 1,234 is a thousand and more.
_NOTATIONS = ("en", "en_IN", "de")
_MARKETS = """en_US en_GB de_DE de_CH en_CA en_AU en_NZ en_SG en_HK en_IN en_PK en_PH en_NG en_KE en_ZA en_AE en_IL
    es_MX pt_BR pl_PL cs_CZ hu_HU ro_RO sv_SE nb_NO da_DK tr_TR ru_RU uk_UA id_ID ms_MY th_TH vi_VN ja_JP zh_CN ko_KR"""
_INFORMAL = {"Rs": "INR", "US$": "USD", "S$": "SGD", "RMB": "CNY", "元": "CNY", "円": "JPY", "Fr": "CHF", "TL": "TRY"}
_RUN = r"\d{1,30}+(?:[.,]\d{1,30}+){0,9}+"
_SEPARATED = re.compile(rf"(?<![\d.,])(?=\d{{1,30}}+[.,]){_RUN}(?![.,]?\d)")
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,])(?<!\d[ '])[1-9]\d{0,2}([ '])\d{3}(?:\1\d{3}){0,8}(?! ?\d)")
_THREE_DECIMALS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_NO_CENTS = re.compile(r"(?<=\d)[.,/][-=]{1,2}(?![\d(.])")
_TRAILING_MINUS = re.compile(r"(?<![\w.+/-])(\d{1,30}+\.\d{1,30}+|^\d{1,30}+)(?:[-\u2013](?= *(?:$|[.;,]))| -$)")


@cache
def _currencies() -> dict[str, set[str]]:
    """The currencies that each sign, code or name may stand for."""
    meanings = defaultdict(set, {mark: {code} for mark, code in _INFORMAL.items()})
    for locale in _MARKETS.split():
        code = numbers.get_territory_currencies(locale[-2:])[0]
        signs = {numbers.get_currency_symbol(code, reader).rstrip(".") for reader in (locale, "en")}
        names = {numbers.get_currency_name(code, count, "en").split()[-1].lower() for count in (1, 2)}
        for mark in {code, *signs, *names, *(sign[-1] for sign in signs if sign.endswith(("$", "¥")))}:
            meanings[mark].add(code)
    return {code: {code} for code in get_global("all_currencies")} | meanings


@cache
def _priced() -> re.Pattern[str]:
    def any_of(marks: list[str]) -> str:
        return "|".join(map(re.escape, sorted(marks, key=len, reverse=True)))

    # A name stands after its number. A lone letter, such as the rand's, is too often something else.
    marks = [mark for mark in _currencies() if len(mark) > 1 or not (mark.isascii() and mark.isalpha())]
    signs = [mark for mark in marks if not (mark.islower() and len(mark) > 2)]
    return re.compile(
        rf"""(?:(?<![A-Za-z])(?P<before>{any_of(signs)})\.?\ ?(?P<sign>[-\u2013]?)|(?<![\d.,]))(?P<number>{_RUN})
        (?P<loss>-(?=\ ?[^\w\s]|\ [A-Z]{{3}}))?(?:\ ?(?P<after>{any_of(marks)})(?![A-Za-z\d]))?""",
        re.VERBOSE,
    )


def currencies_in(text: str) -> set[str]:
    """The codes of the currencies that the text's amounts may be in. A pair of dollar signs is LaTeX."""
    prices = _priced().finditer(re.sub(r"(?<!\\)\$([^$]{1,200})(?<![\\ ])\$", r"\1", text))
    return {code for price in prices if (mark := price["before"] or price["after"]) for code in _currencies()[mark]}


def with_plain_amounts(text: str) -> str:
    """The text with each amount as bare digits, a decimal point and a leading minus."""
    if (outside := re.fullmatch(r"(\S{1,3}) ?\(([\d.,]{1,40})\)", text)) and outside[1] in _currencies():
        text = f"({outside[1]}{outside[2]})"
    is_bracketed = re.fullmatch(r"\([^()]{1,40}\)\.?", text)
    text = _SPACED_THOUSANDS.sub(lambda digits: digits[0].replace(digits[1], ""), _NO_CENTS.sub("", text))
    bare = _priced().sub(_without_currency, text)
    bare = _TRAILING_MINUS.sub(r"-\1", _SEPARATED.sub(_in_english, bare))
    # (3) is a label, and (3.00) is a loss.
    loss = is_bracketed and re.fullmatch(r"\((\d+(?:\.\d+)?)\)\.?", bare)
    return f"-{loss[1]}" if loss and not re.fullmatch(r"\(\d+\)\.?", text) else bare


def _without_currency(price: re.Match[str]) -> str:
    mark, number = price["before"] or price["after"], price["number"]
    if mark is None:
        return price[0]
    # Rp 125.000 and 1.250 € count thousands. Dollars, pounds, dinars and a leading euro sign go with a decimal point.
    has_point = price["before"] == "€" or any(
        code in ("USD", "GBP") or numbers.get_currency_precision(code) > 2 for code in _currencies()[mark]
    )
    if _THREE_DECIMALS.fullmatch(number) and not has_point:
        number = number.replace(".", "")
    return ("-" if price["sign"] or price["loss"] else "") + number


def _in_english(run: re.Match[str]) -> str:
    if "," in run[0] or run[0].count(".") > 1:
        for notation in _NOTATIONS:
            with suppress(numbers.NumberFormatError, ArithmeticError):
                return f"{numbers.parse_decimal(run[0], notation, strict=True):f}"
    return run[0]
