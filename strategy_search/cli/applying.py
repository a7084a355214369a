"""The commands that put a strategy to use."""

import asyncio
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option, Typer

from strategy_search.budget.money import usd
from strategy_search.cli import options
from strategy_search.cli.output import line, print_json, say, warn
from strategy_search.kernel.errors import BadInput

if TYPE_CHECKING:
    from strategy_search.using.answer import Answer

commands = Typer()

StrategyName = Annotated[str, Argument(metavar="NAME|FILE", help="A stock strategy, a strategy file or an export.")]
Choices = Annotated[list[str] | None, Option(metavar="TEXT", help="One of the options. Repeatable.")]


@commands.command()
def apply(
    strategy: StrategyName,
    images: Annotated[list[Path] | None, Argument(metavar="[IMAGE]...", help="The question's pictures.")] = None,
    question: Annotated[str | None, Option(metavar="TEXT", help="What to ask. [default: the export's own]")] = None,
    choice: Choices = None,
    camera: Annotated[
        str | None, Option(metavar="JSON", help="Where a 3D scene among the images is seen from.")
    ] = None,
    save_images: Annotated[Path | None, Option(metavar="DIR", help="Save the intermediate pictures here.")] = None,
    config: options.ConfigName = None,
    budget: options.Budget = None,
    as_json: options.Json = False,
) -> None:
    """Answer one question with a strategy."""
    from strategy_search.cli.launching import ask_for_budget, chosen_config
    from strategy_search.kernel.strategy import load_strategy
    from strategy_search.tasks.scenes import is_scene
    from strategy_search.using.applier import answer_once
    from strategy_search.using.recipe import Recipe

    recipe = Recipe(load_strategy(strategy), chosen_config(config), keeps_pictures=True)
    if question is None and not recipe.remembered.question:
        raise BadParameter(f"{recipe.strategy.name} remembers no question, so give one", param_hint="--question")
    if camera is not None and not any(map(is_scene, images or ())):
        raise BadParameter("it needs a .ply, .spz or .splat file among the images", param_hint="--camera")
    shown: list[Any] = [{"scene": one, "camera": camera} if is_scene(one) else one for one in images or ()]
    asked = recipe.question(shown, question, choice or ())
    warn(*asked.warnings)
    if budget is None and recipe.needs_budget:
        budget = ask_for_budget(recipe.cost(len(asked.item.images)))
    if save_images:
        _make_folder(save_images)

    answer = asyncio.run(answer_once(asked, budget, "--budget"))
    saved = _save_pictures(answer, save_images) if save_images else None
    if answer.answer is not None and not answer.accepted:
        warn(f"this answer is not accepted: {answer.problem or 'the recipe is not sure enough'}.")
    if as_json:
        print_json(_with_paths(answer, saved))
    elif answer.answer is not None:
        line(answer.answer)
        say(f"Spent {usd(answer.spent_usd)}." + (f" The pictures are in {save_images}." if any(saved or ()) else ""))
    if answer.answer is None:
        say(f"error: no answer: {answer.problem}. Spent {usd(answer.spent_usd)}.", "red")
        raise Exit(1)


@commands.command()
def predict(
    strategy: StrategyName,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Pictures, folders of pictures, or tables.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .jsonl file, which gets a row for each input.")],
    question: Annotated[
        str | None, Option(metavar="TEXT", help="For inputs that have none. [default: the export's own]")
    ] = None,
    choice: Choices = None,
    config: options.ConfigName = None,
    budget: options.Budget = None,
    metric: options.MetricName = None,
    encoding: options.Encoding = None,
    force: Annotated[bool, Option("--force", help="Replace a file that is not as `predict` wrote it.")] = False,
    dry_run: options.DryRun = False,
    ray_address: Annotated[str | None, Option(metavar="A", help="Use this Ray cluster, and not this process.")] = None,
    as_json: options.Json = False,
) -> None:
    """Answer a question for each of many pictures. Run again, it pays only for what is missing."""
    from strategy_search.cli.launching import Launch, chosen_config
    from strategy_search.cli.local import LocalClient
    from strategy_search.cli.watching import counting_rows
    from strategy_search.kernel.strategy import load_strategy
    from strategy_search.using.prediction import plan_prediction

    loaded, settings = load_strategy(strategy), chosen_config(config).with_options(metric=metric, encoding=encoding)
    with counting_rows() as progress:
        asked: dict[str, Any] = {"question": question, "choices": choice or (), "has_budget": budget is not None}
        prediction = plan_prediction(loaded, inputs, settings, progress=progress, **asked)
    LocalClient(ray_address).predict(Launch(budget, out, force, as_json, dry_run=dry_run), prediction)


@commands.command()
def mcp(
    strategies: Annotated[list[str], Argument(metavar="NAME|FILE...", help="Stock strategies, files or exports.")],
    config: options.ConfigName = None,
    budget: Annotated[
        Decimal | None, options.dollars("A hard cap on all that this process spends. 0 allows free calls only.")
    ] = None,
) -> None:
    """Serve strategies to an agent over the Model Context Protocol, on stdio."""
    from strategy_search.cli.launching import chosen_config
    from strategy_search.kernel.strategy import load_strategy
    from strategy_search.using.mcp_server import serve
    from strategy_search.using.recipe import Recipe

    settings = chosen_config(config)
    recipes = [Recipe(load_strategy(name), settings) for name in strategies]
    warn(*(warning for recipe in recipes for warning in recipe.warnings))
    asyncio.run(serve(recipes, budget))


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise BadInput(f"cannot save pictures in {folder}: {error.strerror}") from error


def _save_pictures(answer: "Answer", folder: Path) -> list[list[str]]:
    """A part of its hash is in each name, so that no other file is written over."""
    saved: list[list[str]] = []
    for number, step in enumerate(answer.steps, 1):
        saved.append([])
        for place, picture in enumerate(step.images, 1):
            path = folder / f"step-{number}-{place}-{picture.digest[:8]}.{picture.format}"
            path.write_bytes(picture.data)
            saved[-1].append(str(path))
    return saved


def _with_paths(answer: "Answer", saved: list[list[str]] | None) -> dict[str, object]:
    """A picture is its path if it was saved, and otherwise its hash."""
    fields = answer.model_dump(mode="json")
    hashes = [[picture.digest for picture in step.images] for step in answer.steps]
    for step, images in zip(fields["steps"], saved or hashes, strict=True):
        step["images"] = images
    return fields
