"""Two runs on the items that they share: what `compare` prints."""

from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import mean

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.metrics.phrases import normalise
from strategy_search.reports.results import KEPT_FAILING, Change, ItemResult, Results, change_of
from strategy_search.reports.wording import counted
from strategy_search.selection.verdict import Scored, Verdict, compare_despite_failures
from strategy_search.spec import MetricFacts

_Pair = tuple[ItemResult, ItemResult]


class Side(Frozen):
    run: str
    task: str
    candidate: str
    metric: MetricFacts
    items: int
    """All that it has a score on in the splits asked for. The figures below are over the shared ones only."""
    score: float
    cost_per_item_usd: Dollars
    seconds_per_item: float
    by_category: dict[str, float]


class SharedItem(Frozen):
    first_id: str
    second_id: str
    category: str | None
    question: str
    gold: str | None
    first_answer: str | None
    second_answer: str | None
    first_score: float
    second_score: float
    change: Change | None
    """From the first to the second. None where their metrics differ."""
    images: tuple[str, ...]
    first_episode: int
    second_episode: int


class SideBySide(Frozen):
    first: Side
    second: Side
    shared: int
    gain: float | None
    """Of the second over the first, with its paired 95% interval. Positive is better. None where the metrics differ."""
    interval: tuple[float, float] | None
    verdict: Verdict | None
    """None also where a search chose its candidate on some of the shared items."""
    fixed: int
    broken: int
    notes: list[str]
    items: list[SharedItem]

    @property
    def headline(self) -> str:
        if self.verdict in ("better", "worse"):
            return f"The second is {self.verdict}"
        return "No difference was shown" if self.verdict else "There is no verdict"

    @property
    def in_words(self) -> str:
        if self.gain is None or self.interval is None:
            return ""
        gain, low, high = map(self.second.metric.show_gain, (self.gain, *self.interval))
        return (
            f"A gain of {gain}{' points' * self.second.metric.is_share} with a 95% interval of {low} to {high}. Of the "
            f"{counted(self.shared, 'item')} that the runs share, the second fixed {self.fixed} and broke "
            f"{self.broken}.{'' if self.verdict else ' A search chose its candidate on some of them.'}"
        )


def side_by_side(first: Results, second: Results) -> SideBySide:
    """Items are the same when their prompts and pictures are, whatever their ids."""
    matched = _matched(first.items, second.items)
    asked = [(one, other) for one, other in matched if _have_one_gold(one, other)]
    pairs = [(one, other) for one, other in asked if None not in (one.score, other.score)]
    if not pairs:
        raise BadInput(_why_none(first, second, len(matched) * (not asked)))
    notes = [f"{side.run}: {note}" for side in (first, second) for note in side.notes]
    if relabelled := len(matched) - len(asked):
        notes.append(f"Shared items that are left out, because the runs have different golds for them: {relabelled}.")
    metric, same_metric = first.metric, first.metric.name == second.metric.name
    if not same_metric:
        notes.append(f"The runs have different metrics ({metric.name}, {second.metric.name}), so there is no gain.")
    flattered = any(
        side.kind == "search" and row.split != "test"
        for pair in pairs
        for side, row in zip((first, second), pair, strict=True)
    )
    rows = [_shared(one, other, metric if same_metric else None) for one, other in pairs]
    compared = [(one, other) for one, other in asked if (one.score, other.score) != (None, None)]
    if failed := len(compared) - len(pairs):
        notes.append(
            f"Shared items that only one run could answer: {failed}. The interval allows for any result there."
        )
    before, after = ([_scored(pair[side]) for pair in compared] for side in (0, 1))
    comparison = (
        compare_despite_failures(before, after, _units(compared), metric.higher_is_better) if same_metric else None
    )
    return SideBySide(
        first=_side(first, [one for one, _ in pairs], rows),
        second=_side(second, [other for _, other in pairs], rows),
        shared=len(rows),
        gain=comparison.gain if comparison else None,
        interval=comparison.interval if comparison else None,
        verdict=comparison.verdict if comparison and not flattered else None,
        fixed=sum(row.change == "fixed" for row in rows),
        broken=sum(row.change == "broken" for row in rows),
        notes=list(dict.fromkeys(notes)),
        items=rows,
    )


def _matched(first: Sequence[ItemResult], second: Sequence[ItemResult]) -> list[_Pair]:
    """Copies of one item are paired in their order."""
    waiting: dict[str, deque[ItemResult]] = defaultdict(deque)
    for row in second:
        if row.gold:
            waiting[row.content].append(row)
    return [(row, waiting[row.content].popleft()) for row in first if row.gold and waiting[row.content]]


def _scored(row: ItemResult) -> Scored:
    return Scored(row.score, is_doubtful=row.score is None or row.problem.startswith(KEPT_FAILING))


def _have_one_gold(one: ItemResult, other: ItemResult) -> bool:
    return normalise(one.gold or "") == normalise(other.gold or "")


def _units(pairs: Sequence[_Pair]) -> list[str]:
    """Those of the run that groups the items more, which claims less."""
    return min([one.unit for one, _ in pairs], [other.unit for _, other in pairs], key=lambda units: len(set(units)))


def _shared(one: ItemResult, other: ItemResult, metric: MetricFacts | None) -> SharedItem:
    return SharedItem(
        first_id=one.id,
        second_id=other.id,
        category=one.category or other.category,
        question=one.question,
        gold=one.gold,
        first_answer=one.answer,
        second_answer=other.answer,
        first_score=one.score,
        second_score=other.score,
        change=change_of(one.score, other.score, metric) if metric else None,
        images=one.images,
        first_episode=one.episode,
        second_episode=other.episode,
    )


def _side(run: Results, own: Sequence[ItemResult], shared: Sequence[SharedItem]) -> Side:
    categories = defaultdict(list)
    for row, both in zip(own, shared, strict=True):
        if both.category:
            categories[both.category].append(row.score or 0)
    return Side(
        run=run.run,
        task=run.task,
        candidate=run.candidate,
        metric=run.metric,
        items=sum(row.score is not None for row in run.items),
        score=mean(row.score or 0 for row in own),
        cost_per_item_usd=mean(row.cost_usd for row in own),
        seconds_per_item=mean(row.seconds for row in own),
        by_category={category: mean(categories[category]) for category in sorted(categories)},
    )


def _why_none(first: Results, second: Results, matched: int) -> str:
    if matched:
        return f"runs {first.run} and {second.run} share {matched} items, but have different golds for all of them"
    sides = " and ".join(
        f"{sum(row.score is not None for row in side.items)} of {side.run} ({side.split})" for side in (first, second)
    )
    return (
        f"no scored item is shared between the {sides}. Items match when their question, choices and pictures are "
        "the same. The split `all` also compares those that a search was run on"
    )
