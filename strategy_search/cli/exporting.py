"""The command that writes a run's recipe out."""

from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option, Typer

from strategy_search.cli import options
from strategy_search.cli.output import tell, warn

commands = Typer()


@commands.command()
def export(
    run: options.RunId,
    out: options.Out = None,
    candidate: Annotated[
        str | None, Option(metavar="NAME", help="Any that `show` lists, or `cheapest`: the cheapest within the noise.")
    ] = None,
    optuna: Annotated[
        Path | None, Option(metavar="FILE", help="Add the run to this SQLite file as a study, for optuna-dashboard.")
    ] = None,
    force: options.Force = False,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Write a search's winner as a strategy file, a prompt, an Agent Skill and a report; or an eval's report."""
    from strategy_search.export import default_folder, export_evaluation, write_files
    from strategy_search.export.provenance import without_places
    from strategy_search.storage import runs
    from strategy_search.storage.store import Store

    if optuna and server is not None:
        raise BadParameter("--optuna reads the database, so it works only on the service's own machine")
    if server is None and not (candidate or optuna) and (row := runs.get(Store(), run)).kind == "eval":
        out = out or default_folder(without_places(row.task), run)
        export_evaluation(Store(), run, out, force)
        page = out / "report.html"
        tell(f"Wrote {page}.", {"run": run, "folder": str(out), "file": str(page)}, as_json)
        return
    built = options.client_for(server).export(run, candidate)
    written: dict[str, object] = {"run": run, "name": built.name, "warnings": built.warnings}
    said = []
    if out or candidate or not optuna:
        out = out or default_folder(built.provenance.task, run)
        write_files(built.files, out, run, force)
        written |= {"folder": str(out), "file": str(out / "strategy.json")}
        said.append(f"Exported {built.name} to {out}. Start with {out / 'report.html'}.")
    if optuna:
        from strategy_search.export.study import write_study

        written["study"] = write_study(Store(), run, optuna)
        said.append(f"Wrote the study {written['study']}. To open it: optuna-dashboard sqlite:///{optuna}")
    warn(*built.warnings)
    tell("\n".join(said), written, as_json)
