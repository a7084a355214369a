"""The environments that an item can name."""

from collections.abc import Callable

from strategy_search.executors.environments.environment import Environment
from strategy_search.executors.environments.jigsaw import Jigsaw
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item

ENVIRONMENTS: dict[str, Callable[[Item], Environment]] = {"jigsaw": Jigsaw}


def open_environment(item: Item) -> Environment | None:
    if item.environment is None:
        return None
    if item.environment not in ENVIRONMENTS:
        raise BadInput(f"there is no environment {item.environment!r}; choose from {', '.join(ENVIRONMENTS)}")
    return ENVIRONMENTS[item.environment](item)
