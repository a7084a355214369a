"""What the keyless search hands to `recognise`, cheapest first, and the ways in which a reasoner can then help."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from textwrap import indent
from typing import NamedTuple

from strategy_search.executors.toolkits.learn import EDGE
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate

_ANSWER = "final_answer(guess)"
_SURE = "if guess.confidence >= 0.8:\n    final_answer(guess)\n"
_SAMPLE, _DEAR_SAMPLE = 300, 80
_LITTLE_LEFT, _NOTHING_LEFT = 0.12, 0.03
_MEASURES = {
    "dial": "measure_dial({})",
    "spots": "measure_spots({})",
    "streaks": "measure_streaks({})",
    "changes": "measure_spots(subtract({}, {}))",
}
_LOOKS = {
    "whole": "{}",
    "tiled": "tiles({}, {}, {}, 0.05)",
    "cut-out": "cut_out({})",
    "evened": "even_light({})",
    "mirrored": "[{0}, flip({0})]",
}
_WITH_THE_REASONER = {
    "hint": 'print(f"A classifier that is often right says: {guess.answer}")',
    "examples": 'for known in similar(image_1, 3):\n    print("An example of", known.answer)\n    display(known.image)',
    "two-likeliest": (
        "first, second = sorted(guess.scores, key=guess.scores.get, reverse=True)[:2]\n"
        "shown = {known.answer: known.image for known in reversed(similar(image_1, 16))}\n"
        "pair = [name for name in (first, second) if name in shown]\n"
        'examples = "".join(f"Picture {at} shows {name}. " for at, name in enumerate(pair, 1))\n'
        'prompt = f"{examples}The question is about the last picture. {question}"\n'
        "final_answer(ask(prompt, *map(shown.get, pair), image_1, choices=[first, second]))"
    ),
}


@dataclass(frozen=True)
class View:
    """One call of `recognise`."""

    measures: tuple[str, ...] = ()
    """Keys of `_MEASURES`."""
    look: str = ""
    """A key of `_LOOKS`. None of the pictures is encoded if it is empty."""
    encoders: tuple[str, ...] = ()
    edge: int = EDGE
    flaws: bool = False
    grid: tuple[int, int] = (1, 1)
    questions: tuple[str, ...] = ()
    """Each is learnt apart, and any other is left to the reasoner."""

    def candidate(self, pictures: int) -> Candidate:
        inputs = [f"image_{number}" for number in range(1, min(pictures, 4) + 1)]
        given = [_LOOKS[self.look].format(one, *self.grid) for one in inputs if self.look]
        given += [_MEASURES[name].format(*inputs) for name in self.measures]
        given += [f"encoders={list(self.encoders)!r}"] * bool(self.look)
        given += [f"edge={self.edge}"] * (self.edge != EDGE) + ["flaws=True"] * self.flaws
        given += ["name=question"] * bool(self.questions)
        parts = [*["flaws"] * self.flaws, *[self.look] * (self.look not in ("", "whole")), *self.measures]
        parts += [f"by-{'+'.join(self.encoders)}"] * bool(self.look) + [str(self.edge)] * (self.edge != EDGE)
        name, opening = "-".join(["recognise", *parts])[:75], f"guess = recognise({', '.join(given)})\n{_ANSWER}"
        if self.questions:
            name, opening = f"{name}-each", f"if question in {self.questions!r}:\n{indent(opening, '    ')}"
        strategy = Strategy(name=name, opening=opening, toolkits=("edit", "learn"))
        return Candidate(strategy=strategy, rationale="It learns from the labelled items.", parameters={"view": name})


class Traits(NamedTuple):
    """All that the ladder knows of a task."""

    encoders: tuple[str, ...]
    pictures: int
    size: tuple[int, int]
    """Of a typical picture."""
    has_amounts: bool
    has_counts: bool
    has_few_answers: bool
    questions: tuple[str, ...] = ()


class Rung(NamedTuple):
    view: Callable[[View], View]
    """Takes the best view so far."""
    worth_from: float = _LITTLE_LEFT
    """It is tried while this share of a constant answer's errors is left."""
    sample: int | None = _SAMPLE
    """So many items must show a gain before all are looked at."""
    sampled_by: tuple[str, ...] = ()
    """Encoders that stand in for the view's own on those items."""


def ladder(task: Traits) -> Iterator[Rung]:
    """The first encoder's work is needed for the test's probe in any case. The last is taken to be the quickest."""
    whole = View(look="whole", encoders=task.encoders)
    dial, quick = Rung(lambda _: View(("dial",)), sample=_DEAR_SAMPLE), replace(whole, encoders=task.encoders[-1:])
    if task.has_amounts:
        measured = [Rung(lambda _: View(("spots",)))] * task.has_counts + [dial]
        yield from measured if task.has_few_answers else reversed(measured)
    # Encoders seldom tell an amount, and nearly always help with a class.
    left, sample = (_LITTLE_LEFT, _DEAR_SAMPLE) if task.has_amounts else (_NOTHING_LEFT, None)
    yield Rung(lambda _: replace(whole, encoders=task.encoders[:1]), left, None)
    yield Rung(lambda _: whole, left, sample)
    if not task.has_few_answers:
        return
    yield Rung(lambda _: replace(quick, flaws=True), left, sample or _SAMPLE)
    yield Rung(lambda best: replace(whole, flaws=True) if best.look else best)
    marks = ("spots", "streaks", "changes")[: 2 + (task.pictures == 2)]
    yield Rung(lambda best: replace(best, measures=marks) if best.look or not task.has_amounts else best)
    if not task.has_amounts:
        yield dial
    # The rest are dear, and not worth their time where measurements have beaten the encoders.
    if max(task.size) > 1.5 * EDGE:
        closer = _closer(replace(quick, flaws=True), *task.size)
        yield Rung(lambda best: replace(closer, measures=best.measures) if best.look else best, sample=_DEAR_SAMPLE)
    for look in ("cut-out", "evened", "mirrored"):
        yield Rung(partial(_looking, look), sample=_DEAR_SAMPLE, sampled_by=quick.encoders)


def _closer(view: View, width: int, height: int) -> View:
    """About four times as many patches, which are about square."""
    parts = min(4, round(max(width, height) / min(width, height)))
    if parts == 1:
        return replace(view, edge=2 * EDGE)
    grid = (parts, 1) if height > width else (1, parts)
    return replace(view, look="tiled", grid=grid, edge=EDGE * 3 // 2 if parts == 2 else EDGE)


def _looking(look: str, best: View) -> View:
    return replace(best, look=look) if (best.look, best.edge) == ("whole", EDGE) else best


def with_the_reasoner(learner: Strategy, has_classes: bool) -> Iterator[Candidate]:
    """A view's candidate that answers only where it is sure, and otherwise shows the reasoner what it knows."""
    if not learner.opening.endswith(f"\n{_ANSWER}"):
        return
    for name, ending in _WITH_THE_REASONER.items():
        if has_classes or name != "two-likeliest":
            opening = learner.opening.removesuffix(_ANSWER) + _SURE + ending
            strategy = Strategy(
                name=f"{learner.name[:75]}+{name}", opening=opening, toolkits=learner.toolkits, max_turns=1
            )
            yield Candidate(
                strategy=strategy, parent=learner.name, rationale="The reasoner decides where code is unsure."
            )
