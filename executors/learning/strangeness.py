"""How far a view strays from the labelled ones, in its picture's texture or else in what was measured."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from strategy_search.executors.learning.calls import Shown
from strategy_search.executors.learning.encoders import POOLINGS
from strategy_search.kernel.learnt import Arrays

FAMILIAR_SHARE = 0.98
"""Of the labelled views, each held out, this many are near enough to the others to count as familiar."""


def fit(shown: Sequence[Shown], blocks: Sequence[str]) -> Arrays:
    fitted: Arrays = {"blocks": np.array(blocks, str)}
    if not blocks:
        measured = [dict(_measures(one)) for one in shown]
        # A measure that few items have has no spread to go by.
        names = [name for name in max(measured, key=len) if 2 * sum(name in one for one in measured) > len(shown)]
        if not names:
            return {}
        fitted["measures"] = np.array(names)
    profiles = np.stack([_profile(fitted, one) for one in shown])
    fitted |= {"usual": np.nanmean(profiles, 0), "spread": np.nanstd(profiles, 0) + 1e-3}
    if not blocks:
        # As surprising as a value that is equally rare.
        fitted["absence"] = 2 * np.log((len(shown) + 1) / (np.isnan(profiles).sum(0) + 1))
    strayed = _strayed(fitted, profiles)
    # Views that were not measured stray further, the more so the fewer were.
    most = max(1.5 * np.quantile(strayed, FAMILIAR_SHARE), 1.1 * strayed.max()) * (1 + 8 / len(shown))
    return fitted | {"most": np.array(most)}


def is_strange(fitted: Arrays, shown: Shown) -> bool:
    if "most" not in fitted or not shown.blocks.keys() >= set(fitted["blocks"]):
        return False
    return bool(_strayed(fitted, _profile(fitted, shown)) > fitted["most"])


def _profile(fitted: Arrays, shown: Shown) -> Any:
    if len(fitted["blocks"]):
        return shown.blocks[fitted["blocks"][0]][POOLINGS["extremes"]].ravel().astype(np.float32)
    measured = dict(_measures(shown))
    return np.array([measured.get(name, np.nan) for name in fitted["measures"].tolist()])


def _measures(shown: Shown) -> Iterator[tuple[str, float]]:
    yield from shown.numbers.items()
    for block, table in shown.tables.items():
        if block.endswith(" rings"):
            levels = np.abs(table).mean(2, np.float32).ravel()
            yield from ((f"{block} {at}", level) for at, level in enumerate(levels.tolist()))
        for name, column in zip(shown.columns.get(block, ()), table.T, strict=False):
            if "=" not in name and len(found := column[np.isfinite(column)]):
                yield f"{block} {name}", float(found.mean())


def _strayed(fitted: Arrays, profiles: Any) -> Any:
    squares = ((profiles - fitted["usual"]) / fitted["spread"]) ** 2
    return np.where(np.isnan(squares), fitted.get("absence", 0), squares).mean(-1)
