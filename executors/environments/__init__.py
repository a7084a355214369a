"""The environments that an item can name."""

from collections.abc import Callable

from strategy_search.executors.environments.environment import Environment
from strategy_search.executors.environments.jigsaw import Jigsaw
from strategy_search.executors.environments.placement import Placement
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy

ENVIRONMENTS: dict[str, Callable[[Item, bool], Environment]] = {"jigsaw": Jigsaw, "placement": Placement}
"""Each is made from an item, and from whether the reasoner has the `imagine` tools."""


def open_environment(item: Item, strategy: Strategy | None = None) -> Environment | None:
    if item.environment is None:
        return None
    if item.environment not in ENVIRONMENTS:
        raise BadInput(f"there is no environment {item.environment!r}; choose from {', '.join(ENVIRONMENTS)}")
    imagines = (
        strategy and strategy.framing and strategy.framing.tools_offered and "imagine" in (strategy.toolkits or ())
    )
    return ENVIRONMENTS[item.environment](item, bool(imagines))
