"""Costs as CSV."""

import csv
import io
from decimal import Decimal

from strategy_search.storage import browsing, runs
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.store import Store


def costs_csv(store: Store, run_id: str | None = None) -> bytes:
    only = None if run_id is None else [runs.get(store, run_id).id]
    spends, tasks = spend_by(store, "day", "run", "role", "model", runs=only), browsing.task_names(store)
    sheet = csv.writer(text := io.StringIO())
    sheet.writerow(["day", "run", "task", "role", "model", *Spend.model_fields])
    for (day, run, role, model), spend in spends.items():
        figures = (f"{figure:f}" if isinstance(figure, Decimal) else figure for _, figure in spend)
        sheet.writerow([day, run, _as_text(tasks[run]), role, _as_text(model), *figures])
    # Without the byte order mark, Excel reads the file in the system's own code page.
    return text.getvalue().encode("utf-8-sig")


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
