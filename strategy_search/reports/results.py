"""What happened to each item of a run: what `results` prints."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import mean
from typing import Literal, NamedTuple, get_args

from pydantic import Field

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import BASELINE, NOOP, REAL
from strategy_search.metrics.choice import gold_letter, options_of
from strategy_search.metrics.fields import Fields, field_scores
from strategy_search.reports.confusion import Confusion, Given, confusion
from strategy_search.spec import MetricFacts
from strategy_search.storage import runs, tallies
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CandidateRow, EpisodeRow, ItemRow, RunRow, Status

Which = Literal["train", "dev", "test", "all"]
Change = Literal["fixed", "improved", "same", "worsened", "broken"]
"""`fixed` ends wholly right and `broken` began so. The other two are partly wrong both times."""

KEPT_FAILING = "it kept failing: "
"""Heads the problem of an episode that counts as a miss, though an outage may be to blame."""

_SHOWN_TO_PROPOSER = (
    "Items beyond the proposer's brief were looked at before the winner was chosen. The search's estimates may "
    "flatter the candidates written since; the held-out test is not affected."
)


class ItemResult(Frozen):
    """With several samples of an item, its score and cost are their means and its answer is the commonest."""

    id: str
    split: str
    category: str | None
    question: str
    gold: str | None
    baseline_answer: str | None
    answer: str | None
    """None where none could be read."""
    baseline_score: float | None
    score: float | None
    """None where the episode errored, or the item has no gold."""
    change: Change | None
    """From the baseline's score to this one. None unless both have one."""
    cost_usd: Dollars
    seconds: float
    problem: str
    images: tuple[str, ...]
    """Paths within the home."""
    inputs: tuple[str, ...] = Field(default=(), exclude_if=lambda paths: not paths)
    """A prediction's pictures stay where they were: these are their paths, as they were given."""
    episode: int
    baseline_episode: int | None
    content: str
    """A hash of the prompt and the pictures, which is the same in every run that has this item."""
    unit: str
    """Items of one unit are one piece of evidence."""


class Totals(Frozen):
    items: int
    scored: int
    """Those that `score` rests on."""
    score: float | None
    baseline_score: float | None
    """Over the `paired` items: those of the scored ones that the baseline was scored on too."""
    paired: int
    fixed: int
    improved: int
    same: int
    worsened: int
    broken: int
    wholly_right: float | None
    """The share of the scored items with the full score. None for a metric that has no full score."""
    missed: int | None
    """Items with less than the full score. None for a metric that has no full score."""
    unparsed: int
    errored: int
    cost_per_item_usd: Dollars | None


class Results(Frozen):
    run: str
    kind: str
    task: str
    status: Status
    metric: MetricFacts
    split: str
    """Which items these are, such as `test` or `train and dev`."""
    candidate: str
    baseline: str | None
    """None where there is nothing to set the candidate against."""
    totals: Totals
    by_category: dict[str, Totals]
    by_field: dict[str, float] = {}
    """Where the answers are objects: how often each of the golds' fields was right."""
    confusion: Confusion | None
    """None unless the answers are classes."""
    notes: list[str]
    items: list[ItemResult]


class _Merged(NamedTuple):
    """One candidate's episodes of one item."""

    shown: EpisodeRow
    """The first that gave the commonest answer."""
    score: float | None
    episodes: list[EpisodeRow]


class _Spelling(NamedTuple):
    """One way to write an item's gold and its answers, of which either may be an option's letter or its text."""

    question: str
    gold: str
    options: Mapping[str, str]
    """From an answer as it is stored."""

    def of(self, answer: str | None) -> str | None:
        return answer and self.options.get(answer, answer)


def results(
    store: Store, run_id: str, split: Which | None = None, candidate: str | None = None, condition: str = REAL
) -> Results:
    """By default the winner's, on the held-out items if it was tested there, and otherwise on the search's own.

    While an external proposer is at work, the default is the items that it has already been shown. Asking for more
    leaves a note on the run.
    """
    runs.notice_dead_drivers(store)
    run, journal = runs.get(store, run_id), Journal(store, run_id)
    if not (candidates := journal.candidates()):
        raise BadInput(f"{run_id} only applied a strategy, and kept no items")
    metric, episodes = MetricFacts.model_validate(run.spec["metric"]), journal.episodes().values()
    name = _leader(store, run, candidates, metric) if candidate is None else candidate
    if name not in candidates:
        raise BadInput(f"run {run_id} has no candidate {name!r}: choose from {', '.join(candidates)}")
    first = BASELINE if run.kind == "search" else next(iter(candidates))
    own = _merged(episodes, candidates[name], condition)
    before = {} if name == first else _merged(episodes, candidates[first], condition)
    if not own and condition not in (known := {row.condition for row in episodes} | {REAL}):
        others = ", ".join(sorted(known - {REAL})) or "none but the real one"
        raise BadInput(f"run {run_id} has no episodes under the condition {condition!r}: it has {others}")

    stored = journal.items()
    items, notes = _chosen_items(journal, run, [row for row in stored if row.id in own], split, name)
    has_classes = len({tuple(row.item["choices"]) for row in stored}) == 1
    is_prediction = run.kind not in ("search", "eval")
    spellings = {row.id: _spelling(row.bare, has_classes, answers_are_text=is_prediction) for row in stored}
    golds = [one.gold for one in spellings.values() if one.gold]
    rows = [_row(item, own[item.id], before.get(item.id), metric, spellings[item.id]) for item in items]
    if is_prediction:
        paths = {item.id: tuple(item.item["details"]["input"]["images"]) for item in items}
        rows = [row.model_copy(update={"inputs": paths[row.id]}) for row in rows]
    categories = defaultdict(list)
    for row in (row for row in rows if row.category):
        categories[str(row.category)].append(row)
    splits = [part for part in ("train", "dev", "learn", "test") if any(row.split == part for row in rows)]
    if run.kind == "search" and any(part != "test" for part in splits):
        notes.append("The search chose among its candidates on train and dev items, so scores there flatter.")
    if run.status != "finished":
        notes.append(f"The run is {run.status}, so these results are not complete.")
    return Results(
        run=run.id,
        kind=run.kind,
        task=run.task,
        status=run.status,
        metric=metric,
        split="all" if {"train", "dev", "test"} <= {*splits} else " and ".join(splits) or split or "all",
        candidate=name,
        baseline=None if name == first else first,
        totals=totals(rows, metric),
        by_category={category: totals(categories[category], metric) for category in sorted(categories)},
        by_field=_by_field(rows, run, stored) if metric.name == Fields.name else {},
        confusion=confusion(list(_given(own, {row.id: spellings[row.id] for row in items})), golds)
        if metric.is_share
        else None,
        notes=notes,
        items=rows,
    )


def change_of(before: float | None, after: float | None, metric: MetricFacts) -> Change | None:
    if before is None or after is None:
        return None
    if math.isclose(before, after):
        return "same"
    flawless = 1 if metric.is_share else None if metric.higher_is_better else 0
    if (after > before) == metric.higher_is_better:
        return "fixed" if after == flawless else "improved"
    return "broken" if before == flawless else "worsened"


def totals(rows: Sequence[ItemResult], metric: MetricFacts) -> Totals:
    scores, changes = [row.score for row in rows if row.score is not None], Counter(row.change for row in rows)
    paired = [row.baseline_score or 0 for row in rows if row.change]
    errored = sum(row.score is None and bool(row.problem) for row in rows)
    return Totals(
        items=len(rows),
        scored=len(scores),
        score=mean(scores) if scores else None,
        baseline_score=mean(paired) if paired else None,
        paired=len(paired),
        **{change: changes[change] for change in get_args(Change)},
        wholly_right=mean(score == 1 for score in scores) if metric.is_share and scores else None,
        missed=sum(score < 1 for score in scores) if metric.is_share and scores else None,
        unparsed=sum(row.answer is None and (row.score is not None or not row.problem) for row in rows),
        errored=errored,
        cost_per_item_usd=mean(row.cost_usd for row in rows) if rows else None,
    )


def proposer_is_outside(run: RunRow) -> bool:
    """Whether someone who can read this run may yet write candidates for it."""
    return run.kind == "search" and not run.winner and run.spec["config"].get("proposer", {}).get("kind") == "external"


def _by_field(rows: Sequence[ItemResult], run: RunRow, stored: Sequence[ItemRow]) -> dict[str, float]:
    tolerance = run.spec["config"]["task"].get("tolerance", 0)
    day_first = {row.id: row.item.get("details", {}).get("day_first") for row in stored}
    marks = defaultdict(list)
    for row in (row for row in rows if row.gold and row.score is not None):
        for name, share in field_scores(row.answer, str(row.gold), tolerance, day_first[row.id]).items():
            marks[name].append(share == 1)
    return {name: mean(right) for name, right in marks.items()}


def _leader(store: Store, run: RunRow, candidates: Mapping[str, CandidateRow], metric: MetricFacts) -> str:
    """A search's winner or best so far, or else the best strategy after the first."""
    if run.kind == "search":
        return run.winner or tallies.leaders(store, [run.id]).get(run.id, BASELINE)
    first, *rivals = (name for name, row in candidates.items() if row.origin != "noop")
    tally = tallies.by_candidate(store, run.id, "test", REAL) if rivals else {}
    best = max if metric.higher_is_better else min
    return best(filter(tally.__contains__, rivals), key=lambda name: tally[name].score, default=first)


def _merged(episodes: Collection[EpisodeRow], candidate: CandidateRow, condition: str) -> dict[str, _Merged]:
    wanted = (candidate.name, NOOP if candidate.origin == "noop" else condition)
    by_item = defaultdict(list)
    for row in episodes:
        if (row.candidate, row.condition) == wanted:
            by_item[row.item_id].append(row)

    def merge(rows: list[EpisodeRow]) -> _Merged:
        ran = sorted([row for row in rows if row.outcome != "errored"] or rows, key=lambda row: row.sample)
        votes = Counter(row.answer for row in ran if row.answer is not None)
        scores = [row.score for row in ran if row.score is not None]
        return _Merged(max(ran, key=lambda row: votes[row.answer or ""]), mean(scores) if scores else None, ran)

    return {item: merge(rows) for item, rows in by_item.items()}


def _chosen_items(
    journal: Journal, run: RunRow, ran: Sequence[ItemRow], split: Which | None, name: str
) -> tuple[list[ItemRow], list[str]]:
    """Of the items that the candidate ran on, so a test item cannot appear before the winner is fixed."""
    tested = [row for row in ran if row.split == "test"]
    if split is None:
        items = tested if tested and run.kind == "search" else list(ran)
    else:
        items = [row for row in ran if split in ("all", row.split)]
    if split == "test" and run.kind == "search" and not tested:
        why = f"only the winner, {run.winner}, and the controls are" if run.winner else "nothing is, until one has won"
        raise BadInput(f"{name} has not been scored on the held-out items: {why}")
    if ran and not items:
        had = ", ".join(dict.fromkeys(row.split for row in ran))
        raise BadInput(f"{name} has no results on {split} items in run {run.id}, only on: {had}")
    if not proposer_is_outside(run):
        return items, []
    read = read_by_proposer(journal)
    if split is None:
        return [row for row in items if row.id in read], [
            "The search is waiting for its proposer, so these are only the train items that the proposer has been "
            "shown. The others rank the candidates. Naming a split shows them too, at the cost of a ranking that "
            "can flatter, and leaves a note on the run."
        ]
    if all(row.id in read for row in items):
        return items, []
    runs.add_note(journal.store, run.id, _SHOWN_TO_PROPOSER)
    return items, [_SHOWN_TO_PROPOSER]


def read_by_proposer(journal: Journal) -> set[str]:
    rounds = journal.rounds().values()
    traced = {item for row in rounds for _, item, _ in row.evidence["traces"]}
    return traced.union(*(row.read for row in rounds), (trial.item for trial in journal.episodes("experiment")))


def _row(stored: ItemRow, own: _Merged, before: _Merged | None, metric: MetricFacts, spelling: _Spelling) -> ItemResult:
    item = stored.item
    return ItemResult(
        id=stored.id,
        split=stored.split,
        category=item.get("category"),
        question=spelling.question,
        gold=spelling.gold or None,
        baseline_answer=spelling.of(before.shown.answer) if before else None,
        answer=spelling.of(own.shown.answer),
        baseline_score=before.score if before else None,
        score=own.score,
        change=change_of(before.score if before else None, own.score, metric),
        cost_usd=mean(row.cost_usd for row in own.episodes),
        seconds=round(mean(row.seconds for row in own.episodes), 3),
        problem=own.shown.problem,
        images=item["images"],
        episode=own.shown.id,
        baseline_episode=before.shown.id if before else None,
        content=stored.content_hash,
        unit=stored.unit,
    )


def _spelling(item: Item, has_classes: bool, answers_are_text: bool) -> _Spelling:
    """Options go by their text where all the items offer the same ones, or the gold is written so. Else by letter."""
    options, question = options_of(item), item.question if has_classes else item.prompt
    letter = gold_letter(item) if options else None
    by_text = (item.choices and has_classes) or (letter and item.answer.strip("(). ").upper() != letter)
    names = options if by_text else {one: one for one in options}
    stored_as = {options[one]: name for one, name in names.items()} if answers_are_text else names
    return _Spelling(question, names[letter] if letter else item.answer, stored_as)


def _given(own: Mapping[str, _Merged], spellings: Mapping[str, _Spelling]) -> Iterator[Given]:
    for item, spelling in spellings.items():
        for episode in own[item].episodes:
            if episode.score is not None:
                yield Given(spelling.gold, spelling.of(episode.answer), episode.score, tuple(spelling.options.values()))
