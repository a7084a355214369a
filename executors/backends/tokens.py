"""The most tokens that a request or a picture can come to. docs/providers.md says which figures are assumed."""

import math

from strategy_search.executors.backends import maker
from strategy_search.executors.backends.options import canvas, openai_quality
from strategy_search.executors.calls import Message, Model, Request
from strategy_search.kernel.pictures import Picture

_FRAMING = 16
_TYPICAL_PICTURE_IN = 1120

_GEMINI_PICTURE_IN = {"low": 280, "medium": 560, "high": 1120}
# The counts are Gemini 3's, and its highest resolution takes twice those of `high`.
_GEMINI_MARGIN = 2
_GEMINI_PICTURE_OUT = {"512": 747, "1K": 1120, "2K": 1680, "4K": 3780}
_PRO_IMAGE = "gemini-3-pro-image"
_PRO_IMAGE_PICTURE_OUT = {"1K": 1120, "2K": 1120, "4K": 2000}
_PRO_IMAGE_MOST_PICTURES = 10

_OPENAI_PICTURE_IN = 3000
_GPT_IMAGE_2_6 = "gpt-image-2.6"
_GPT_IMAGE_2_6_PICTURE_IN = 1536
_GPT_IMAGE_2_6_SQUARE_OUT = {"low": 824, "medium": 1449, "high": 1758, "xhigh": 3122, "max": 7024}
_GPT_IMAGE_PICTURE_IN = 6500
_GPT_IMAGE_SQUARE_OUT = {"low": 882, "medium": 1756, "high": 7024, "xhigh": 12_487, "max": 28_096}
# A picture's tokens grow with its pixels plus this many.
_GPT_IMAGE_BASE_PIXELS = 2_000_000

_PATCH = 28
_CLAUDE_PICTURE_IN = 4784
_OPEN_MODEL_PICTURE_IN = 3400


def most_in(request: Request) -> int:
    """No token is shorter than a byte."""
    return 2 * _FRAMING + _bytes(request.system) + sum(_most_of(message, request) for message in request.messages)


def most_drawn(request: Request) -> int:
    """For one picture."""
    model = request.model
    if maker(model) == "google":
        by_size = _PRO_IMAGE_PICTURE_OUT if _PRO_IMAGE in model.model else _GEMINI_PICTURE_OUT
        return by_size.get(model.image_size or "1K", by_size["4K"])
    by_quality = _GPT_IMAGE_2_6_SQUARE_OUT if _GPT_IMAGE_2_6 in model.model else _GPT_IMAGE_SQUARE_OUT
    square = by_quality.get(openai_quality(model), by_quality["max"])
    base = _GPT_IMAGE_BASE_PIXELS
    return math.ceil(square * (base + math.prod(canvas(request))) / (base + 1024 * 1024))


def most_pictures(model: Model) -> int:
    """Pro Image is asked for one picture, but sometimes draws and bills several."""
    return _PRO_IMAGE_MOST_PICTURES if maker(model) == "google" and _PRO_IMAGE in model.model else 1


def typical_picture_in(model: Model) -> int:
    return _GEMINI_PICTURE_IN[model.media_resolution] if model.media_resolution else _TYPICAL_PICTURE_IN


def _most_of(message: Message, request: Request) -> int:
    parts = (_bytes(part) if isinstance(part, str) else _most_seen(part, request) for part in message.parts)
    visible = sum(parts) + len(message.parts)
    # A replay brings back hidden reasoning too, which only the cap limited.
    hidden = request.model.max_output_tokens if message.replay is not None else 0
    return _FRAMING + max(visible, hidden)


def _most_seen(picture: Picture, request: Request) -> int:
    model = request.model
    patches = math.ceil(picture.width / _PATCH + 1) * math.ceil(picture.height / _PATCH)
    match maker(model):
        case "google":
            return _GEMINI_MARGIN * _GEMINI_PICTURE_IN[model.media_resolution or "high"]
        case "openai" if request.role == "generator":
            return _GPT_IMAGE_2_6_PICTURE_IN if _GPT_IMAGE_2_6 in model.model else _GPT_IMAGE_PICTURE_IN
        case "openai":
            return _OPENAI_PICTURE_IN
        case "anthropic":
            return min(patches, _CLAUDE_PICTURE_IN)
    return max(_OPEN_MODEL_PICTURE_IN, patches)


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
