"""What a toolkit is: functions that run in the sandbox, and the services that they ask of the host."""

import importlib
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

from pydantic import JsonValue

from strategy_search.executors.calls import Model, Reply, Request
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits.environment import Environment, Point
from strategy_search.kernel.episode import Asked, Guessed
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Framing, Strategy

if TYPE_CHECKING:
    from strategy_search.executors.learning.encoders import Encoders

WITH_A_GENERATOR = "With a generator:"
"""What follows this in a tool's docstring is told only to a model that has one."""


class ToolError(Exception):
    """A host service could not do what the code asked. The code sees it as an exception, the model as text."""


class Scope(Protocol):
    """The episode, as a host service sees it."""

    item: Item
    strategy: Strategy
    framing: Framing
    reasoner: Model
    generator: Model | None
    specialists: Specialists
    environment: Environment | None
    asked: list[Asked]
    guesses: list[Guessed]
    """For the trace, like `asked`."""
    lesson: list[Any] | None
    """While a strategy is being fitted: takes what its first call without a head was handed."""
    seconds: float
    """A service adds the time of a tool that is no call."""

    @property
    def encoders(self) -> "Encoders": ...

    async def call(self, *requests: Request) -> list[Reply]:
        """Make model calls side by side, under the run's budget and the episode's."""


Answer = tuple[JsonValue, Sequence[Picture]]
Service = Callable[[dict[str, Any], Sequence[Picture]], Awaitable[Answer]]
"""Takes the arguments and pictures that sandboxed code sent, which are untrusted."""


def only_picture(pictures: Sequence[Picture]) -> Picture:
    if len(pictures) != 1:
        raise ToolError(f"this takes one picture, not {len(pictures)}")
    return pictures[0]


def point_in(arguments: Mapping[str, Any], name: str) -> Point:
    match arguments.get(name):
        case [int() | float() as x, int() | float() as y] if 0 <= x <= 1 and 0 <= y <= 1:
            return round(x, 4), round(y, 4)
    raise ToolError(f"{name} must be (x, y) in fractions from 0 to 1")


@dataclass(frozen=True)
class Tool:
    name: str
    signature: str
    """The parameters in their brackets, with defaults and without annotations."""
    doc: str
    required: tuple[str, ...]
    """The parameters that a call must give."""

    @classmethod
    def of(cls, name: str, function: Callable[..., object]) -> Self:
        parameters = [one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()]
        starred = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        required = tuple(one.name for one in parameters if one.default is one.empty and one.kind not in starred)
        return cls(name, str(inspect.Signature(parameters)), inspect.getdoc(function) or "", required)

    def describe(self, has_generator: bool) -> str:
        always, _, optional = self.doc.partition(WITH_A_GENERATOR)
        return f"- {self.name}{self.signature}: {' '.join((always + optional if has_generator else always).split())}"


@dataclass(frozen=True)
class Toolkit:
    summary: str
    module: str = ""
    """Imported inside the sandbox. The functions in its `__all__` are the tools. If it has a function `warm_up`, the
    fork server calls that once, so that all sandboxes share what it loads."""
    services: Callable[[Scope], Mapping[str, Service]] = field(default=lambda scope: {})
    """Makes one episode's services, so that they can keep state."""
    needs_generator: bool = False
    for_openings_only: bool = False
    """Whether the reasoner is left untold of it."""
    extra: str | None = None
    """The optional dependencies that it needs."""
    stock_strategies: tuple[str, ...] = ()
    """The task-free methods that show how to use it, which the proposer is told of."""
    libraries: tuple[str, ...] = ()
    """What it imports in the sandbox besides the usual libraries, which an exported script must then install."""
    notes: Callable[[Specialists], list[str]] = field(default=lambda specialists: [])
    """What a run that uses it says before it starts."""
    moves_by_pointing: bool = False
    """Whether an environment must then refuse moves that are spelled out."""

    @cached_property
    def tools(self) -> dict[str, Tool]:
        module = importlib.import_module(self.module)
        return {name: Tool.of(name, getattr(module, name)) for name in module.__all__}

    def describe(self, has_generator: bool) -> str:
        """The tools as a model reads them, from their own signatures and docstrings."""
        return "\n".join(tool.describe(has_generator) for tool in self.tools.values())
