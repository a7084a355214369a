"""The result of a search's held-out test."""

from collections.abc import Mapping
from statistics import mean
from typing import NamedTuple

from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.trial import BASELINE, PLAIN, Trial, on_reasoner
from strategy_search.selection.sequential import EarlyStop, HeldOutTest
from strategy_search.selection.verdict import Comparison, Verdict
from strategy_search.spec import MetricFacts
from strategy_search.storage.tables import EpisodeRow
from strategy_search.tasks.splits import FEW_UNITS


class Constant(NamedTuple):
    answer: str
    scores: Mapping[str, float]
    """By test item."""


class HeldOut(Frozen):
    items: int
    """Those on which both the winner and the baseline have a score."""
    units: int
    """Independent groups of items, which the interval counts."""
    most_items: int | None = None
    """How many it could have taken."""
    early_stop: EarlyStop | None = None
    """Why it took fewer."""
    baseline: float
    winner: float
    plain: float | None = None
    """The model with no tools, where that is not the baseline itself."""
    plain_items: int | None = None
    """How many of the items that score rests on."""
    constant: float | None = None
    """The score of always giving `constant_answer`, which was the best such answer on train and dev."""
    constant_answer: str | None = None
    over_constant: Comparison | None = None
    """The winner against that answer."""
    opening_alone: float | None = None
    """The score of what the winner's opening prints or puts on a card, taken as the answer with no reasoner."""
    gain: float
    interval: tuple[float, float]
    verdict: Verdict
    cost_per_item_usd: dict[str, Dollars]
    unparsed: dict[str, int]
    earlier_looks: int
    """Other runs that were scored on any of these items. Picking the best of many looks inflates a gain."""

    @property
    def is_proven(self) -> bool:
        """Better than the baseline, and better than guessing."""
        return self.verdict == "better" and (self.over_constant is None or self.over_constant.verdict == "better")


def held_out_result(
    test: HeldOutTest,
    episodes: Mapping[Trial, EpisodeRow],
    *,
    constant: Constant | None,
    opening: Mapping[str, float],
    earlier_looks: int = 0,
    reasoner: int = 0,
) -> HeldOut:
    found = test.findings[reasoner]

    def scored(name: str) -> list[EpisodeRow]:
        rows = (episodes.get(Trial(name, item, on_reasoner(reasoner))) for item in found.items)
        return [row for row in rows if row and row.score is not None]

    names = {"baseline": BASELINE, "winner": test.winner, "plain": PLAIN}
    rows = {part: some for part, name in names.items() if (some := scored(name))}
    return HeldOut(
        items=len(found.items),
        units=len({test.plan.units[item] for item in found.items}),
        most_items=len(test.plan.units),
        early_stop=found.early_stop,
        **{part: mean(row.score or 0 for row in some) for part, some in rows.items()},
        plain_items=len(rows["plain"]) if "plain" in rows else None,
        constant=mean(constant.scores[item] for item in found.items) if constant else None,
        constant_answer=constant.answer if constant else None,
        over_constant=found.over_constant,
        opening_alone=mean(opening[item] for item in found.items) if opening else None,
        gain=found.over_baseline.gain,
        interval=(0, 0) if test.winner == BASELINE else found.over_baseline.interval,
        verdict=found.over_baseline.verdict,
        cost_per_item_usd={part: mean(row.cost_usd for row in some) for part, some in rows.items()},
        unparsed={part: sum(row.answer is None for row in some) for part, some in rows.items()},
        earlier_looks=earlier_looks,
    )


def in_words(test: HeldOut, metric: MetricFacts, winner_is_baseline: bool, may_bar: bool) -> str:
    where = f"on {test.items} held-out items"
    if winner_is_baseline:
        rivals = "no candidate that was allowed to win" if may_bar else "no candidate"
        verdict = f"No gain was shown: {rivals} beat the baseline, which scored {metric.show(test.baseline)} {where}."
        return verdict + _against_guessing(test, metric, "it")
    low, high = map(metric.show_gain, test.interval)
    unit = " points" if metric.is_share else "" if metric.higher_is_better else " (lower scores are better)"
    figures = (
        f"{metric.show(test.winner)} against the baseline's {metric.show(test.baseline)} {where}, "
        f"a gain of {metric.show_gain(test.gain)}{unit} with a 95% interval of {low} to {high}"
    )
    advice = "Keep the baseline" + (", unless a larger test shows a gain." if test.gain > 0 else ".")
    if test.verdict == "unproven" and test.gain > 0 and test.units < min(test.items, FEW_UNITS):
        advice += f" These items form only {test.units} independent groups: add new groups, not more of the same."
    verdict = {
        "better": f"The winner is better: {figures}.",
        "unproven": f"No gain was shown. The winner scored {figures}, so the difference may be chance. {advice}",
        "worse": f"The winner is worse than the baseline, so do not use it: {figures}. {advice}",
    }[test.verdict]
    asides = _why_it_stopped(test), _against_guessing(test, metric, "the winner"), _against_its_opening(test, metric)
    return verdict + "".join(asides)


def _why_it_stopped(test: HeldOut) -> str:
    if test.early_stop == "settled":
        return f" That settled it, so the rest of the {test.most_items} items were not needed."
    if test.early_stop == "out_of_reach":
        return f" The test stopped there, since all {test.most_items} items were very unlikely to show a gain."
    return ""


def _against_guessing(test: HeldOut, metric: MetricFacts, whom: str) -> str:
    if test.constant is None or test.over_constant is None or test.over_constant.verdict == "better":
        return ""
    shift = ", so its gain may be only a shift in guessing" if test.verdict == "better" else ""
    return (
        f" Always answering {test.constant_answer!r:.80} scores {metric.show(test.constant)}, "
        f"and {whom} is not shown to beat that{shift}."
    )


def _against_its_opening(test: HeldOut, metric: MetricFacts) -> str:
    if test.opening_alone is None:
        return ""
    lead = (test.opening_alone - test.winner) * (1 if metric.higher_is_better else -1)
    if lead < 0 or (not test.opening_alone and metric.is_share):
        return ""
    return (
        f" What its opening says, taken as the answer with no model at all, scores {metric.show(test.opening_alone)}: "
        + ("the opening alone answers better than the model does with it." if lead else "the model adds nothing to it.")
    )
