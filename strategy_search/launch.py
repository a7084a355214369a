"""The one way from a draft to an export. The command line, the Python API and the service all come through here."""

from decimal import Decimal
from pathlib import Path

from strategy_search.budget.money import usd
from strategy_search.config import api_keys
from strategy_search.export import check_destination, default_folder, export_run
from strategy_search.kernel.errors import BadInput
from strategy_search.running import batching
from strategy_search.running.drafts import Draft
from strategy_search.running.driver import Venue, drive
from strategy_search.running.run import Callables
from strategy_search.storage import runs
from strategy_search.storage.store import Store


def check(draft: Draft, budget_option: str, out: Path | None = None, force: bool = False) -> None:
    """All that can be refused before a run is stored. `budget_option` is what this surface calls the budget."""
    if draft.is_paid and draft.plan.budget_usd is None:
        raise needs_budget(draft.plan.estimated_usd, budget_option)
    api_keys(draft.models.values())
    if out:
        check_destination(out, None, force)


def needs_budget(estimate: Decimal, budget_option: str) -> BadInput:
    return BadInput(f"this config costs money, about {usd(estimate)}: set a cap in US dollars with {budget_option}")


def carry_out(
    store: Store,
    run_id: str,
    venue: Venue,
    callables: Callables | None = None,
    out: Path | None = None,
    force: bool = False,
) -> list[str]:
    """Drive a queued run until it ends, export it, and return the export's warnings. It blocks."""
    row = runs.get(store, run_id)
    # A service's clients fetch their own exports.
    exports = row.kind == "search" and not venue.is_service
    folder = (out or Path(row.export_path or default_folder(row.task, run_id))).absolute()
    if exports:
        runs.change(store, run_id, export_path=str(folder))
    drive(store, run_id, venue, callables)
    # An export's report shows dev items, which a proposer that is at work must not come across.
    if not exports or runs.get(store, run_id).stop_reason in ("awaiting_candidates", "awaiting_batch"):
        return []
    return export_run(store, run_id, folder, force=force)


def tend_batches(store: Store) -> None:
    """For the service, every second or so: records finished jobs, and puts a parked run back in the queue."""
    batching.tend_served(store)
