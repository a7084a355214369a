"""The `reflect` proposer: a model reads the brief, tries openings, and writes the next candidates.

Each call of `propose` is one reply. The driver runs what it asks for, and calls again with what came of it.
"""

import asyncio
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from strategy_search.executors.calls import Message, Part, Reply, Request
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.errors import BadInput, RunStopped, explain
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief, Exchange, Experiment, Proposal
from strategy_search.proposers.brief_text import as_sent, evidence, fenced, instructions, shown_by
from strategy_search.proposers.written import Written, read_candidate

_MOST_AT_ONCE = 3
"""Experiments in a reply, and traces in an experiment."""
_OBJECT_START = re.compile(r'\{\s*"(?:diagnosis|candidates|experiments)"')


class _WrittenExperiment(BaseModel):
    opening: str = Field(min_length=1)
    toolkits: tuple[str, ...] | None = None
    traces: list[int] = [1, 2]


async def propose(bench: Workbench, brief: Brief) -> Proposal:
    request = await asyncio.to_thread(_request, brief)
    reply = (await bench.gateway.call(request, f"round {brief.round}")).reply
    kept = brief.exchanges[-1].kept if brief.exchanges else ()
    if reply.finish == "refused" and not kept:
        raise RunStopped(f"the proposer refused: {reply.text}", "proposer")
    fields, problems = _read(reply)
    candidates: list[Candidate] = []
    for number, written in enumerate(fields["candidates"], 1):
        try:
            candidates.append(read_candidate(Written(written, ""), brief, (*kept, *candidates)))
        except BadInput as error:
            problems.append(f"Candidate {number}: {error}")
    experiments = []
    if fields["experiments"] and not _experiments_left(brief.exchanges, brief):
        problems.append("No experiments are left in this round.")
    else:
        for number, written in enumerate(fields["experiments"][:_MOST_AT_ONCE], 1):
            try:
                experiments.append(_experiment(written, brief))
            except ValidationError as error:
                problems.append(f"Experiment {number} is not valid:\n{explain(error)}")
    return Proposal(
        said=reply.text or "(no reply)",
        diagnosis=fields["diagnosis"],
        candidates=tuple(candidates),
        experiments=tuple(experiments),
        problems=tuple(problems),
    )


def _request(brief: Brief) -> Request:
    task = f"This is round {brief.round} of {brief.rounds}. Diagnose, then write {brief.wanted} new candidates."
    messages = [Message(role="user", parts=tuple(map(as_sent, [*evidence(brief), task])))]
    for number, exchange in enumerate(brief.exchanges, 1):
        answer = _answer(exchange, brief, _experiments_left(brief.exchanges[:number], brief))
        messages += [
            Message(role="assistant", parts=(exchange.said,)),
            Message(role="user", parts=tuple(map(as_sent, answer))),
        ]
    system = instructions("reflect.md.jinja", brief)
    return Request(role="proposer", model=brief.model, system=system, messages=tuple(messages), sample=brief.seed)


def _answer(exchange: Exchange, brief: Brief, experiments_left: int) -> Iterator[Part]:
    traces = {trace.item.id: number for number, trace in enumerate(brief.traces, 1)}
    for number, result in enumerate(exchange.results, 1):
        if result.problem:
            yield f"Experiment {number} could not run: {result.problem}"
        for preview in result.previews:
            yield f"Experiment {number}, on trace {traces[preview.item]}:"
            yield from shown_by(preview, pictures=2)
        if result.learning:
            yield f"Experiment {number}, overall:\n{fenced(result.learning)}"
    kept, lacking = json.dumps([candidate.name for candidate in exchange.kept]), brief.wanted - len(exchange.kept)
    again = f"Kept so far: {kept}. Write {lacking} more" if exchange.kept else f"Write {lacking}"
    again += " candidates."
    again += f" Or experiment first. Turns left for that: {experiments_left}." if experiments_left else ""
    yield "\n".join([*exchange.objections, again])


def _experiments_left(exchanges: tuple[Exchange, ...], brief: Brief) -> int:
    return brief.experiments - sum(bool(exchange.results) for exchange in exchanges)


def _experiment(fields: Any, brief: Brief) -> Experiment:
    written = _WrittenExperiment.model_validate(fields)
    numbers = [number for number in dict.fromkeys(written.traces) if 1 <= number <= len(brief.traces)]
    traces = [brief.traces[number - 1] for number in numbers] or brief.traces
    strategy = Strategy(name="experiment", opening=written.opening, toolkits=written.toolkits)
    return Experiment(strategy=strategy, items=tuple(trace.item.id for trace in traces[:_MOST_AT_ONCE]))


def _read(reply: Reply) -> tuple[dict[str, Any], list[str]]:
    """The diagnosis, the candidates and experiments that were written out in full, and what was wrong."""
    start = _OBJECT_START.search(reply.text)
    text = reply.text[start.start() if start else max(reply.text.find("{"), 0) :]
    problems = []
    try:
        # Not strict, because models leave real line breaks inside their code strings.
        fields, _ = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError) as error:
        cut_off = reply.finish == "cut_off"
        problems.append("Your reply was cut off: write less." if cut_off else f"Your reply is not valid JSON: {error}.")
        fields = _before_the_break(text)
    kinds = {"diagnosis": str, "candidates": list, "experiments": list}
    fields = fields if isinstance(fields, dict) else {}
    read = {name: fields[name] if isinstance(fields.get(name), kind) else kind() for name, kind in kinds.items()}
    if not (problems or read["experiments"] or isinstance(fields.get("candidates"), list)):
        problems.append('Your reply needs a "candidates" list.')
    return read, problems


def _before_the_break(text: str) -> dict[str, Any] | None:
    try:
        fields = from_json(text, allow_partial=True)
        # The last candidate may look whole and still lack fields.
        return {"diagnosis": fields.get("diagnosis"), "candidates": fields["candidates"][:-1]}
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
