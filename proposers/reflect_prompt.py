"""The request that the `reflect` proposer makes."""

import json
from collections.abc import Iterator
from pathlib import Path

from strategy_search.executors import prices
from strategy_search.executors.calls import Message, Part, Request
from strategy_search.executors.framing import render
from strategy_search.executors.toolkits.catalogue import DEFAULT_TOOLKITS, TOOLKITS
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy, load_strategy
from strategy_search.proposers.brief import Brief, Trace, Tried

MAX_EXAMPLES = 2
_PICTURE_EDGE = 768
_MAX_INPUT_PICTURES = 10
_MAX_STEPS = 6
_MAX_STEP_PICTURES = 2
_MAX_CHARACTERS = 2000


def known_methods(brief: Brief) -> dict[str, Strategy]:
    """The stock strategies of the toolkits at hand. A benchmark's written strategy would give its search away."""
    return {name: load_strategy(name) for kit in brief.setup.toolkits for name in TOOLKITS[kit].stock_strategies}


def first_request(brief: Brief) -> Request:
    setup = brief.setup
    system = render(
        Path(__file__).with_name("reflect.jinja"),
        setup=setup,
        has_cost=not all(prices.is_free(model) for model in (setup.reasoner, setup.generator) if model),
        toolkits={name: TOOLKITS[name] for name in setup.toolkits},
        default_toolkits=[name for name in DEFAULT_TOOLKITS if name in setup.toolkits],
        stock=[_as_json(strategy) for strategy in known_methods(brief).values()],
        max_examples=MAX_EXAMPLES,
    )
    direction = "higher" if brief.higher_is_better else "lower"
    parts: list[Part] = [f"# Traces\n\nThe metric is {brief.metric}, and {direction} is better. {setup.answer_kind}"]
    for number, trace in enumerate(brief.traces, 1):
        parts += _trace(number, trace)
    parts += [
        "# Tried so far\n\nBest first. Merit runs from 0 to 1, higher being better.\n\n"
        + "\n\n".join(map(_tried, brief.tried)),
        f"This is round {brief.round} of {brief.rounds}. Diagnose, then write {brief.wanted} new candidates.",
    ]
    scaled = (part.for_provider(_PICTURE_EDGE) if isinstance(part, Picture) else part for part in parts)
    message = Message(role="user", parts=tuple(scaled))
    return Request(role="proposer", model=brief.model, system=system, messages=(message,), sample=brief.seed)


def _trace(number: int, trace: Trace) -> Iterator[Part]:
    item, episode = trace.item, trace.episode
    yield (
        f"## Trace {number}: {'SUCCESS' if trace.success else 'FAILURE'} of {json.dumps(trace.strategy)}\n"
        f"Question: {_clipped(item.prompt)}\nInput pictures: {len(item.images)}"
    )
    yield from item.images[:_MAX_INPUT_PICTURES]
    for position, step in enumerate(episode.steps, 1):
        if _MAX_STEPS // 2 < position <= len(episode.steps) - _MAX_STEPS // 2:
            continue
        told = {"Thought": step.thought, "Code": step.code, "Output": step.observation}
        lines = [f"{label}: {_clipped(text)}" for label, text in told.items() if text]
        yield "\n".join([f"Step {position}{' (the opening)' if step.opening else ''}", *lines])
        yield from step.images[-_MAX_STEP_PICTURES:]
    answer = episode.problem or ("no answer could be read" if episode.answer is None else _clipped(episode.answer))
    yield f"Result: {answer}\nRight answer: {_clipped(item.answer)}\nScore: {episode.score:.3g}"


def _tried(tried: Tried) -> str:
    result = f"merit {tried.merit:.2f} (95% interval {tried.low:.2f} to {tried.high:.2f}, {tried.episodes} episodes)"
    if tried.dropped:
        result = "dropped, because its opening crashed"
    elif not tried.episodes:
        result = "not scored yet"
    return f"{_as_json(tried.strategy)}\n{result}, ${tried.cost_usd:.3f} a problem"


def _as_json(strategy: Strategy) -> str:
    fields = strategy.model_dump(exclude={"format", "examples", "framing", "provenance"}, exclude_defaults=True)
    examples = {"worked_examples": len(strategy.examples)} if strategy.examples else {}
    return json.dumps(fields | examples, ensure_ascii=False)


def _clipped(text: str) -> str:
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"
