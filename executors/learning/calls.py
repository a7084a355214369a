"""One call of `recognise`, `similar` or `choose`: where it stands in the opening, and the features of what it got."""

import ast
import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, JsonValue, ValidationError, model_validator

from strategy_search.executors.learning.describing import Options, described
from strategy_search.executors.learning.encoders import pinned
from strategy_search.executors.learning.pointers import RING_ANGLES
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits.toolkit import Scope, ToolError
from strategy_search.kernel.errors import explain
from strategy_search.kernel.learnt import Arrays, Encoder, Function, Head
from strategy_search.kernel.pictures import Picture

NUMBERS = "numbers"
"""The block that holds the numbers of all of a call's views."""
MAX_OPTIONS, MAX_NUMBERS, MAX_VIEWS, MAX_COLUMNS = 20_000, 4096, 16, 128
MAX_NAME = 2000
_Measure = Annotated[float, Field(gt=-1e12, lt=1e12)]


@dataclass
class Shown:
    """What a call was handed on one item."""

    head: Head
    """Not yet fitted."""
    blocks: Arrays = field(default_factory=dict)
    """Pictures' features, by view and encoder, as in "0 siglip". A list has "0 siglip mean", "max" and "sum"."""
    numbers: dict[str, float] = field(default_factory=dict)
    tables: Arrays = field(default_factory=dict)
    """What is not pooled: "0 finds" with a row for each dict of a list, "0 dinov2 patches", and "0 rings"."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The names of the finds' columns."""
    options: Options = field(default_factory=lambda: described([]))
    example: bytes = b""
    """For `similar`: the view as a JPEG."""


class _View(BaseModel):
    picture: int = Field(0, ge=0, le=1)
    pictures: int | None = Field(None, ge=0)
    numbers: Annotated[dict[str, FiniteFloat], Field(max_length=MAX_NUMBERS)] = {}
    finds: Annotated[dict[str, list[_Measure | None]], Field(max_length=MAX_COLUMNS)] = {}
    """By column."""
    rings: list[list[list[_Measure]]] = []

    @model_validator(mode="after")
    def _is_regular(self) -> Self:
        if len(set(map(len, self.finds.values()))) > 1:
            raise ValueError("the finds' columns differ in length")
        if self.rings and (np.ndim(self.rings) != 3 or np.shape(self.rings)[2] != RING_ANGLES):
            raise ValueError(f"each ring has {RING_ANGLES} angles")
        return self


class _Arguments(BaseModel):
    label: str = Field(max_length=MAX_NAME)
    place: tuple[int, int] | None
    views: list[_View] = Field([], max_length=MAX_VIEWS)
    encoders: list[str] | None = None
    flaws: bool = False
    options: list[dict[str, JsonValue]] = Field([], max_length=MAX_OPTIONS)


@dataclass(frozen=True)
class Call:
    head: Head
    arguments: _Arguments
    pictures: Sequence[Picture]

    def is_for(self, head: Head) -> bool:
        return (head.function, head.site, head.name) == (self.head.function, self.head.site, self.head.name)

    async def encoders(self, specialists: Specialists) -> dict[str, Encoder]:
        """Those that the call asks for, out of the config's. `similar` takes the first."""
        if not any(view.picture or view.pictures for view in self.arguments.views):
            return {}
        known = specialists.encoders
        names = self.arguments.encoders or list(known)[: 1 if self.head.function == "similar" else None]
        if not names or not known.keys() >= set(names):
            raise ToolError(f"the config's [specialists] encoders are: {', '.join(known) or 'none'}")
        return {name: await asyncio.to_thread(pinned, known[name]) for name in names}

    async def shown(self, scope: Scope, encoders: Mapping[str, Encoder]) -> Shown:
        shown = Shown(self.head.model_copy(update={"encoders": dict(encoders)}))
        if self.arguments.options:
            shown.options = await asyncio.to_thread(described, self.arguments.options, scope.item.question)
        rest = list(self.pictures)
        for number, view in enumerate(self.arguments.views):
            shown.numbers |= {f"{number} {name}": value for name, value in view.numbers.items()}
            count = view.picture or view.pictures or 0
            own, rest = rest[:count], rest[count:]
            if view.finds:
                shown.tables[f"{number} finds"] = found = np.array(list(view.finds.values()), np.float32).T
                shown.columns[f"{number} finds"] = list(view.finds)
            if view.finds or view.pictures is not None:
                shown.numbers[f"{number} length"] = len(found) if view.finds else count
            if view.rings:
                shown.tables[f"{number} rings"] = np.array(view.rings).clip(-1e4, 1e4).astype(np.float16)
            for name, encoder in encoders.items() if own else ():
                features, seconds = await scope.encoders.see(encoder, own)
                scope.seconds += seconds
                pooled, patches = zip(*features, strict=True)
                shown.blocks |= _pooled(f"{number} {name}", np.stack(pooled), is_list=not view.picture)
                if self.arguments.flaws:
                    shown.tables[f"{number} {name} patches"] = np.concatenate(patches)
        if rest and scope.lesson is not None:
            shown.example = await asyncio.to_thread(rest[0].as_jpeg)
        return shown


def read_call(function: Function, arguments: Mapping[str, Any], pictures: Sequence[Picture], opening: str) -> Call:
    try:
        given = _Arguments.model_validate(arguments)
    except ValidationError as error:
        raise ToolError(f"{function} cannot take this:\n{explain(error)}") from error
    wanted = sum(view.picture or view.pictures or 0 for view in given.views)
    if wanted != len(pictures) - (function == "similar") or any(one.width != one.height for one in pictures[:wanted]):
        raise ToolError("the pictures do not fit the views")
    site = sites(opening).index(given.place) if given.place in sites(opening) else -1
    return Call(Head(function=function, site=site, name=given.label), given, pictures)


@lru_cache(maxsize=64)
def sites(opening: str) -> list[tuple[int, int]]:
    """The line and column of each call, in order. Heads go by this order, so a new comment leaves them in place."""
    calls = (node for node in ast.walk(ast.parse(opening)) if isinstance(node, ast.Call))
    return sorted(
        (call.lineno, call.col_offset) for call in calls if getattr(call.func, "id", "") in get_args(Function)
    )


def _pooled(block: str, features: Any, is_list: bool) -> Arrays:
    if not is_list:
        return {block: features[0]}
    summaries = features[:, :1].astype(np.float32)
    return {
        f"{block} mean": features.mean(0, np.float32).astype(np.float16),
        f"{block} max": summaries.max(0),
        f"{block} sum": summaries.sum(0),
    }
