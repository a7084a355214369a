"""Takes a stored run to its end, or to a point from which it can be resumed."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from strategy_search.budget.ledger import RunLedger
from strategy_search.budget.plan import Plan
from strategy_search.config import api_keys
from strategy_search.executors.backends.downloads import fetch_weights
from strategy_search.executors.cluster import ray_running
from strategy_search.executors.workbench import Executor, Workbench, WorkerLost, check_sandbox
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.running.batching import WaitingRoom, withdraw
from strategy_search.running.grader import Grader
from strategy_search.running.held_out import evaluate
from strategy_search.running.run import Callables, Run
from strategy_search.running.runner import Runner
from strategy_search.running.scorer import Scorer
from strategy_search.running.search import search
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow

T = TypeVar("T")
Work = Callable[[Run], Awaitable[T]]

GRACE_SECONDS = 15
"""How long a run that is stopping waits for calls in flight, which are paid for either way."""
_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Cancelled(RunStopped):
    reason = "interrupted"


@dataclass(frozen=True)
class DriverOptions:
    """Where a run's work is done, and what may end it there."""

    ray_address: str | None = None
    on_ray: bool = True
    """A few episodes are done in this process sooner than Ray can start."""
    is_service: bool = False
    detach: bool = False
    """Whether a run that can only wait for batches stops, as the service's always do."""
    caps: Sequence[Cap] = ()
    interrupt: threading.Event = field(default_factory=threading.Event)


def drive(
    store: Store,
    run_id: str,
    driving: DriverOptions | None = None,
    callables: Callables | None = None,
    work: Work[None] | None = None,
) -> None:
    """Blocks until the run ends; its row then says how. Only `BadInput` and a full disk are raised.

    `work` is for a run that is neither a search nor an evaluation.
    """
    with runs.claim(store, run_id) as row:
        if row.status == "finished" or (row.served and row.status != "queued"):
            return
        runs.change(store, run_id, status="running", stage="starting", message="", stop_reason=None, ended_at=None)
        try:
            attend(store, row, work or _whole_run, driving or DriverOptions(), callables)
        except Cancelled:
            withdraw(store, row)
            runs.end(store, run_id, "cancelled")
        except RunStopped as stop:
            is_handed_back = row.served and stop.reason == "interrupted"
            runs.end(store, run_id, "queued" if is_handed_back else "stopped", str(stop), stop.reason)
        except BadInput as error:
            runs.end(store, run_id, "stopped", str(error), "input")
            raise
        except Exception as error:
            log.exception("run %s failed", run_id)
            runs.end(store, run_id, "failed", f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}")
        else:
            runs.end(store, run_id, "finished")


async def _whole_run(run: Run) -> None:
    await {"search": search, "eval": evaluate}[run.row.kind](run)
    if run.runner.room:
        await run.runner.room.see_out()


def attend(
    store: Store,
    row: RunRow,
    work: Work[T],
    driving: DriverOptions,
    callables: Callables | None = None,
    openings_only: bool = False,
) -> T:
    """Do some work under a run's budget and records. The caller has claimed the run, and has no running event loop."""
    spec, callables = RunSpec.model_validate(row.spec), callables or Callables()
    # An opening can be tried and checked even where the metric is a function that only its owner can give again.
    with suppress(BadInput) if openings_only else nullcontext():
        callables = replace(callables, metric=callables.metric or spec.load_metric())
    # What code answers needs no weights, and a model that is called in this process gets them as it loads.
    if driving.on_ray and driving.ray_address is None and row.kind != "predict" and not openings_only:
        fetch_weights(spec.models(row.kind).values())
    try:
        with ray_running(driving.ray_address) if driving.on_ray else nullcontext():
            return asyncio.run(_attend(store, row, work, driving, callables))
    except WorkerLost as error:
        raise RunStopped(str(error), "cluster") from error


async def _attend(store: Store, row: RunRow, work: Work[T], driving: DriverOptions, callables: Callables) -> T:
    journal, spec = Journal(store, row.id), RunSpec.model_validate(row.spec)
    caps = driving.caps if row.budget_usd is None else [Cap(row.budget_usd), *driving.caps]
    ledger = RunLedger(store, row.id, caps, is_thrifty=spec.config.search.batch)
    async with AsyncExitStack() as stack:
        executor = _executor(ledger, spec, row.kind, driving.on_ray)
        stack.push_async_callback(executor.close)
        room = await stack.enter_async_context(WaitingRoom(store, row, ledger)) if ledger.is_thrifty else None
        concurrency, metric = spec.config.search.concurrency, callables.metric
        runner = Runner(executor, ledger, concurrency, room)
        grader = Grader(metric, spec.config.judge, runner, concurrency) if metric else None
        scorer = Scorer(journal, spec, runner, grader)
        stack.push_async_callback(scorer.close)

        async def checked_work() -> T:
            if room:
                await room.open(scorer.is_held_up, parks=driving.detach or driving.is_service)
            await executor.run(check_sandbox)
            return await work(Run(row, spec, Plan.model_validate(row.plan), callables, journal, runner, grader, scorer))

        task = asyncio.create_task(checked_work())
        while not (task.done() or ledger.stopped):
            await asyncio.wait([task], timeout=_POLL_SECONDS)
            if driving.interrupt.is_set():
                ledger.stop(RunStopped("interrupted", "interrupted"))
            elif runs.get(store, row.id).cancel_requested:
                ledger.stop(Cancelled("cancelled"))
        cause = ledger.stopped
        ledger.stop(RunStopped("the run has ended"))
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await ledger.drained()
                if room:
                    await room.at_rest()
        task.cancel()
        (outcome,) = await asyncio.gather(task, return_exceptions=True)
        if isinstance(outcome, BaseException):
            raise cause or outcome
        return outcome


def _executor(ledger: RunLedger, spec: RunSpec, kind: str, on_ray: bool) -> Executor:
    config = spec.config
    if not on_ray:
        return Workbench.here(ledger, config.sandbox)
    from strategy_search.executors.pool import Pool  # It imports Ray, which `ray_running` must configure first.

    return Pool(ledger, config.sandbox, api_keys(spec.models(kind).values()), config.search.concurrency)
