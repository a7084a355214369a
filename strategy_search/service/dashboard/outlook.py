"""Where a run is heading, and what it was spared."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Self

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
    """The remaining episodes at the cost so far and the recent pace, which leaves earlier pauses out."""
    progress, recent = Progress.of(run), ends[-_PACE_EPISODES:]
    if run.status != "running" or len(recent) < 2 or not progress.done:
        return None
    left = progress.planned - progress.done
    total = run.spent_usd * progress.planned / progress.done
    capped = total if run.budget_usd is None else max(min(total, run.budget_usd), run.spent_usd)
    return Projection(capped, (now - recent[0]) / (len(recent) - 1) * left)


def racing(run: Report) -> Racing | None:
    """Known once the search is over; a search that is still going may yet use the episodes."""
    if run.plan.selection != "race" or not (run.winner and run.winner.final and run.episodes.search):
        return None
    spared = max(run.plan.paper_episodes - run.episodes.search, 0)
    cost = sum(((line.cost_per_item_usd or Decimal(0)) * line.episodes for line in run.leaderboard), Decimal(0))
    return Racing(spared, spared * cost / run.episodes.search)
