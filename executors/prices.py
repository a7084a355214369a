"""What a call costs, and the most that it can cost. Offline, in exact decimals."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from strategy_search.executors import backends
from strategy_search.executors.backends import maker, price_list, tokens
from strategy_search.executors.backends.google_cloud import GLOBAL
from strategy_search.executors.calls import Model, Price, Request, Role, Tier, Usage
from strategy_search.kernel.errors import BadInput

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

ZERO = Decimal(0)
_MILLION = 1_000_000
# Published by OpenAI, but not yet in genai-prices.
_NEWER_THAN_THE_TABLE = {"gpt-image-2.6-sunburst": {"input": 5, "input_image": 8, "output": 30}}
# Google sells these models' flex tier at its batch rates. The table has the rates, but not the tier.
_FLEX_AT_BATCH_RATES = re.compile(
    r"gemini-(2\.5-(pro|flash(-lite)?)|3-flash-preview|3\.1-(pro-preview|flash-lite)|3\.8-flash)"
)
_CACHE_WRITE = Decimal("1.25")
_VERTEX_OUTSIDE_GLOBAL = Decimal("1.1")
# The table tells of this in a comment only.
_VERTEX_BILLS_CACHE_WRITES, _VERTEX_CACHE_WRITES_FROM = re.compile(r"gemini-4-(hydrogen|neon)"), date(2027, 1, 12)
_SHORTEST_CACHED, _SHORTEST_CACHED_BY_GOOGLE = 1024, 4096
_NO_BATCHES = re.compile(r"gpt-image-2\.6")
_NEVER_OPEN = re.compile(r"claude|gemini|gpt-(\d|image)")


@dataclass(frozen=True)
class Rates:
    """USD per million tokens, apart from `image`."""

    input: Decimal = ZERO
    cached: Decimal = ZERO
    cache_write: Decimal = ZERO
    input_image: Decimal = ZERO
    output: Decimal = ZERO
    output_image: Decimal = ZERO
    image: Decimal | None = None
    """USD per picture. Where it is set, it stands in for the picture's tokens."""

    @property
    def dearest_input(self) -> Decimal:
        return max(self.input, self.cached, self.cache_write, self.input_image)


def check(model: Model, role: Role) -> None:
    """Raise `BadInput` unless the price of this model's calls is known."""
    _rates(model, role, 0)


def is_free(model: Model) -> bool:
    if not _is_served(model):
        return True
    if model.price is None:
        # A gateway on this machine may pass the calls on to a provider that bills them.
        may_be_passed_on = price_list(model) or model.api_key_env or _is_sold(model.model)
        return not may_be_passed_on and backends.is_loopback(backends.address(model))
    price = model.price
    # A zero beside rates that come from the table does not make a model free.
    complete = not price_list(model) or (price.input == 0 and price.output == 0)
    return complete and set(price.model_dump(exclude_none=True).values()) == {ZERO}


def offers(model: Model, role: Role, tier: Tier) -> bool:
    """Whether a run that asks for batches can call this model in that way. One that is set to flex needs neither."""
    if not backends.batch_api(model) or model.service_tier or is_free(model) or (role, tier) == ("generator", "flex"):
        return False
    # Batches are half price by rule, so a model that the table lacks has them too. Flex is sold model by model.
    by_rule = tier == "batch" and _on_list(model, None) is None and not _NO_BATCHES.match(model.model)
    return by_rule or _on_list(model, tier) is not None


def cheapest_tier(model: Model, role: Role) -> Tier | None:
    """How such a run pays for this role. Nothing waits hours for a proposer or a judge."""
    tiers: tuple[Tier, ...] = ("batch", "flex") if role in ("reasoner", "generator") else ("flex",)
    return next((tier for tier in tiers if offers(model, role, tier)), None)


def bound(request: Request) -> Decimal:
    """The most that one attempt can cost: no cache hit, the dearest input rate, output up to the cap, one picture."""
    return _ceiling(request, pictures=1)


def reservation(request: Request) -> Decimal:
    """What the budget holds back for one attempt: the bound, and any pictures that the model may draw unasked.

    An episode's cap leaves those out, or a rare event would fail every episode beforehand.
    """
    return _ceiling(request, tokens.most_pictures(request.model))


def cost(request: Request, usage: Usage | None, pictures: int) -> Decimal:
    """What an attempt cost, given the usage that was reported and the number of pictures that came back."""
    if is_free(request.model):
        return ZERO
    rates = _rates(request.model, request.role, usage.input_tokens if usage else 0, request.tier)
    if usage is None:
        by_the_picture = rates.image is not None and not (rates.dearest_input or rates.output)
        return pictures * _picture_price(request, rates) if by_the_picture else reservation(request)

    cached = min(usage.cached_tokens, usage.input_tokens)
    # Vertex does not say what it wrote to its cache, so all that it can have written is counted.
    is_unsaid = request.model.provider == "vertex" and usage.input_tokens >= _SHORTEST_CACHED_BY_GOOGLE
    written = min(usage.input_tokens if is_unsaid else usage.cache_write_tokens, usage.input_tokens - cached)
    seen = min(usage.input_image_tokens, usage.input_tokens - cached - written)
    read = usage.input_tokens - cached - written - seen
    drawn = usage.output_image_tokens
    if pictures and not drawn:
        # With no breakdown, pricing the picture as text would miss most of the bill.
        drawn = usage.output_tokens - usage.thinking_tokens
    said = max(0, usage.output_tokens - drawn)

    prompt = read * rates.input + cached * rates.cached + written * rates.cache_write + seen * rates.input_image
    usd = (prompt + said * rates.output) / _MILLION
    if rates.image is not None:
        # A reply keeps one picture, so only the tokens tell of any others.
        counted = min(round(drawn / tokens.most_drawn(request)), tokens.most_pictures(request.model))
        return usd + max(pictures, bool(drawn), counted) * rates.image
    if pictures and not drawn:
        return usd + pictures * _picture_price(request, rates)
    return usd + drawn * rates.output_image / _MILLION


def estimate(
    model: Model,
    role: Role,
    *,
    input_tokens: int,
    output_tokens: int,
    pictures_in: int,
    picture_size: tuple[int, int] = (0, 0),
    batch: bool = False,
) -> Decimal:
    """A typical call with no cache hit. The token counts are text alone; a generator also draws one picture."""
    request = Request(role=role, model=model, messages=())
    seen = pictures_in * tokens.typical_picture_in(model, picture_size)
    rates = _rates(model, role, input_tokens + seen, cheapest_tier(model, role) if batch else None)
    said = min(output_tokens, _most_text_out(request))
    read = input_tokens * rates.input + seen * rates.input_image
    if input_tokens + seen >= (_SHORTEST_CACHED_BY_GOOGLE if maker(model) == "google" else _SHORTEST_CACHED):
        read = max(read, (input_tokens + seen) * rates.cache_write)
    usd = (read + said * rates.output) / _MILLION
    return usd + (_picture_price(request, rates) if role == "generator" else ZERO)


def _ceiling(request: Request, pictures: int) -> Decimal:
    model, role = request.model, request.role
    if is_free(model):
        return ZERO
    tokens_in = tokens.most_in(request)
    rates = _rates(model, role, tokens_in, request.tier)
    usd = (tokens_in * rates.dearest_input + _most_text_out(request) * rates.output) / _MILLION
    return usd + (pictures * _picture_price(request, rates) if role == "generator" else ZERO)


def _most_text_out(request: Request) -> int:
    """The images API writes no text."""
    return 0 if request.role == "generator" and maker(request.model) != "google" else tokens.most_written(request)


def _is_served(model: Model) -> bool:
    return not (backends.is_resident(model) or model.provider == "noop")


@lru_cache(maxsize=256)
def _is_sold(name: str) -> bool:
    """Gateways put a maker's name before the model's."""
    from genai_prices.data_snapshot import get_snapshot

    name = name.rpartition("/")[2].lower()
    with suppress(LookupError):
        return bool(get_snapshot().find_provider_model(name, None, None, None))
    return bool(_NEVER_OPEN.search(name))


def _rates(model: Model, role: Role, input_tokens: int, tier: Tier | None = None) -> Rates:
    """The table's rates at this prompt length, with the config's own laid over them."""
    if not _is_served(model) or (model.price is None and is_free(model)):
        return Rates()
    price = model.price or Price()
    if tier:
        # A price line is that of the section as it is written, which is a direct call.
        price = Price(**{name: usd / 2 for name, usd in price if usd is not None})
    listed = _on_list(model, tier or model.service_tier)
    if listed is None and not _is_enough(price, model, role):
        raise BadInput(_how_to_price(model, role))
    premium = Decimal(1) if model.location in (None, GLOBAL) else _VERTEX_OUTSIDE_GLOBAL
    rates = _at_length(listed, input_tokens, premium) if listed else Rates()
    if price.input is not None:
        write = price.input * (_CACHE_WRITE if maker(model) in ("openai", "anthropic") and role != "generator" else 1)
        rates = replace(rates, input=price.input, cached=price.input, cache_write=write, input_image=price.input)
    writes_cost_more = _VERTEX_BILLS_CACHE_WRITES.match(model.model) and _today() >= _VERTEX_CACHE_WRITES_FROM
    if model.provider == "vertex" and writes_cost_more:
        rates = replace(rates, cache_write=rates.input * _CACHE_WRITE)
    if price.cached_input is not None:
        rates = replace(rates, cached=price.cached_input)
    if price.output is not None:
        # Gemini charges several times more for a picture's tokens than for text.
        picture = rates.output_image if maker(model) == "google" else price.output
        rates = replace(rates, output=price.output, output_image=picture)
    return replace(rates, image=price.image if role == "generator" else None)


def _is_enough(price: Price, model: Model, role: Role) -> bool:
    by_the_token = price.input is not None and price.output is not None
    if role != "generator":
        return by_the_token
    return price.image is not None or (by_the_token and (maker(model) != "google" or is_free(model)))


def _how_to_price(model: Model, role: Role) -> str:
    if role == "generator":
        line, units = "price = { image = 0.04 }", "USD per image; add input and output if tokens are billed too"
    else:
        line, units = "price = { input = 2.0, output = 12.0 }", "USD per million tokens"
    what, cure = f"the price of {model.model}", "Check its name, or add"
    if model.service_tier and _on_list(model, None):
        what, cure = f"the flex price of {model.model}", "Remove service_tier, or add"
    elif model.provider == "azure" and not model.deployment:
        cure = 'If that is a deployment, name it with deployment = "..." and give its model as model. Or add'
    elif not price_list(model):
        is_here = backends.is_loopback(backends.address(model))
        cure = "A server on this machine may pass its calls on to one that bills them. Add" if is_here else "Add"
    where = f"this line to [{role}], with the true figures (0 if it is free)"
    return f"{what} is not known. {cure} {where}:\n  {line}  # {units}"


def _on_list(model: Model, tier: Tier | None) -> "ModelPrice | None":
    return _listed(price_list(model), model.model, tier, _today())


def _today() -> date:
    return datetime.now(UTC).date()


@lru_cache(maxsize=256)
def _listed(table: str | None, name: str, tier: str | None, day: date) -> "ModelPrice | None":
    if table is None:
        return None
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import ModelPrice

    name = name.removeprefix("models/")
    try:
        _, entry = get_snapshot().find_provider_model(name, None, table, None)
    except LookupError:
        newer = None if tier else _NEWER_THAN_THE_TABLE.get(name)
        return ModelPrice(**{f"{key}_mtok": Decimal(rate) for key, rate in newer.items()}) if newer else None
    when = datetime.combine(day, time(), UTC)
    standard = entry.get_prices(when)
    if standard.input_mtok is None or standard.output_mtok is None:
        return None
    if tier is None:
        return standard
    # For a tier that it does not know, the table answers with the standard prices.
    as_batch = tier == "batch" or _FLEX_AT_BATCH_RATES.fullmatch(name)
    discounted = entry.get_prices(when, {"processing": "batch"} if as_batch else {"service_tier": tier})
    return None if discounted == standard else discounted


def _at_length(listed: "ModelPrice", input_tokens: int, premium: Decimal) -> Rates:
    """A long prompt moves the whole call to dearer rates."""

    def rate(name: str, otherwise: Decimal = ZERO) -> Decimal:
        price = getattr(listed, f"{name}_mtok")
        if price is None or isinstance(price, Decimal):
            return otherwise if price is None else price * premium
        reached = (tier.price for tier in reversed(price.tiers) if input_tokens > tier.start)
        return Decimal(next(reached, price.base)) * premium

    text_in, text_out = rate("input"), rate("output")
    return Rates(
        input=text_in,
        cached=rate("cache_read", text_in),
        cache_write=rate("cache_write", text_in),
        input_image=rate("input_image", text_in),
        output=text_out,
        output_image=rate("output_image", text_out),
    )


def _picture_price(request: Request, rates: Rates) -> Decimal:
    return tokens.most_drawn(request) * rates.output_image / _MILLION if rates.image is None else rates.image
