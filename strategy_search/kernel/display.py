"""HTML for report pages and notebooks. It runs no script and needs no network, and all text in it stays text."""

import io
from base64 import b64encode
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from strategy_search.kernel.pictures import Picture

_EDGE = 560


def render(template: str, **facts: object) -> str:
    """`template` is a path within the package. `facts` reach the macros that it imports with context."""
    return _environment().get_template(template).render(facts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(inline=_inline, share="{:.0%}".format)
    return environment


def _inline(picture: Picture) -> str:
    image, buffer = picture.for_provider(_EDGE).open(), io.BytesIO()
    image.save(buffer, "WEBP", quality=85)
    return f"data:image/webp;base64,{b64encode(buffer.getvalue()).decode()}"
