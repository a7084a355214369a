"""The result of a search's held-out test."""

from collections.abc import Mapping
from statistics import mean

from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.selection.verdict import Verdict, compare
from strategy_search.spec import MetricFacts
from strategy_search.storage.journal import EpisodeKey
from strategy_search.storage.tables import EpisodeRow


class HeldOut(Frozen):
    items: int
    units: int
    """Independent groups of items, which the interval counts."""
    baseline: float
    winner: float
    plain: float | None = None
    """The model with no tools, where that is not the baseline itself."""
    gain: float
    interval: tuple[float, float]
    verdict: Verdict
    cost_per_item_usd: dict[str, Dollars]
    unparsed: dict[str, int]
    earlier_looks: int
    """Other runs that were scored on any of these items. Picking the best of many looks inflates a gain."""


def held_out_result(
    episodes: Mapping[EpisodeKey, EpisodeRow],
    units: Mapping[str, str],
    metric: MetricFacts,
    baseline: str,
    winner: str,
    plain: str | None,
    earlier_looks: int,
) -> HeldOut | None:
    """Over the items on which no episode errored; None if there are none."""
    names = {"baseline": baseline, "winner": winner} | ({"plain": plain} if plain else {})
    items = [
        item for item in units if all(episodes[EpisodeKey(name, item)].score is not None for name in names.values())
    ]
    if not items:
        return None
    rows = {part: [episodes[EpisodeKey(name, item)] for item in items] for part, name in names.items()}
    scores = {part: [row.score or 0 for row in rows[part]] for part in names}
    comparison = compare(scores["baseline"], scores["winner"], [units[item] for item in items], metric.higher_is_better)
    return HeldOut(
        items=len(items),
        units=len({units[item] for item in items}),
        baseline=mean(scores["baseline"]),
        winner=mean(scores["winner"]),
        plain=mean(scores["plain"]) if plain else None,
        gain=comparison.gain,
        interval=(0, 0) if winner == baseline else comparison.interval,
        verdict=comparison.verdict,
        cost_per_item_usd={part: mean(row.cost_usd for row in rows[part]) for part in names},
        unparsed={part: sum(row.answer is None for row in rows[part]) for part in names},
        earlier_looks=earlier_looks,
    )


def in_words(test: HeldOut, metric: MetricFacts, winner_is_baseline: bool) -> str:
    where = f"on {test.items} held-out items"
    if winner_is_baseline:
        return f"No gain was shown: no candidate beat the baseline, which scored {metric.show(test.baseline)} {where}."
    low, high = map(metric.show_gain, test.interval)
    unit = " points" if metric.is_share else "" if metric.higher_is_better else " (lower scores are better)"
    figures = (
        f"{metric.show(test.winner)} against the baseline's {metric.show(test.baseline)} {where}, "
        f"a gain of {metric.show_gain(test.gain)}{unit} with a 95% interval of {low} to {high}"
    )
    return {
        "better": f"The winner is better: {figures}.",
        "unproven": f"No gain was shown. The winner scored {figures}, so the difference may be chance.",
        "worse": f"The winner is worse than the baseline, so do not use it: {figures}.",
    }[test.verdict]
