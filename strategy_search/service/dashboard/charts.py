"""The figures behind each chart. static/charts.js draws them, by their `kind`."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from strategy_search.reports.summary import LeaderboardLine, Report
from strategy_search.storage.costs import Spend

Chart = dict[str, Any]
Point = tuple[datetime, Decimal | int]

_MOST_POINTS = 300


def spend_by_day(spends: Mapping[tuple[str, ...], Spend], first: date, days: int, cap: Decimal | None) -> Chart:
    """`spends` is by day and role. Where every model is free, the calls are shown instead."""
    paid = any(spend.spent_usd for spend in spends.values())
    dates = [str(first + timedelta(day)) for day in range(days)]
    series = {
        role: [float(getattr(spends.get((day, role), Spend()), "spent_usd" if paid else "calls")) for day in dates]
        for role in sorted({role for _, role in spends})
    }
    return {"kind": "days", "days": dates, "series": series, "money": paid, "cap": float(cap) if paid and cap else None}


def over_time(points: Sequence[Point], projected: Point | None, money: bool, cap: Decimal | None) -> Chart:
    # A line needs two points, and a run's first calls may all fall in one second.
    start: list[Point] = [(moment - timedelta(seconds=1), 0) for moment, _ in points[:1]]
    thinned = [*start, *points[: -1 : len(points) // _MOST_POINTS + 1], *points[-1:]]
    return {
        "kind": "time",
        "points": [(moment.isoformat(), float(value)) for moment, value in thinned],
        "projected": projected and (projected[0].isoformat(), float(projected[1])),
        "money": money,
        "cap": float(cap) if money and cap else None,
    }


def merit_against_cost(run: Report, money: bool) -> Chart:
    """Where the models are free, the episodes that each candidate was given stand in for dollars."""
    points = [
        _mark(run, line) | {"cost": float(line.cost_per_item_usd or 0) if money else line.episodes}
        for line in _ranked(run)
    ]
    return {"kind": "cost", "points": points, "money": money}


def lineage(run: Report) -> Chart:
    points = [_mark(run, line) | {"round": line.round, "parent": line.parent} for line in _ranked(run)]
    return {"kind": "lineage", "points": points}


def _ranked(run: Report) -> list[LeaderboardLine]:
    return [line for line in run.leaderboard if line.merit is not None and not line.dropped]


def _mark(run: Report, line: LeaderboardLine) -> Chart:
    leader = (run.winner or run.leaderboard[0]).name
    part = "baseline" if line.origin == "baseline" else "leader" if line.name == leader else "other"
    return {"name": line.name, "merit": line.merit, "interval": line.interval, "part": part}
