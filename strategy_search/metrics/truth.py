"""Reads a yes or a no out of a reply, in English and in other widely used languages."""

import re

from strategy_search.metrics.denials import ENDS_WORD, STARTS_WORD, is_denied
from strategy_search.metrics.reading import read_one

TRUTH = {"yes": True, "true": True, "no": False, "false": False}
_YES = """yeah yep sí si sì sim oui ja evet tak ya có vrai verdadero verdadeiro vero wahr
    是 是的 对 对的 對 有 有的 正确 可以 会 能 存在 はい 네 예 맞습니다
    да так نعم بله हाँ हां ใช่ כן"""
_NO = """nope não non nein nee nej hay\u0131r nie tidak không faux falso falsch
    否 不 不是 不是的 不对 没有 沒有 错 错误 不正确 不可以 不会 不能 不存在 いいえ 아니요 아니오 아닙니다
    нет ні لا خیر नहीं ไม่ ไม่ใช่ לא"""
_OTHER_TRUTH = dict.fromkeys(map(str.casefold, _YES.split()), True) | dict.fromkeys(_NO.split(), False)
ANY_TRUTH = TRUTH | _OTHER_TRUTH

_OTHER = "|".join(sorted(_OTHER_TRUTH, key=len, reverse=True))
# "No" is an answer where a clause ends or starts after it, and not in "no cats". The other languages' words have
# many other uses, so they count only as a clause of their own, or as one side of "yes or no".
_TRUTH = re.compile(
    rf"""{STARTS_WORD}(?:yes|true|false|no(?!-\w|\ (?!(?:it|there|they|the|this|that|i|or|and|because)\b)\w)){ENDS_WORD}
    |(?<!\w)(?<!\w[ '-])(?:{_OTHER})(?![ '-]?\w|\ ?\?)""",
    re.IGNORECASE | re.VERBOSE,
)
_WORD = f"(?:yes|no|true|false|{_OTHER})"
_OPENING = re.compile(rf"[*\"'¡]{{0,2}}{_WORD}[*\"']{{0,2}}[,.!:;\n。、،](?! ?(?:or|yes)\b| ?{_WORD}(?! ?\w))", re.I)
_BOTH = re.compile(rf"{_WORD}(?: (?:o|ou|oder|или|y|et|und) |或者?|还是){_WORD}", re.IGNORECASE)


def read_truth(reply: str) -> bool | None:
    def mentions(passage: str) -> set[bool]:
        if _BOTH.search(passage):
            return {True, False}
        said = ((ANY_TRUTH.get(word[0].casefold()), word.start()) for word in _TRUTH.finditer(passage))
        return {meaning != is_denied(passage, start) for meaning, start in said if meaning is not None}

    return read_one(reply, mentions, also=lambda text: found[0] if (found := _OPENING.match(text)) else "")
