"""The `optuna` proposer. It needs no capable model: it screens many openings on train items, and proposes the best.

Readings, which work the answer out, come first. Edits of the picture, chosen with Optuna's TPE, fill the rest.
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
from strategy_search.proposers.edits import Desk, edits
from strategy_search.proposers.reading import handed_over, reshown
from strategy_search.proposers.screening import probes
from strategy_search.proposers.screening.choosing import SURE, Reading, holds_gold, measured_readings, reading_of
from strategy_search.proposers.screening.probes import Outcome, Probe
from strategy_search.proposers.screening.samples import Sample, is_text, samples_of

_SOLVED, _SOLVED_EPISODES = 0.95, 20
_MOSTLY = 0.85
"""From this score of the leader, the slow toolkits are not tried."""
_FEWEST_EPISODES = 8


async def propose(bench: Workbench, brief: Brief) -> Proposal:
    score = _leaders_score(brief, _FEWEST_EPISODES)
    if brief.round > 1 and _leaders_score(brief, _SOLVED_EPISODES) >= _SOLVED:
        return Proposal(finish=True)
    items = brief.train or [trace.item for trace in brief.traces]
    if not (samples := await asyncio.to_thread(samples_of, items, not brief.is_share)):
        return Proposal(diagnosis="The items have no pictures to work on.")

    desk = await asyncio.to_thread(Desk, brief, samples)
    found = await asyncio.to_thread(measured_readings, samples) if brief.round == 1 else []
    shown: list[Candidate] = []
    was_read = any(one.parameters and one.parameters.get("agreement") == 1 for one in brief.tried)
    due = _probes(brief, samples, desk, is_stuck=score < _MOSTLY and not was_read)
    for probe in await asyncio.to_thread(lambda: list(due)):
        if not _has_sure(found) or probe.toolkit in brief.setup.own_toolkits:
            outcome = await probes.run_probe(bench, brief.setup, probe, samples)
            found += outcome.readings[:1]
            shown += _shown_as_it_is(probe, outcome, is_own=probe.toolkit in brief.setup.own_toolkits)
    found = sorted((one for one in found if one.agreement > score - 0.1), key=lambda one: -one.agreement)

    ideas = [*_handed_over(found, samples), *reshown(brief.tried, score), *shown, *_methods(brief)]
    # One place is kept for an edit, in case the reasoner takes no notice of what it is told.
    chosen = _new(ideas, brief)[: max(1, brief.wanted - 1)]
    is_told = _has_sure(found) or ("reading" in (brief.tried[0].parameters or {}) and score >= 0.7)
    room = min(brief.wanted - len(chosen), 1 if is_told else brief.wanted)
    edited = await asyncio.to_thread(edits, brief, desk, room)
    findings = [f"{one.name} agrees {one.agreement:.0%} with {one.samples} answers" for one in found[:2]]
    findings += dict.fromkeys(cue.reason for cue in desk.cues[:3])
    return Proposal(
        diagnosis=f"On {len(samples)} train items, {'; '.join(findings) or 'nothing stands out'}.",
        candidates=(*chosen, *edited),
        read=tuple(one.item.id for one in samples),
    )


def _leaders_score(brief: Brief, fewest_episodes: int) -> float:
    """0 where too little is known, or the metric is not on the scale of a reading's agreement."""
    counts = brief.tried[0].counts
    return counts.mean_score if counts and counts.episodes >= fewest_episodes and brief.is_share else 0


def _has_sure(found: Sequence[Reading]) -> bool:
    return any(reading.agreement >= SURE for reading in found)


def _probes(brief: Brief, samples: Sequence[Sample], desk: Desk, is_stuck: bool) -> Iterator[Probe]:
    """Each toolkit has one round, the slower the later, so that a task which is solved early never waits for them."""

    def is_due(number: int) -> bool:
        return brief.round == min(number, brief.rounds) and (is_stuck or number == 1)

    if is_due(1):
        yield from probes.own_probes(brief.setup)
    if is_due(1 if is_text(samples) else 2):
        yield from probes.reader_probes(brief.setup)
    if is_due(2) and (is_text(samples) or desk.leader):
        yield from probes.ocr_probes(brief.setup, desk.legible() if is_text(samples) else desk.legible()[:1])
    if is_due(3):
        yield from probes.specialist_probes(brief.setup, samples)


def _shown_as_it_is(probe: Probe, outcome: Outcome, is_own: bool) -> Iterator[Candidate]:
    """A tool's result for the reasoner to weigh: where it often holds the gold, or the user gave the tool."""
    for measurement, values in outcome.measured.items() if not _has_sure(outcome.readings) else ():
        if len(set(values) - {None}) > 1 and (is_own or holds_gold(values, outcome.samples)):
            yield handed_over(reading_of(measurement), "hint", outcome.samples)
            break
    if outcome.picture:
        body = textwrap.indent(f"{probe.code}\n{outcome.picture}\ndisplay(value)", "    ")
        strategy = Strategy(
            name=probe.name[:90],
            opening=f"for image in images:\n{body}",
            # The user's tool may be all that the reasoner needs. A depth map is not.
            show_inputs=not is_own,
            toolkits=("edit", probe.toolkit),
        )
        yield Candidate(strategy=strategy, rationale=f"Shows what {probe.toolkit} makes of the picture.")


def _handed_over(found: Sequence[Reading], samples: Sequence[Sample]) -> Iterator[Candidate]:
    """The best reading in two ways, and the next if it is nearly as good and the best is not perfect."""
    for best in found[:1]:
        yield handed_over(best, "card", samples)
        rivals = (other for other in found[1:2] if best.agreement - 0.1 <= other.agreement and best.agreement < 1)
        yield from (handed_over(other, "card", samples) for other in rivals)
        yield handed_over(best, "line", samples)


def _methods(brief: Brief) -> Iterator[Candidate]:
    """A reasoner that writes code can use a toolkit by itself, so each round from the second offers it one more."""
    if brief.setup.writes_code and brief.round > 1:
        catalogue = brief.setup.catalogue
        offered = {
            name for tried in brief.tried if not tried.strategy.opening for name in tried.strategy.toolkits or ()
        }
        for name in chain(brief.setup.own_toolkits, catalogue):
            # A toolkit with stock strategies is a whole method of many turns, which a user starts from by name.
            if name in catalogue and name not in offered and not catalogue[name].stock_strategies:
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
