"""The loopback provider's wire-neutral records, and its own price list. Nothing here imports the product."""

import io
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property

from PIL import Image


@dataclass(frozen=True)
class Tariff:
    """USD per million tokens, written as strings. `picture` is USD for each picture drawn."""

    input: str
    output: str
    cached: str | None = None
    cache_write: str | None = None
    image_in: str | None = None
    image_out: str | None = None
    picture: str = "0"
    flex: bool = False
    long_from: int | None = None
    """Past this many input tokens, input costs double and output half as much again."""


TARIFFS = {
    "gemini-4-hydrogen": Tariff("1.5", "7.5", cached="0.075", flex=True),
    "gemini-4-neon": Tariff("3", "15", cached="0.15", flex=True),
    "gemini-3.1-pro-preview": Tariff("2", "12", cached="0.2", flex=True, long_from=200_000),
    "gemini-3-pro-image": Tariff("2", "12", image_out="120"),
    "gemini-nano-banana-2.1": Tariff("1.5", "7.5", image_out="30"),
    "gpt-6.1-terra": Tariff("1", "5", cached="0.05", cache_write="1.25", flex=True, long_from=272_000),
    "gpt-6.2-sol": Tariff("2", "10", cached="0.1", cache_write="2.5", long_from=272_000),
    "gpt-image-2.5-flare": Tariff("5", "30", image_in="8"),
    "gpt-image-2.5-sunburst": Tariff("5", "30", image_in="8"),
    "gpt-image-2.6-sunburst": Tariff("5", "30", image_in="8"),
    "claude-sonnet-5-5": Tariff("2", "10", cached="0.1", cache_write="2.5"),
    "claude-opus-5-5": Tariff("4", "20", cached="0.2", cache_write="5"),
    "claude-sonnet-5-6": Tariff("2", "10", cached="0.1", cache_write="2.5"),
    "claude-opus-5-6": Tariff("4", "20", cached="0.2", cache_write="5"),
    "open-reasoner": Tariff("2", "12"),
    "open-painter": Tariff("0", "0", picture="0.04"),
    "Qwen/Qwen3.5-27B": Tariff("0", "0"),
    "Qwen/Qwen-Image-Edit-2511": Tariff("0", "0"),
}


@dataclass
class Tokens:
    """`input` and `output` are totals that include the counts after them."""

    input: int = 0
    cached: int = 0
    cache_write: int = 0
    image_in: int = 0
    output: int = 0
    thinking: int = 0
    image_out: int = 0

    def price(self, tariff, *, flex=False, pictures=0):
        image_in = self.image_in if tariff.image_in else 0
        read = (
            (self.input - self.cached - self.cache_write - image_in) * Decimal(tariff.input)
            + self.cached * Decimal(tariff.cached or tariff.input)
            + self.cache_write * Decimal(tariff.cache_write or tariff.input)
            + image_in * Decimal(tariff.image_in or 0)
        )
        written = (self.output - self.image_out) * Decimal(tariff.output)
        written += self.image_out * Decimal(tariff.image_out or tariff.output)
        if tariff.long_from and self.input > tariff.long_from:
            read, written = read * 2, written * Decimal("1.5")
        return (read + written) / (2_000_000 if flex else 1_000_000) + pictures * Decimal(tariff.picture)


@dataclass
class Turn:
    role: str
    """`user` or `assistant`."""
    parts: list
    """Text as str, pictures as their encoded bytes."""
    signed: bool = False
    """Whether it came back with the signature or encrypted reasoning that this provider gave it."""
    breakpoint: bool = False

    @property
    def text(self):
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @cached_property
    def images(self):
        return [Image.open(io.BytesIO(part)) for part in self.parts if isinstance(part, bytes)]


@dataclass(eq=False)
class Call:
    wire: str
    """`gemini`, `responses`, `chat`, `images` or `messages`."""
    model: str = ""
    path: str = ""
    system: str = ""
    messages: list = field(default_factory=list, repr=False)
    wants_picture: bool = False
    max_output_tokens: int | None = None
    schema: dict | None = None
    """The JSON schema that the reply is held to."""
    flex: bool = False
    job: object = field(default=None, repr=False)
    """The batch job that it came in. Like flex, that halves the price."""
    body: dict = field(default_factory=dict, repr=False)
    """As it was sent: the JSON, or a form's fields."""
    headers: dict = field(default_factory=dict, repr=False)
    digest: str = ""
    """Equal for calls with the same model and content."""
    system_breakpoint: bool = False
    prefixes: list = field(default_factory=list, repr=False)
    """For each prefix long enough to cache: its digest, its tokens, and whether this call stores it."""

    client_port: int | None = None
    number: int = 0
    """Its place in the log, from 0."""
    started: float = 0
    ended: float | None = None
    """Both by `time.monotonic`. None while it is in flight."""
    fault: str | None = None
    status: int | None = None
    reply: object = field(default=None, repr=False)
    """What `respond` returned."""
    tokens: Tokens = field(default_factory=Tokens)
    billed: Decimal = Decimal(0)
    delivered: bool = False
    """Whether a whole 200 was written to a client that was still there."""

    @property
    def is_azure(self):
        return self.path.startswith("/openai/")

    @property
    def text(self):
        """The system prompt and every message's text."""
        return "\n".join(filter(None, [self.system, *(turn.text for turn in self.messages)]))

    @property
    def images(self):
        return [image for turn in self.messages for image in turn.images]


@dataclass
class Answer:
    text: str = ""
    picture: bytes | None = None
    copies: int = 1
    """How many times the picture is sent, and billed."""
    finish: str = "stop"
    """`stop`, `cut_off`, `blocked`, `refusal`, `no_image`, `stumble` or `empty`."""
    tokens: Tokens | None = None
    confidence: float | None = None


class Rejection(Exception):
    """An error response. Each wire format words the `kind` in its own way."""

    def __init__(self, kind, detail=""):
        self.kind, self.detail = kind, detail


def require(condition, detail, kind="invalid"):
    if not condition:
        raise Rejection(kind, detail)


def is_closed(schema):
    return schema.get("type") == "object" and schema.get("additionalProperties") is False
