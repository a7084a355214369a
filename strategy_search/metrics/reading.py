"""Finds the part of a reply that gives its answer.

Nothing here sees the gold, so no reply is credited for merely containing it. Every repeat in a pattern is bounded,
which keeps reading linear in the length of the reply.
"""

import html
import re
from collections.abc import Callable, Hashable, Iterator
from itertools import chain
from typing import TypeVar

from strategy_search.metrics.denials import is_denied
from strategy_search.metrics.literals import objects_in
from strategy_search.metrics.markup import BOX, BOX_TOKEN, CONTROL_TOKEN, unboxed, unstyled, without_thinking

Value = TypeVar("Value", bound=Hashable)

_TAG = re.compile(r"<(/?) ?(?:answer|final_answer|conclusion) ?>", re.IGNORECASE)
_JSON_FIELD = re.compile(r"""["']answer["'] ?: ?(?:"([^"]{1,500})"|'([^']{1,500})'|([\w.-]{1,50}))""", re.IGNORECASE)
_CUE = re.compile(
    r"""(?<!wrong\ )(?<!incorrect\ )
    \b(?:answer(?:\ to\ (?:the|this|your)\ question)?|(?:correct|best|right|final|my)\ (?:option|choice))
    ["'*_\ ]{0,4}(?:(?:is|(?:would|should|must|will)\ be)\b(?!\ not\b)[*_\ ]{0,3}:?|[:=])
    |\bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with)\b
    |(?:答案|答え|正解|정답|正确的?选项)(?:应该?)?(?:[是为為は은:]:?)|答:|(?<![不别])选择?(?=\ ?\(?(?-i:[A-Z]))
    |\b(?:respuesta|resposta|risposta|réponse|antwort|antwoord|ответ|jawaban)(?:\ (?:corre\w{2,4}|final\w?|giusta))?
    (?:\ (?:es|é|è|est|ist|lautet|is|adalah)\b(?!\ (?:nicht|niet)\b):?|[*\ ]{0,3}:)""",
    re.IGNORECASE | re.VERBOSE,
)
# "The answer is correct" and its like speak about an answer without giving one.
_REMARK = re.compile(
    r"(?:correct|right|\w{3,20}ed|consistent|shown|given|above|exact|valid|unique|reasonable)\b|(?:in|an?) \w"
)
_CONCLUSION = re.compile(
    r"\b(?:so|therefore|thus|hence|overall|in conclusion|finally|(?:which|that|this) leaves|donc|por lo tanto)\b"
    r"|, leaving\b|所以|因此|综上",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])[*\"')]{0,3} |(?<=。)")
_REASON = re.compile(r"\b(?:because|since|given that)\b|, (?:as|which(?! leaves)|while|whereas)\b|因为", re.IGNORECASE)
_SECOND_GUESS = re.compile(r"(?:or|maybe|perhaps)\b", re.IGNORECASE)
_BOLD = re.compile(r"\*\*([^*\n]{1,100})\*\*|`([^`\n]{1,100})`")
_HEDGE = re.compile(r"[$\\()\s]{0,6}(?:,? ?or|,|/|或)[$\\()\s]{0,6}")
_FENCED = re.compile(r"```\w{0,20}\n(.*)```", re.DOTALL)
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u00a0\u2009\u202f\u3000\t\r", "''\"\"-      ")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Inside tags, some models escape their signs, as in &lt;5.
_ENTITY = re.compile(r"&(?:[a-z]{2,6}\d{0,2}|#\d{2,5});")
_CLAUSE_CHARACTERS = 1000
_STATED_WORDS = 6


def plain(text: str) -> str:
    """Typewriter quotes, signs and digits, and single spaces."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = re.sub(r"(?<![\d)] )(?<![\d)])\u2212 (?=\d)", "-", text)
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


def final_value(reply: str) -> str:
    """What an opening gave to `final_answer`, whatever tags or markers it holds."""
    return reply.removeprefix("<answer>").removesuffix("</answer>").strip()


def _final_part(reply: str) -> str:
    """What the last answer tags hold, or else the whole reply, without thinking or control tokens."""
    reply = CONTROL_TOKEN.sub("", without_thinking(reply))
    return (tagged(reply) or [_TAG.sub("", reply).strip()])[-1]


def whole_answer(reply: str) -> str:
    """The last answer in tags or in a box, or else the whole reply, with its lines and any JSON untouched."""
    text = _final_part(reply)
    if not objects_in(text):
        text = unstyled(_passages(text)[0])
    text = BOX_TOKEN.sub("", text).strip()
    return fenced[1].strip() if (fenced := _FENCED.fullmatch(text)) and "```" not in fenced[1] else text


def answer_text(reply: str) -> str:
    """The last answer in tags, in a box or in a JSON field, or else the whole reply."""
    return _answer_passages(reply)[0]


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


def read_one(
    reply: str,
    mentions: Callable[[str], set[Value]],
    *,
    also: Callable[[str], str] = str,
    prepare: Callable[[str], str] = str,
) -> Value | None:
    """The one value that the reply commits to, or None where it names none or wavers between several.

    `mentions` gives the values that a passage names, once `prepare` has rewritten the text for this kind of value.
    Where a reply names several, `also` picks out a passage that may settle it.
    """
    for text in map(prepare, _answer_passages(reply)):
        for clause in announced(text):
            if found := mentions(clause):
                return found.pop() if len(found) == 1 else None
        named = mentions(text)
        for found in chain([named], (mentions(pick(text)) for pick in (concluded, also, _lone_emphasis))):
            if len(found) == 1:
                return found.pop()
        if named:
            break
    return None


def _answer_passages(reply: str) -> list[str]:
    text = _final_part(reply)
    text = "".join((_JSON_FIELD.findall(text) or [text])[-1])
    return [plain(unstyled(passage)) for passage in _passages(text)]


def _passages(text: str) -> list[str]:
    """Where the answer may stand, the likeliest first. A box may hold a step of the working and not the answer."""
    boxes = [box for box in BOX.finditer(text) if (box[1] or box[2] or "").strip()]
    if not boxes:
        return [BOX_TOKEN.sub("", text)]
    first = last = boxes.pop()
    if boxes and _HEDGE.fullmatch(text, boxes[-1].end(), last.start()):
        first = boxes[-1]
    stated = next(announced(plain(text[last.end() :])), "")
    is_final = 0 < len(stated.split()) <= _STATED_WORDS and not _REMARK.match(stated)
    prose = plain(unboxed(text))
    later = [unboxed(text[first.start() : last.end()]), next(announced(prose), "") or concluded(prose)]
    return [stated, *later] if is_final else later


def _lone_emphasis(text: str) -> str:
    spans = set(emphasised(text))
    if len(spans) != 1 or re.search(r"\bor\b|[*`], \w\b", text):
        return ""
    return "" if any(is_denied(text, span.start()) for span in _BOLD.finditer(text)) else spans.pop()
