"""The `optuna` proposer. It needs no capable model, and takes over where the free ideas leave off.

It tries the slower tools, shows the reasoner what tools find, and fills the rest with edits chosen with Optuna's TPE.
"""

import asyncio
import textwrap
from collections.abc import Iterator, Sequence
from itertools import chain

from strategy_search.executors.framing import pin
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief, Proposal
from strategy_search.proposers.edit_space import Edit
from strategy_search.proposers.edits import EditFinder, edited
from strategy_search.proposers.ideas import ENOUGH, Screening
from strategy_search.proposers.reading import answering, hinting
from strategy_search.proposers.screening import probes
from strategy_search.proposers.screening.choosing import SURE, Readout, holds_gold, readout_of
from strategy_search.proposers.screening.probes import Probe, ProbeResult
from strategy_search.proposers.screening.samples import Sample, amounts, are_photos, is_text, samples_of
from strategy_search.proposers.views import with_the_reasoner

_MOSTLY = 0.85
"""From this score of the leader, the slow toolkits are not tried."""
_OUT_OF_REACH = 0.15
_FEWEST_EPISODES, _CONVINCING_EPISODES = 8, 20


async def propose(bench: Workbench, brief: Brief) -> Proposal:
    if brief.round > 1 and _leaders_score(brief, _CONVINCING_EPISODES) >= max(ENOUGH, brief.accuracy or 0):
        return Proposal(finish=True)
    if not (samples := samples_of(brief.train, not brief.is_share)):
        return Proposal(diagnosis="The items have no pictures to work on.")

    free = brief.screening or Screening()
    score = max(_leaders_score(brief, _FEWEST_EPISODES), free.score)
    is_out_of_reach = await asyncio.to_thread(_code_is_out_of_reach, brief, free, samples)
    # Examples can teach a poor reasoner the classes' names, but not how to count or measure.
    could_help = score < SURE and not (is_out_of_reach and amounts(samples))
    helped = _new(list(_helping_the_learner(brief, samples)) if could_help else [], brief)
    if is_out_of_reach and not (is_text(samples) and brief.round == 2):
        diagnosis = "Code is far ahead of the reasoner, so no edits are tried."
        return Proposal(diagnosis=diagnosis, candidates=helped, finish=brief.round > 1 and not helped)

    finder = await asyncio.to_thread(EditFinder, brief, samples)
    found: list[Readout] = []
    shown: list[Candidate] = []
    for probe in await asyncio.to_thread(lambda: list(_probes(brief, samples, finder) if score < _MOSTLY else ())):
        if not any(one.agreement >= SURE for one in found):
            result = await probes.run_probe(bench, brief.setup, probe, samples)
            found += [one for one in result.readouts[:1] if one.agreement > score + 0.05]
            shown += _shown_as_it_is(probe, result, is_own=probe.toolkit in brief.setup.own_toolkits)
    found.sort(key=lambda one: -one.agreement)

    wanted = max(2, brief.wanted - len(free.entered)) if brief.round == 1 else brief.wanted
    answers = [answering(one, samples).candidate for one in found[:2]]
    # One place is kept for an edit, in case the reasoner takes no notice of what it is told.
    chosen = _new([*answers, *(() if is_out_of_reach else (*helped, *shown, *_methods(brief)))], brief)
    chosen = chosen[: max(1, wanted - 1)]
    is_answered = is_out_of_reach or any(one.agreement >= SURE for one in found)
    edits = await asyncio.to_thread(
        edited, brief, finder, 0 if is_answered else min(wanted, brief.wanted) - len(chosen)
    )
    findings = [f"{one.name} agrees {one.agreement:.0%} with {len(one.given)} answers" for one in found[:2]]
    findings += dict.fromkeys(cue.reason for cue in finder.cues[:3])
    return Proposal(
        diagnosis=f"On {len(samples)} items, {'; '.join(findings) or 'nothing stands out'}.",
        candidates=(*chosen, *edits),
        read=tuple(one.item.id for one in samples),
    )


def _leaders_score(brief: Brief, fewest_episodes: int) -> float:
    """0 where too little is known, or the metric is not on the scale of a readout's agreement."""
    counts = brief.tried[0].counts
    return counts.mean_score if counts and counts.episodes >= fewest_episodes and brief.is_share else 0


def _code_is_out_of_reach(brief: Brief, free: Screening, samples: Sequence[Sample]) -> bool:
    """Whether edits would be minutes lost. One may make a drawing plain to the reasoner, so those get a round."""
    if brief.round > 1:
        leader = brief.tried[0]
        is_code = leader.counts is not None and 2 * leader.counts.by_code > leader.counts.episodes
        on_the_model = [one.merit for one in brief.tried if one.counts and not one.counts.by_code]
        return is_code and leader.merit - max(on_the_model, default=0) >= _OUT_OF_REACH
    learns = any(one.name == free.best and one.strategy.learns for one in brief.tried)
    if not (are_photos(samples) or (learns and is_text(samples))):
        return free.score >= ENOUGH
    return free.score >= (min(SURE, brief.tried[0].merit + _OUT_OF_REACH) if learns else SURE)


def _helping_the_learner(brief: Brief, samples: Sequence[Sample]) -> Iterator[Candidate]:
    leader = brief.tried[0]
    if brief.round == 2 and "view" in (leader.parameters or {}):
        yield from with_the_reasoner(leader.strategy, has_classes=not amounts(samples))


def _probes(brief: Brief, samples: Sequence[Sample], finder: EditFinder) -> Iterator[Probe]:
    """Each toolkit has one round, the slower the later, so that a task which is solved early never waits for them."""
    if brief.round == 1:
        yield from probes.own_probes(brief.setup)
        yield from probes.ocr_probes(brief.setup, [Edit()] if is_text(samples) else [])
    if brief.round == min(2, brief.rounds) and (is_text(samples) or finder.leader):
        yield from probes.ocr_probes(brief.setup, finder.legible() if is_text(samples) else finder.legible()[:1])
    if brief.round == min(3, brief.rounds):
        yield from probes.specialist_probes(brief.setup, samples)


def _shown_as_it_is(probe: Probe, result: ProbeResult, is_own: bool) -> Iterator[Candidate]:
    """A tool's result for the reasoner to weigh: where it often holds the gold, or the user gave the tool."""
    is_sure = any(one.agreement >= SURE for one in result.readouts)
    for measurement, values in () if is_sure else result.measured.items():
        if len(set(values) - {None}) > 1 and (is_own or holds_gold(values, result.samples)):
            yield hinting(readout_of(measurement))
            break
    if result.picture:
        body = textwrap.indent(f"{probe.code}\n{result.picture}\ndisplay(value)", "    ")
        strategy = Strategy(
            name=probe.name[:90],
            opening=f"for image in images:\n{body}",
            # The user's tool may be all that the reasoner needs. A depth map is not.
            show_inputs=not is_own,
            toolkits=("edit", probe.toolkit),
        )
        yield Candidate(strategy=strategy, rationale=f"Shows what {probe.toolkit} makes of the picture.")


def _methods(brief: Brief) -> Iterator[Candidate]:
    """A reasoner that writes code can use a toolkit by itself, so each round from the second offers it one more."""
    if brief.setup.writes_code and brief.round > 1:
        catalogue = brief.setup.catalogue
        offered = {
            name for tried in brief.tried if not tried.strategy.opening for name in tried.strategy.toolkits or ()
        }
        for name in chain(brief.setup.own_toolkits, catalogue):
            # A toolkit with stock strategies is a whole method of many turns, which a user starts from by name.
            toolkit = catalogue.get(name)
            if toolkit and name not in offered and not (toolkit.stock_strategies or toolkit.for_openings_only):
                strategy = Strategy(name=f"with-{name}", toolkits=tuple(dict.fromkeys(["edit", name])))
                yield Candidate(strategy=strategy, rationale=f"Offers the reasoner the toolkit {name}.")
                return


def _new(candidates: Sequence[Candidate], brief: Brief) -> list[Candidate]:
    seen, kept = {tried.strategy.identity for tried in brief.tried}, []
    for candidate in candidates:
        try:
            identity = pin(candidate.strategy, brief.setup).identity
        except BadInput:
            continue
        if identity not in seen:
            seen.add(identity)
            kept.append(candidate)
    return kept
