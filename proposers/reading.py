"""Hands a reading to the reasoner."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Tried
from strategy_search.proposers.screening.choosing import Reading
from strategy_search.proposers.screening.rules import MISFITS
from strategy_search.proposers.screening.samples import Sample

_GUARDED = f"""try:
{{}}
except ({", ".join(error.__name__ for error in MISFITS)}):  # The picture lacks what is measured.
    answer = ''"""
_AS_OPTION = """
for number, choice in enumerate(choices):
    if choice.strip().lower() == answer.lower():
        answer = f"({chr(65 + number)}) {choice}"
        break"""
# A small model copies an answer far more surely when it follows the very question that is then asked. With no answer
# an opening shows nothing, and the reasoner gets the input pictures.
_ANSWERED = """
if answer:
    print("Question:", question)
    for number, choice in enumerate(choices):
        print(f"({chr(65 + number)}) {choice}")
    print("Answer:", answer)"""
_CARD = "\n    display(text_card(answer[:200]))"
SHOWINGS = {
    "card": _ANSWERED + _CARD,
    "line": _ANSWERED,
    "bare-card": "\nif answer:" + _CARD,
    "hint": '\nif answer:\n    print(f"A tool that can be wrong found this in the picture: {answer}")',
}


def handed_over(reading: Reading, showing: str, samples: Sequence[Sample]) -> Candidate:
    imports = "import re\n" if re.search(r"\bre\.", reading.code) else ""
    options = _AS_OPTION if any(one.item.choices for one in samples) else ""
    opening = imports + _GUARDED.format(textwrap.indent(reading.code, "    ")) + options
    bare = Strategy(name="reading", opening=opening, toolkits=tuple(dict.fromkeys(["edit", reading.toolkit])))
    reason = (
        f"It agrees {reading.agreement:.0%} with {reading.samples} train answers, each by a rule fitted without it."
    )
    parameters = {"reading": reading.name, "agreement": round(reading.agreement, 2), "showing": showing}
    return _shown(bare, parameters, reason if reading.agreement else "It shows what a tool finds.")


def reshown(tried: Sequence[Tried], to_beat: float) -> Iterator[Candidate]:
    """Where the reasoner has lost some of a good reading's answers, the same reading handed over in other ways."""
    ways: list[tuple[Tried, dict[str, Any]]] = [(one, one.parameters) for one in tried if one.parameters]
    ways = [(one, parameters) for one, parameters in ways if parameters.get("agreement", 0) > to_beat + 0.1]
    for best, parameters in ways[:1]:
        opening = best.strategy.opening.removesuffix(SHOWINGS[parameters["showing"]])
        used = {one.strategy.opening for one, _ in ways}
        bare = best.strategy.model_copy(update={"opening": opening, "framing": None})
        for showing in [showing for showing, code in SHOWINGS.items() if opening + code not in used][:1]:
            shown = _shown(bare, parameters | {"showing": showing}, "The best reading, handed over in another way.")
            yield shown.model_copy(update={"parent": best.name})


def _shown(bare: Strategy, parameters: dict[str, Any], reason: str) -> Candidate:
    name, showing = parameters["reading"], parameters["showing"]
    fields = {"name": f"{name[:75]}+{showing}", "opening": bare.opening + SHOWINGS[showing], "show_inputs": False}
    return Candidate(strategy=bare.model_copy(update=fields), rationale=reason, parameters=parameters)
