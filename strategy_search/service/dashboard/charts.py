"""The figures behind each chart. static/charts.js draws them, by their `kind`."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from strategy_search.reports.held_out import HeldOut
from strategy_search.reports.summary import LeaderboardLine, Report
from strategy_search.storage.costs import Spend
from strategy_search.storage.tables import Json

Chart = dict[str, Any]
Point = tuple[datetime, Decimal | int]

_MOST_POINTS = 300


def spend_by_day(spends: Mapping[tuple[str, ...], Spend], since: date, until: date, cap: Decimal | None) -> Chart:
    """`spends` is by day and role. Where every model is free, the calls are shown instead."""
    paid = any(spend.spent_usd for spend in spends.values())
    days = sorted({day for day, _ in spends})
    series = {
        role: [float(getattr(spends.get((day, role), Spend()), "spent_usd" if paid else "calls")) for day in days]
        for role in sorted({role for _, role in spends})
    }
    figures = {"range": [str(since), str(until)], "days": days, "series": series}
    return {"kind": "days", **figures, "money": paid, "cap": float(cap) if paid and cap else None}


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


def frontier(run: Report, money: bool) -> Chart:
    """Where the models are free, seconds stand in for dollars."""

    def point(line: LeaderboardLine) -> Chart:
        return _mark(run, line) | {"cost": float((line.usd_per_thousand if money else line.seconds_per_thousand) or 0)}

    points, best = (list(map(point, lines)) for lines in (_ranked(run), run.frontier))
    return {"kind": "cost", "points": points, "frontier": best, "money": money}


def acceptance(test: HeldOut, winner: Json) -> Chart:
    chosen = test.accepted and test.accepted.model_dump() | {"threshold": winner["acceptance"]["threshold"]}
    points = test.acceptance_curve if len(test.acceptance_curve) > 1 else []
    return {"kind": "accepted", "points": points, "chosen": chosen}


def lineage(run: Report) -> Chart:
    points = [_mark(run, line) | {"round": line.round, "parent": line.parent} for line in _ranked(run)]
    return {"kind": "lineage", "points": points}


def _ranked(run: Report) -> list[LeaderboardLine]:
    return [line for line in run.leaderboard if line.merit is not None and not line.dropped]


def _mark(run: Report, line: LeaderboardLine) -> Chart:
    part = "baseline" if line.origin == "baseline" else "leader" if line.name == run.leader else "other"
    return {"name": line.name, "merit": line.merit, "interval": line.interval, "part": part}
