"""Reads a short phrase out of a reply."""

import re
import unicodedata
from collections.abc import Mapping

from strategy_search.metrics.denials import ENDS_WORD, STARTS_WORD, UNSPACED, is_denied
from strategy_search.metrics.reading import announced, answer_text, concluded, emphasised, opening, plain, sentences

_VERB = re.compile(r"\b(?:appears to be|seems to be|is|are|was|were|it's|says|reads|shows)\b:?", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"\n]{1,200})"')
WAVERING = re.compile(r"\b(?:or|not|maybe|neither)\b|n't", re.IGNORECASE)
_LIST_GOES_ON = re.compile(r'["*`](?:[,;]| and) \w{1,30}(?:[,;.]|$)')
# Before a number or a short group, as on the plate A 1234 BC, it is no article.
_ARTICLE = re.compile(r"^(?:an?|the) (?=\W{0,3}(?:[^\W\d]{4}|[^\s\d]{2}\D*$))")
_JOINT = re.compile(r"(?<=[^\W_])_(?=[^\W_])")
_WRAPPING = " \n\"'`*_.,;:!?{}$。「」"


def normalise(text: str) -> str:
    """The text without case, wrapping punctuation, a leading article, underscores or spaces around separators."""
    text = " ".join(_JOINT.sub(" ", plain(unicodedata.normalize("NFKC", text))).casefold().split())
    text = _ARTICLE.sub("", text.strip(_WRAPPING) or text).strip(_WRAPPING) or text
    return re.sub(r" ?([,;:]) ?", r"\1", text)


def quoted(text: str, meanings: Mapping[str, str]) -> set[str]:
    """The meanings of the normalised phrases that the text uses, other than to deny them."""
    # Longest first, so that "front left" is not also a mention of "left".
    phrases = "|".join(map(re.escape, sorted(filter(None, meanings), key=len, reverse=True))) or "(?!)"
    text = re.sub(r" ?([,;:]) ?", r"\1", _JOINT.sub(" ", plain(text)).casefold())
    uses = re.finditer(rf"(?:{STARTS_WORD}|(?=[{UNSPACED}]))(?<!\d\.)(?:{phrases}){ENDS_WORD}(?!\.\d)", text)
    return {meanings[use[0]] for use in uses if not is_denied(text, use.start())}


def read_phrase(reply: str, question: str) -> str | None:
    """The phrase that stands where an answer stands: announced, in bold or quotes, or on one side of "is"."""
    text = answer_text(reply)
    if not text:
        return None
    passage = next(announced(text), None) or concluded(text)
    if not passage:
        parts = sentences(text)
        # Several short lines are a list of guesses, and its first line is no answer.
        is_list = len(parts) > 1 and len(parts[1].split()) < 3
        passage = text if is_list else opening(text)
    asked = set(words(question))
    marked = {normalise(span) for span in emphasised(passage) or _QUOTED.findall(passage)}
    marked = {span for span in marked if not asked.issuperset(words(span))} or marked
    if len(marked) == 1 and not WAVERING.search(passage) and not _LIST_GOES_ON.search(passage):
        return marked.pop()
    if len(sides := _VERB.split(passage)) == 2 and not WAVERING.search(passage):
        subject, complement = sides
        # "Paris is the capital" ends on the question's own words, so it began with the answer.
        is_inverted = asked.issuperset(words(complement)) and len(set(words(subject)) - asked - {"it", "the"}) > 0
        passage = subject if is_inverted and "or" not in asked else complement
    return normalise(passage)[:200] or None


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
