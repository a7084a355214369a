"""The command line. Commands import what they need when they run, which keeps `--help` quick."""

import sys

import typer

from strategy_search.cli import applying, exporting, inspecting, searching, serving

app = typer.Typer(
    help="Find the way of working on a picture that makes a frozen multimodal model right.",
    epilog="Exit codes: 0 done, 1 failed, 2 bad input, 3 stopped early and resumable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (searching.commands, applying.commands, exporting.commands, inspecting.commands, serving.commands):
    app.add_typer(commands)


def main() -> None:
    try:
        app(prog_name="strategy-search")
    except Exception as error:
        from strategy_search.cli.output import say
        from strategy_search.kernel.errors import BadInput, RunStopped

        if not isinstance(error, BadInput | RunStopped):
            raise
        say(f"error: {error}", "red")
        sys.exit(2 if isinstance(error, BadInput) else 3)
