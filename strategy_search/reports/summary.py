"""The JSON that `search`, `resume`, `eval`, `show` and `runs` print. Its fields are a public contract."""

from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan
from strategy_search.kernel.display import render
from strategy_search.kernel.errors import StopReason
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.learning import Learning
from strategy_search.kernel.trial import BASELINE, DRAFT, Origin, on_reasoner
from strategy_search.reports.batches import OpenBatch, open_batches
from strategy_search.reports.draft_pictures import Drafts, drafts_of, tallies_in_use
from strategy_search.reports.evaluation import Evaluation
from strategy_search.reports.held_out import HeldOut, in_words
from strategy_search.reports.prediction import Prediction
from strategy_search.reports.showcase import for_a_notebook
from strategy_search.reports.transfer import Transfer, transfer_in, transfer_in_words
from strategy_search.selection.selector import Bar
from strategy_search.spec import MetricFacts
from strategy_search.storage import calls, runs, tallies
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow, Status


class EpisodeCounts(Frozen):
    search: int
    test: int
    errored: int


class Winner(Frozen):
    name: str
    file: str | None
    final: bool
    """False for the best so far of a search that has not ended."""


class Progress(NamedTuple):
    done: int
    planned: int
    """A race may need fewer episodes, so what follows from this is on the high side."""


class Summary(Frozen):
    run: str
    kind: str
    task: str
    profile: str | None
    """The service's profile. None for a run that the command line drives."""
    status: Status
    cancelling: bool
    """True from a cancel until the calls in flight are recorded."""
    stage: str
    message: str
    """Why it stopped or failed."""
    stop_reason: StopReason | None = None
    """None unless the status is `stopped` or `failed`."""
    trouble: str = ""
    """While it runs: the provider's latest complaint, if nothing has been answered since."""
    batches: list[OpenBatch] = []
    """The providers' batch jobs that have not ended. Their reservations are part of `reserved_usd`."""
    calls: int = 0
    """Model calls that were sent. Reused ones are not counted."""
    spent_usd: Dollars
    budget_usd: Dollars | None
    reserved_usd: Dollars
    unconfirmed_usd: Dollars
    """The part of `spent_usd` that is the reservations of calls whose fate is unknown."""
    saved_usd: Dollars
    candidates: int
    episodes: EpisodeCounts
    winner: Winner | None
    test: HeldOut | None
    transfer: list[Transfer] = []
    """The test, or the evaluation, on each of `[[other_reasoners]]`."""
    learning: Learning | None = None
    """Where the winner learns: what its labelled items say."""
    evaluation: Evaluation | None
    prediction: Prediction | None = None
    """For `predict`, once its file is written."""
    report_page: str | None = None
    """The path of its report.html, once that is written."""
    conclusion: str
    notes: list[str]
    metric: MetricFacts
    plan: Plan
    created_at: datetime
    ended_at: datetime | None

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def left_usd(self) -> Decimal | None:
        return self.budget_usd and max(self.budget_usd - self.spent_usd - self.reserved_usd, Decimal(0))

    @property
    def progress(self) -> Progress:
        done, plan = self.episodes, self.plan
        if self.kind == "predict":
            return Progress(done.test + done.errored, plan.test)
        search = done.search if self.winner and self.winner.final else max(plan.search_episodes, done.search)
        return Progress(done.search + done.test, search + max(plan.test_episodes, done.test))


class LeaderboardLine(Frozen):
    """A line of the leaderboard. `merit` runs from 0 to 1 whatever the metric, and is the selector's estimate."""

    name: str
    round: int
    origin: Origin
    parent: str | None
    rationale: str
    merit: float | None
    interval: tuple[float, float] | None
    episodes: int
    cost_per_item_usd: Dollars | None
    unparsed: int
    dropped: bool
    seconds_per_item: float | None = None
    """The time that an item's code, tools and model calls take."""
    code_share: float | None = None
    """Of its episodes, those that were answered with no model."""
    barred: Bar = ""
    """Why it may not win: it costs more than `max_item_usd`, or is shown to harm one of the reasoners."""

    @property
    def usd_per_thousand(self) -> Decimal | None:
        return self.cost_per_item_usd and 1000 * self.cost_per_item_usd

    @property
    def seconds_per_thousand(self) -> float | None:
        """For a thousand answers, one after another."""
        return self.seconds_per_item and 1000 * self.seconds_per_item


class Report(Summary):
    leaderboard: list[LeaderboardLine]
    frontier: list[LeaderboardLine] = []
    """The candidates that no other beats on both merit and cost an item, cheapest first. Only the winner is tested."""
    drafts: Drafts | None = None
    """None unless the search screens with `[draft_generator]`."""
    reasoner_agreement: float | None = None
    """How far the candidates' abilities correlate between the reasoners, as the search has learnt it."""
    step_episodes_left: int | None = None
    """While a search is choosing its winner: those of its present wave that have not ended."""

    @property
    def leader(self) -> str:
        return (self.winner or self.leaderboard[0]).name

    @property
    def episodes_left(self) -> int:
        """Of a search that is choosing its winner, those of the present step. Other steps go at other paces."""
        done, planned = self.progress
        return planned - done if self.step_episodes_left is None else self.step_episodes_left

    def _repr_html_(self) -> str:
        return render("reports/templates/notebook.html", run=self, shown=for_a_notebook(self.run), usd=usd, private=str)


_AS_STORED = (Summary.model_fields.keys() & RunRow.__table__.columns.keys()) - {"profile", "winner"}


def report(store: Store, run_id: str) -> Report:
    dead = runs.notice_dead_drivers(store)
    row = runs.get(store, run_id)
    if row.kind == "apply":
        raise runs.NoSuchRun(f"{run_id} only applied a strategy; `strategy-search costs` shows what it spent")
    summary, journal = _summaries(store, [row], dead)[0], Journal(store, run_id)
    lines, baseline = _leaderboard(journal), journal.candidates().get(BASELINE)
    agreement = baseline.standing.get("agreement", {}) if baseline and baseline.standing else {}
    drafts = None
    if row.kind == "search" and summary.plan.estimates.draft_episode is not None:
        drafts = drafts_of(journal, row.spec["config"]["draft_generator"], agreement.get(DRAFT))
    step_left = None
    if row.kind == "search" and row.status == "running" and not summary.winner:
        decided = {trial for wave in journal.waves() for trial in wave.trials}
        step_left = max(len(decided) - summary.episodes.search - summary.episodes.errored, 0)
    return Report(
        **dict(summary),
        leaderboard=lines,
        frontier=frontier(lines),
        drafts=drafts,
        reasoner_agreement=agreement.get(on_reasoner(1)),
        step_episodes_left=step_left,
    )


def newest(store: Store, limit: int | None = None, offset: int = 0) -> list[Summary]:
    dead = runs.notice_dead_drivers(store)
    return _summaries(store, runs.newest(store, limit, offset), dead)


def _leaderboard(journal: Journal) -> list[LeaderboardLine]:
    """Best first, then those that are waiting for their first score. Costs and times are the first reasoner's."""
    tally, in_use = tallies.by_candidate(journal.store, journal.run_id, "search"), tallies_in_use(journal)
    candidates = [row for row in journal.candidates().values() if row.origin != "plain"]
    lines = []
    for row in sorted(candidates, key=lambda row: row.rank or len(candidates) + 1):
        standing = row.standing if row.standing and row.standing["episodes"] else None
        counts, own = tally.get(row.name), in_use.get(row.name)
        lines.append(
            LeaderboardLine(
                **{field: getattr(row, field) for field in ("name", "round", "origin", "parent", "rationale")},
                merit=standing["merit"] if standing else None,
                interval=(standing["low"], standing["high"]) if standing else None,
                episodes=counts.episodes if counts else 0,
                cost_per_item_usd=own.cost_usd / own.episodes if own else None,
                seconds_per_item=own.seconds if own else None,
                code_share=own.by_code / own.episodes if own else None,
                unparsed=counts.unparsed if counts else 0,
                dropped=bool(row.standing and row.standing["dropped"]),
                barred=standing.get("barred", "") if standing else "",
            )
        )
    return lines


def frontier(lines: Sequence[LeaderboardLine]) -> list[LeaderboardLine]:
    """Where every candidate is free, as with a local model, time stands in for cost."""
    scored = [line for line in lines if None not in (line.merit, line.cost_per_item_usd) and not line.dropped]
    is_paid = any(line.cost_per_item_usd for line in scored)

    def cheapest_then_best(line: LeaderboardLine) -> tuple[float, float]:
        return float((line.cost_per_item_usd if is_paid else line.seconds_per_item) or 0), -(line.merit or 0)

    unbeaten: list[LeaderboardLine] = []
    for line in sorted(scored, key=cheapest_then_best):
        if not unbeaten or (line.merit or 0) > (unbeaten[-1].merit or 0):
            unbeaten.append(line)
    return unbeaten


def _summaries(store: Store, rows: Sequence[RunRow], dead: Collection[str]) -> list[Summary]:
    for row in (row for row in rows if row.id in dead and row.status == "running"):
        row.status, row.stop_reason, row.message = "stopped", "disk", "the home cannot be written to: free some space"
    ids = [row.id for row in rows]
    spends, episodes = spend_by(store, "run", runs=ids), tallies.episode_counts(store, ids)
    candidates, leaders = tallies.candidate_counts(store, ids), tallies.leaders(store, ids)
    batches = open_batches(store, ids)

    def summary(row: RunRow) -> Summary:
        spend, metric = spends.get((row.id,), Spend()), MetricFacts.model_validate(row.spec["metric"])
        searched = row.kind == "search"
        test, evaluation, transfer = _results(row)
        winner = None
        # A search that has ended has a best so far even before its first score: the baseline.
        if name := row.winner or (searched and row.ended_at and leaders.get(row.id, BASELINE)):
            winner = Winner(name=name, file=_exported(row, "strategy.json"), final=bool(row.winner))
        return Summary(
            run=row.id,
            profile=row.profile if row.served else None,
            cancelling=row.cancel_requested and row.status in ("queued", "running"),
            **{field: getattr(row, field) for field in _AS_STORED},
            **spend.model_dump(include={"spent_usd", "reserved_usd", "unconfirmed_usd", "saved_usd", "calls"}),
            trouble=calls.trouble(store, row.id) if row.status == "running" else "",
            batches=batches[row.id],
            candidates=candidates[row.id],
            episodes=EpisodeCounts(**{count: episodes[row.id][count] for count in EpisodeCounts.model_fields}),
            winner=winner,
            report_page=_exported(row, "report.html"),
            test=test,
            transfer=transfer,
            learning=(row.result or {}).get("learning"),
            evaluation=evaluation,
            prediction=row.result if row.kind == "predict" else None,
            conclusion=_with_a_test(row, test, transfer, metric) if test else _without_a_test(row, winner),
            metric=metric,
        )

    return list(map(summary, rows))


def _exported(row: RunRow, name: str) -> str | None:
    return str(file) if row.export_path and (file := Path(row.export_path, name)).is_file() else None


def _results(row: RunRow) -> tuple[HeldOut | None, Evaluation | None, list[Transfer]]:
    if not row.result or row.kind == "predict":
        return None, None, []
    if row.kind != "search":
        evaluation = Evaluation.model_validate(row.result)
        return None, evaluation, transfer_in(evaluation)
    test = {name: value for name, value in row.result.items() if name != "learning"}
    transfer = [Transfer.model_validate(one) for one in test.pop("transfer", ())]
    return HeldOut.model_validate(test), None, transfer


def _with_a_test(row: RunRow, test: HeldOut, transfer: Sequence[Transfer], metric: MetricFacts) -> str:
    is_baseline = row.winner == BASELINE
    may_bar = bool(transfer) or row.spec["config"]["search"].get("max_item_usd") is not None
    return in_words(test, metric, is_baseline, may_bar) + transfer_in_words(transfer, metric, is_baseline)


def _without_a_test(row: RunRow, winner: Winner | None) -> str:
    if row.status in ("queued", "running", "finished") or row.kind == "predict":
        return ""
    if row.stop_reason == "awaiting_candidates":
        return "The search is waiting for candidates, so nothing has been tested yet."
    if row.stop_reason == "awaiting_batch":
        return "The run is waiting for batches, so it has no result yet."
    so_far = f" The best so far, {winner.name}, has not been tested on held-out items." if winner else ""
    return f"The run did not finish, so no gain has been shown.{so_far}"
