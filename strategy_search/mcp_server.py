"""Serves strategies over the Model Context Protocol."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.prompts.base import UserMessage
from mcp.types import ToolAnnotations
from pydantic import Field

from strategy_search.applying import Applier, open_applier, question_item
from strategy_search.config import Config
from strategy_search.executors.framing import pin
from strategy_search.export.prompt import fill
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.proposers.brief import renamed_apart

Images = Annotated[Sequence[str], Field(description="The pictures, each an absolute file path or a data: URL.")]
Choices = Annotated[Sequence[str], Field(description="The options of a multiple-choice question, without letters.")]
Name = Annotated[str, Field(description="The strategy's name. Not needed where only one is served.")]


class Answered(Frozen):
    answer: str
    choice: str | None
    """The letter of the option that the answer names."""
    reply: str
    """The model's last words in full."""
    cost_usd: Dollars
    """The price of this question's calls. Those that were already recorded were not paid for again."""
    server_spent_usd: Dollars
    warnings: tuple[str, ...]


async def serve(strategies: Sequence[Strategy], config: Config, budget: Decimal | None) -> None:
    """On stdio, until the client hangs up."""
    named: dict[str, Strategy] = {}
    for strategy in strategies:
        strategy = renamed_apart(strategy, named)
        named[strategy.name] = strategy
    async with open_applier(config, budget, strategies) as applier:
        await build_server(named, applier).run_stdio_async()


def build_server(strategies: Mapping[str, Strategy], applier: Applier) -> MCPServer[None]:
    menu = "Strategies: " + "; ".join(map(_described, strategies.values())) + "."
    server: MCPServer[None] = MCPServer(
        "strategy-search",
        instructions=f"Ways of working on a picture that help a model answer visual questions. {menu}",
        version=version("strategy-search"),
        log_level="WARNING",
    )
    pinned = {name: pin(strategy, applier.config.setup()) for name, strategy in strategies.items()}
    # Neither tool changes anything of the caller's, but both may spend money.
    hints = ToolAnnotations(destructive_hint=False)

    def chosen(name: str) -> str:
        if not name and len(strategies) == 1:
            return next(iter(strategies))
        if name not in strategies:
            raise BadInput(f"`strategy` must be one of: {', '.join(strategies)}")
        return name

    @server.tool(
        description=f"Answer a question about pictures with a strategy and the server's own model. {menu}",
        annotations=hints,
    )
    async def answer(question: str, images: Images = (), choices: Choices = (), strategy: Name = "") -> Answered:
        with _told_to_the_caller():
            result = await applier.answer(strategies[chosen(strategy)], question_item(question, images, choices))
        if result.answer is None:
            raise ToolError(f"No answer: {result.problem}")
        return Answered(
            **result.model_dump(include={"answer", "choice", "cost_usd", "warnings"}),
            reply=result.steps[-1].thought,
            server_spent_usd=result.spent_usd,
        )

    @server.tool(
        description="Prepare pictures as a strategy does, and get them back with its guidance, so that you can answer "
        f"the question yourself. {menu}",
        annotations=hints,
        structured_output=False,
    )
    async def run_opening(images: Images = (), question: str = "", strategy: Name = "") -> list[str | Image]:
        with _told_to_the_caller():
            recipe = pinned[chosen(strategy)]
            item = question_item(question.strip() or "What does the picture show?", images)
            episode = await applier.episode(recipe, item, opening_only=True)
        if episode.problem or episode.opening_crashed:
            raise ToolError(f"The opening failed: {episode.problem or episode.steps[0].observation}")
        pictures = [picture for step in episode.steps for picture in step.images]
        printed = "".join(step.observation for step in episode.steps)
        text = fill("opened.md.jinja", recipe, None, printed=printed, pictures=len(pictures))
        return [text, *(_as_sent(picture, recipe) for picture in pictures)]

    for recipe in pinned.values():
        _add_prompt(server, recipe)
    return server


def _add_prompt(server: MCPServer[None], strategy: Strategy) -> None:
    @server.prompt(name=strategy.name, description=f"Answer with the strategy {_described(strategy)}.")
    def recipe(question: str = "") -> list[UserMessage]:
        parts: list[str | Image] = [fill("served.md.jinja", strategy, None)]
        for picture in dict.fromkeys(strategy.pictures):
            parts += [f"{picture.path}:", _as_sent(picture, strategy)]
        return [UserMessage(part) for part in (*parts, question) if part]


def _described(strategy: Strategy) -> str:
    task = (strategy.provenance or {}).get("task")
    return f"{strategy.name} (for {task} questions)" if task else strategy.name


def _as_sent(picture: Picture, strategy: Strategy) -> Image:
    assert strategy.framing, "served strategies are pinned"
    sent = picture.for_provider(strategy.framing.image_edge)
    return Image(data=sent.data, format=sent.format)


@contextmanager
def _told_to_the_caller() -> Iterator[None]:
    """The SDK hides the message of any other exception."""
    try:
        yield
    except (BadInput, RunStopped) as error:
        raise ToolError(str(error)) from error
