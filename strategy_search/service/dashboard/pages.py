"""One function for each page: it gathers what the template shows."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from fastapi import APIRouter, HTTPException, Path, Query, Response

from strategy_search.metrics import BUILTIN_NAMES
from strategy_search.reports.progress import Progress
from strategy_search.reports.summary import Report
from strategy_search.service.dashboard import charts, comparison, lineage, outlook
from strategy_search.service.dashboard.rendering import render
from strategy_search.service.desk import AtDesk, Desk
from strategy_search.storage import browsing
from strategy_search.storage.costs import spend_by, spend_over_time, total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow, ItemRow, StepRow, now
from strategy_search.tasks import catalogue
from strategy_search.tasks.tables import FORMATS

router = APIRouter()

RUNS_A_PAGE = 15
EPISODES_A_PAGE = 50
DAYS_SHOWN = 30

Offset = Annotated[int, Query(ge=0, le=10**9)]
Number = Annotated[int, Path(ge=0, le=10**15)]


class Trace(NamedTuple):
    episode: EpisodeRow
    steps: list[StepRow]


@router.get("/")
def overview(desk: AtDesk, offset: Offset = 0) -> Response:
    store, caps = desk.store, desk.caps()
    first = now().date() - timedelta(DAYS_SHOWN - 1)
    return render(
        "overview",
        page=desk.page(RUNS_A_PAGE, offset),
        offset=offset,
        size=RUNS_A_PAGE,
        caps=caps,
        statuses=browsing.status_counts(store),
        jobs=desk.settings.jobs,
        days=DAYS_SHOWN,
        total=total_spend(store, since=first),
        by_day=charts.spend_by_day(spend_by(store, "day", "role", since=first), first, DAYS_SHOWN, caps[0].cap_usd),
        by_model=spend_by(store, "model", since=first),
        by_role=spend_by(store, "role", since=first),
        profiles=desk.profiles(),
        # A family such as `blink:<config>` is not itself a task.
        tasks=[task for task in catalogue() if "<" not in task.name],
        metrics=BUILTIN_NAMES,
        formats=[".zip", *FORMATS],
    )


@router.get("/runs/{run_id}")
def run_page(desk: AtDesk, run_id: str) -> Response:
    store, run, journal = desk.store, desk.report(run_id), Journal(desk.store, run_id)
    candidates, spend = journal.candidates(), total_spend(store, run_id)
    paid = bool(run.plan.estimated_usd or run.spent_usd)
    ends, moment = list(browsing.episode_end_times(store, run_id)), now()
    projection, progress = outlook.project(store, run, ends, moment), Progress.of(run)
    points: list[charts.Point] = (
        list(spend_over_time(store, run_id)) if paid else [(end, done) for done, end in enumerate(ends, 1)]
    )
    goal = (moment + projection.time_left, projection.usd if paid else progress.planned) if projection else None
    return render(
        "run",
        run=run,
        paid=paid,
        spend=spend,
        by_role=spend_by(store, "role", runs=[run_id]),
        models=[model for (model,) in spend_by(store, "model", runs=[run_id])],
        left=None if run.budget_usd is None else max(run.budget_usd - run.spent_usd - run.reserved_usd, Decimal(0)),
        progress=progress,
        projection=projection,
        budget_to_offer=outlook.budget_to_offer(store, run),
        racing=outlook.racing(run),
        candidates=candidates,
        rounds=journal.rounds(),
        changes={name: lineage.changes(row, candidates) for name, row in candidates.items() if row.round},
        outcomes=Counter(pair.change for pair in comparison.pairs(store, run)),
        over_time=charts.over_time(points, goal, paid, run.budget_usd),
        against_cost=charts.merit_against_cost(run, paid),
        family=charts.lineage(run),
    )


@router.get("/runs/{run_id}/candidates/{position}")
def candidate_page(desk: AtDesk, run_id: str, position: Number, offset: Offset = 0) -> Response:
    run, candidates = desk.report(run_id), Journal(desk.store, run_id).candidates()
    if not (candidate := next((row for row in candidates.values() if row.position == position), None)):
        raise HTTPException(404, f"run {run_id} has no such candidate")
    episodes, total = browsing.episodes_of(desk.store, run_id, candidate.name, None, EPISODES_A_PAGE, offset)
    return render(
        "candidate",
        run=run,
        candidate=candidate,
        parent=candidates.get(candidate.parent or ""),
        standing=next((line for line in run.leaderboard if line.name == candidate.name), None),
        parts=lineage.parts(candidate.strategy),
        episodes=episodes,
        total=total,
        offset=offset,
        size=EPISODES_A_PAGE,
    )


@router.get("/runs/{run_id}/episodes/{episode_id}")
def trace_page(desk: AtDesk, run_id: str, episode_id: Number) -> Response:
    run = desk.report(run_id)
    trace = _trace(desk, run, episode_id)
    candidate = Journal(desk.store, run_id).candidate_row(trace.episode.candidate)
    return render("trace", run=run, trace=trace, candidate=candidate, **_item(desk, run, trace.episode.item_id))


@router.get("/runs/{run_id}/compare")
def compare_page(
    desk: AtDesk, run_id: str, show: Literal["fixed", "broken", "all"] = "all", at: Offset = 0
) -> Response:
    run = desk.report(run_id)
    pairs = comparison.pairs(desk.store, run)
    shown = [pair for pair in pairs if show in (pair.change, "all")]
    counts = Counter[str](pair.change for pair in pairs) + Counter(all=len(pairs))
    values: dict[str, object] = {}
    if shown:
        pair = shown[at := min(at, len(shown) - 1)]
        traces = [_trace(desk, run, attempt.id) for attempt in (pair.baseline, pair.winner)]
        values = {"traces": traces, **_item(desk, run, pair.winner.item_id)}
    return render("compare", run=run, show=show, counts=counts, shown=shown, at=at, **values)


@router.get("/docs")
def api_page() -> Response:
    return render("api")


def _trace(desk: Desk, run: Report, episode_id: int) -> Trace:
    if not (episode := browsing.episode(desk.store, run.run, episode_id)):
        raise HTTPException(404, f"run {run.run} has no such episode")
    return Trace(episode, list(Journal(desk.store, run.run).steps(episode)))


def _item(desk: Desk, run: Report, item_id: str) -> dict[str, ItemRow | str]:
    row = Journal(desk.store, run.run).item_row(item_id)
    return {"item": row, "prompt": row.bare.prompt}
