"""The toolkits that a strategy can name."""

from importlib.util import find_spec

from strategy_search.executors.toolkits import (
    draw_host,
    environment_host,
    generate_host,
    imagine_host,
    specialists_host,
)
from strategy_search.executors.toolkits.toolkit import Toolkit
from strategy_search.kernel.errors import BadInput

_HERE = "strategy_search.executors.toolkits"
_MODULE_OF_EXTRA = {"local": "transformers"}

TOOLKITS = {
    "edit": Toolkit("Exact, free edits. Each returns a new picture.", f"{_HERE}.edit"),
    "generate": Toolkit(
        "An image model that follows instructions.", f"{_HERE}.generate", generate_host.services, needs_generator=True
    ),
    "specialists": Toolkit(
        "Free vision models, trained on photos.",
        f"{_HERE}.specialists",
        specialists_host.services,
        extra="local",
        stock_strategies=("sketchpad",),
    ),
    "imagine": Toolkit(
        "A scene that you change one step at a time. Each of these shows the scene as it then is.",
        f"{_HERE}.imagine",
        imagine_host.services,
        stock_strategies=("imagination", "cursor-only", "sampling"),
    ),
    "draw": Toolkit(
        "One canvas, for drawing a problem that is given in words.",
        f"{_HERE}.draw",
        draw_host.services,
        stock_strategies=("vap",),
    ),
}
DEFAULT_TOOLKITS = ("edit", "generate")
ENVIRONMENT_TOOLKIT = Toolkit("Moves in the task's environment.", f"{_HERE}.environment", environment_host.services)
"""No strategy names it: it joins any others on an item that has an environment, whose question tells of it."""


def available_toolkits(has_generator: bool) -> list[str]:
    return [name for name, toolkit in TOOLKITS.items() if _obstacle(toolkit, has_generator) is None]


def require_toolkit(name: str, has_generator: bool) -> Toolkit:
    if name not in TOOLKITS:
        raise BadInput(f"there is no toolkit {name!r}; choose from {', '.join(available_toolkits(has_generator))}")
    if obstacle := _obstacle(TOOLKITS[name], has_generator):
        raise BadInput(f"the toolkit {name!r} {obstacle}")
    return TOOLKITS[name]


def _obstacle(toolkit: Toolkit, has_generator: bool) -> str | None:
    if toolkit.needs_generator and not has_generator:
        return "needs a [generator] in the config"
    if toolkit.extra and find_spec(_MODULE_OF_EXTRA[toolkit.extra]) is None:
        return f"needs an extra: run `pip install '.[{toolkit.extra}]'` in a clone of strategy-search"
    return None
