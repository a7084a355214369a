"""A strategy in Markdown, for another agent's model to read."""

import re
from pathlib import Path

from strategy_search.executors.framing import render
from strategy_search.executors.toolkits.catalogue import toolkits_of
from strategy_search.export.provenance import Provenance
from strategy_search.kernel.strategy import Strategy

TEMPLATES = Path(__file__).with_name("templates")


def prompt_text(strategy: Strategy, provenance: Provenance | None = None) -> str:
    """`strategy` is pinned."""
    return fill("prompt.md.jinja", strategy, provenance)


def fill(template: str, strategy: Strategy, provenance: Provenance | None, **values: object) -> str:
    assert strategy.framing, "strategies are pinned before they are exported"
    text = render(
        TEMPLATES / template,
        strategy=strategy,
        framing=strategy.framing,
        provenance=provenance,
        toolkits=toolkits_of(strategy),
        fenced=_fenced,
        **values,
    )
    return f"{text}\n"


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
