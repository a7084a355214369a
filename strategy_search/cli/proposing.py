"""The commands of an external proposer."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from strategy_search.cli import options
from strategy_search.cli.output import print_json, tell
from strategy_search.kernel.errors import BadInput, RunStopped

commands = Typer()
skill = Typer(help="The Agent Skill that teaches a coding agent to be the proposer.", no_args_is_help=True)
commands.add_typer(skill, name="skill")

_SKILL = Path(__file__).parents[1] / "skills" / "strategy-search-proposer"


@commands.command()
def brief(
    run: options.RunId,
    out: Annotated[Path | None, Option(metavar="DIR", help="[default: briefs/<run>]")] = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Write what a proposer needs to know about a run that is waiting for candidates."""
    current, files = options.client_for(server).brief(run)
    page = _write(files, out or Path("briefs", run)) / "brief.md"
    said = f"Round {current.round} wants up to {current.wanted} candidates. Read {page}, and look at its pictures."
    tell(said, {"brief": str(page), "round": current.round, "wanted": current.wanted}, as_json)


@commands.command("try")
def try_strategy(
    run: options.RunId,
    file: Annotated[str, Argument(metavar="FILE", help="A strategy file.")],
    items: Annotated[int, Option(min=1, metavar="N", help="How many train items.")] = 6,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="ITEM", help="Try this train item instead. Repeatable.")
    ] = None,
    failures: Annotated[
        bool, Option("--failures", help="Try the items that were missed when they were last tried or shown.")
    ] = False,
    no_model: Annotated[
        bool,
        Option("--no-model", help="Run only the opening, and score what it answers. Its own calls are still made."),
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the opening's pictures. [default: briefs/<run>/tries/<file>]")
    ] = None,
    ray_address: options.RayAddress = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Run one strategy on a search's train items, under its budget. Those items then rank no candidate."""
    from strategy_search.cli.views import print_tryout
    from strategy_search.proposers.written import Written
    from strategy_search.running.external import TryOptions

    wanted = TryOptions(items=items, ids=tuple(ids or ()), failures=failures, no_model=no_model)
    tryout, files = options.client_for(server, ray_address).try_strategy(run, Written.of(file), wanted)
    tryout = tryout.placed_in(_write(files, out or Path("briefs", run, "tries", Path(file).stem)))
    print_json(tryout) if as_json else print_tryout(tryout)
    if tryout.stop_reason:
        raise RunStopped(tryout.stopped, tryout.stop_reason)


@skill.command()
def install(
    folder: Annotated[
        Path, Option("--to", metavar="DIR", help="Your agent's folder of skills, such as .agents/skills.")
    ] = Path(".claude/skills"),
    as_json: options.Json = False,
) -> None:
    """Copy the skill into an agent's folder of skills."""
    files = {path.name: path.read_bytes() for path in _SKILL.glob("*.md")}
    page = _write(files, folder.expanduser() / _SKILL.name) / "SKILL.md"
    tell(f"Installed {page}.", {"skill": str(page)}, as_json)


def _write(files: dict[str, bytes], folder: Path) -> Path:
    folder = folder.absolute()
    try:
        for name, content in files.items():
            if not (path := folder / name).resolve().is_relative_to(folder.resolve()):
                raise BadInput(f"{name!r} would lie outside {folder}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from error
    return folder
