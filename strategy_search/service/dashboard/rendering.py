"""The templates, and how figures read in them."""

import math
from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from strategy_search.budget.money import usd
from strategy_search.export.provenance import without_places
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.trial import DRAFT, NOOP, reasoner_and_rest
from strategy_search.reports.held_out import HeldOut
from strategy_search.reports.wording import counted, plural
from strategy_search.service.dashboard.assets import LONGEST_EDGE, PLOTLY_STYLES
from strategy_search.service.redaction import for_clients


def render(page: str, status: int = 200, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{page}.html").render(values).encode(errors="replace"), status)


def _picture_url(picture: str | Picture) -> str:
    """A path in the home, or a picture that is not stored there."""
    if isinstance(picture, str):
        return f"/pictures/{Path(picture).name}"
    shown = picture.for_provider(LONGEST_EDGE)
    return f"data:{shown.mime};base64,{b64encode(shown.data).decode()}"


def _link(query: Mapping[str, object], **changes: object) -> str:
    """To the same page. None leaves a parameter out."""
    return "?" + urlencode({name: value for name, value in {**query, **changes}.items() if value is not None})


def _tone(test: HeldOut) -> str:
    """A winner that is not shown to beat guessing gets no green."""
    return "unproven" if test.verdict == "better" and not test.is_proven else test.verdict


def _condition(condition: str) -> str:
    reasoner, rest = reasoner_and_rest(condition)
    pictures = {DRAFT: "draft pictures", NOOP: "a generator that changes nothing"}.get(rest, rest)
    return ", ".join(filter(None, [f"reasoner {reasoner + 1}" if reasoner else "", pictures]))


def _share(part: Decimal | float, whole: Decimal | float | None) -> str:
    """A width for a bar."""
    return f"{min(max(100 * float(part) / float(whole), 0), 100):.2f}%" if whole else "0%"


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{minutes} min" if minutes else f"{seconds} s"


def _sentence(text: str) -> str:
    """The engine's messages are written to follow a colon."""
    text = text.strip().rstrip(".")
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
_TEMPLATES.globals |= {"isclose": math.isclose, "plotly_styles": PLOTLY_STYLES}
_TEMPLATES.filters |= {
    "usd": usd,
    "share": _share,
    "duration": _duration,
    "sentence": _sentence,
    "moment": _moment,
    "without_places": without_places,
    "for_clients": for_clients,
    "counted": counted,
    "plural": plural,
    "link": _link,
    "tone": _tone,
    "condition": _condition,
    "count": "{:,}".format,
    "percent": "{:.0%}".format,
    "picture_url": _picture_url,
}
