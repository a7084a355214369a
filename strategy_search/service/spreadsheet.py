"""Costs as CSV."""

from datetime import date

from strategy_search.export.provenance import without_places
from strategy_search.kernel.spreadsheet import csv_bytes
from strategy_search.storage import runs
from strategy_search.storage.costs import Spend, run_labels, spend_by
from strategy_search.storage.store import Store


def costs_csv(store: Store, run_id: str | None, since: date, until: date) -> bytes:
    only = None if run_id is None else [runs.get(store, run_id, even_pruned=True).id]
    spends = spend_by(store, "day", "run", "role", "model", runs=only, since=since, until=until)
    labels = run_labels(store)
    rows = (
        [day, run, without_places(labels[run]["task"]), role, without_places(model), *dict(spend).values()]
        for (day, run, role, model), spend in spends.items()
    )
    return csv_bytes([["day", "run", "task", "role", "model", *Spend.model_fields], *rows])
