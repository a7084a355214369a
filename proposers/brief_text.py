"""A brief as words and pictures. `reflect` is sent them, and an external proposer gets the same as files."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from pathlib import Path

from strategy_search.executors import prices
from strategy_search.executors.calls import Part
from strategy_search.executors.framing import render
from strategy_search.executors.sandbox.installation import libraries
from strategy_search.executors.toolkits.catalogue import DEFAULT_TOOLKITS, PROGRAM_TOOLKIT
from strategy_search.kernel.episode import Asked, Episode, Guessed
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.proposers.brief import Brief, Counts, Preview, Trace, Tried
from strategy_search.proposers.traces import spelt_out
from strategy_search.proposers.written import MAX_EXAMPLES, known_methods

_PICTURE_EDGE = 768
_PREVIEW_EDGE = 384
_MAX_INPUT_PICTURES = 10
_MAX_STEPS = 6
_MAX_STEP_PICTURES = 2
_MAX_CHARACTERS = 2000
_MAX_ANSWERS = 12
_MAX_PREVIEWS = 15
_MAX_ASKED = 12
_WRITTEN_FIELDS = {"name", "guidance", "opening", "show_inputs", "toolkits", "image_samples", "max_turns", "memory"}
_STEP_BY_STEP = ("imagine", "draw")
"""Toolkits for a reasoner that takes turns. Only a 3D scene gives an opening a use for one."""


def instructions(template: str, brief: Brief) -> str:
    """How strategies run and how to write them, without what this run cannot use. The same in every round."""
    setup = brief.setup
    has_scenes = any(trace.item.scene for trace in brief.traces)
    unusable = () if setup.writes_code else ("draw",) if has_scenes else _STEP_BY_STEP
    toolkits = {name: kit for name, kit in setup.catalogue.items() if name not in unusable}
    return render(
        Path(__file__).with_name(template),
        brief=brief,
        setup=setup,
        has_cost=not all(prices.is_free(model) for model in (setup.reasoner, setup.generator) if model),
        toolkits=toolkits,
        program=PROGRAM_TOOLKIT,
        default_toolkits=[name for name in DEFAULT_TOOLKITS if name in toolkits],
        libraries=libraries(),
        stock=[_as_json(strategy) for strategy in known_methods(brief).values()],
        max_examples=MAX_EXAMPLES,
    )


def evidence(brief: Brief) -> list[Part]:
    parts: list[Part] = [render(Path(__file__).with_name("task.md.jinja"), brief=brief, spread=_spread, fenced=fenced)]
    parts.append("# Traces")
    for number, trace in enumerate(brief.traces, 1):
        parts += _trace(number, trace)
    parts.append(
        "# Tried so far\n\nBest first. Each ran on different items, and the order allows for how hard those were."
    )
    openings: dict[str, str] = {}
    for rank, tried in enumerate(brief.tried):
        parts += _tried(tried, brief, openings, with_pictures=rank < _MAX_PREVIEWS)
    return parts


def brief_files(brief: Brief) -> dict[str, bytes]:
    """brief.md and its pictures, by path. The pictures are at full size, as an opening gets them."""
    files: dict[str, bytes] = {}
    paths: dict[Picture, str] = {}
    paragraphs = [f"Round {brief.round} of {brief.rounds} of run {brief.run} wants up to {brief.wanted} candidates."]
    for part in evidence(brief):
        if isinstance(part, Picture):
            shown = viewable(part)
            path = paths.setdefault(part, f"images/round{brief.round}-{len(paths) + 1:02}.{shown.format}")
            files[path] = shown.data
            part = f"![]({path})"
        paragraphs.append(part)
    return {"brief.md": "\n\n".join([*paragraphs, instructions("external.md.jinja", brief), ""]).encode(), **files}


def viewable(picture: Picture) -> Picture:
    return picture.for_provider(max(picture.width, picture.height))


def as_sent(part: Part) -> Part:
    return part.for_provider(_PICTURE_EDGE).padded() if isinstance(part, Picture) else part


def shown_by(preview: Preview, pictures: int, edge: int = _PICTURE_EDGE) -> Iterator[Part]:
    if preview.text.strip():
        yield f"It {'raised' if preview.raised else 'printed'}:\n{fenced(preview.text)}"
    if preview.asked:
        yield fenced("\n".join(dialogue(preview.asked)))
    yield from (picture.for_provider(edge) for picture in preview.images[-pictures:])
    if preview.answer is not None:
        score = "" if preview.score is None else f", which scores {preview.score:.3g}"
        yield f"It answered {_quoted(preview.answer)}{_sure(preview.confidence)}{score}."
    elif not preview.raised:
        yield "It gave no answer, so the reasoner would go on from here."


def dialogue(asked: Sequence[Asked]) -> Iterator[str]:
    """An opening's questions to the reasoner, with the answers to one question on one line."""
    for prompt, run in islice(groupby(asked, key=lambda one: one.prompt), _MAX_ASKED):
        yield f"Asked {_quoted(prompt[:200])}: {', '.join(_quoted(one.answer[:200]) for one in run)}"


def fenced(text: str) -> str:
    """Users' and models' text, clipped, in a block that it cannot break out of."""
    half = _MAX_CHARACTERS // 2
    text = text.strip() if len(text) <= _MAX_CHARACTERS else f"{text[:half]} [...] {text[-half:]}"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def _trace(number: int, trace: Trace) -> Iterator[Part]:
    item, episode = trace.item, trace.episode
    sizes = ", ".join(f"{picture.width}x{picture.height}" for picture in item.images) or "none"
    yield (
        f"## Trace {number}: {'SUCCESS' if trace.success else 'FAILURE'} of {_quoted(trace.strategy)}\n"
        f"Item: {_quoted(item.id)}\nQuestion:\n{fenced(item.prompt)}\nInput pictures: {sizes}"
    )
    yield from item.images[:_MAX_INPUT_PICTURES]
    for position, step in enumerate(episode.steps, 1):
        if _MAX_STEPS // 2 < position <= len(episode.steps) - _MAX_STEPS // 2:
            continue
        # An opening's code stands once, with its strategy.
        told = {"Reply": step.thought, "Code": "" if step.opening else step.code, "Output": step.observation}
        told |= {"Questions": "\n".join(dialogue(step.asked)), "Guesses": "\n".join(map(_guess, step.guesses))}
        lines = [f"{label}:\n{fenced(text)}" for label, text in told.items() if text]
        if lines or step.images:
            yield "\n".join([f"Step {position}{' (the opening)' if step.opening else ''}", *lines])
        yield from step.images[-_MAX_STEP_PICTURES:]
    feedback = f"\nThe metric's feedback: {_quoted(episode.feedback)}" if episode.feedback else ""
    score = "" if episode.score is None else f"\nScore: {episode.score:.3g}"
    yield f"Result: {_answer(item, episode)}\nRight answer: {_quoted(spelt_out(item, item.answer))}{score}{feedback}"
    for name, other in trace.others.items():
        if other.score == episode.score:
            yield f"The reasoner {name} scored the same here."
        else:
            words = f" Its last reply:\n{fenced(other.steps[-1].thought)}" if other.steps else ""
            result = f"{_answer(item, other)}, score {other.score:.3g}"
            yield f"The reasoners DISAGREE here. Result on {name}: {result}.{words}"


def _answer(item: Item, episode: Episode) -> str:
    if episode.problem or episode.answer is None:
        return episode.problem or ("the opening gave no answer" if episode.score is None else "no answer could be read")
    by_code = " from code" if episode.answered_by == "code" else ""
    return f"{_quoted(spelt_out(item, episode.answer))}{by_code}{_sure(episode.confidence)}"


def _sure(confidence: float | None) -> str:
    return "" if confidence is None else f" with confidence {confidence:.2f}"


def _guess(guess: Guessed) -> str:
    scores = ", ".join(f"{_quoted(answer[:60])} {score:.2f}" for answer, score in guess.scores.items())
    return f"{guess.name} {scores or _quoted(guess.answer)}".strip()


def _tried(tried: Tried, brief: Brief, openings: dict[str, str], with_pictures: bool) -> Iterator[Part]:
    strategy = tried.strategy
    first = openings.setdefault(strategy.opening, tried.name)
    if repeats := strategy.opening and first != tried.name:
        strategy = strategy.model_copy(update={"opening": f"(the same as that of {first})"})
    lines = [f"## {_quoted(tried.name)}, from round {tried.round}", _as_json(strategy), _outcome(tried, brief)]
    for name, other in tried.others.items():
        apart = f"{other.better} better than the first reasoner and {other.worse} worse"
        paired = f" Of the {other.shared} items that both ran, it did {apart}." if other.shared else ""
        lines.append(f"On {name}: {_score(other.counts, brief)}.{paired}")
    if tried.barred == "harm":
        lines.append("It harms one of the reasoners, so it cannot win.")
    if tried.rationale:
        lines.append(f"Its rationale was: {_quoted(tried.rationale)}")
    if tried.given:
        lines.append(f"On train items it answered: {_spread(tried.given)}.")
    yield "\n".join(lines)
    if tried.preview and with_pictures and not repeats:
        yield "Its opening, on a train item:"
        yield from shown_by(tried.preview, pictures=1, edge=_PREVIEW_EDGE)


def _outcome(tried: Tried, brief: Brief) -> str:
    if not (counts := tried.counts):
        return "Not raced yet."
    facts = [_score(counts, brief)]
    facts += [f"{counts.by_code} answered by code alone"] if counts.by_code else []
    facts += [f"its opening raised on {counts.crashed}"] if counts.crashed else []
    facts += [f"${tried.cost_usd:.3f} an item"] if tried.cost_usd else []
    return ", ".join(facts) + (". It was dropped for that." if tried.dropped else ".")


def _score(counts: Counts, brief: Brief) -> str:
    unparsed = f", {counts.unparsed} with no readable answer" if counts.unparsed else ""
    if brief.is_share:
        return f"{round(counts.mean_score * counts.episodes, 1):g} of {counts.episodes} right{unparsed}"
    return f"Mean score {counts.mean_score:.3g} on {counts.episodes} items{unparsed}"


def _spread(answers: Mapping[str, int]) -> str:
    commonest = Counter(dict(sorted(answers.items()))).most_common(_MAX_ANSWERS)
    others = f", and {len(answers) - len(commonest)} other answers" if len(answers) > len(commonest) else ""
    return ", ".join(f"{_quoted(answer[:60])} ({count})" for answer, count in commonest) + others


def _as_json(strategy: Strategy) -> str:
    fields = strategy.model_dump(include=_WRITTEN_FIELDS, exclude_defaults=True)
    examples = {"worked_examples": len(strategy.examples)} if strategy.examples else {}
    return json.dumps(fields | examples, ensure_ascii=False)


def _quoted(text: str) -> str:
    return json.dumps(text[:_MAX_CHARACTERS], ensure_ascii=False)
