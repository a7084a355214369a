"""The free ideas that learn: each view is fitted in folds, and a dearer one is kept only for a clear gain."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from strategy_search.executors.framing import pin
from strategy_search.executors.learning.recognising import FEW_ANSWERS, are_counts
from strategy_search.kernel.item import Item
from strategy_search.kernel.learning import Learning
from strategy_search.kernel.learnt import HeldOutGuess
from strategy_search.proposers.ideas import Found, FreeIdea
from strategy_search.proposers.screening.samples import few_questions
from strategy_search.proposers.views import Rung, Traits, View, ladder
from strategy_search.running.fitting import label_of
from strategy_search.running.probe import kind_of_answers
from strategy_search.running.run import Run

_LUCK = 1.0
"""A gain counts from so many standard errors, since one of many views would otherwise win by luck."""
_SIZED_ITEMS = 5
_ENOUGH_ACCEPTED = 0.8

Guesses = Sequence[HeldOutGuess]


async def by_learning(run: Run, items: Sequence[Item], so_far: float) -> Found:
    config, setup = run.spec.config, run.spec.setup
    if not (config.search.learn and "learn" in setup.toolkits and (kind := kind_of_answers(items, run.metric))):
        return Found()
    traits, best = _traits(run, items, kind), View()
    guesses: Guesses = ()

    async def tried(view: View, most: int | None = None) -> Guesses:
        fit = await run.scorer.fitter.fit(pin(view.candidate(traits.pictures).strategy, setup), most=most)
        return fit.guesses

    for rung in ladder(traits):
        view = replace(rung.view(best), questions=best.questions)
        is_enough = _is_enough(guesses, so_far, rung, config.search.accuracy)
        if is_enough or view == best or (view.look and not view.encoders):
            continue
        rivals = (replace(one, encoders=rung.sampled_by or one.encoders) for one in (view, best))
        if guesses and _gain(*[await tried(one, rung.sample) for one in rivals]) <= _LUCK / 2:
            continue
        if (new := await tried(view)) and (not guesses or _gain(new, guesses) > _LUCK):
            best, guesses = view, new
        # A few questions may ask for different things, or be one in other words. The pictures are encoded by now.
        if best == view and not best.questions and traits.questions:
            view = replace(best, questions=traits.questions)
            if _gain(new := await tried(view), guesses) > _LUCK:
                best, guesses = view, new
    if not guesses:
        return Found()
    right, candidate = {one.item for one in guesses if one.is_right}, best.candidate(traits.pictures)
    missed = tuple(item.id for item in items if item.id not in right)
    idea = FreeIdea(candidate=candidate, score=1 - len(missed) / len(items), items=len(items), missed=missed)
    return Found(ideas=(idea,), notes=(f"{candidate.name}: {Learning.of(guesses).in_words}",))


def _traits(run: Run, items: Sequence[Item], kind: str) -> Traits:
    answers = list({label_of(item, run.metric)[0] for item in items})
    sizes = [(one.width, one.height) for item in items[:_SIZED_ITEMS] for one in run.journal.item(item.id).images[:1]]
    has_amounts = kind == "numbers" and len(answers) > 2
    return Traits(
        encoders=tuple(run.spec.config.specialists.encoders),
        pictures=min(len(run.journal.item_row(item.id).digests) for item in items),
        size=sorted(sizes)[len(sizes) // 2],
        has_amounts=has_amounts,
        has_counts=has_amounts and are_counts(answers),
        has_few_answers=len(answers) <= FEW_ANSWERS,
        questions=tuple(few_questions(items)),
    )


def _is_enough(guesses: Guesses, so_far: float, rung: Rung, accuracy: float | None) -> bool:
    """Errors are set against those of a constant answer, since 95% is poor where one part in ten is bad."""
    if not guesses:
        return False
    errors, commonest = sum(not one.is_right for one in guesses), max(Counter(one.label for one in guesses).values())
    surest = sorted(guesses, key=lambda one: -one.confidence)[: math.ceil(_ENOUGH_ACCEPTED * len(guesses))]
    accepts_enough = fmean(one.is_right for one in surest) >= (accuracy or 0)
    allowed = rung.worth_from * (len(guesses) - commonest)
    # A view that has yet to be found would have to beat the other ideas, not only the views.
    is_outdone = so_far >= (accuracy or 0) and (1 - so_far) * len(guesses) <= allowed
    return is_outdone or (accepts_enough and errors <= allowed)


def _gain(new: Guesses, old: Guesses) -> float:
    """In standard errors, item for item. Knowing when it is right counts too, which shows a gain on fewer items."""
    worths = [{one.item: one.is_right - (one.confidence - one.is_right) ** 2 for one in some} for some in (new, old)]
    gains = [worths[0].get(item, 0) - worths[1].get(item, 0) for item in sorted(worths[0].keys() | worths[1].keys())]
    return sum(gains) / math.hypot(1, *gains)
