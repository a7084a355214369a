"""Learns what an opening will cost by running it. Its calls are priced and given made-up replies, and none is sent."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from typing import Any, NamedTuple, cast

from strategy_search.budget.forecast import Estimates
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Reply, Request
from strategy_search.executors.gateway import Gateway, Record
from strategy_search.executors.workbench import Workbench, check_sandbox
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy

_CHARACTERS_A_TOKEN = 4


class Rehearsal(NamedTuple):
    """Of one strategy on one item."""

    has_tools: bool
    requests: Sequence[Request] = ()
    is_final: bool = False

    def cost(self, estimates: Estimates, batch: bool) -> Decimal:
        opening = sum((_price(request, estimates.reply_tokens, batch) for request in self.requests), Decimal(0))
        # A typical episode holds a generated picture already.
        usual = estimates.episode if self.has_tools else estimates.plain_episode
        return opening if self.is_final else max(usual, opening + estimates.plain_episode)


def rehearse(config: Config, strategies: Sequence[Strategy], items: Sequence[Item]) -> list[list[Rehearsal]]:
    """Each pinned strategy on each of a few items."""
    setup, stand_in = config.setup(), _StandIn()
    is_free = all(prices.is_free(model) for model in (setup.reasoner, setup.generator) if model)

    def is_run(strategy: Strategy) -> bool:
        """Learning cannot be rehearsed, as it takes the labelled items."""
        return bool(strategy.opening and not is_free and (strategy.learnt or not strategy.learns))

    async def once(bench: Workbench, strategy: Strategy, item: Item) -> Rehearsal:
        if not is_run(strategy) or item.environment:
            return Rehearsal(bool(strategy.toolkits))
        stand_in.requests = []
        episode = await run_episode(bench, Job(setup=setup, strategy=strategy, item=item, opening_only=True))
        return Rehearsal(bool(strategy.toolkits), stand_in.requests, episode.is_final)

    async def every() -> list[list[Rehearsal]]:
        bench = Workbench(cast(Gateway, stand_in), config.sandbox)
        try:
            if any(map(is_run, strategies)):
                await check_sandbox(bench)
            return [[await once(bench, strategy, item) for item in items] for strategy in strategies]
        finally:
            await bench.sandboxes.close()

    # The caller's own thread may have an event loop running.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, every()).result()


class _StandIn:
    requests: list[Request]

    async def call(self, request: Request, *_: Any) -> Record:
        self.requests.append(request)
        drawn = _pictures(request)[:1] if request.role == "generator" else []
        # A number also reads as text, so it takes an opening furthest.
        reply = Reply(text=(*request.choices, "1")[0], pictures=tuple(drawn))
        return Record(reply=reply, cost_usd=Decimal(0), seconds=0)


def _price(request: Request, reply_tokens: int, batch: bool) -> Decimal:
    characters = sum(len(part) for message in request.messages for part in message.parts if isinstance(part, str))
    return prices.estimate(
        request.model,
        request.role,
        input_tokens=characters // _CHARACTERS_A_TOKEN,
        output_tokens=0 if request.role == "generator" else reply_tokens,
        pictures_in=len(pictures := _pictures(request)),
        picture_size=max(((picture.width, picture.height) for picture in pictures), default=(1, 1)),
        batch=batch,
    )


def _pictures(request: Request) -> list[Picture]:
    return [part for message in request.messages for part in message.parts if isinstance(part, Picture)]
