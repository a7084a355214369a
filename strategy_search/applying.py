"""Answers questions with a strategy, in this process: the agent loop that scored it, without Ray.

`apply`, `Runtime` and the MCP server are each an `Applier`.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from pydantic import ValidationError

from strategy_search.budget.forecast import estimate
from strategy_search.budget.money import usd
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.backends.content import chat_messages
from strategy_search.executors.backends.downloads import fetch_weights
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.framing import pin
from strategy_search.executors.workbench import check_sandbox
from strategy_search.export.provenance import departures
from strategy_search.kernel.display import render
from strategy_search.kernel.episode import Episode, Outcome, Step
from strategy_search.kernel.errors import BadInput, RunStopped, explain
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy, load_strategy, strategy_from
from strategy_search.metrics.choice import options_of, read_choice
from strategy_search.metrics.exact import Exact
from strategy_search.running.asking import Remembered, answer_kind, as_written, takes_one_picture
from strategy_search.running.drafts import check_episode_cap
from strategy_search.running.in_process import Account, open_account
from strategy_search.storage.calls import Cap
from strategy_search.storage.costs import spent_on, total_spend
from strategy_search.storage.store import Store
from strategy_search.storage.tables import now
from strategy_search.tasks.cells import PictureReader
from strategy_search.tasks.fields import ItemReader
from strategy_search.tasks.task import Entry, Task

ImageSource = str | Path | bytes | Image.Image | Picture
Images = ImageSource | Sequence[ImageSource | Mapping[str, Any]]
"""A mapping gives a 3D `scene` and its `camera`."""
StrategySource = Strategy | Mapping[str, Any] | str | Path
Budget = float | str | Decimal | None


class AnswerStep(Step):
    cost_usd: Dollars = Decimal(0)


class Answer(Frozen):
    answer: str | None
    """None when the model gave none, and `problem` then says why. Of an export's own choices it is the text."""
    choice: str | None
    """The letter of the option that the answer names, where the question has options."""
    outcome: Outcome
    problem: str
    spent_usd: Dollars
    """A call that is already recorded costs nothing."""
    cost_usd: Dollars
    """The price of all its calls, recorded or not."""
    steps: tuple[AnswerStep, ...]
    warnings: tuple[str, ...]

    def _repr_html_(self) -> str:
        return render("kernel/templates/answer.html", answer=self, usd=usd)


class Recipe:
    """A strategy made ready for questions under a config. `BadInput` says why it cannot run there."""

    def __init__(self, strategy: Strategy, config: Config) -> None:
        self.strategy, self.remembered = strategy, Remembered.of(strategy)
        setups = {has_options: config.setup(answer_kind(config, has_options)) for has_options in (False, True)}
        self._pinned = {has_options: (setup, pin(strategy, setup)) for has_options, setup in setups.items()}
        check_episode_cap(config)
        self.warnings = tuple(departures(strategy, config))

    @property
    def pinned(self) -> Strategy:
        return self._pinned[False][1]

    def question(self, images: Images = (), text: str | None = None, choices: Sequence[str] = ()) -> "Question":
        """Read as a task's items are, so that the model is sent what it would be sent there."""
        if isinstance(choices, str):
            raise BadInput('`choices` is a list of texts, such as ["red", "blue"]')
        text, choices = self.remembered.fill_in(text, choices or ())
        if text is None:
            raise BadInput(f"{self.strategy.name} remembers no question, so one has to be given")
        row = {"question": text, "images": [images] if isinstance(images, ImageSource) else list(images)}
        with _as_bad_input():
            item = ItemReader(PictureReader(Path.cwd()), needs_answer=False)(row | {"choices": list(choices)})
            item.prompt.encode()
        for number, picture in enumerate(item.images, 1):
            try:
                picture.check()
            except BadInput as error:
                raise BadInput(f"image {number}: {error}") from error
        return Question(self, self.remembered.complete(item), has_own_choices=bool(item.choices))

    def job(self, item: Item, purpose: str, opening_only: bool) -> Job:
        setup, strategy = self._pinned[bool(options_of(item))]
        return Job(setup=setup, strategy=strategy, item=item, purpose=purpose, opening_only=opening_only)


class Question(NamedTuple):
    recipe: Recipe
    item: Item
    has_own_choices: bool

    @property
    def warnings(self) -> tuple[str, ...]:
        name, given = self.recipe.strategy.name, len(self.item.images)
        if given < 2 or not takes_one_picture(self.recipe.strategy):
            return self.recipe.warnings
        return (
            *self.recipe.warnings,
            f"{name} is a recipe for one picture, and this asks a single question of all {given} together. "
            "`strategy-search predict` answers it for each picture.",
        )


class Applier:
    """Answers any number of questions at once on one event loop, under one budget."""

    def __init__(self, config: Config, store: Store, account: Account) -> None:
        self._config, self._store, self._account = config, store, account
        self.run_id = account.run_id
        # A question holds one of these while it runs, which bounds their number and tells their calls apart.
        self._purposes: asyncio.LifoQueue[str] = asyncio.LifoQueue()
        for number in range(config.search.concurrency):
            self._purposes.put_nowait(f"apply {number}")
        self._has_weights, self._fetching = False, asyncio.Lock()

    @property
    def spent_usd(self) -> Decimal:
        return total_spend(self._store, self.run_id).spent_usd

    async def answer(self, question: Question) -> Answer:
        recipe, item = question.recipe, question.item
        await self._fetch_weights()
        episode, spent = await self._episode(question, opening_only=False)
        answer, problem = as_written(episode) if question.has_own_choices else recipe.remembered.read(item, episode)
        crashes = [f"The opening raised an error: {episode.steps[0].observation}"] if episode.opening_crashed else []
        return Answer(
            answer=answer,
            choice=read_choice(episode.reply, options, item.question) if (options := options_of(item)) else None,
            outcome=episode.outcome,
            problem=problem,
            spent_usd=spent,
            cost_usd=episode.cost_usd,
            steps=tuple(AnswerStep(**dict(step)) for step in episode.steps),
            warnings=(*question.warnings, *crashes),
        )

    async def opening(self, question: Question) -> Episode:
        return (await self._episode(question, opening_only=True))[0]

    async def messages(self, question: Question) -> list[dict[str, object]]:
        """The reasoner's first request, in the form that Chat Completions takes."""
        episode = await self.opening(question)
        if episode.problem:
            raise RunStopped(f"the opening could not be run: {episode.problem}")
        strategy = question.recipe.job(question.item, "", opening_only=True).strategy

        def first_request() -> list[dict[str, object]]:
            assert strategy.framing, "a job's strategy is pinned"
            conversation = Conversation(strategy, strategy.framing, question.item, next(iter(episode.steps), None))
            return chat_messages(conversation.system, conversation.messages(last_turn=strategy.max_turns == 1))

        return await asyncio.to_thread(first_request)

    async def _episode(self, question: Question, opening_only: bool) -> tuple[Episode, Decimal]:
        purpose = await self._purposes.get()
        try:
            # A cap renews and a provider recovers, so what stopped an earlier question must not refuse this one.
            self._account.ledger.stopped, started = None, now()
            episode = await run_episode(self._account.bench, question.recipe.job(question.item, purpose, opening_only))
            return episode, spent_on(self._store, self.run_id, purpose, started)
        finally:
            self._purposes.put_nowait(purpose)

    async def _fetch_weights(self) -> None:
        """Not before the first answer, since someone who only wants openings needs no model."""
        async with self._fetching:
            if not self._has_weights:
                await asyncio.to_thread(fetch_weights, self._config.models(proposing=False, judging=False).values())
                self._has_weights = True


@asynccontextmanager
async def open_applier(
    config: Config,
    budget: Decimal | None,
    recipes: Sequence[Recipe],
    store: Store | None = None,
    caps: Sequence[Cap] = (),
) -> AsyncIterator[Applier]:
    """A store that is given stays open."""
    assert budget is not None or not is_paid(config), "callers ask for a budget in their own words"
    label = ", ".join(recipe.strategy.name for recipe in recipes)
    with nullcontext(store) if store else closing(Store()) as home:
        async with open_account(home, label, config.sandbox, budget, caps) as account:
            if any(one.opening or (one.framing and one.framing.tools_offered) for one in (r.pinned for r in recipes)):
                await check_sandbox(account.bench)
            yield Applier(config, home, account)


async def answer_once(question: Question, config: Config, budget: Decimal | None) -> Answer:
    async with open_applier(config, budget, [question.recipe]) as applier:
        return await applier.answer(question)


def as_strategy(source: object) -> Strategy:
    if isinstance(source, Strategy):
        return source
    if isinstance(source, str | Path):
        return load_strategy(source)
    if not isinstance(source, Mapping):
        raise BadInput(f"a strategy is a Strategy, a mapping of its fields, a name or a path, not {source!r:.40}")
    return strategy_from(source, None, "the mapping is not a valid strategy")


def is_paid(config: Config) -> bool:
    return not all(map(prices.is_free, config.models(proposing=False, judging=False).values()))


def estimated_cost(strategy: Strategy, config: Config, pictures: int = 1) -> Decimal:
    entry = Entry(id="", question="", answer="", images=("",) * pictures)
    estimates = estimate(config, Task(strategy.name, Exact(), [entry], lambda _: []))
    return estimates.plain_episode if strategy.toolkits == () else estimates.episode


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise BadInput(f"the question cannot be read:\n{explain(error)}") from error
    except UnicodeError as error:
        raise BadInput("the question is not valid Unicode text") from error
