"""A workbench in this process, with no Ray, whose calls pass the same budget and records as a search's."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import NamedTuple

from strategy_search.budget.ledger import RunLedger
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.workbench import Workbench
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow


class Account(NamedTuple):
    run_id: str
    bench: Workbench
    ledger: RunLedger


@asynccontextmanager
async def open_account(
    store: Store, label: str, sandbox: SandboxSettings, budget: Decimal | None, caps: Sequence[Cap] = ()
) -> AsyncIterator[Account]:
    """The spend shows in `costs` as a run of its own."""
    with store.writing() as session:
        session.add(run := RunRow(id=runs.new_id(), kind="apply", task=label, budget_usd=budget, spec={}))
    with runs.claim(store, run.id):
        runs.change(store, run.id, status="running")
        ledger = RunLedger(store, run.id, caps if budget is None else [Cap(budget), *caps])
        bench = Workbench.here(ledger, sandbox)
        try:
            yield Account(run.id, bench, ledger)
        finally:
            await bench.close()
            runs.end(store, run.id, "finished")
