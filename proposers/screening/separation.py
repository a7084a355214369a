"""How well pictures alone tell the gold answers apart."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from strategy_search.proposers.screening.samples import Sample

_THUMBNAIL = (12, 12)
_DOUBT = 10
"""So many imaginary pairs that tell nothing are added to those with the same gold."""


def separation(pictures: Sequence[Image.Image | None], samples: Sequence[Sample]) -> float:
    """The chance, less a half, that two pictures with one gold look more alike than two with different golds.

    It rises when an edit removes what does not matter. It cannot see that a mirrored picture has been put right.
    """
    looks = np.array([_look(picture) for picture in pictures])
    likeness = looks @ looks.T
    golds, units = np.array([(one.gold.lower(), one.unit) for one in samples], object).T
    pairs = np.triu(units[:, None] != units)
    same, different = likeness[pairs & (golds[:, None] == golds)], likeness[pairs & (golds[:, None] != golds)]
    if not (len(same) and len(different)):
        return 0
    return float(np.sign(same[:, None] - different).mean()) / 2 * len(same) / (len(same) + _DOUBT)


def telling(samples: Sequence[Sample], most: int) -> list[Sample]:
    """The samples whose gold recurs in another unit come first, since only they make pairs."""
    units = {one.gold.lower(): {two.unit for two in samples if two.gold.lower() == one.gold.lower()} for one in samples}
    return sorted(samples, key=lambda one: -min(len(units[one.gold.lower()]), 3))[:most]


def _look(picture: Image.Image | None) -> list[float]:
    small = (picture or Image.new("RGB", (1, 1))).resize(_THUMBNAIL, Image.Resampling.BOX)
    pixels = np.asarray(small, float)
    centred = (pixels - pixels.mean()).ravel()
    return list(centred / (np.linalg.norm(centred) or 1))
