"""Asks a model whether a reply means the same as the gold."""

import json
import re
from pathlib import Path

from strategy_search.kernel.item import Item
from strategy_search.metrics.literals import objects_in
from strategy_search.metrics.markup import without_thinking
from strategy_search.metrics.metric import AskJudge, Grade, Metric, NoVerdict, accepted
from strategy_search.metrics.phrases import normalise
from strategy_search.metrics.reading import answer_text, final_value, plain, whole_answer

_REPLY_CHARACTERS = 4000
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


class Judge(Metric):
    """For free text. An empty reply and a literal match are settled without a call."""

    name = "judge"
    uses_judge = True
    instruction = "Answer in one short sentence at most."

    async def grade(self, item: Item, reply: str, judge: AskJudge, is_final: bool = False) -> Grade:
        text = (final_value if is_final else whole_answer if item.answer.startswith("{") else answer_text)(reply)
        if not text:
            return Grade(0.0, None)
        answer = normalise(text)
        if answer in map(normalise, accepted(item)):
            return Grade(1.0, answer[-200:])
        is_correct, reason = await ask_for_verdict(item, text, judge)
        return Grade(float(is_correct), answer[-200:], reason)


async def ask_for_verdict(item: Item, answer: str, judge: AskJudge) -> tuple[bool, str]:
    """Whether it is correct, and why. A reply that does not plainly say is an error, and never a wrong answer."""
    from jinja2 import Template

    texts = {"question": item.prompt, "gold": item.answer, "reply": answer[-_REPLY_CHARACTERS:]}
    others = [json.dumps(gold, ensure_ascii=False) for gold in accepted(item)[1:]]
    template = Template(Path(__file__).with_suffix(".jinja").read_text(encoding="utf-8"))
    prompt = template.render(
        {name: json.dumps(text, ensure_ascii=False) for name, text in texts.items()}, others=others
    )
    return _verdict(await judge(prompt))


def _verdict(reply: str) -> tuple[bool, str]:
    """The verdict in the reply's JSON, or the verdict word that leads it. Where there are several, all must agree."""
    text = without_thinking(reply).strip()
    objects = [{key.casefold(): value for key, value in found.items()} for found in objects_in(text)]
    stated = [
        (_MEANINGS.get(str(found["verdict"]).casefold().strip(" .*")), found.get("reason"))
        for found in objects
        if "verdict" in found
    ]
    if leading := _LEADING.match(plain(text)):
        is_correct = not leading["against"]
        is_taken_back = not stated and _TAKES_BACK[is_correct].search(leading["rest"])
        stated.append((None if is_taken_back else is_correct, leading["rest"]))
    if {meaning for meaning, _ in stated} not in ({True}, {False}):
        said = f"was {text[:200]!r}" if text else "was empty, refused or cut off"
        raise NoVerdict(f"the judge gave no verdict: its reply {said}")
    meaning, reason = stated[0]
    return bool(meaning), reason.strip() if isinstance(reason, str) else ""
