"""The templates, and how figures read in them."""

from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from strategy_search.budget.money import usd
from strategy_search.export.provenance import without_places


def render(page: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{page}.html").render(values).encode(errors="replace"), status)


def _share(part: Decimal | float, whole: Decimal | float | None) -> str:
    """A width for a bar."""
    return f"{min(max(100 * float(part) / float(whole), 0), 100):.2f}%" if whole else "0%"


def _duration(span: timedelta) -> str:
    minutes, seconds = divmod(round(span.total_seconds()), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min" if minutes else f"{seconds} s"


def _sentence(text: str) -> str:
    """The engine's messages follow a colon on the command line, and name its options."""
    text = text.replace("raise it with --budget", "resume it with a larger budget").strip().rstrip(".")
    return text and f"{text[0].upper()}{text[1:]}."


def _moment(when: datetime) -> str:
    return f"{when:%d %b %Y, %H:%M} UTC"


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "usd": usd,
    "share": _share,
    "duration": _duration,
    "sentence": _sentence,
    "moment": _moment,
    "without_places": without_places,
    "count": "{:,}".format,
    "percent": "{:.0%}".format,
    "picture_url": lambda path: f"/pictures/{Path(path).name}",
}
