"""What a named task is: its line in `tasks list`, and what its loader is given."""

from dataclasses import dataclass
from pathlib import Path

from strategy_search.kernel.frozen import Frozen


class TaskInfo(Frozen):
    name: str
    source: str
    licence: str
    metric: str
    size: int | None
    """The published number of items, where it is known."""
    about: str


@dataclass(frozen=True)
class Request:
    variant: str = ""
    """What follows the colon in a name such as `blink:Jigsaw`."""
    data: Path | None = None
    seed: int = 0
    hints: bool = False
    confine_to: Path | None = None


@dataclass(frozen=True)
class Named:
    info: TaskInfo
    module: str
    """Has `source(request: Request) -> Source`. It is imported only when the task is loaded."""
    variant: str = ""
    has_hints: bool = False
    non_commercial: bool = False
