"""A run at a glance."""

from fastapi import APIRouter, Request, Response

from strategy_search.reports.results import proposer_is_outside
from strategy_search.service.dashboard import charts, lineage, projections
from strategy_search.service.dashboard.rendering import render
from strategy_search.service.operations import Service
from strategy_search.service.waiting import CAP_PERIODS, goes_on_by_itself
from strategy_search.spec import RunSpec
from strategy_search.storage import browsing, calls, runs
from strategy_search.storage.costs import spend_by, spend_over_time, total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import now

router = APIRouter()


@router.get("/runs/{run_id}")
def run_page(service: Service, request: Request, run_id: str) -> Response:
    store, run, journal = service.store, service.report(run_id), Journal(service.store, run_id)
    row, candidates = runs.get(store, run_id), journal.candidates()
    spec = RunSpec.model_validate(row.spec)
    paid = bool(run.plan.estimated_usd or run.spent_usd)
    ends, moment = list(browsing.episode_end_times(store, run_id)), now()
    projection = projections.project(store, run, ends, moment)
    points: list[charts.Point] = (
        list(spend_over_time(store, run_id)) if paid else [(end, done) for done, end in enumerate(ends, 1)]
    )
    goal = None
    if projection and not (paid and run.step_episodes_left is not None):
        goal = (moment + projection.time_left, projection.usd if paid else run.progress.done + run.episodes_left)
    spend, period = total_spend(store, run_id), CAP_PERIODS.get(run.stop_reason)
    suspects = run.learning.suspects if run.learning else ()
    pictured = {one.item for one in suspects} | {near.item for one in suspects for near in one.neighbours}
    return render(
        "run",
        run=run,
        paid=paid,
        merit="Accepted" if spec.config.search.accuracy else "Accuracy" if run.metric.is_share else "Merit",
        goes_on_by_itself=goes_on_by_itself(row),
        proposer_is_outside=proposer_is_outside(row),
        profiles=list(service.settings.profiles),
        reasoner=spec.reasoner_names[0],
        spend=spend,
        charged=total_spend(store, since=calls.period_start(period)) if period else spend,
        complaint=calls.trouble(store, run_id),
        token=service.sessions.token_of_run(run_id),
        address=str(request.base_url).rstrip("/"),
        by_role={role: spend for (role,), spend in spend_by(store, "role", runs=[run_id]).items()},
        models=[model for (model,) in spend_by(store, "model", runs=[run_id])],
        projection=projection,
        budget_to_offer=projections.budget_to_offer(store, run),
        # A proposer that hands in fewer candidates, or ends the search, spares episodes that racing did not.
        is_whole_race=run.kind == "search" and spec.config.proposer.kind != "external" and spec.last_round is None,
        racing=projections.racing(run),
        labelled=browsing.pictures_of(store, run_id, pictured),
        candidates=candidates,
        rounds=journal.rounds(),
        changes={name: lineage.changes(one, candidates) for name, one in candidates.items() if one.round},
        held_out=service.results(run_id, "test") if run.test else None,
        acceptance=run.test and charts.acceptance(run.test, candidates[run.leader].strategy),
        over_time=charts.over_time(points, goal, paid, run.budget_usd),
        frontier=charts.frontier(run, paid),
        family=charts.lineage(run),
    )
