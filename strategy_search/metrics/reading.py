"""Finds the part of a reply that gives its answer.

Nothing here sees the gold, so no reply is credited for merely containing it. Every repeat in a pattern is bounded,
which keeps reading linear in the length of the reply.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar

Value = TypeVar("Value", bound=Hashable)

_TAG = re.compile(r"<(/?) ?answer ?>", re.IGNORECASE)
_THINKING_STARTS = re.compile(r"<think>", re.IGNORECASE)
_THINKING_ENDS = re.compile(r"</think>", re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,200})\}")
_JSON_FIELD = re.compile(r"""["']answer["'] ?: ?(?:"([^"]{1,500})"|'([^']{1,500})'|([\w.-]{1,50}))""", re.IGNORECASE)
_LATEX = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,200})\}")
_CUE = re.compile(
    r"""(?<!wrong\ )(?<!incorrect\ )
    \b(?:answer(?:\ to\ (?:the|this|your)\ question)?|(?:correct|best|right|final|my)\ (?:option|choice))
    ["'*_\ ]{0,4}(?:(?:is|(?:would|should|must|will)\ be)\b(?!\ not\b)[*_\ ]{0,3}:?|[:=])
    |\bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_CONCLUSION = re.compile(r"\b(?:so|therefore|thus|hence|overall|in conclusion|finally)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])[*\"')]{0,3} ")
_REASON = re.compile(r"\b(?:because|since|given that)\b|, (?:as|which|while|whereas)\b", re.IGNORECASE)
_SECOND_GUESS = re.compile(r"(?:or|maybe|perhaps)\b", re.IGNORECASE)
_BOLD = re.compile(r"\*\*([^*\n]{1,100})\*\*|`([^`\n]{1,100})`")
_DENIAL = re.compile(
    r"(?:\bnot|n't|\bneither|\bnor|\brather than|\binstead of)(?: (?:be|the|option|letter)){0,3}[ (\[\"'*`]{1,4}$",
    re.IGNORECASE,
)
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u00a0\t\r", "''\"\"-   ")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_CLAUSE_CHARACTERS = 1000


def plain(text: str) -> str:
    """Typewriter quotes, signs and digits, and single spaces."""
    return re.sub(" {2,}", " ", text.translate(_PLAIN).translate(_FULL_WIDTH)).strip()


def tagged(reply: str) -> list[str]:
    """What each pair of answer tags holds. A last tag that is never closed holds the rest."""
    spans = []
    start = None
    for tag in _TAG.finditer(reply):
        if tag[1] and start is not None:
            spans.append(reply[start : tag.start()])
        start = None if tag[1] else tag.end()
    if start is not None:
        spans.append(reply[start:])
    return [span.strip() for span in spans if span.strip()]


def without_thinking(reply: str) -> str:
    """What follows the model's thinking. Thinking that never ends leaves nothing."""
    return _THINKING_STARTS.split(_THINKING_ENDS.split(reply)[-1])[0]


def answer_text(reply: str) -> str:
    """The last answer in tags, in a box or in a JSON field, or else the whole reply."""
    reply = without_thinking(reply).replace("TERMINATE", "")
    text = (tagged(reply) or [_TAG.sub("", reply)])[-1]
    text = "".join((_JSON_FIELD.findall(text) or [text])[-1])
    return plain(_LATEX.sub(r"\1", (_BOXED.findall(text) or [text])[-1]))


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def without_reason(sentence: str) -> str:
    return _REASON.split(sentence, maxsplit=1)[0] or sentence


def opening(text: str) -> str:
    """The first sentence without its reason, and with any second guess that follows it."""
    first, *rest = sentences(text) or [""]
    is_list = bool(rest) and not first.endswith((".", "!")) and len(rest[0].split()) <= 2
    if is_list or (rest and _SECOND_GUESS.match(rest[0])):
        return f"{first}\n{rest[0]}"
    return without_reason(first).strip()


def announced(text: str) -> Iterator[str]:
    """What follows each "the answer is" and its like, the last first, since a model may correct itself."""
    end = len(text)
    for cue in reversed(list(_CUE.finditer(text))):
        if clause := opening(text[cue.end() : end][:_CLAUSE_CHARACTERS].lstrip("*_ \n")):
            yield clause
        end = cue.start()


def concluded(text: str) -> str:
    """What follows "so" or "therefore" in the last sentence."""
    parts = _CONCLUSION.split(without_reason("".join(sentences(text)[-1:])))
    return parts[-1].strip(", ") if len(parts) > 1 else ""


def emphasised(text: str) -> list[str]:
    return [bold or code for bold, code in _BOLD.findall(text)]


def is_denied(text: str, position: int) -> bool:
    """Whether what starts here follows "not" or "rather than"."""
    return _DENIAL.search(text[max(0, position - 32) : position]) is not None


def read_one(reply: str, mentions: Callable[[str], set[Value]], *, also: Callable[[str], str]) -> Value | None:
    """The one value that the reply commits to, or None where it names none or wavers between several.

    `mentions` gives the values that a passage names. Where a reply names several, `also` picks out a passage that
    may settle it for this kind of value.
    """
    text = answer_text(reply)
    for clause in announced(text):
        if found := mentions(clause):
            return found.pop() if len(found) == 1 else None
    for passage in (text, concluded(text), also(text), _lone_emphasis(text)):
        if len(found := mentions(passage)) == 1:
            return found.pop()
    return None


def _lone_emphasis(text: str) -> str:
    spans = set(emphasised(text))
    return spans.pop() if len(spans) == 1 and not re.search(r"\bor\b|[*`], \w\b", text) else ""
