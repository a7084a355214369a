"""Answers questions with a strategy, in this process: the agent loop that scored it, without Ray."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from PIL import Image
from pydantic import ValidationError

from strategy_search.budget.forecast import estimate
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.backends.downloads import fetch_weights
from strategy_search.executors.framing import pin
from strategy_search.executors.workbench import check_sandbox
from strategy_search.export.provenance import departures
from strategy_search.kernel.episode import Episode, Outcome, Step
from strategy_search.kernel.errors import BadInput, explain
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics.choice import Choice, options_of, read_choice
from strategy_search.metrics.exact import Exact
from strategy_search.metrics.reading import answer_text, tagged
from strategy_search.running.drafts import check_episode_cap
from strategy_search.running.in_process import Account, open_account
from strategy_search.storage.costs import total_spend
from strategy_search.storage.store import Store
from strategy_search.tasks.cells import PictureReader
from strategy_search.tasks.own import read_item
from strategy_search.tasks.task import Entry, Task

ImageSource = str | Path | bytes | Image.Image


class AnswerStep(Step):
    cost_usd: Dollars = Decimal(0)


class Answer(Frozen):
    answer: str | None
    """None when the model gave none, and `problem` then says why."""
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


@dataclass(frozen=True)
class Applier:
    config: Config
    store: Store
    account: Account

    async def answer(self, strategy: Strategy, item: Item) -> Answer:
        """`spent_usd` counts from when the account was opened."""
        episode = await self.episode(strategy, item)
        # Outside tags, a full stop belongs to the sentence and not to the answer.
        answer = answer_text(episode.reply).removesuffix("" if tagged(episode.reply) else ".") or None
        warnings = check_strategy(strategy, self.config)
        if episode.opening_crashed:
            warnings.append(f"The opening raised an error: {episode.steps[0].observation}")
        return Answer(
            answer=answer,
            choice=read_choice(episode.reply, options) if (options := options_of(item)) else None,
            outcome=episode.outcome,
            problem=episode.problem or ("" if answer else "the model's reply holds no answer"),
            spent_usd=total_spend(self.store, self.account.run_id).spent_usd,
            cost_usd=episode.cost_usd,
            steps=tuple(AnswerStep(**dict(step)) for step in episode.steps),
            warnings=tuple(warnings),
        )

    async def episode(self, strategy: Strategy, item: Item, opening_only: bool = False) -> Episode:
        setup = self.config.setup(Choice.instruction if options_of(item) else "")
        job = Job(setup=setup, strategy=pin(strategy, setup), item=item, purpose="apply", opening_only=opening_only)
        return await run_episode(self.account.bench, job)


@asynccontextmanager
async def open_applier(
    config: Config, budget: Decimal | None, strategies: Sequence[Strategy]
) -> AsyncIterator[Applier]:
    """One budget covers all that it is asked."""
    assert budget is not None or not is_paid(config), "callers ask for a budget in their own words"
    store, label = Store(), ", ".join(strategy.name for strategy in strategies)
    try:
        async with open_account(store, label, config.sandbox, budget) as account:
            if any(strategy.opening or config.setup().writes_code for strategy in strategies):
                await check_sandbox(account.bench)
            yield Applier(config, store, account)
    finally:
        store.close()


async def answer_once(strategy: Strategy, item: Item, config: Config, budget: Decimal | None) -> Answer:
    models = config.models(proposing=False, judging=False).values()
    await asyncio.to_thread(fetch_weights, models)
    async with open_applier(config, budget, [strategy]) as applier:
        return await applier.answer(strategy, item)


def question_item(question: str, images: Sequence[ImageSource], choices: Sequence[str] = ()) -> Item:
    """Read as a task's items are, so that the model is sent what it would be sent there."""
    row = {"question": question, "images": list(images), "choices": list(choices), "answer": "(unknown)"}
    with _as_bad_input():
        item = read_item(row, pictures=PictureReader(Path.cwd()), renamed={})
        item.prompt.encode()
    for number, picture in enumerate(item.images, 1):
        try:
            picture.check()
        except BadInput as error:
            raise BadInput(f"image {number}: {error}") from error
    return item


def check_strategy(strategy: Strategy, config: Config) -> list[str]:
    """Raise `BadInput` if it cannot run under this config, and return what its user should know."""
    pin(strategy, config.setup())
    check_episode_cap(config)
    return list(departures(strategy, config))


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
