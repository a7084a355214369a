"""Tells a value that a reply gives from one that it names only to rule it out."""

import re
from collections.abc import Iterable

UNSPACED = r"\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Chinese, Japanese and Korean, whose words touch their neighbours."""
STARTS_WORD = rf"(?<![^\W_{UNSPACED}])"
ENDS_WORD = rf"(?![^\W_{UNSPACED}])"

_NEGATION = r"""(?i:
    (?:\b(?:(?:can)?not|neither|nor|never|no\ longer|rather\ than|instead\ of|other\ than|unlike
        |anything\ (?:but|except)|unlikely\ to|nicht|pas|no\ es|não\ é|non\ è|не)|n't)
    (?:\ (?:think|believe)(?:\ that)?\ (?:it's|(?:it|there|the\ answer)\ (?:is|are)))?
    (?:\ (?:be|the|option|letter|exactly|quite|really|actually|likely|about|equal|equal\ to|choose|pick|see
        |possibly|la|opción)){0,3}\ |
    (?:不是|不选|不等于|并非|而非|不可能是|≠|!=)\ ?)"""
# "There is no" is kept out of the negations, which are cut from a text, since "no change" may be an option.
_DENIED = re.compile(rf"""(?:{_NEGATION}|(?i:\bthere(?:'s|\ is|\ are)\ no\ ))[(\["'*`]{{0,3}}$""", re.VERBOSE)
_ALL_BUT = r"(?i:\b(?:all|everything)\ (?:but|except)\ )"
_DISMISSAL = r"""(?i:\b(?:rul(?:e|es|ed|ing)\ out|(?:eliminat|exclud)(?:e|es|ed|ing)|(?:discard|reject)(?:s|ed|ing)?)\ |
    排除了?\ ?)"""
_FAULT = r"""(?i:
    \ (?:is|are|was|were|seems?|looks?|(?:can|must|should|would)\ be|ha(?:s|ve)\ been)
        (?:\ (?:also|all|both|thus|therefore|\w{2,12}ly)){0,2}
        \ (?:wrong|incorrect|false|excluded|eliminated|rejected|ruled\ out|impossible|unlikely|a\ trap
        |discarded|dismissed|implausible|invalid
        |(?:a\ )?distractors?|out(?!\ \w))
    |\ (?:eliminated|excluded|ruled\ out)(?!\ \w)
    |\ (?:(?:is|are)(?:\ not|n't)|can(?:not|'t)\ be)
        \ (?:(?:correct|right|it)(?!\ (?:of|next|angle))|possible|a\ match|the\ (?:right\ |correct\ )?(?:answer|one))\b
    |\ do(?:es)?(?:\ not|n't)\ (?:fit|match|work|apply|make\ sense)\b|\ makes?\ no\ sense\b|\ fails?(?!\ \w)
    |では(?:ありません|ない)|じゃない|は(?:間違|誤り|不正解)|[이가은는]\ (?:아닙니다|아니|오답|틀)
    |\ ?[-:\u2013\u2014]\ \**(?:wrong|incorrect|ruled\ out|eliminated)\b|\ ?[❌✗]
    |\ (?:ist\ falsch|sind\ falsch|es\ incorrect[ao]|no\ es\ correct[ao]|est\ (?:faux|fausse|incorrecte?))
    |\ ?(?:选项|项)?[都均也]?(?:不对|不正确|不符合?|是?错|(?:被|可以?)?排除))"""
# The full pattern is built anew for each set of options, which few replies make necessary.
_MAY_RULE_OUT = re.compile(f"{_NEGATION}|{_ALL_BUT}|{_DISMISSAL}|{_FAULT}", re.VERBOSE)
_ASKS_FOR_A_FAULT = re.compile(
    r"\b(?:not|wrong|incorrect|false|except|impossible|odd one|ruled? out|exclud|eliminat|reject|discard|falsch)"
    r"|unlikely|least|n't|cannot|错|不",
    re.IGNORECASE,
)
_AND = r"(?:\ (?:and|&|und|et|y)\ |\ ?[和与及、]\ ?)"
_OR = r"(?:\ (?:n?or|oder|ou|o|ni)\ |/|\ ?或\ ?)"


def is_denied(text: str, position: int) -> bool:
    """Whether what starts here follows "not" or "rather than"."""
    return _DENIED.search(text[max(0, position - 48) : position]) is not None


def without_ruled_out(text: str, value: str, question: str, phrases: Iterable[str] = ()) -> str:
    """The text without its "not A or B", "rule out A" and "A and B are wrong", where `value` matches A and B.

    The `phrases` are values too, as options' texts are. Where the question asks what is wrong, "A is wrong" stays.
    """
    if not _MAY_RULE_OUT.search(text):
        return text
    lowered = text.casefold()
    phrases = sorted((phrase for phrase in phrases if phrase and phrase in lowered), key=len, reverse=True)
    phrase = _any_of(phrases)
    name = rf"""(?:(?i:options?\ |choices?\ |选项))?[(\["'*`]{{0,3}}{STARTS_WORD}(?:{phrase}|{value}){ENDS_WORD}
        [)\]"'*`]{{0,3}}(?:\ \([^()\n]{{1,40}}\)|[.:]?\ {phrase}{ENDS_WORD})?"""

    def listed(joint: str) -> str:
        return rf"{name}(?:(?:(?:,\ {name}){{1,6}},?)?(?:{joint}{name}){{1,6}})?"

    rulings = [_NEGATION + listed(_OR), rf"{_ALL_BUT}{listed(_AND)}\.?$"]
    if not _ASKS_FOR_A_FAULT.search(question):
        several = listed(f"(?:{_AND}|{_OR})")
        # In "it is C, A and B are wrong", the list starts after C.
        rulings += [
            rf"{_DISMISSAL}{several}(?!\ is\b)",
            rf"(?<!\bis\ )(?<![Aa]ll\ but\ )(?<!except\ ){several}{_FAULT}",
        ]
    # An option may itself read "neither A nor B".
    kept = _any_of(filter(_MAY_RULE_OUT.search, phrases))
    return re.sub("|".join([f"({kept})", *rulings]), r"\1", text, flags=re.VERBOSE)


def _any_of(phrases: Iterable[str]) -> str:
    return f"(?i:{'|'.join(map(re.escape, phrases)) or '(?!)'})"
