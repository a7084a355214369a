"""Where a run is heading, and what it was spared."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from strategy_search.budget.money import MAX_BUDGET_USD, suggested_budget
from strategy_search.reports.summary import Report
from strategy_search.storage.store import Store

_PACE_EPISODES = 50


class Projection(NamedTuple):
    usd: Decimal
    time_left: timedelta


class Racing(NamedTuple):
    """Against the paper's fixed schedule, at this run's own cost an episode."""

    episodes: int
    usd: Decimal


def project(store: Store, run: Report, ends: list[datetime], now: datetime) -> Projection | None:
    """The remaining work at the recent pace, which leaves earlier pauses out."""
    progress, recent = run.progress, ends[-_PACE_EPISODES:]
    if run.status != "running" or len(recent) < 2 or not progress.done:
        return None
    total = _whole_cost(store, run)
    capped = total if run.budget_usd is None else max(min(total, run.budget_usd), run.spent_usd)
    return Projection(capped, (now - recent[0]) / (len(recent) - 1) * run.episodes_left)


def budget_to_offer(store: Store, run: Report) -> Decimal | None:
    """For a resume: the same again, unless the budget is what stopped the run."""
    if run.budget_usd is None or run.stop_reason != "budget":
        return run.budget_usd
    return min(suggested_budget(max(_whole_cost(store, run), run.budget_usd)), MAX_BUDGET_USD)


def racing(run: Report) -> Racing | None:
    """Known once the search is over; a search that is still going may yet use the episodes."""
    if run.plan.selection != "race" or not (run.winner and run.winner.final and run.episodes.search):
        return None
    spared = max(run.plan.paper_episodes - run.episodes.search, 0)
    cost = sum(((line.cost_per_item_usd or Decimal(0)) * line.episodes for line in run.leaderboard), Decimal(0))
    return Racing(spared, spared * cost / run.episodes.search)


def _whole_cost(store: Store, run: Report) -> Decimal:
    plan, progress = run.plan, run.progress
    if run.kind != "search":
        return run.spent_usd * progress.planned / progress.done if progress.done else plan.estimated_usd
    forecast = plan.forecast.corrected(store, run.run)
    to_come = forecast.test(plan.test) * max(plan.test_episodes - run.episodes.test, 0) / max(plan.test_episodes, 1)
    if not (run.winner and run.winner.final):
        proposed = max((line.round for line in run.leaderboard if line.origin == "proposer"), default=0)
        to_come += forecast.search(max(plan.search_episodes - run.episodes.search, 0), max(plan.rounds - proposed, 0))
    return run.spent_usd + to_come
