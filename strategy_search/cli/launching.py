"""The steps that a command takes round a run, whether that is in the home or on a service."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import NoReturn

import typer

from strategy_search.budget.money import NeedsBudget, parse_budget, suggested_budget, usd
from strategy_search.cli.output import say, warn
from strategy_search.cli.views import print_report, way_on
from strategy_search.cli.watching import counting_rows
from strategy_search.config import Config, default_profile, load_config
from strategy_search.reports.summary import Report
from strategy_search.tasks import Task, TaskSettings, load_task

_EXIT_CODES = {"finished": 0, "failed": 1}
_LEADERS_SHOWN = 6


@dataclass(frozen=True)
class Launch:
    """The options of every command that sets a run going."""

    budget: Decimal | None
    out: Path | None
    force: bool
    as_json: bool
    detach: bool = False
    dry_run: bool = False


def chosen_config(name: str | None) -> Config:
    if name is None:
        say(f"No --config was given, so the profile is {default_profile()}.")
    return load_config(name)


def chosen_task(
    names: Sequence[str], data: Path | None, settings: TaskSettings, seed: int, hints: bool = False
) -> Task:
    with counting_rows() as progress:
        return load_task(*names, data=data, settings=settings, seed=seed, hints=hints, progress=progress)


def ask_for_budget(estimate: Decimal) -> Decimal | None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise NeedsBudget(estimate, "--budget")
    question = f"This should cost about {usd(estimate)}. What is the most that it may spend, in USD? (Ctrl-C to leave)"
    return parse_budget(typer.prompt(question, default=str(suggested_budget(estimate)), err=True))


def conclude(run: Report, as_json: bool, server: str | None = None, warnings: Sequence[str] = ()) -> NoReturn:
    warn(*(warning for warning in warnings if as_json or warning != run.conclusion))
    if as_json and run.status != "finished":
        say(f"Run {run.run} {run.status}: {run.message}. To go on: {way_on(run, server)}", "yellow")
    print_report(run, as_json, most=_LEADERS_SHOWN, server=server)
    raise typer.Exit(_EXIT_CODES.get(run.status, 3))
