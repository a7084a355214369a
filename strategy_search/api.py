"""The Python API. Each function is written once, as a coroutine; `_blocking` makes its twin."""

import asyncio
import functools
import warnings
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from strategy_search import launch
from strategy_search.budget.money import parse_budget
from strategy_search.config import Config, load_config
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import Metric, is_builtin, metric_from_function
from strategy_search.proposers.function import ProposerFunction
from strategy_search.proposers.written import Written
from strategy_search.reports.cures import with_cure
from strategy_search.reports.summary import Report, report
from strategy_search.running.driver import DriverOptions
from strategy_search.running.preparing import EvalSplit, PreparedRun, prepare_evaluation, prepare_search
from strategy_search.running.run import Callables
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.store import Store
from strategy_search.tasks import Task, load_task, task_from_items
from strategy_search.tasks.checks import findings_in
from strategy_search.using.answer import Answer
from strategy_search.using.applier import answer_once
from strategy_search.using.prediction import plan_prediction
from strategy_search.using.recipe import Budget, Images, Recipe, StrategySource, as_strategy

P = ParamSpec("P")
T = TypeVar("T")

Items = Sequence[Mapping[str, Any]] | str | Path | Sequence[str | Path]
MetricFunction = Callable[..., Any]
Progress = Callable[[Report], object]
_Queue = Callable[[Store], tuple[str, Metric | None]]
"""Queues a run. It gives its id, and its metric where this process has to supply that."""

_PROGRESS_SECONDS = 1


async def search_async(
    items: Items,
    metric: MetricFunction | str | None = None,
    *,
    config: str | Path | None = None,
    budget: Budget = None,
    strategies: Sequence[StrategySource] = (),
    proposer: ProposerFunction | str | None = None,
    hints: Sequence[str] = (),
    max_item_usd: Budget = None,
    accuracy: float | None = None,
    question: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    ray_address: str | None = None,
    detach: bool = False,
    on_progress: Progress | None = None,
) -> Report:
    """Search for a strategy, test it on held-out items, and export it to `out`.

    `items` are mappings with a `question`, an `answer` and `images`, or else a task's name or paths. `metric` is a
    built-in's name or `function(answer, gold)`, which returns a bool or a score from 0 to 1. A run that stops early
    is returned too, with its `status` and `message`; `resume` carries it on. With `detach`, a run that uses
    batches stops whenever it has to wait for one.

    `proposer` is "reflect", "optuna", "external", or a function from a `Brief` to the next round's strategies.
    `max_item_usd` caps what the winner may cost an item. With `accuracy`, such as 0.98, the winner is the recipe that
    accepts the most items with that share of them right.
    """

    def prepare() -> PreparedRun:
        settings = load_config(config).with_options(
            _kind(proposer), _listed(hints, "hints"), question=question, max_item_usd=max_item_usd, accuracy=accuracy
        )
        task, starts = _task(items, metric, settings, seed), _strategies(strategies)
        return prepare_search(task, settings, budget=parse_budget(budget), seed=seed, strategies=starts)

    queue = await _checked(prepare, out, force)
    return await _carry_out(queue, DriverOptions(ray_address, detach=detach), on_progress, out, force, proposer)


async def evaluate_async(
    items: Items,
    strategies: Sequence[StrategySource],
    metric: MetricFunction | str | None = None,
    *,
    config: str | Path | None = None,
    budget: Budget = None,
    split: EvalSplit = "test",
    seeds: int = 1,
    samples: int = 1,
    question: str | None = None,
    seed: int = 0,
    ray_address: str | None = None,
    detach: bool = False,
    on_progress: Progress | None = None,
) -> Report:
    """Score strategies side by side. The result is in `.evaluation`, with gains measured over the first strategy.

    The splits are those of a search with the same items and `seed`; `split="all"` scores every item.
    """

    def prepare() -> PreparedRun:
        if split not in ("train", "dev", "test", "all"):
            raise BadInput(f"`split` is train, dev, test or all, not {split!r}")
        settings = load_config(config).with_options(question=question)
        rivals, cap, task = _strategies(strategies), parse_budget(budget), _task(items, metric, settings, seed)
        return prepare_evaluation(
            task, settings, rivals, budget=cap, seed=seed, which=split, seeds=seeds, samples=samples
        )

    return await _carry_out(await _checked(prepare), DriverOptions(ray_address, detach=detach), on_progress)


async def resume_async(
    run: str,
    metric: MetricFunction | None = None,
    *,
    config: str | Path | None = None,
    budget: Budget = None,
    proposer: ProposerFunction | str | None = None,
    strategies: Sequence[StrategySource] = (),
    hints: Sequence[str] = (),
    finish: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    ray_address: str | None = None,
    detach: bool = False,
    on_progress: Progress | None = None,
) -> Report:
    """Carry on a run that stopped, without paying again for any recorded call.

    Pass `metric` again if it was a function that cannot be imported, such as a lambda. `budget` is a new cap for the
    whole run, the spent part included. `strategies` are the candidates of a round that is waiting for some, and
    `finish` asks for no more rounds.
    """

    def queue(store: Store) -> tuple[str, Metric | None]:
        finished, row = report(store, run).status == "finished", runs.get(store, run)
        scoring = None if finished else _metric_again(RunSpec.model_validate(row.spec), metric)
        launch.resume(
            store,
            run,
            _path(out),
            force,
            budget=parse_budget(budget),
            config=load_config(config) if config else None,
            candidates=list(map(Written.of, _several(strategies))),
            proposer=_kind(proposer),
            hints=_listed(hints, "hints"),
            finish=finish,
        )
        return run, scoring

    return await _carry_out(queue, DriverOptions(ray_address, detach=detach), on_progress, out, force, proposer)


async def apply_async(
    strategy: StrategySource,
    images: Images = (),
    *,
    question: str | None = None,
    choices: Sequence[str] = (),
    config: str | Path | None = None,
    budget: Budget = None,
) -> Answer:
    """Answer one question with a strategy, in this process. An image is a path, encoded bytes or a Pillow image.

    Left out, the question and its choices are those that an export remembers. For many questions, keep a `Runtime`.
    """
    loaded, settings, cap = as_strategy(strategy), load_config(config), parse_budget(budget)
    asked = await asyncio.to_thread(Recipe(loaded, settings).question, images, question, choices)
    answer = await answer_once(asked, cap, "`budget`")
    _warn([*answer.warnings, *([answer.problem] if answer.problem and answer.answer is not None else [])])
    return answer


async def predict_async(
    strategy: StrategySource,
    inputs: str | Path | Sequence[str | Path],
    *,
    out: str | Path,
    question: str | None = None,
    choices: Sequence[str] = (),
    config: str | Path | None = None,
    budget: Budget = None,
    force: bool = False,
    ray_address: str | None = None,
    on_progress: Progress | None = None,
) -> Report:
    """Answer a question for each of many inputs, and write a row for each to `out`, a .csv or .jsonl file.

    `inputs` are the paths of pictures, folders of pictures, or tables. Called again, it pays only for what is missing.
    """

    def queue(store: Store) -> tuple[str, Metric | None]:
        paths, cap = [inputs] if isinstance(inputs, str | Path) else list(inputs), parse_budget(budget)
        asked: dict[str, Any] = {"question": question, "choices": _listed(choices, "choices")}
        loaded, settings = as_strategy(strategy), load_config(config)
        prediction = plan_prediction(loaded, paths, settings, has_budget=cap is not None, **asked)
        _warn([*prediction.recipe.warnings, *prediction.notes])
        return prediction.save(store, cap, "`budget`", Path(out), force), None

    return await _carry_out(queue, DriverOptions(ray_address), on_progress, out, force)


async def _checked(prepare: Callable[[], PreparedRun], out: str | Path | None = None, force: bool = False) -> _Queue:
    prepared = await asyncio.to_thread(prepare)
    _warn([finding.message for finding in findings_in(prepared.task)])
    launch.check(prepared, "`budget`", _path(out), force)
    return lambda store: (prepared.save(store), prepared.task.metric)


async def _carry_out(
    queue: _Queue,
    driving: DriverOptions,
    on_progress: Progress | None,
    out: str | Path | None = None,
    force: bool = False,
    proposer: ProposerFunction | str | None = None,
) -> Report:
    # A thread of its own: a run would hold one of the loop's few for hours.
    with closing(await asyncio.to_thread(Store)) as store, ThreadPoolExecutor(1) as thread:
        run_id, metric = await asyncio.to_thread(queue, store)
        callables = Callables(metric, proposer if callable(proposer) else None)
        work = thread.submit(launch.carry_out, store, run_id, driving, callables, _path(out), force)
        under_way, again = asyncio.wrap_future(work), f"strategy_search.resume({run_id!r})"
        try:
            while not (await asyncio.wait([under_way], timeout=_PROGRESS_SECONDS))[0]:
                if on_progress:
                    on_progress(await asyncio.to_thread(report, store, run_id))
        except BaseException:
            driving.interrupt.set()
            await asyncio.wait([under_way])
            _warn([f"Run {run_id} was interrupted. To go on: {again}"])
            raise
        try:
            _warn(under_way.result())
        except BadInput as error:
            raise BadInput(f"{error}. Nothing is lost: {again} goes on from here") from error
        result = with_cure(report(store, run_id), "python")
    if result.status != "finished":
        _warn([f"Run {run_id} {result.status}: {result.message}. To go on: {again}"])
    return result


def _task(items: Items, metric: MetricFunction | str | None, config: Config, seed: int) -> Task:
    if not (type(seed) is int and seed >= 0):
        raise BadInput(f"`seed` is a whole number from 0, not {seed!r}")
    given = [items] if isinstance(items, str | Path) else items
    if not given or not all(isinstance(one, str | Path) for one in given):
        return task_from_items(cast(Sequence[Mapping[str, Any]], items), metric=metric, settings=config.task)
    if callable(metric):
        return load_task(*map(str, given), settings=config.task, seed=seed, metric=metric_from_function(metric))
    return load_task(*map(str, given), settings=config.with_options(metric=metric).task, seed=seed)


def _metric_again(spec: RunSpec, function: MetricFunction | None) -> Metric:
    name = spec.metric.name
    if function is not None:
        if is_builtin(name):
            raise BadInput(f"this run's scores come from the metric {name}: leave `metric` out")
        return metric_from_function(function, name)
    try:
        return spec.load_metric()
    except BadInput as error:
        raise BadInput(f"this run's metric, {name}, cannot be imported: pass it again as `metric`") from error


def _path(out: str | Path | None) -> Path | None:
    return None if out is None else Path(out)


def _kind(proposer: ProposerFunction | str | None) -> str | None:
    return "external" if callable(proposer) else proposer


def _several(given: StrategySource | Sequence[StrategySource]) -> Iterable[object]:
    many = isinstance(given, Iterable) and not isinstance(given, Strategy | Mapping | str)
    return cast(Iterable[object], given) if many else [given]


def _strategies(given: StrategySource | Sequence[StrategySource]) -> list[Strategy]:
    return list(map(as_strategy, _several(given)))


def _listed(texts: Sequence[str], name: str) -> Sequence[str]:
    if isinstance(texts, str):
        raise BadInput(f'`{name}` is a list of texts, such as ["red", "blue"]')
    return texts


def _warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=2)


def _blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """It runs on a loop of its own in another thread, since a notebook's thread already has one running."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        loop = asyncio.new_event_loop()
        task = loop.create_task(function(*args, **kwargs))

        def run() -> T:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                return runner.get_loop().run_until_complete(task)

        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(run)
            try:
                wait([outcome])
            except BaseException:
                # Leaving the block then waits for the calls in flight to be recorded. The loop may have just closed.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(task.cancel)
                raise
        return outcome.result()

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call


search = _blocking(search_async)
evaluate = _blocking(evaluate_async)
resume = _blocking(resume_async)
apply = _blocking(apply_async)
predict = _blocking(predict_async)
