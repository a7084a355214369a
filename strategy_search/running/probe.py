"""The test's control for a recipe: a plain linear probe on the same labelled items, as a user would write instead."""

import asyncio
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from strategy_search.executors.backends.downloads import revision_of
from strategy_search.executors.learning.encoders import pinned
from strategy_search.executors.learning.recognising import AMOUNT, decimals_of, written
from strategy_search.executors.toolkits.learn import EDGE, squared
from strategy_search.executors.workbench import Workbench, all_settled
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.metrics import Metric
from strategy_search.metrics.choice import options_of
from strategy_search.metrics.fields import is_object
from strategy_search.running.fitting import label_of
from strategy_search.running.run import Run

_ITEMS_A_CLASS = 3
_AT_ONCE = 4


def kind_of_answers(items: Sequence[Item], metric: Metric | None) -> str | None:
    """ "classes" or "numbers", where the answers are such that a learner can give them."""
    labels = [label_of(item, metric)[0] for item in items]
    if len(set(labels)) < 2 or any(map(is_object, labels)):
        return None
    if not any(map(options_of, items)) and all(map(AMOUNT.fullmatch, labels)):
        return "numbers"
    return "classes" if _ITEMS_A_CLASS * len(set(labels)) <= len(labels) else None


async def probe_score(run: Run, tested: Sequence[str]) -> float | None:
    """None where there is nothing to probe, or the encoder is not on this machine: a control downloads nothing."""
    known = [pupil.row for pupil in run.scorer.fitter.pupils(final=True)]
    model = next(iter(run.spec.config.specialists.encoders.values()), None)
    rows = [*known, *map(run.journal.item_row, tested)]
    kind = kind_of_answers([row.bare for row in known], run.metric)
    if not (kind and model and tested and "learn" in run.spec.setup.toolkits and revision_of(model)):
        return None
    if run.metric.uses_judge or not all(row.item["images"] and not row.item.get("environment") for row in rows):
        return None
    run.update(stage="fitting a plain linear probe, as a control")
    slots = asyncio.Semaphore(_AT_ONCE)

    async def summary(item: str) -> Any:
        async with slots:
            return await run.executor.run(_summary, model, run.journal.item(item).images[0])

    features = np.stack(await all_settled(*(summary(row.id) for row in rows)), dtype=np.float32)
    labels = [label_of(row.bare, run.metric)[0] for row in known]
    answers = await asyncio.to_thread(probe, features[: len(known)], labels, features[len(known) :], kind)
    grades = [
        await run.metric.grade(row.bare, f"<answer>{answer}</answer>", _no_judge, is_final=True)
        for row, answer in zip(rows[len(known) :], answers, strict=True)
    ]
    return float(np.mean([grade.score for grade in grades]))


def probe(known: Any, labels: Sequence[str], new: Any, kind: str) -> list[str]:
    """A standardised logistic or ridge regression, with its penalty cross-validated."""
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if kind == "numbers":
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 5, 6))).fit(known, np.array(labels, float))
        return [written(amount, decimals_of(labels)) for amount in ridge.predict(new)]
    tuned = GridSearchCV(LogisticRegression(), {"C": [0.01, 0.1, 1]}, cv=KFold(3, shuffle=True, random_state=0))
    with warnings.catch_warnings(action="ignore"):
        return list(map(str, make_pipeline(StandardScaler(), tuned).fit(known, labels).predict(new)))


async def _summary(bench: Workbench, model: str, picture: Picture) -> Any:
    """Of the very square that `recognise(image_1)` is handed, so that neither encodes it again."""
    square = await asyncio.to_thread(lambda: Picture.from_image(squared(picture.open(), EDGE)))
    (features,), _ = await bench.encoders.see(await asyncio.to_thread(pinned, model), [square])
    return features.pooled[0]


async def _no_judge(prompt: str) -> str:
    raise AssertionError("a metric that has a judge gets no probe")
