"""Reads the judge's verdict. A reply that does not plainly give one is an error, and never a wrong answer."""

import re
from dataclasses import dataclass

from strategy_search.metrics.literals import objects_in
from strategy_search.metrics.markup import without_thinking
from strategy_search.metrics.metric import NoVerdict
from strategy_search.metrics.reading import plain

_MEANINGS = {"correct": True, "true": True, "incorrect": False, "false": False, "not correct": False, "wrong": False}
_LEADING = re.compile(
    r"""[#*_`"'\ ]{0,6}(?:verdict[*_"]{0,2}:[*_`"'\s]{0,6})?
    (?:(?:that|this|it|the\ reply|the\ answer)(?:\ is|'s)\ ?[*_]{0,2})?
    (?:(?P<against>incorrect|wrong|(?:not|n't)\ correct)|correct)
    [*_`"']{0,3}(?:\ ?$|[.!,;:\n]|\ -|\ ?[\u2013\u2014])[*_`"']{0,3}(?P<rest>.*)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
# The word may be the label of a field, as in "Correct: false".
_DENIED = r"^\W*(?:false\b|(?:no|n|0)\b(?![ .]?\w)|no (?:the|it|because)\b)|^[\s*_]*[\u274c\u2717\u2718]"
_TAKES_BACK = {
    True: re.compile(
        rf"{_DENIED}|\b(?:incorrect|wait|actually|however|but|no,|partly|partial|in part\b|except\b)"
        r"|(?:not|n't) (?:correct|match)|(?<!nothing )(?<!nothing is )\bwrong\b",
        re.IGNORECASE,
    ),
    False: re.compile(rf"{_DENIED}|\b(?:wait|actually)\b|(?<!not )(?<!n't )\bcorrect\b(?! \w)", re.IGNORECASE),
}


@dataclass(frozen=True)
class Verdict:
    is_correct: bool
    reason: str


def read_verdict(reply: str) -> Verdict:
    """The verdict in the reply's JSON, or the verdict word that leads it. Where there are several, all must agree."""
    text = without_thinking(reply).strip()
    objects = [{key.casefold(): value for key, value in found.items()} for found in objects_in(text)]
    stated = [(_meaning(found["verdict"]), found.get("reason")) for found in objects if "verdict" in found]
    if leading := _LEADING.match(plain(text)):
        is_correct = not leading["against"]
        is_taken_back = not stated and _TAKES_BACK[is_correct].search(leading["rest"])
        stated.append((None if is_taken_back else is_correct, leading["rest"]))
    if {meaning for meaning, _ in stated} not in ({True}, {False}):
        said = f"was {text[:200]!r}" if text else "was empty, refused or cut off"
        raise NoVerdict(f"the judge gave no verdict: its reply {said}")
    meaning, reason = stated[0]
    return Verdict(bool(meaning), reason.strip() if isinstance(reason, str) else "")


def _meaning(verdict: object) -> bool | None:
    return _MEANINGS.get(str(verdict).casefold().strip(" .*"))
