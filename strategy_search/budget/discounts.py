"""What `[search] batch` does to a run's price, as it is told before the run starts."""

from collections.abc import Callable
from decimal import Decimal

from strategy_search.budget.forecast import with_batches
from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan
from strategy_search.config import Config, role_of
from strategy_search.executors import backends, prices
from strategy_search.executors.calls import Model, Request, Role
from strategy_search.kernel.errors import BadInput

_SMALL_JOB = 100
_BY_BATCH = (
    "This run pays batch prices. Its costs an item are given at the full price, as a recipe costs in use, and its "
    "times an item leave out the calls that were batched."
)


def with_both_prices(plan: Plan, config: Config, whole_plan: Callable[[Config], Plan]) -> Plan:
    if not _can_batch(config):
        return plan
    direct, by_batch = (whole_plan(with_batches(config, batch)).estimated_usd for batch in (False, True))
    return plan.model_copy(update={"direct_usd": direct, "batch_usd": by_batch, "batch": config.search.batch})


def check_batches(config: Config) -> None:
    if config.search.batch and not _can_batch(config):
        reasons = " ".join(dict.fromkeys(_why_not(model) for _, model in _in_waves(config)))
        raise BadInput(f"[search] batch = true, but no model of this run has a batch API. {reasons} Remove batch")


def batch_notes(config: Config, budget: Decimal | None) -> list[str]:
    if not config.search.batch:
        return []
    notes = [_BY_BATCH]
    for role, model in _in_waves(config):
        if not prices.offers(model, role, "batch"):
            notes += [] if prices.is_free(model) else [f"{_why_not(model)} It is called directly."]
            continue
        held = prices.reservation(Request(role=role, model=model, messages=(), tier="batch"))
        if budget and budget < _SMALL_JOB * held:
            notes.append(
                f"Each call of {model.model} reserves {usd(held)} or more until its job ends, so this budget has room "
                f"for {int(budget / held)} at a time at most. A higher one takes fewer waits."
            )
    return list(dict.fromkeys(notes))


def _in_waves(config: Config) -> list[tuple[Role, Model]]:
    models = config.all_models()
    return [(role, model) for name, model in models.items() if (role := role_of(name)) in ("reasoner", "generator")]


def _can_batch(config: Config) -> bool:
    return any(prices.offers(model, role, "batch") for role, model in _in_waves(config))


def _why_not(model: Model) -> str:
    name = model.model or model.provider
    if prices.is_free(model):
        return f"{name} is free."
    if model.service_tier:
        return f"{name} is set to flex, which has the same price."
    if backends.batch_api(model):
        return f"{name} has no batch price in the price table."
    able = ", ".join(name for name, provider in backends.PROVIDERS.items() if provider.batches)
    return f"{name} has no batches through {model.provider} (these have them: {able})."
