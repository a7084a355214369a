"""The command line. Commands import the engine only when they run, which keeps `--help` quick."""

import sys

import typer

from strategy_search.cli import applying, exporting, inspecting, output, proposing, pruning, searching, serving
from strategy_search.kernel.errors import BadInput, RunStopped

app = typer.Typer(
    help="Find the way of working on a picture that makes a frozen multimodal model right.",
    epilog="Exit codes: 0 done, whatever the verdict; 1 failed; 2 bad input; 3 stopped early and resumable.\n\n"
    "Runs and their pictures are kept in STRATEGY_SEARCH_HOME, by default your user data folder. A newer release "
    "upgrades its database, which an older one then refuses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (searching, proposing, applying, exporting, inspecting, pruning, serving):
    app.add_typer(group.commands)


def main() -> None:
    try:
        app(prog_name="strategy-search")
    except SystemExit as ending:
        if ending.code:
            _say_in_json("the command was refused or interrupted, and stderr says why")
        raise
    except Exception as error:
        _say_in_json(str(error), error.reason if isinstance(error, RunStopped) else None)
        if not isinstance(error, BadInput | RunStopped):
            raise
        output.say(f"error: {error}", "red")
        sys.exit(2 if isinstance(error, BadInput) else 3)


def _say_in_json(error: str, stop_reason: str | None = None) -> None:
    """With --json, stdout holds one JSON value however the command ends."""
    if "--json" in sys.argv[1:] and not output.has_printed_json:
        output.print_json({"error": error, "stop_reason": stop_reason})
