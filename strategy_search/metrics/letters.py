"""Reads one letter out of a reply, without falling for the article "a" or the pronoun "I"."""

import re
from collections.abc import Container
from string import ascii_uppercase

from strategy_search.metrics.denials import ENDS_WORD, STARTS_WORD, UNSPACED, is_denied, without_ruled_out
from strategy_search.metrics.reading import read_one, sentences

# Not part of a word, a contraction, "e.g.", "x-axis", "B&W" or "°C".
_ALONE = re.compile(
    rf"{STARTS_WORD}(?<!\w['.\\&])(?<![\\°])([A-Za-z]){ENDS_WORD}(?!['.&][a-zA-Zà-ÿ]|-[a-zA-Z]{{2}}|\^)"
)
_NEXT_WORD = re.compile(rf" [\"'*]{{0,2}}([^\W{UNSPACED}]{{1,20}})")
_NEVER_AFTER_ARTICLE = frozenset(
    {"is", "was", "has", "and", "or", "nor", "in", "because", "since", "as", "appears", "seems", "looks", "matches"}
    | {"remains", "fits", "es", "est", "ist", "é", "è", "o", "ou", "oder", "y", "et", "und", "или"}
)
_NEVER_AFTER_PRONOUN = _NEVER_AFTER_ARTICLE - {"was"}
_NAMED = re.compile(r"\b(?:letter|character|option|choice) $", re.IGNORECASE)
_PRAISED = re.compile(
    r"\b(?:(?:is|seems) (?:the )?(?:correct|right|best|answer)|remains(?! \w)|ist richtig|(?<!no )est? correct[aeo]?)\b"
    r"|(?<!不)正确",
    re.IGNORECASE,
)
_WITH_REASON = re.compile(r"(?:(?:\bis|'s) |是)(\(?[A-Z]\)?),? ?(?:because|因为)")
_LABEL_FIRST = re.compile(r"[(\[*\"']{0,3}[A-Za-z][*\"']{0,2}(?:[.):\]。]|$)")


def letters_in(text: str, allowed: Container[str] = ascii_uppercase) -> set[str]:
    """The letters that stand alone in the text and are not denied, in upper case."""
    return {
        match[1].upper()
        for match in _ALONE.finditer(text)
        if match[1].upper() in allowed and not _is_a_word(text, match) and not is_denied(text, match.start())
    }


def read_letter(reply: str, question: str = "") -> str | None:
    return read_one(
        reply, letters_in, also=chosen_label, prepare=lambda text: without_ruled_out(text, "[A-Z]", question)
    )


def chosen_label(text: str) -> str:
    """The "B" of "B is correct", or of a reply that opens or closes with "B." and lists no other label."""
    parts = sentences(text)
    if praised := [part[: found.start()].rpartition(";")[2] for part in parts if (found := _PRAISED.search(part))]:
        return "\n".join(praised)
    if len(parts) == 1 and len(reasoned := _WITH_REASON.findall(text)) == 1:
        return str(reasoned[0])
    labelled = [part for part in parts if _LABEL_FIRST.match(part)]
    if len(labelled) != 1 or labelled[0] not in (parts[0], parts[-1]):
        return ""
    # A closing label settles the matter after whole sentences, and not as the last line of a list.
    ends_a_list = labelled[0] != parts[0] and not parts[-2].rstrip("*\"')").endswith((".", "!", ":"))
    return "" if ends_a_list or re.search(r"\b(?:or|maybe)\b", text, re.IGNORECASE) else labelled[0]


def _is_a_word(text: str, match: re.Match[str]) -> bool:
    following = _NEXT_WORD.match(text, match.end())
    before = text[max(0, match.start() - 12) : match.start()]
    if match[1] not in "aAI" or following is None or _NAMED.search(before):
        return False
    if match[1] == "A" and re.search(r"[a-z,] $", before):
        return False  # The article has a capital only where a sentence starts.
    return following[1].lower() not in (_NEVER_AFTER_PRONOUN if match[1] == "I" else _NEVER_AFTER_ARTICLE)
