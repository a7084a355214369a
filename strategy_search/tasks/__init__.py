"""Tasks by name, from a file, or from items in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics import Metric, is_builtin, metric_from_function, metric_named
from strategy_search.tasks.cells import PictureReader
from strategy_search.tasks.fields import ItemReader, renaming
from strategy_search.tasks.findings import TaskProblem
from strategy_search.tasks.listings import tables_in
from strategy_search.tasks.own import memory_listing, own_listings
from strategy_search.tasks.registry import GENERATED, NAMED, Named, Request, TaskInfo
from strategy_search.tasks.rows import Progress, build_task
from strategy_search.tasks.task import Task, TaskOrigin, TaskSettings

__all__ = ["Task", "TaskProblem", "TaskSettings", "catalogue", "is_named", "load_task", "tables_in", "task_from_items"]


def catalogue() -> list[TaskInfo]:
    return [named.info for named in NAMED.values()]


def is_named(name: str) -> bool:
    """A name wins over a file or folder that is called the same; write `./name` for those."""
    return _lookup(name) is not None


def load_task(
    name_or_path: str,
    *more: str,
    data: Path | None = None,
    settings: TaskSettings = TaskSettings(),  # noqa: B008 (it is frozen)
    seed: int = 0,
    hints: bool = False,
    confine_to: Path | None = None,
    progress: Progress | None = None,
    metric: Metric | None = None,
) -> Task:
    """A named task or the user's files and folders, with every row checked.

    `data` is a local copy of a published benchmark, and `seed` draws a generated one. `hints` appends the gold
    intermediate pictures, which a search must never see. With `confine_to`, no picture outside that folder is read.
    `progress` is called for each row, with the number read so far and the total if that is known.
    `metric` wins over the one that `settings` names.
    """
    named = _lookup(name_or_path)
    if more and (alone := next(filter(is_named, (name_or_path, *more)), None)):
        raise BadInput(f"{alone} is a named task, and only files and folders can be put together")
    if hints and not (named and named.module == "published.mira"):
        raise BadInput(f"{name_or_path} has no hint images. The mira tasks do")
    if data is not None and (named is None or named.info.source == GENERATED):
        raise BadInput(f"--data gives a local copy of a published benchmark, and {name_or_path} is not one")
    metric_name = settings.metric or (named.info.metric if named else None)
    metric = metric or (metric_named(metric_name, settings.tolerance) if metric_name else None)
    if named:
        request = Request(named.variant or name_or_path.partition(":")[2], data, seed, hints, confine_to)
        task = build_task(name_or_path + "-hints" * hints, [named.source(request)], metric, settings, progress)
        task = replace(task, licence=named.info.licence, non_commercial="BY-NC" in named.info.licence)
        origin = TaskOrigin(name_or_path=name_or_path, data=data and data.expanduser().absolute(), hints=hints)
    else:
        paths = list(dict.fromkeys(Path(one).expanduser().absolute() for one in (name_or_path, *more)))
        if missing := next((one for one in (name_or_path, *more) if not Path(one).expanduser().exists()), None):
            raise BadInput(f"{missing} is neither a file nor a named task ({', '.join(NAMED)})")
        listings = own_listings(paths, lambda path: _reader(PictureReader(path, confine_to), settings, metric))
        task = build_task(listings[0].name, listings, metric, settings, progress)
        origin = TaskOrigin(name_or_path=str(paths[0]), more=list(map(str, paths[1:])))
    return task if confine_to else replace(task, origin=origin)


def task_from_items(
    items: Sequence[Item | Mapping[str, Any]],
    *,
    metric: Metric | str | Callable[..., Any] | None = None,
    name: str = "items",
    settings: TaskSettings = TaskSettings(),  # noqa: B008 (it is frozen)
) -> Task:
    """A mapping has the fields of a file's row. Its images may be paths, bytes or Pillow images.

    `metric` wins over the one that `settings` names.
    """
    if isinstance(metric := metric or settings.metric, str):
        metric = metric_named(metric, settings.tolerance)
    elif callable(metric):
        metric = metric_from_function(metric)
    listing = memory_listing(items, _reader(PictureReader(Path.cwd()), settings, metric))
    return build_task(name, [listing], metric, settings)


def _reader(pictures: PictureReader, settings: TaskSettings, metric: Metric | None) -> ItemReader:
    lists_in_text = metric is None or is_builtin(metric.name)
    return ItemReader(
        pictures, renaming(settings.columns), settings.question, lists_in_text, encoding=settings.encoding
    )


def _lookup(name: str) -> Named | None:
    family, colon, _ = name.partition(":")
    if colon:
        return next((named for key, named in NAMED.items() if key.startswith(f"{family}:")), None)
    return NAMED.get(name)
