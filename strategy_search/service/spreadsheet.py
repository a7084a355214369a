"""Costs as CSV."""

from strategy_search.kernel.spreadsheet import csv_bytes
from strategy_search.storage import browsing, runs
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.store import Store


def costs_csv(store: Store, run_id: str | None = None) -> bytes:
    only = None if run_id is None else [runs.get(store, run_id, even_pruned=True).id]
    spends, tasks = spend_by(store, "day", "run", "role", "model", runs=only), browsing.task_names(store)
    rows = (
        [day, run, tasks[run], role, model, *dict(spend).values()] for (day, run, role, model), spend in spends.items()
    )
    return csv_bytes([["day", "run", "task", "role", "model", *Spend.model_fields], *rows])
