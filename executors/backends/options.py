"""The sizes, qualities and efforts that each provider takes. Back ends and prices read the same values."""

import math
import re
from collections.abc import Collection

from strategy_search.executors.calls import Model, Request, Role
from strategy_search.kernel.errors import BadInput

GEMINI_SIZES = ("512", "1K", "2K", "4K")
GEMINI_EFFORTS = ("minimal", "low", "medium", "high", "xhigh")
OPENAI_EFFORTS = ("none", *GEMINI_EFFORTS, "max")
ANTHROPIC_EFFORTS = ("low", "medium", "high", "xhigh", "max")
OPENAI_QUALITIES = ("low", "medium", "high", "xhigh", "max")
OPENAI_MIN_OUTPUT_TOKENS = 16

# Values that a provider has, but that these models are reported to answer with a 400.
_LACKING = {
    ("image_size", "512"): re.compile(r"gemini-(3-pro-image|nano-banana-2\.1|3\.1-flash-lite-image)"),
    ("effort", "minimal"): re.compile(r"gemini-(3\.1-pro|3\.[78]-flash|4-)|gpt-(5\.[56]|6)"),
    ("effort", "xhigh"): re.compile(r"gemini-([23]|4-(argon|carbon))"),
    ("effort", "none"): re.compile(r"gpt-(6(\.\d)?-astra|6\.2-sol)"),
}
_GRID = 16
_MAX_RATIO = 3
_DEFAULT_AREA = 1024 * 1024


def check_gemini(model: Model, role: Role) -> None:
    _check_choice(model, role, "effort", GEMINI_EFFORTS)
    if role != "generator":
        return
    if model.quality:
        raise BadInput("[generator] Gemini has no quality setting: remove it, or set image_size")
    if not re.fullmatch(r"8K|[0-9]+x[0-9]+", model.image_size or ""):
        _check_choice(model, role, "image_size", GEMINI_SIZES)
    elif not model.price or model.price.image is None:
        raise BadInput(
            f"[generator] the tokens of image_size = {model.image_size!r} are not known. Choose one of "
            f"{', '.join(GEMINI_SIZES)}, or add its true price in USD per image: price = {{ image = 0.25 }}"
        )


def check_openai(model: Model, role: Role) -> None:
    if role != "generator":
        _check_choice(model, role, "effort", OPENAI_EFFORTS)
        if model.max_output_tokens < OPENAI_MIN_OUTPUT_TOKENS:
            raise BadInput(f"[{role}] OpenAI needs max_output_tokens of at least {OPENAI_MIN_OUTPUT_TOKENS}")
        return
    # `auto` is left out of both: what the provider may choose has no useful upper bound.
    _check_choice(model, role, "quality", OPENAI_QUALITIES)
    if model.service_tier:
        raise BadInput("[generator] OpenAI's image models have no flex tier: remove service_tier")
    if model.image_size:
        short, long = sorted(_parse_size(model.image_size))
        fits = long <= min(3840, _MAX_RATIO * short) and 655_360 <= short * long <= 8_294_400
        if short % _GRID or long % _GRID or not fits:
            raise BadInput(
                f"[generator] OpenAI cannot draw image_size = {model.image_size!r}. Edges are multiples of 16 up to "
                '3840, within 3:1, with 655,360 to 8,294,400 pixels in all: try "1024x1024"'
            )


def check_anthropic(model: Model, role: Role) -> None:
    _check_choice(model, role, "effort", ANTHROPIC_EFFORTS)


def check_vertex(model: Model, role: Role) -> None:
    if "claude" in model.model:
        raise BadInput(f'[{role}] provider = "vertex" calls only Gemini models: for Claude, use provider = "anthropic"')
    check_gemini(model, role)


def check_compatible(model: Model, role: Role) -> None:
    if role == "generator" and model.image_size:
        _parse_size(model.image_size)


def check_diffusers(model: Model, role: Role) -> None:
    if model.image_size and any(edge % _GRID for edge in _parse_size(model.image_size)):
        raise BadInput(f"[generator] the edges of image_size = {model.image_size!r} must be multiples of {_GRID}")
    if model.quality and not re.fullmatch(r"[1-9][0-9]{0,2}", model.quality):
        raise BadInput('[generator] for diffusers, quality is the number of denoising steps, such as quality = "4"')


def canvas(request: Request) -> tuple[int, int]:
    """The width and height to draw: `image_size`, or else a megapixel in the shape of the first input picture."""
    if request.model.image_size:
        return _parse_size(request.model.image_size)
    shape = next((picture.width / picture.height for picture in request.pictures), 1.0)
    ratio = min(max(shape, 1 / shape), _MAX_RATIO)
    short = round(math.sqrt(_DEFAULT_AREA / ratio) / _GRID)
    long = round(short * ratio)
    return (long * _GRID, short * _GRID) if shape >= 1 else (short * _GRID, long * _GRID)


def openai_quality(model: Model) -> str:
    return model.quality or "medium"


def seed(request: Request) -> int:
    return request.sample % 2**31


def _parse_size(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9][0-9]{1,3})x([1-9][0-9]{1,3})", size)
    if not match:
        raise BadInput(f'[generator] image_size = {size!r} should be a width and a height, such as "1024x1024"')
    return int(match[1]), int(match[2])


def _check_choice(model: Model, role: Role, key: str, known: Collection[str]) -> None:
    lacking = [value for (name, value), models in _LACKING.items() if name == key and models.search(model.model)]
    choices = [value for value in known if value not in lacking]
    if (value := getattr(model, key)) is not None and value not in choices:
        raise BadInput(f"[{role}] {key} = {value!r} is not one that {model.model} takes: {', '.join(choices)}")
