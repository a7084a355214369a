"""The command that frees disk space."""

from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Option, Typer

from strategy_search.cli import options
from strategy_search.cli.output import line, print_json, print_table

commands = Typer()

_RUNS_SHOWN = 40


@commands.command()
def prune(
    runs: Annotated[list[str] | None, Argument(metavar="[RUN]...", help="Runs to remove.")] = None,
    older_than: Annotated[
        float | None, Option(metavar="DAYS", help="Remove the runs that ended or stopped longer ago than this.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would go, and remove nothing.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove runs, the pictures and calls that nothing else uses, and tools' kept results. Spend stays counted."""
    from strategy_search.running.pruning import prune
    from strategy_search.storage.store import Store

    done = prune(Store(), runs or (), older_than, dry_run)
    if as_json:
        print_json(done)
        return
    if done.runs:
        rows = [{"Run": one.run, "Kind": one.kind, "Task": one.task, "Status": one.status} for one in done.runs]
        print_table(rows, text_columns=4, most=_RUNS_SHOWN)
        line()
    counts = f"runs {len(done.runs):,}, recorded calls {done.calls:,}, pictures and scenes {done.files:,}"
    size = decimal(done.freed_bytes)
    said = f"Would remove: {counts}. That frees at least {size}." if dry_run else f"Removed: {counts}. Freed {size}."
    line(said, "bold")
    if done.shared_calls:
        line(f"Recorded calls that stay, because other runs reused them: {done.shared_calls:,}.")
    for run, reason in done.kept.items():
        line(f"Run {run} stays: it {reason}.", "yellow")
    if not runs and older_than is None:
        line("To remove runs, name them or give --older-than DAYS.")
