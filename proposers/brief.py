"""What a proposer is told, and what it hands back."""

from collections.abc import Awaitable, Callable, Collection
from itertools import count

from pydantic import JsonValue

from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy


class Trace(Frozen):
    """An episode on a train item. Never an errored one."""

    strategy: str
    item: Item
    episode: Episode
    success: bool


class Candidate(Frozen):
    strategy: Strategy
    parent: str | None = None
    rationale: str = ""
    parameters: dict[str, JsonValue] | None = None
    """The Optuna trial behind it, if there is one."""


class Tried(Candidate):
    merit: float
    """From 0 to 1 whatever the metric, with its 95% interval in `low` and `high`."""
    low: float
    high: float
    episodes: int
    cost_usd: float
    dropped: bool = False


class Brief(Frozen):
    setup: Setup
    model: Model
    """The proposer's own."""
    metric: str
    higher_is_better: bool = True
    round: int
    rounds: int
    wanted: int
    seed: int = 0
    traces: tuple[Trace, ...]
    tried: tuple[Tried, ...]
    """Best first, the baseline among them."""
    train: tuple[Item, ...] = ()
    """Train items, answers included, to try openings on."""


class Proposal(Frozen):
    diagnosis: str = ""
    candidates: tuple[Candidate, ...]
    """Pinned, uniquely named, and none a duplicate. There may be fewer than were wanted."""
    read: tuple[str, ...] = ()
    """The items of `Brief.train` that were looked at. They can no longer rank candidates."""


Proposer = Callable[[Workbench, Brief], Awaitable[Proposal]]


def renamed_apart(strategy: Strategy, taken: Collection[str]) -> Strategy:
    stem = " ".join(strategy.name.split())[:90] or "unnamed"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return strategy.model_copy(update={"name": next(name for name in names if name not in taken)})
