"""The commands that only report."""

from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Literal

from typer import Argument, BadParameter, Exit, Option, Typer

from strategy_search.cli import options
from strategy_search.cli.output import line, note, print_json, print_table

commands = Typer()
tasks = Typer(help="List the named tasks, or show a task's items.", no_args_is_help=True)
commands.add_typer(tasks, name="tasks")

Split = Annotated[
    Literal["train", "dev", "test", "all"] | None,
    Option(help="[default: a search's held-out items once it has been tested, and all of any other run's]"),
]
Rows = Annotated[Path | None, Option("--out", metavar="FILE", help="Write every row to this .csv or .jsonl file.")]

_ITEMS_SHOWN = 10


@commands.command()
def runs(server: options.Server = None, as_json: options.Json = False) -> None:
    """List the runs, newest first."""
    from strategy_search.cli.views import print_runs

    print_runs(options.client_for(server).runs(), as_json)


@commands.command()
def show(
    run: options.RunId,
    server: options.Server = None,
    follow: Annotated[bool, Option("--follow", help="With --server: watch the run until it ends.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show a run's leaderboard, verdict and cost."""
    from strategy_search.cli import launching, remote, views

    if not follow:
        views.print_report(options.client_for(server).report(run), as_json, server=server)
    elif server is None:
        raise BadParameter("--follow needs --server")
    else:
        client = remote.RemoteClient(server)
        launching.conclude(client.follow(client.report(run)), as_json, client.url)


@commands.command()
def costs(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Only this run.")] = None, as_json: options.Json = False
) -> None:
    """Show the spend by run, role, model and day, and what reuse saved."""
    from strategy_search.cli.views import print_costs
    from strategy_search.reports.costs import costs
    from strategy_search.storage.store import Store

    spent = costs(Store(), run)
    print_json(spent) if as_json else print_costs(spent)


@commands.command()
def doctor(
    config: options.ConfigName = None,
    live: Annotated[bool, Option("--live", help="Also make one small call a role, for $2 at most by default.")] = False,
    budget: options.Budget = None,
    ray_address: options.RayAddress = None,
    as_json: options.Json = False,
) -> None:
    """Check keys, models, prices, the sandbox, Ray and the disk."""
    from strategy_search.running.doctor import examine

    checks = []
    for check in examine(config, live=live, budget=budget, ray_address=ray_address):
        checks.append(check)
        if not as_json:
            line(f"{'ok  ' if check.ok else 'FAIL'}  {check.name}: {check.detail}", "" if check.ok else "red")
    healthy = all(check.ok for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    raise Exit(0 if healthy else 1)


@commands.command()
def results(
    run: options.RunId,
    split: Split = None,
    candidate: Annotated[
        str | None, Option(metavar="NAME", help="[default: a search's winner, or an eval's best after its first]")
    ] = None,
    condition: Annotated[
        str, Option(metavar="NAME", help="Episodes with other models: `draft`, or `@1` for the first other reasoner.")
    ] = "",
    out: Rows = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Show each item's answers and score, what was fixed or broken, and which classes are confused."""
    from strategy_search.cli.result_views import check_rows_file, print_results

    check_rows_file(out)
    client = options.client_for(server)
    print_results(client.results(run, split, candidate, condition), client.pictures, out, as_json)


@commands.command()
def compare(
    first: Annotated[
        str, Argument(metavar="RUN", help="A run's id, or RUN:CANDIDATE for another than `results` shows.")
    ],
    second: Annotated[str, Argument(metavar="RUN", help="The gain is this one's over the first.")],
    split: Split = None,
    out: Rows = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Set two runs side by side on the items that they share."""
    from strategy_search.cli.result_views import check_rows_file, print_side_by_side

    check_rows_file(out)
    client = options.client_for(server)
    print_side_by_side(client.side_by_side(first, second, split), client.pictures, out, as_json)


@tasks.command("list")
def list_tasks(as_json: options.Json = False) -> None:
    """List the named tasks with their source, licence, metric and size."""
    from strategy_search.tasks import catalogue

    rows = [
        {"Task": one.name, "Source": one.source, "Licence": one.licence, "Metric": one.metric, "Items": one.size}
        for one in catalogue()
    ]
    print_json(catalogue()) if as_json else print_table(rows, text_columns=4)


@tasks.command("show")
def show_task(
    task: Annotated[list[str], Argument(metavar="NAME|PATH...")],
    data: options.Data = None,
    config: Annotated[str | None, Option(metavar="NAME|FILE", help="For its [task] section.")] = None,
    metric: options.MetricName = None,
    question: options.Question = None,
    skip_bad_rows: options.SkipBadRows = False,
    resplit: options.Resplit = False,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Check a task and show its items as they were read."""
    from strategy_search.cli.launching import chosen_task
    from strategy_search.config import SearchSettings, overruled, task_settings
    from strategy_search.tasks import TaskProblem
    from strategy_search.tasks.checks import checked

    given = {"question": question, "skip_bad_rows": skip_bad_rows, "resplit": resplit, "encoding": encoding}
    loaded = chosen_task(task, data, overruled(task_settings(config), metric=metric, **given), seed)
    facts = {"metric": loaded.metric.name, "licence": loaded.licence, "warnings": loaded.warnings}
    try:
        findings = checked(loaded, seed, SearchSettings().train, SearchSettings().dev)
    except TaskProblem as problem:
        if as_json:
            print_json({"error": str(problem), "stop_reason": None, **facts, "findings": problem.findings})
        raise
    if as_json:
        print_json({**facts, "findings": findings, "items": loaded.entries})
        return
    line(f"{loaded.name}: {len(loaded.entries)} items, scored by {loaded.metric.name}.\n", "bold")
    rows = []
    for item in loaded.entries:
        choices = (f"{letter}. {choice}" for letter, choice in zip(ascii_uppercase, item.choices, strict=False))
        asked = "\n".join([item.question, *choices])
        rows.append({"Id": item.id, "Question": asked, "Answer": item.answer, "Images": len(item.images)})
    print_table(rows, text_columns=3, most=_ITEMS_SHOWN)
    note(*(finding.message for finding in findings))
