"""Where a run is heading, and what it was spared."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Self

from strategy_search.budget.money import MAX_BUDGET_USD, suggested_budget
from strategy_search.reports.summary import Report

_PACE_EPISODES = 50


@dataclass(frozen=True)
class Progress:
    done: int
    planned: int
    """A race may need fewer, so what follows from this is on the high side."""

    @classmethod
    def of(cls, run: Report) -> Self:
        episodes = run.episodes
        searched = bool(run.winner and run.winner.final)
        search = episodes.search if searched else max(run.plan.search_episodes, episodes.search)
        return cls(episodes.search + episodes.test, search + max(run.plan.test_episodes, episodes.test))


@dataclass(frozen=True)
class Projection:
    usd: Decimal
    time_left: timedelta


@dataclass(frozen=True)
class Racing:
    """Against the paper's fixed schedule, at this run's own cost an episode."""

    episodes: int
    usd: Decimal


def project(run: Report, ends: list[datetime], now: datetime) -> Projection | None:
    """The remaining work at the recent pace, which leaves earlier pauses out."""
    progress, recent = Progress.of(run), ends[-_PACE_EPISODES:]
    if run.status != "running" or len(recent) < 2 or not progress.done:
        return None
    left = progress.planned - progress.done
    total = _whole_cost(run)
    capped = total if run.budget_usd is None else max(min(total, run.budget_usd), run.spent_usd)
    return Projection(capped, (now - recent[0]) / (len(recent) - 1) * left)


def budget_to_offer(run: Report) -> Decimal | None:
    """For a resume: the same again, unless the budget is what stopped the run."""
    if run.budget_usd is None or run.status != "stopped" or "--budget" not in run.message:
        return run.budget_usd
    return min(suggested_budget(max(_whole_cost(run), run.budget_usd)), MAX_BUDGET_USD)


def racing(run: Report) -> Racing | None:
    """Known once the search is over; a search that is still going may yet use the episodes."""
    if run.plan.selection != "race" or not (run.winner and run.winner.final and run.episodes.search):
        return None
    spared = max(run.plan.paper_episodes - run.episodes.search, 0)
    cost = sum(((line.cost_per_item_usd or Decimal(0)) * line.episodes for line in run.leaderboard), Decimal(0))
    return Racing(spared, spared * cost / run.episodes.search)


def _whole_cost(run: Report) -> Decimal:
    plan, estimates, progress = run.plan, run.plan.estimates, Progress.of(run)
    if run.kind != "search":
        return run.spent_usd * progress.planned / progress.done if progress.done else plan.estimated_usd
    proposed = [line for line in run.leaderboard if line.origin == "proposer"]
    # The baseline says little about candidates that draw pictures, so the plan stands until they have been scored.
    episode = leader = baseline = estimates.episode
    if scored := [line for line in proposed if line.merit is not None and line.episodes]:
        costs = {line.name: line.cost_per_item_usd for line in run.leaderboard if line.cost_per_item_usd is not None}
        episode = sum((costs[line.name] * line.episodes for line in scored), Decimal(0))
        episode /= sum(line.episodes for line in scored)
        leader, baseline = (costs.get(name, episode) for name in (run.leaderboard[0].name, "baseline"))
    test = plan.test * (leader + baseline) + (plan.test_episodes - 2 * plan.test) * estimates.plain_episode
    to_come = test * max(plan.test_episodes - run.episodes.test, 0) / max(plan.test_episodes, 1)
    if not (run.winner and run.winner.final):
        to_come += max(plan.search_episodes - run.episodes.search, 0) * episode
        to_come += max(plan.rounds - max((line.round for line in proposed), default=0), 0) * estimates.proposal
    return run.spent_usd + to_come
