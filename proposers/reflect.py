"""The `reflect` proposer: a model reads the traces, diagnoses the failures and writes the next candidates."""

import asyncio
import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from strategy_search.executors.calls import Message, Reply
from strategy_search.executors.framing import pin
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.errors import BadInput, RunStopped, explain
from strategy_search.kernel.item import content_hash
from strategy_search.kernel.strategy import Example, Strategy, Turn
from strategy_search.proposers.brief import Brief, Candidate, Proposal, renamed_apart
from strategy_search.proposers.reflect_prompt import MAX_EXAMPLES, first_request, known_methods

MAX_ASKS = 3
_CURE = "resume with a --config that has another [proposer]"
_OBJECT_START = re.compile(r'\{\s*"(?:diagnosis|candidates)"')
_ANSWER_ENDING = re.compile(r"<answer>.*?</answer>|TERMINATE", re.DOTALL)


class _Written(BaseModel):
    """A candidate as the model writes it: these keys, beside a strategy's own."""

    model_config = ConfigDict(extra="allow")

    parent: str | None = None
    rationale: str | None = None
    extends: str | None = None
    keep_examples: bool = False
    example_traces: list[int] | None = Field(None, max_length=MAX_EXAMPLES)


async def propose(bench: Workbench, brief: Brief) -> Proposal:
    request = await asyncio.to_thread(first_request, brief)
    diagnosis = ""
    accepted: list[Candidate] = []
    for _ in range(MAX_ASKS):
        reply = (await bench.gateway.call(request, f"round {brief.round}")).reply
        if reply.finish == "refused" and not accepted:
            raise RunStopped(f"the proposer refused ({reply.text}): {_CURE}")
        said, written, problems = _read(reply)
        diagnosis = diagnosis or said
        for number, fields in enumerate(written, 1):
            if len(accepted) < brief.wanted:
                try:
                    accepted.append(_candidate(fields, brief, accepted))
                except ValidationError as error:
                    problems.append(f"Candidate {number} is not valid:\n{explain(error)}")
                except BadInput as error:
                    problems.append(f"Candidate {number}: {error}.")
        if len(accepted) == brief.wanted:
            break
        kept = json.dumps([candidate.strategy.name for candidate in accepted])
        again = f"Kept so far: {kept}. Write {brief.wanted - len(accepted)} more, in the same JSON form."
        exchange = (
            Message(role="assistant", parts=(reply.text or "(no reply)",)),
            Message(role="user", parts=("\n".join([*problems, again]),)),
        )
        request = request.model_copy(update={"messages": request.messages + exchange})
    if not accepted and len(brief.tried) <= 1:
        cause = " ".join(" ".join(problems[:1]).split()) or "The list was empty."
        raise RunStopped(f"the proposer wrote no usable candidate in {MAX_ASKS} tries ({cause}): {_CURE}")
    return Proposal(diagnosis=diagnosis, candidates=tuple(accepted))


def _read(reply: Reply) -> tuple[str, list[Any], list[str]]:
    """The diagnosis, the candidates that were written out in full, and what was wrong with the reply."""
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
    if not isinstance(fields, dict) or not isinstance(fields.get("candidates"), list):
        return "", [], problems or ['Your reply needs a "candidates" list.']
    diagnosis = fields.get("diagnosis")
    return diagnosis if isinstance(diagnosis, str) else "", fields["candidates"], problems


def _before_the_break(text: str) -> dict[str, Any] | None:
    try:
        fields = from_json(text, allow_partial=True)
        # The last candidate may look whole and still lack fields.
        return {**fields, "candidates": fields["candidates"][:-1]}
    except (ValueError, TypeError, KeyError):
        return None


def _candidate(fields: Any, brief: Brief, accepted: list[Candidate]) -> Candidate:
    written = _Written.model_validate(fields)
    methods = known_methods(brief)
    if written.extends and written.extends not in methods:
        raise BadInput(f"`extends` must name a known method, not {written.extends!r}")
    inherited = methods[written.extends].model_dump(exclude_unset=True) if written.extends else {}
    own = {key: value for key, value in (written.model_extra or {}).items() if key not in ("framing", "provenance")}
    strategy = Strategy.model_validate(inherited | own)

    earlier = {candidate.strategy.name: candidate.strategy for candidate in (*brief.tried, *accepted)}
    parent = earlier.get(written.parent or "")
    kept = parent.examples if parent and written.keep_examples else ()
    promoted = (_example(brief, number) for number in written.example_traces or ())
    strategy = pin(strategy.model_copy(update={"examples": (*kept, *strategy.examples, *promoted)}), brief.setup)
    if twin := next((name for name, other in earlier.items() if other.identity == strategy.identity), None):
        raise BadInput(f"it is the same as {twin!r}")
    return Candidate(
        strategy=renamed_apart(strategy, earlier),
        parent=parent.name if parent else None,
        rationale=written.rationale or "",
    )


def _example(brief: Brief, number: int) -> Example:
    if not 1 <= number <= len(brief.traces) or not brief.traces[number - 1].success:
        raise BadInput(f"trace {number} is not a successful trace, so it cannot be an example")
    trace, edge = brief.traces[number - 1], brief.setup.image_edge
    turns = [
        Turn(
            thought=_ANSWER_ENDING.sub("", step.thought).strip(),
            code=step.code,
            observation=step.observation,
            images=tuple(picture.for_provider(edge) for picture in step.images),
        )
        for step in trace.episode.steps
    ]
    images = tuple(picture.for_provider(edge) for picture in trace.item.images)
    source = content_hash(trace.item.prompt, [picture.digest for picture in trace.item.images])
    return Example(
        question=trace.item.prompt, images=images, turns=tuple(turns), answer=trace.episode.answer or "", source=source
    )
