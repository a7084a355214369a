"""The options that several commands share, and the client that --server chooses."""

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from strategy_search.budget.money import parse_budget
from strategy_search.proposers import ProposerKind

if TYPE_CHECKING:
    from strategy_search.cli.local import LocalClient
    from strategy_search.cli.remote import RemoteClient


def client_for(server: str | None, ray_address: str | None = None) -> "LocalClient | RemoteClient":
    """Both answer the same calls."""
    if server is None:
        from strategy_search.cli.local import LocalClient

        return LocalClient(ray_address)
    from strategy_search.cli.remote import RemoteClient

    return RemoteClient(server)


def dollars(about: str) -> object:
    return Option(metavar="USD", parser=parse_budget, help=about)


RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, as `runs` lists it.")]
TaskName = Annotated[
    list[str],
    Option("--task", metavar="NAME|PATH", help="A named task (see `tasks list`), or your own items. Repeatable."),
]
Data = Annotated[Path | None, Option(help="A local copy of a named benchmark.")]
MetricName = Annotated[str | None, Option("--metric", metavar="M", help="A built-in metric, or file.py:function.")]
Question = Annotated[str | None, Option(metavar="TEXT", help="The question for items that have none.")]
SkipBadRows = Annotated[bool, Option("--skip-bad-rows", help="Leave out rows that cannot be used, and list them.")]
Resplit = Annotated[bool, Option("--resplit", help="Ignore the splits that the task gives, and draw new ones.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="A table's code page, such as cp1251, if not Unicode.")]
ProposerName = Annotated[
    ProposerKind | None,
    Option("--proposer", help="Who writes the candidates: a model, the keyless search, or you or your agent."),
]
Hints = Annotated[list[str] | None, Option("--hint", metavar="TEXT", help="Advice for the proposer. Repeatable.")]
Seed = Annotated[int, Option(min=0, max=2**31, metavar="N", help="Decides the splits, and a generated task's items.")]
ConfigName = Annotated[
    str | None,
    Option(
        "--config", metavar="NAME|FILE", help="A TOML file or a profile, such as local, gemini, openai or anthropic."
    ),
]
Budget = Annotated[Decimal | None, dollars("A hard cap, retries included. A paid config needs one.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The export's folder. [default: strategies/<task>-<run>]")]
Force = Annotated[bool, Option("--force", help="Replace another run's export in that folder.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and its estimated cost, and call nothing.")]
RayAddress = Annotated[str | None, Option(metavar="A", help="Join this Ray cluster instead of starting one here.")]
Server = Annotated[str | None, Option(metavar="URL", help="Use this service, with the token in STRATEGY_SEARCH_TOKEN.")]
Detach = Annotated[
    bool, Option("--detach", help="With --server: leave the run going. With batches: leave when it has to wait.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON value on stdout, however the command ends.")]
