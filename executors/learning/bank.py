"""The labelled views themselves: which are nearest to a new one, and whether it is like any of them."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from strategy_search.executors.learning import strangeness
from strategy_search.executors.learning.calls import Shown
from strategy_search.executors.learning.labelled import Labelled
from strategy_search.kernel.learnt import Arrays, Neighbour
from strategy_search.kernel.pictures import Picture

UNFAMILIAR_CONFIDENCE = 0.05
_MOST_EXAMPLES = 1000


def build(data: Labelled, with_examples: bool) -> Arrays:
    """It has vectors only where a picture was shown on most items. An export holds labels only with the examples."""
    blocks = [name for name in max((one.blocks for one in data.shown), key=len) if not name.endswith(("max", "sum"))]
    places = _having(blocks, data)
    if len(places) <= len(data.shown) / 2:
        return strangeness.fit(data.shown, ())
    places = places[:_MOST_EXAMPLES] if with_examples else places
    vectors, folds = np.stack([_vector(data.shown[at], blocks) for at in places]), data.folds[places]
    nearest = np.concatenate([(vectors[folds == f] @ vectors[folds != f].T).max(1, initial=-1) for f in set(folds)])
    bank = strangeness.fit([data.shown[at] for at in places], blocks)
    bank |= {"vectors": vectors.astype(np.float16), "folds": folds}
    # Views that are all but equal must not make the slightest change unfamiliar.
    bank["least"] = np.array(min(np.quantile(nearest, 1 - strangeness.FAMILIAR_SHARE, method="lower") - 0.03, 0.9))
    if with_examples:
        examples = [data.shown[at].example for at in places]
        bank |= {
            "examples": np.frombuffer(b"".join(examples), np.uint8),
            "ends": np.array([*accumulate(map(len, examples))]),
        }
    return labelled(bank, data) if with_examples else bank


def labelled(bank: Arrays, data: Labelled) -> Arrays:
    """With each vector's item and label, which `nearest` needs."""
    places = _having(bank.get("blocks", ()), data)[: len(bank.get("vectors", ()))]
    return bank | {"ids": np.array(data.ids)[places], "labels": np.array(data.labels)[places]}


def _having(blocks: Sequence[str] | Any, data: Labelled) -> list[int]:
    return [at for at, one in enumerate(data.shown) if len(blocks) and one.blocks.keys() >= set(blocks)]


def can_place(bank: Arrays, shown: Shown) -> bool:
    return "vectors" in bank and shown.blocks.keys() >= set(bank["blocks"])


def is_unfamiliar(bank: Arrays, shown: Shown, fold: int | None) -> bool:
    """By its subject, or by its texture: in subject, a blank page is close to any photo on a plain background."""
    is_far = can_place(bank, shown) and _likeness(bank, shown, fold).max() < bank["least"]
    return bool(is_far) or strangeness.is_strange(bank, shown)


def nearest(bank: Arrays, shown: Shown, fold: int | None, k: int) -> tuple[list[int], tuple[Neighbour, ...]]:
    likeness = _likeness(bank, shown, fold)
    places = [int(at) for at in np.argsort(-likeness, kind="stable")[:k] if np.isfinite(likeness[at])]
    return places, tuple(
        Neighbour(item=str(bank["ids"][at]), answer=str(bank["labels"][at]), similarity=round(float(likeness[at]), 3))
        for at in places
    )


def picture_at(bank: Arrays, place: int) -> Picture:
    return Picture.from_bytes(bank["examples"][bank["ends"][place - 1] if place else 0 : bank["ends"][place]].tobytes())


def _likeness(bank: Arrays, shown: Shown, fold: int | None) -> Any:
    likeness = np.einsum("nd,d->n", bank["vectors"], _vector(shown, bank["blocks"]), dtype=np.float32)
    return np.where(bank["folds"] == fold, -np.inf, likeness)


def _vector(shown: Shown, blocks: Sequence[str] | Any) -> Any:
    """The product of two is their mean cosine over the blocks."""
    rows = [shown.blocks[block][0].astype(np.float32) for block in blocks]
    return np.concatenate([row / (np.linalg.norm(row) or 1) for row in rows]) / np.float32(np.sqrt(len(rows)))
