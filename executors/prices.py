"""What a call costs, and the most that it can cost. Offline, in exact decimals."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from strategy_search.executors import backends
from strategy_search.executors.backends.options import canvas, openai_quality
from strategy_search.executors.calls import Message, Model, Price, Request, Role, Usage
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

ZERO = Decimal(0)
_MILLION = 1_000_000
_TABLE_NAMES = {"gemini": "google", "openai": "openai"}
# Published by OpenAI, but not yet in genai-prices.
_NEWER_THAN_THE_TABLE = {("openai", "gpt-image-2.6-sunburst"): {"input": 5, "input_image": 8, "output": 30}}
_OPENAI_CACHE_WRITE = Decimal("1.25")

# Token limits behind the bound. docs/providers.md says which are published and which are assumed.
_FRAMING_TOKENS = 16
_GEMINI_PICTURE_IN = 2240
_GEMINI_PICTURE_OUT = {"2K": 1680, "4K": 2520}
_GEMINI_1K_PICTURE_OUT = 1120
_OPENAI_PICTURE_IN = 3000
_OPENAI_REFERENCE_IN = 6500
_OPENAI_GRID_OUT = {"low": 34, "medium": 48, "high": 96, "xhigh": 128, "max": 192}
_OPEN_MODEL_PICTURE_IN = 3400
_OPEN_MODEL_PATCH = 28
_TYPICAL_PICTURE_IN = 1120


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
        return model.provider not in _TABLE_NAMES and backends.is_loopback(backends.address(model))
    price = model.price
    # A zero beside rates that come from the table does not make a model free.
    complete = model.provider not in _TABLE_NAMES or (price.input == 0 and price.output == 0)
    return complete and set(price.model_dump(exclude_none=True).values()) == {ZERO}


def bound(request: Request) -> Decimal:
    """The most that one attempt can cost: no cache hit, the dearest input rate, output up to the cap."""
    model = request.model
    if is_free(model):
        return ZERO
    tokens_in = _most_tokens_in(request)
    rates = _rates(model, request.role, tokens_in)
    drawing = request.role == "generator"
    # The images API writes no text.
    tokens_out = 0 if drawing and model.provider != "gemini" else model.max_output_tokens
    tokens = (tokens_in * rates.dearest_input + tokens_out * rates.output) / _MILLION
    return tokens + (_picture_price(request, rates) if drawing else ZERO)


def cost(request: Request, usage: Usage | None, pictures: int) -> Decimal:
    """What an attempt cost, given the usage that was reported and the number of pictures that came back."""
    if is_free(request.model):
        return ZERO
    rates = _rates(request.model, request.role, usage.input_tokens if usage else 0)
    if usage is None:
        by_the_picture = rates.image is not None and not (rates.dearest_input or rates.output)
        return pictures * _picture_price(request, rates) if by_the_picture else bound(request)

    cached = min(usage.cached_tokens, usage.input_tokens)
    written = min(usage.cache_write_tokens, usage.input_tokens - cached)
    seen = min(usage.input_image_tokens, usage.input_tokens - cached - written)
    read = usage.input_tokens - cached - written - seen
    drawn = usage.output_image_tokens
    if pictures and not drawn:
        # With no breakdown, pricing the picture as text would miss most of the bill.
        drawn = usage.output_tokens - usage.thinking_tokens
    said = max(0, usage.output_tokens - drawn)

    tokens = read * rates.input + cached * rates.cached + written * rates.cache_write + seen * rates.input_image
    tokens += said * rates.output
    if rates.image is not None:
        return tokens / _MILLION + max(pictures, bool(drawn)) * rates.image
    if pictures and not drawn:
        return tokens / _MILLION + pictures * _picture_price(request, rates)
    return (tokens + drawn * rates.output_image) / _MILLION


def estimate(model: Model, role: Role, *, input_tokens: int, output_tokens: int, pictures_in: int) -> Decimal:
    """A typical call with no cache hit. The token counts are text alone; a generator also draws one picture."""
    seen = pictures_in * _TYPICAL_PICTURE_IN
    rates = _rates(model, role, input_tokens + seen)
    drawing = role == "generator"
    said = 0 if drawing and model.provider != "gemini" else min(output_tokens, model.max_output_tokens)
    tokens = (input_tokens * rates.input + seen * rates.input_image + said * rates.output) / _MILLION
    return tokens + (_picture_price(Request(role=role, model=model, messages=()), rates) if drawing else ZERO)


def _is_served(model: Model) -> bool:
    return model.provider not in ("local", "diffusers", "noop", "specialist")


def _rates(model: Model, role: Role, input_tokens: int) -> Rates:
    """The table's rates at this prompt length, with the config's own laid over them."""
    if not _is_served(model) or (model.price is None and is_free(model)):
        return Rates()
    price = model.price or Price()
    listed = _listed(model.provider, model.model, model.service_tier, datetime.now(UTC).date())
    if listed is None and not _is_enough(price, model, role):
        raise BadInput(_how_to_price(model, role))
    rates = _at_length(listed, input_tokens) if listed else Rates()
    if price.input is not None:
        write = price.input * (_OPENAI_CACHE_WRITE if model.provider == "openai" and role != "generator" else 1)
        rates = replace(rates, input=price.input, cached=price.input, cache_write=write, input_image=price.input)
    if price.cached_input is not None:
        rates = replace(rates, cached=price.cached_input)
    if price.output is not None:
        # Gemini charges several times more for a picture's tokens than for text.
        picture = rates.output_image if model.provider == "gemini" else price.output
        rates = replace(rates, output=price.output, output_image=picture)
    return replace(rates, image=price.image if role == "generator" else None)


def _is_enough(price: Price, model: Model, role: Role) -> bool:
    by_the_token = price.input is not None and price.output is not None
    if role != "generator":
        return by_the_token
    return price.image is not None or (by_the_token and (model.provider != "gemini" or is_free(model)))


def _how_to_price(model: Model, role: Role) -> str:
    if role == "generator":
        line, units = "price = { image = 0.04 }", "USD per image; add input and output if tokens are billed too"
    else:
        line, units = "price = { input = 2.0, output = 12.0 }", "USD per million tokens"
    what, cure = f"the price of {model.model}", "Check its name, or add"
    if model.service_tier and _listed(model.provider, model.model, None, datetime.now(UTC).date()):
        what, cure = f"the flex price of {model.model}", "Remove service_tier, or add"
    elif model.provider not in _TABLE_NAMES:
        cure = "Add"
    where = f"this line to [{role}], with the true figures (0 if it is free)"
    return f"{what} is not known. {cure} {where}:\n  {line}  # {units}"


@lru_cache(maxsize=256)
def _listed(provider: str, name: str, tier: str | None, day: date) -> "ModelPrice | None":
    if provider not in _TABLE_NAMES:
        return None
    from genai_prices.data_snapshot import get_snapshot
    from genai_prices.types import ModelPrice

    try:
        _, entry = get_snapshot().find_provider_model(name.removeprefix("models/"), None, _TABLE_NAMES[provider], None)
    except LookupError:
        newer = None if tier else _NEWER_THAN_THE_TABLE.get((provider, name))
        return ModelPrice(**{f"{key}_mtok": Decimal(rate) for key, rate in newer.items()}) if newer else None
    when = datetime.combine(day, time(), UTC)
    standard = entry.get_prices(when)
    if standard.input_mtok is None or standard.output_mtok is None:
        return None
    if tier is None:
        return standard
    # For a tier that it does not know, the table answers with the standard prices.
    discounted = entry.get_prices(when, {"service_tier": tier})
    return None if discounted == standard else discounted


def _at_length(listed: "ModelPrice", input_tokens: int) -> Rates:
    """A long prompt moves the whole call to dearer rates."""

    def rate(name: str, otherwise: Decimal = ZERO) -> Decimal:
        price = getattr(listed, f"{name}_mtok")
        if price is None or isinstance(price, Decimal):
            return otherwise if price is None else price
        return Decimal(next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base))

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
    if rates.image is not None:
        return rates.image
    if request.model.provider == "gemini":
        tokens = _GEMINI_PICTURE_OUT.get(request.model.image_size or "", _GEMINI_1K_PICTURE_OUT)
    else:
        grid = _OPENAI_GRID_OUT.get(openai_quality(request.model), _OPENAI_GRID_OUT["max"])
        tokens = math.ceil(grid**2 * (2_000_000 + math.prod(canvas(request))) / 4_000_000)
    return tokens * rates.output_image / _MILLION


def _most_tokens_in(request: Request) -> int:
    """No token is shorter than a byte."""
    messages = sum(_most_tokens_of(message, request) for message in request.messages)
    return 2 * _FRAMING_TOKENS + _bytes(request.system) + messages


def _most_tokens_of(message: Message, request: Request) -> int:
    parts = (_bytes(part) if isinstance(part, str) else _most_tokens_seen(part, request) for part in message.parts)
    visible = sum(parts) + len(message.parts)
    # A replay brings back hidden reasoning too, which only the cap limited.
    hidden = request.model.max_output_tokens if message.replay is not None else 0
    return _FRAMING_TOKENS + max(visible, hidden)


def _most_tokens_seen(picture: Picture, request: Request) -> int:
    if request.model.provider == "gemini":
        return _GEMINI_PICTURE_IN
    if request.model.provider == "openai":
        return _OPENAI_REFERENCE_IN if request.role == "generator" else _OPENAI_PICTURE_IN
    patches = math.ceil(picture.width / _OPEN_MODEL_PATCH + 1) * math.ceil(picture.height / _OPEN_MODEL_PATCH)
    return max(_OPEN_MODEL_PICTURE_IN, patches)


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
