"""A candidate as a model or a person writes it: a strategy's fields, and a few that say where it comes from."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from strategy_search.kernel.errors import BadInput, explain
from strategy_search.kernel.item import content_hash
from strategy_search.kernel.strategy import Example, Strategy, Turn, load_strategy, strategy_fields, strategy_from
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief

MAX_EXAMPLES = 2
_ANSWER_ENDING = re.compile(r"<answer>.*?</answer>|TERMINATE", re.DOTALL)


class Written(NamedTuple):
    fields: object
    source: str
    """Names it in an objection."""
    folder: Path | None = None
    """Holds the pictures of its worked examples."""

    @classmethod
    def of(cls, given: object) -> Self:
        """From a strategy, a mapping of its fields, a stock name or a path."""
        if isinstance(given, str | Path):
            fields, path = strategy_fields(given)
            return cls(fields, str(given), path.parent)
        if isinstance(given, Strategy):
            return cls(dict(given), repr(given.name))
        return cls(given, repr(given.get("name", "a candidate")) if isinstance(given, Mapping) else f"{given!r:.40}")


class _Lineage(BaseModel):
    model_config = ConfigDict(extra="allow")

    parent: str | None = None
    rationale: str | None = None
    extends: str | None = None
    keep_examples: bool = False
    example_traces: list[int] | None = Field(None, max_length=MAX_EXAMPLES)


def known_methods(brief: Brief) -> dict[str, Strategy]:
    """The stock strategies that this reasoner can follow. A benchmark's written one would give its search away."""
    kits = brief.setup.catalogue.values() if brief.setup.writes_code else ()
    return {name: load_strategy(name) for kit in kits for name in kit.stock_strategies}


def read_candidate(written: Written, brief: Brief, siblings: tuple[Candidate, ...] = ()) -> Candidate:
    """Raises `BadInput`. `siblings` are this round's, which it may build on too."""
    try:
        lineage = _Lineage.model_validate(written.fields)
    except ValidationError as error:
        raise BadInput(f"it is not valid:\n{explain(error)}") from error
    earlier = {candidate.name: candidate.strategy for candidate in (*brief.tried, *siblings)}
    bases = known_methods(brief) | earlier
    if lineage.extends and lineage.extends not in bases:
        raise BadInput(f"`extends` must name a tried strategy or a known method, not {lineage.extends!r}")
    inherited: dict[str, Any] = dict(bases[lineage.extends]) if lineage.extends else {}
    fields = inherited | (lineage.model_extra or {}) | {"framing": None}
    strategy = strategy_from(fields, written.folder, "it is not valid")

    parent = next((name for name in (lineage.parent, lineage.extends) if name in earlier), None)
    kept = earlier[parent].examples if parent and lineage.keep_examples else ()
    promoted = (_example(brief, number) for number in lineage.example_traces or ())
    examples = tuple(dict.fromkeys([*kept, *strategy.examples, *promoted]))
    return Candidate(
        strategy=strategy.model_copy(update={"examples": examples}), parent=parent, rationale=lineage.rationale or ""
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
