"""The `optuna` proposer. It needs no capable model: it searches openings made of `edit` steps.

Ideas come in turn from the leader's recipe, from what suits the failed items' pictures, and from TPE alone; TPE also
fills in whatever an idea leaves open. Each is first tried on those pictures, which costs no episode.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat, zip_longest
from typing import NamedTuple

import numpy as np
import optuna
from optuna.trial import TrialState
from PIL import Image, ImageChops

from strategy_search.executors.framing import pin
from strategy_search.executors.workbench import Workbench
from strategy_search.proposers.brief import Brief, Candidate, Proposal, Tried, renamed_apart
from strategy_search.proposers.cues import cues
from strategy_search.proposers.recipe import MAX_STEPS, SPACE, STEPS, Recipe

_MAX_PICTURES = 4
_PICTURE_EDGE = 768
_IDEAS_A_CANDIDATE = 40
_NOTICEABLE_LEVELS = 24
_NOTICEABLE_SHARE = 5e-4

Preview = Sequence[Image.Image | None]
"""What a recipe makes of each sample picture; None where it fails."""


class _Idea(NamedTuple):
    recipe: Recipe | None
    """None leaves everything to TPE."""
    reason: str
    parent: str | None = None


async def propose(bench: Workbench, brief: Brief) -> Proposal:
    return await asyncio.to_thread(_propose, brief)


def _propose(brief: Brief) -> Proposal:
    failures = [trace for trace in brief.traces if not trace.success] or brief.traces
    inputs = list(dict.fromkeys(picture for trace in failures for picture in trace.item.images))[:_MAX_PICTURES]
    pictures = [picture.for_provider(_PICTURE_EDGE).open() for picture in inputs]
    if not pictures:
        return Proposal(diagnosis="The items have no pictures to edit.", candidates=())

    recipes = {
        tried.strategy.name: Recipe.from_parameters(tried.parameters) for tried in brief.tried if tried.parameters
    }
    seen = [(recipe.show_inputs, _preview(recipe, pictures)) for recipe in recipes.values()]
    seen += [(False, pictures), (True, pictures)]
    study = _study(brief)
    taken = {tried.strategy.name: tried.strategy.identity for tried in brief.tried}

    def candidate(idea: _Idea) -> Candidate | None:
        if idea.recipe:
            study.enqueue_trial(idea.recipe.parameters)
        trial = study.ask()
        recipe = Recipe.from_trial(trial)
        strategy = pin(recipe.strategy(), brief.setup)
        preview = _preview(recipe, pictures) if len(set(recipe.steps)) == len(recipe.steps) else [None]
        repeats = any(shows == recipe.show_inputs and _alike(preview, other) for shows, other in seen)
        if 2 * preview.count(None) >= len(preview) or repeats or strategy.identity in taken.values():
            study.tell(trial, state=TrialState.FAIL)
            return None
        seen.append((recipe.show_inputs, preview))
        strategy = renamed_apart(strategy, taken)
        taken[strategy.name] = strategy.identity
        return Candidate(strategy=strategy, parent=idea.parent, rationale=idea.reason, parameters=recipe.parameters)

    def survivors(ideas: Iterator[_Idea]) -> Iterator[Candidate]:
        return filter(None, map(candidate, islice(ideas, _IDEAS_A_CANDIDATE * brief.wanted)))

    found = cues(pictures)
    leader = brief.tried[0].strategy.name
    suited = survivors(_Idea(cue.recipe, f"In the failed items, {cue.reason}.") for cue in found)
    free = survivors(repeat(_Idea(None, "Drawn by TPE from the scores so far.")))
    if leader in recipes:
        longer = survivors(_extensions(leader, recipes, pictures))
        tuned = survivors(_variations(leader, recipes[leader]))
        turns = [longer, suited, tuned, longer, free if brief.round % 2 else suited]
    else:
        turns = [suited]
    chosen = (next(turns[number % len(turns)], None) or next(free, None) for number in range(brief.wanted))
    reasons = dict.fromkeys(cue.reason for cue in found[:3])
    return Proposal(diagnosis=f"In the failed items, {'; '.join(reasons)}.", candidates=tuple(filter(None, chosen)))


def _study(brief: Brief) -> optuna.Study:
    """Rebuilt each round, since the database is the only record and every standing may have moved."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=(brief.seed * 1000 + brief.round) % 2**32, n_startup_trials=4)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_trial(tried) for tried in brief.tried if tried.parameters and tried.episodes)
    return study


def _trial(tried: Tried) -> optuna.trial.FrozenTrial:
    parameters = dict(tried.parameters or {})
    distributions = {name: SPACE[name] for name in parameters}
    return optuna.trial.create_trial(params=parameters, distributions=distributions, value=tried.merit)


def _extensions(name: str, recipes: dict[str, Recipe], pictures: Sequence[Image.Image]) -> Iterator[_Idea]:
    """The leader with one step more: one that suits its own pictures, or the one that did best elsewhere."""
    leader = recipes[name]
    if len(leader.steps) == MAX_STEPS:
        return
    after = cues([picture for picture in _preview(leader, pictures) if picture])
    suited = [(cue.recipe, f"After the leader's steps, {cue.reason}.") for cue in after]
    proven = [
        (recipe, f"Joins the leader with {other}.") for other, recipe in recipes.items() if len(recipe.steps) == 1
    ]
    for pair in zip_longest(suited, proven):
        for step, reason in filter(None, pair):
            if step.steps[0] not in leader.steps:
                yield _Idea(leader.then(step), reason, name)


def _variations(name: str, leader: Recipe) -> Iterator[_Idea]:
    """The leader with one parameter drawn again, or with one step fewer."""
    for _ in range(MAX_STEPS):
        for step in leader.steps:
            for parameter in reversed(STEPS[step]):
                settings = {key: value for key, value in leader.settings.items() if key != f"{step}.{parameter}"}
                yield _Idea(
                    replace(leader, settings=settings), f"The leader with another {parameter} for {step}.", name
                )
            if others := tuple(other for other in leader.steps if other != step):
                yield _Idea(replace(leader, steps=others), f"The leader without {step}.", name)
    yield _Idea(replace(leader, show_inputs=not leader.show_inputs), "The leader with show_inputs switched.", name)


def _preview(recipe: Recipe, pictures: Sequence[Image.Image]) -> Preview:
    def attempt(picture: Image.Image) -> Image.Image | None:
        try:
            result = recipe.apply(picture)
        except ValueError:
            return None
        # A patch of one colour may be just what is asked about; one of a single grey is blank.
        return result if np.ptp(np.asarray(result)) else None

    return [attempt(picture) for picture in pictures]


def _alike(first: Preview, second: Preview) -> bool:
    def same(one: Image.Image | None, other: Image.Image | None) -> bool:
        if one is None or other is None or one.size != other.size:
            return one is other
        changed = sum(ImageChops.difference(one, other).convert("L").histogram()[_NOTICEABLE_LEVELS:])
        return changed <= _NOTICEABLE_SHARE * one.width * one.height

    return all(map(same, first, second))
