"""Takes a stored run to its end, or to a point from which it can be resumed."""

import asyncio
import logging
import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from strategy_search.budget.ledger import RunLedger
from strategy_search.budget.plan import Plan
from strategy_search.config import api_keys
from strategy_search.executors.backends.downloads import fetch_weights
from strategy_search.executors.cluster import ray_running
from strategy_search.executors.workbench import WorkerLost, check_sandbox
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.metrics import Metric, metric_named
from strategy_search.running.held_out import evaluate
from strategy_search.running.run import Run
from strategy_search.running.scorer import Scorer
from strategy_search.running.search import search
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow, Status

GRACE_SECONDS = 15
"""How long a run that is stopping waits for calls in flight, which are paid for either way."""
_POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


class Cancelled(RunStopped):
    pass


class Interrupted(RunStopped):
    pass


def drive(
    store: Store,
    run_id: str,
    *,
    ray_address: str | None = None,
    caps: Sequence[Cap] = (),
    interrupt: threading.Event | None = None,
    metric: Metric | None = None,
) -> None:
    """Blocks until the run ends; its row then says how. Call it from a thread that has no running event loop.

    `metric` stands in for one that cannot be imported by its name. Only `BadInput` and a full disk are raised.
    """
    with runs.claim(store, run_id) as row:
        if row.status == "finished" or (row.served and row.status != "queued"):
            return
        runs.change(store, run_id, status="running", stage="starting", message="", ended_at=None)
        status: Status = "finished"
        message = ""
        try:
            spec = RunSpec.model_validate(row.spec)
            metric = metric or metric_named(spec.metric.name, spec.config.task.tolerance)
            if ray_address is None:
                fetch_weights(spec.models(row.kind).values())
            with ray_running(ray_address):
                asyncio.run(_drive(store, row, spec, metric, caps, interrupt or threading.Event()))
        except Cancelled:
            status = "cancelled"
        except (RunStopped, WorkerLost) as reason:
            status, message = "queued" if row.served and isinstance(reason, Interrupted) else "stopped", str(reason)
        except BadInput as error:
            runs.end(store, run_id, "stopped", str(error))
            raise
        except Exception as error:
            log.exception("run %s failed", run_id)
            status, message = "failed", f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"
        runs.end(store, run_id, status, message)


async def _drive(
    store: Store, row: RunRow, spec: RunSpec, metric: Metric, caps: Sequence[Cap], interrupt: threading.Event
) -> None:
    from strategy_search.executors.pool import Pool  # It imports Ray, which `ray_running` must configure first.

    config, journal = spec.config, Journal(store, row.id)
    ledger = RunLedger(store, row.id, caps if row.budget_usd is None else [Cap(row.budget_usd), *caps])
    async with AsyncExitStack() as stack:
        pool = Pool(ledger, config.sandbox, api_keys(spec.models(row.kind).values()), config.search.concurrency)
        stack.push_async_callback(pool.close)
        scorer = Scorer(journal, spec, metric, pool, ledger)
        stack.push_async_callback(scorer.close)
        run = Run(row, spec, Plan.model_validate(row.plan), metric, journal, pool, scorer)

        work = asyncio.create_task(_work(run))
        while not (work.done() or ledger.stopped):
            await asyncio.wait([work], timeout=_POLL_SECONDS)
            if interrupt.is_set():
                ledger.stop(Interrupted("interrupted"))
            elif runs.get(store, row.id).cancel_requested:
                ledger.stop(Cancelled())
        reason = ledger.stopped
        ledger.stop(RunStopped("the run has ended"))
        with suppress(TimeoutError):
            await asyncio.wait_for(ledger.drained(), GRACE_SECONDS)
        work.cancel()
        (outcome,) = await asyncio.gather(work, return_exceptions=True)
        if outcome is not None:
            raise reason or outcome


async def _work(run: Run) -> None:
    await run.executor.run(check_sandbox)
    await (search if run.row.kind == "search" else evaluate)(run)
