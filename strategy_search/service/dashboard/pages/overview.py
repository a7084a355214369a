"""The first page: the caps, the runs, the spend of any days, and the form for a new search."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple

from fastapi import APIRouter, Request, Response

from strategy_search.budget.money import suggested_budget
from strategy_search.metrics import BUILTIN_NAMES
from strategy_search.reports.costs import RunSpend, costs
from strategy_search.reports.wording import counted
from strategy_search.service.dashboard import charts
from strategy_search.service.dashboard.pages.lists import Offset
from strategy_search.service.dashboard.rendering import render
from strategy_search.service.estimates import estimate_of
from strategy_search.service.messages import Submission
from strategy_search.service.operations import Service
from strategy_search.service.waiting import WAITS
from strategy_search.storage import browsing
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.tables import now
from strategy_search.tasks import catalogue
from strategy_search.tasks.tables import FORMATS

router = APIRouter()

RUNS_A_PAGE = 15
_DEAREST_RUNS = 8
_ITEMS_A_FINDING = 4

Period = Literal["today", "week", "30-days", "month"]


class Days(NamedTuple):
    since: date
    until: date
    label: str
    period: Period | None = None


@router.get("/")
def overview(
    service: Service,
    request: Request,
    offset: Offset = 0,
    period: Period = "30-days",
    since: date | None = None,
    until: date | None = None,
) -> Response:
    store, caps, days = service.store, service.caps(), _chosen_days(period, since, until)
    spent = costs(store, None, days.since, days.until)
    by_day = spend_by(store, "day", "role", since=days.since, until=days.until)
    return render(
        "overview",
        page=service.page(RUNS_A_PAGE, offset),
        offset=offset,
        size=RUNS_A_PAGE,
        query=dict(request.query_params),
        caps=caps,
        statuses=browsing.status_counts(store),
        waiting=len(browsing.stopped_for(store, [*WAITS, "awaiting_candidates"])),
        jobs=service.settings.jobs,
        days=days,
        costs=spent,
        by_run=_dearest(spent.by_run),
        by_day=charts.spend_by_day(by_day, days.since, days.until, caps[0].cap_usd),
        profiles=service.profiles(),
        # A family such as `blink:<config>` is not itself a task.
        tasks=[task for task in catalogue() if "<" not in task.name],
        metrics=BUILTIN_NAMES,
        max_upload_bytes=service.settings.max_upload_bytes,
        formats=[".zip", *FORMATS],
    )


@router.post("/estimate")
def estimate(service: Service, submission: Submission) -> dict[str, object]:
    """The API's estimate, with its part of the page. A paid plan that has no budget gets the usual one."""
    preparing = service.preparing(submission)
    draft = preparing(budget=submission.budget_usd)
    if draft.is_paid and submission.budget_usd is None:
        draft = preparing(budget=suggested_budget(draft.plan.estimated_usd))
    plan = estimate_of(draft, service.caps())
    ids = list(dict.fromkeys(item for finding in plan.findings for item in finding.items[:_ITEMS_A_FINDING]))
    items = dict(zip(ids, draft.task.load(ids), strict=True))
    part = render("estimate", plan=plan, items=items, most=_ITEMS_A_FINDING)
    return plan.model_dump(mode="json") | {"html": bytes(part.body).decode()}


def _chosen_days(period: Period, since: date | None, until: date | None) -> Days:
    """Dates may come in either order, and one alone is that day."""
    if dates := sorted(filter(None, {since, until})):
        return Days(dates[0], dates[-1], " to ".join(f"{day.day} {day:%b %Y}" for day in dates))
    today = now().date()
    first, label = {
        "today": (today, "today"),
        "week": (today - timedelta(6), "last 7 days"),
        "30-days": (today - timedelta(29), "last 30 days"),
        "month": (today.replace(day=1), "this month"),
    }[period]
    return Days(first, today, label, period)


def _dearest(by_run: Mapping[str, RunSpend]) -> dict[str, Spend]:
    """A recipe's answers share a row. So do the cheaper runs, so that the table still adds up."""
    rows = defaultdict(list)
    for run_id, spend in by_run.items():
        rows[f"answers of {spend.task}" if spend.kind == "apply" else run_id].append(spend)
    summed = {name: _total(spends) for name, spends in rows.items()}
    ranked = sorted(summed.items(), key=lambda row: (row[1].spent_usd, row[1].calls), reverse=True)
    others = [spend for _, spend in ranked[_DEAREST_RUNS:]]
    return dict(ranked[:_DEAREST_RUNS]) | ({counted(len(others), "other run"): _total(others)} if others else {})


def _total(spends: Sequence[Spend]) -> Spend:
    return Spend(**{field: sum(getattr(spend, field) for spend in spends) for field in Spend.model_fields})
