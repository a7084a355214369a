"""Turns readouts into candidates, and holds the sources of the free ideas that measure or read."""

import asyncio
import re
import textwrap
from collections.abc import Sequence

import numpy as np

from strategy_search.executors.framing import Setup
from strategy_search.executors.learning.bank import UNFAMILIAR_CONFIDENCE
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.edit_space import Edit
from strategy_search.proposers.ideas import Found, FreeIdea
from strategy_search.proposers.screening import probes
from strategy_search.proposers.screening.choosing import SURE, Readout, measured_readouts
from strategy_search.proposers.screening.measurements import Measurement
from strategy_search.proposers.screening.rules import MISFITS
from strategy_search.proposers.screening.samples import Sample, amounts, are_photos

_MISFITS = ", ".join(error.__name__ for error in MISFITS)
_GUARDED = f"""try:
{{}}
except ({_MISFITS}):  # The picture lacks what is measured.
    answer = ""
if answer:
    {{}}"""
_TONES = "np.log1p([*np.mean(small := image_1.resize((96, 96)), (0, 1)), *np.std(small, (0, 1))])"
_IF_FAMILIAR = f"""# The labelled pictures' colours and contrast lie well within these limits.
    is_familiar = (abs({_TONES} - {{usual}}) < {{slack}}).all()
    final_answer(answer, {{confidence:.2f}} if is_familiar else {UNFAMILIAR_CONFIDENCE})"""
_LEAST_SLACK = 0.3
_HINT = 'print(f"A tool that can be wrong found this in the picture: {answer}")'


async def by_measuring(bench: Workbench, setup: Setup, samples: Sequence[Sample]) -> Found:
    """A photo is slow to take apart, and the learner does better on it."""
    can_learn = "learn" in setup.toolkits
    briefly = await asyncio.to_thread(are_photos, samples) and (can_learn or not amounts(samples))
    readouts, numbers = await asyncio.to_thread(measured_readouts, samples, briefly)
    together = (_together(numbers),) if can_learn and numbers[1:] and not briefly else ()
    return _found(readouts, samples).model_copy(update={"to_fit": together})


async def by_own_tools(bench: Workbench, setup: Setup, samples: Sequence[Sample]) -> Found:
    results = [await probes.run_probe(bench, setup, probe, samples) for probe in probes.own_probes(setup)]
    return _found([one for result in results for one in result.readouts[:1]], samples)


async def by_reading(bench: Workbench, setup: Setup, samples: Sequence[Sample]) -> Found:
    found: list[Readout] = []
    marked = await asyncio.to_thread(list, probes.marked_probes(setup, samples))
    for probe in [*probes.barcode_probes(setup), *marked, *probes.ocr_probes(setup, [Edit()])]:
        if not any(one.agreement >= SURE for one in found):
            found += (await probes.run_probe(bench, setup, probe, samples)).readouts[:1]
    return _found(found, samples)


def answering(readout: Readout, samples: Sequence[Sample]) -> FreeIdea:
    """It answers for itself, as sure as its answers were right. Where it finds nothing, the reasoner goes on."""
    credits = {one.item.id: one.credit(readout.given[one.item.id]) for one in samples if one.item.id in readout.given}
    answered = sum(answer != "" for answer in readout.given.values())
    confidence = (sum(credits.values()) + 1) / (answered + 2)
    # A reader finds nothing in the wrong kind of picture, but a measurement comes to something on any.
    ending = (
        _if_familiar(samples, confidence) if readout.toolkit == "edit" else f"final_answer(answer, {confidence:.2f})"
    )
    candidate = Candidate(
        strategy=_strategy(readout, readout.name, ending),
        rationale=f"It agrees {readout.agreement:.0%} with {len(credits)} answers, each by a rule fitted without it.",
        parameters={"reading": readout.name, "agreement": round(readout.agreement, 2)},
    )
    missed = sorted((item for item, credit in credits.items() if credit < 1), key=credits.__getitem__)
    return FreeIdea(candidate=candidate, score=readout.agreement, items=len(credits), missed=missed)


def _if_familiar(samples: Sequence[Sample], confidence: float) -> str:
    tones = np.array([eval(_TONES, {"np": np, "image_1": one.pictures[0]}) for one in samples])
    usual, slack = (tones.min(0) + tones.max(0)) / 2, np.ptp(tones, axis=0) + _LEAST_SLACK
    return _IF_FAMILIAR.format(usual=usual.round(2).tolist(), slack=slack.round(2).tolist(), confidence=confidence)


def hinting(readout: Readout) -> Candidate:
    strategy = _strategy(readout, f"{readout.name[:75]}+hint", _HINT)
    return Candidate(strategy=strategy, rationale="It shows what a tool finds.", parameters={"reading": readout.name})


def _together(numbers: Sequence[Measurement]) -> Candidate:
    codes = (textwrap.indent(f"{one.opening}\nnumbers[{one.name!r}] = value", "    ") for one in numbers)
    blocks = "".join(f"with suppress({_MISFITS}):\n{code}\n" for code in codes)
    opening = f"import re\nfrom contextlib import suppress\nnumbers = {{}}\n{blocks}final_answer(recognise(numbers))"
    strategy = Strategy(name="measurements-together", opening=opening, toolkits=("edit", "learn"))
    reason = "No one measurement gives the answer, so it learns from several."
    return Candidate(strategy=strategy, rationale=reason, parameters={"reading": strategy.name})


def _strategy(readout: Readout, name: str, ending: str) -> Strategy:
    imports = "import re\n" if re.search(r"\bre\.", readout.code) else ""
    opening = imports + _GUARDED.format(textwrap.indent(readout.code, "    "), ending)
    return Strategy(name=name[:90], opening=opening, toolkits=tuple(dict.fromkeys(["edit", readout.toolkit])))


def _found(readouts: Sequence[Readout], samples: Sequence[Sample]) -> Found:
    ideas = [answering(readout, samples) for readout in readouts]
    return Found(ideas=ideas, read=tuple(dict.fromkeys(item for readout in readouts for item in readout.given)))
