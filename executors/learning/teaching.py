"""Fits the head of one call, and says how it did on items that it never saw."""

from dataclasses import replace

import numpy as np

from strategy_search.executors.learning import bank, options, recognising
from strategy_search.executors.learning.labelled import Fitted, Labelled, prefixed, under
from strategy_search.kernel.learnt import HeldOutGuess

SURE = 0.8
"""A guess this sure that differs from its label casts doubt on the label."""
_NEIGHBOURS = 4


def fit_head(data: Labelled) -> Fitted:
    from threadpoolctl import threadpool_limits

    # The products are small, and threads that spin between them take longer than one alone.
    with threadpool_limits(1, "blas"):
        return _fit_head(data)


def _fit_head(data: Labelled) -> Fitted:
    head = data.shown[0].head
    if head.function == "choose":
        return options.fit(data)
    fitted = recognising.fit(data) if head.function == "recognise" else Fitted(head, {})
    return replace(fitted, arrays=fitted.arrays | prefixed("shared", bank.build(data, head.function == "similar")))


def held_out_guesses(data: Labelled, fitted: Fitted) -> list[HeldOutGuess]:
    views = bank.labelled(under("shared", fitted.arrays), data)
    head, guesses = fitted.head, []
    for at, (guess, confidence) in enumerate(fitted.guesses):
        is_right, shown = data.matches(at, guess), data.shown[at]
        # Where no option is the label, a misread is far likelier than a wrong label.
        is_doubted = not is_right and confidence >= SURE and (head.function != "choose" or options.has_label(data, at))
        has_neighbours = is_doubted and bank.can_place(views, shown)
        neighbours = bank.nearest(views, shown, int(data.folds[at]), _NEIGHBOURS)[1] if has_neighbours else ()
        facts = {"item": data.ids[at], "label": data.labels[at], "guess": guess, "confidence": confidence}
        guesses.append(HeldOutGuess(**facts, is_right=is_right, is_doubted=is_doubted, neighbours=neighbours))
    return guesses


def accuracy_with_half(data: Labelled) -> float | None:
    """One more point of the learning curve. None where half would be too few to fit."""
    places = [int(at) for fold in np.unique(data.folds) for at in np.flatnonzero(data.folds == fold)[::2]]
    half = data.only(places)
    if len(places) < 20:
        return None
    return float(np.mean([half.matches(at, guess) for at, (guess, _) in enumerate(fit_head(half).guesses)]))
