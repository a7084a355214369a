"""The commands that start and stop runs."""

from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

from strategy_search.cli import options

commands = Typer()


@commands.command()
def search(
    task: options.TaskName,
    data: options.Data = None,
    config: options.ConfigName = None,
    budget: options.Budget = None,
    strategy: Annotated[
        list[str] | None, Option(metavar="FILE", help="A starting point of your own. Repeatable.")
    ] = None,
    proposer: options.ProposerName = None,
    hint: options.Hints = None,
    max_item_usd: Annotated[
        str | None, Option(metavar="USD", help="The most that the winner may cost an item, on average.")
    ] = None,
    accuracy: Annotated[
        float | None, Option(metavar="SHARE", help="Accept the most items with this share of them right, as in 0.98.")
    ] = None,
    metric: options.MetricName = None,
    question: options.Question = None,
    skip_bad_rows: options.SkipBadRows = False,
    resplit: options.Resplit = False,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    out: options.Out = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    ray_address: options.RayAddress = None,
    server: options.Server = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Search for a strategy, test it on held-out items, and export it."""
    from strategy_search.cli.launching import Launch

    _check_server_options(server, detach, ray_address, out)
    given = {"question": question, "skip_bad_rows": skip_bad_rows, "resplit": resplit, "encoding": encoding}
    steering = {"proposer": proposer, "hints": hint or [], "max_item_usd": max_item_usd, "accuracy": accuracy}
    how, client = Launch(budget, out, force, as_json, detach, dry_run), options.client_for(server, ray_address)
    client.search(how, task, data, config, strategy or [], seed=seed, metric=metric, **given, **steering)


@commands.command("eval")
def evaluate(
    task: options.TaskName,
    strategy: Annotated[list[str], Option(metavar="NAME|FILE", help="Repeatable. Gains are measured over the first.")],
    noop: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Also score this with a generator that changes nothing.")
    ] = None,
    split: Annotated[
        Literal["train", "dev", "test", "all"], Option(help="As a search with this seed has them.")
    ] = "test",
    items: Annotated[
        int | None, Option(min=1, metavar="N", help="At most this many. Without it, test has as many as a search's.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat everything this many times, for the spread.")] = 1,
    samples: Annotated[int, Option(metavar="K", help="Episodes an item, for majority vote and pass@k.")] = 1,
    hints: Annotated[bool, Option("--hints", help="Supply MIRA's annotated intermediate pictures.")] = False,
    data: options.Data = None,
    config: options.ConfigName = None,
    budget: options.Budget = None,
    metric: options.MetricName = None,
    question: options.Question = None,
    skip_bad_rows: options.SkipBadRows = False,
    resplit: options.Resplit = False,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="The report page's folder. [default: in the home]")] = None,
    force: options.Force = False,
    dry_run: options.DryRun = False,
    ray_address: options.RayAddress = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Score the named strategies side by side, under the same budget, records and resume as a search.

    MIRA's three settings are `--strategy no-tools`, `--strategy text-cot`, and `--strategy no-tools --hints`.
    """
    from strategy_search.cli.launching import Launch, chosen_config, chosen_task
    from strategy_search.cli.local import LocalClient
    from strategy_search.kernel.strategy import load_strategy
    from strategy_search.running.preparing import prepare_evaluation

    settings = chosen_config(config).with_options(
        metric=metric, question=question, skip_bad_rows=skip_bad_rows, resplit=resplit, encoding=encoding
    )
    strategies, controls = ([load_strategy(name) for name in names or ()] for names in (strategy, noop))
    loaded = chosen_task(task, data, settings.task, seed, hints)
    sizes: dict[str, Any] = {"which": split, "limit": items, "seeds": seeds, "samples": samples}
    prepare = partial(prepare_evaluation, loaded, settings, strategies, noop_controls=controls, seed=seed, **sizes)
    LocalClient(ray_address).start(Launch(budget, out, force, as_json, detach, dry_run), prepare)


@commands.command()
def resume(
    run: options.RunId,
    more: Annotated[list[str] | None, Argument(metavar="[FILE]...", hidden=True)] = None,
    budget: Annotated[Decimal | None, options.dollars("A new cap for the whole run, spent part included.")] = None,
    config: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A mended config. Models that have answered must stay the same.")
    ] = None,
    strategy: Annotated[
        list[str] | None, Option(metavar="FILE", help="A candidate for the round that is waiting. Repeatable.")
    ] = None,
    for_round: Annotated[
        int | None, Option("--round", min=1, metavar="N", help="Change nothing unless this is the waiting round.")
    ] = None,
    finish: Annotated[bool, Option("--finish", help="No more rounds: decide the winner, test it, export it.")] = False,
    proposer: options.ProposerName = None,
    hint: options.Hints = None,
    out: options.Out = None,
    force: options.Force = False,
    ray_address: options.RayAddress = None,
    server: options.Server = None,
    detach: options.Detach = False,
    as_json: options.Json = False,
) -> None:
    """Carry on a run that stopped. No recorded call is paid for again."""
    from strategy_search.cli.launching import Launch
    from strategy_search.proposers.written import Written

    _check_server_options(server, detach, ray_address, out)
    if more and not strategy:
        raise BadParameter("candidates' files follow --strategy")
    # `--strategy *.json` gives the option one file, and leaves the rest as arguments.
    candidates = [Written.of(file) for file in (*(strategy or ()), *(more or ()))]
    how, client = Launch(budget, out, force, as_json, detach), options.client_for(server, ray_address)
    client.resume(how, run, config, candidates, for_round=for_round, finish=finish, proposer=proposer, hints=hint or [])


@commands.command()
def cancel(run: options.RunId, server: options.Server = None, as_json: options.Json = False) -> None:
    """Stop a run. It keeps all that it has done, and can be resumed."""
    from strategy_search.cli.views import print_report

    print_report(options.client_for(server).cancel(run), as_json, server=server)


def _check_server_options(server: str | None, detach: bool, ray_address: str | None, out: Path | None) -> None:
    if detach and out and server is not None:
        raise BadParameter("with --detach nothing is fetched into --out; `export --server` does that later")
    if server is not None and ray_address:
        raise BadParameter("--ray-address does not go with --server: the service chooses its own cluster")
