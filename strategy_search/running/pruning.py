"""Chooses the runs to prune, and says what that frees."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from strategy_search.executors import kept as kept_results
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.storage import batches, browsing, calls, pruning, runs
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow, Status, now

MOST_DAYS = 36_500


class PrunedRun(Frozen):
    run: str
    kind: str
    task: str
    status: Status


class Pruned(pruning.Swept):
    """`freed_bytes` also counts tools' kept results and, except in a dry run, what compacting the database gave."""

    dry_run: bool
    runs: list[PrunedRun]
    kept: dict[str, str]
    """Why each run stays that is old enough to go."""


def prune(store: Store, run_ids: Sequence[str] = (), older_than: float | None = None, dry_run: bool = False) -> Pruned:
    """The named runs, those that ended over `older_than` days ago, or given both, the named ones that are so old.

    With neither, only files and records that no run uses are removed.
    """
    runs.notice_dead_drivers(store)
    chosen = _chosen(store, run_ids, older_than)
    kept = {row.id: reason for row in chosen if (reason := _must_stay(store, row))}
    if run_ids and kept:
        raise BadInput("nothing was pruned: " + "; ".join(f"run {run} {reason}" for run, reason in kept.items()))
    for row in () if dry_run else chosen:
        if row.id not in kept and (reason := _retire(store, row.id)):
            kept[row.id] = reason
    gone = [row for row in chosen if row.id not in kept]
    swept = pruning.would_sweep(store, [row.id for row in gone]) if dry_run else pruning.sweep(store)
    counts = browsing.status_counts(store)
    is_quiet = not (counts["running"] or counts["queued"] or calls.runs_with_calls_in_flight(store))
    freed = swept.freed_bytes + kept_results.free(store.home, really=not dry_run)
    freed += pruning.compact(store) if is_quiet and not dry_run else 0
    listed = [PrunedRun(run=row.id, kind=row.kind, task=row.task, status=row.status) for row in gone]
    return Pruned(**dict(swept) | {"freed_bytes": freed}, dry_run=dry_run, runs=listed, kept=kept)


def _chosen(store: Store, run_ids: Sequence[str], older_than: float | None) -> list[RunRow]:
    # One that is already pruned is no error, so that a command that was killed can be given again.
    named = [runs.get(store, run_id, even_pruned=True) for run_id in dict.fromkeys(run_ids)]
    if older_than is None:
        return [row for row in named if row.kind != "pruned"]
    if not 0 <= older_than <= MOST_DAYS:
        raise BadInput(f"the age is a number of days from 0 to {MOST_DAYS:,}, not {older_than}")
    old = pruning.last_active_before(store, now() - timedelta(days=older_than))
    return [row for row in old if not run_ids or row.id in run_ids]


def _must_stay(store: Store, row: RunRow) -> str:
    if row.status in ("queued", "running"):
        return f"is {row.status}, and `strategy-search cancel {row.id}` stops it"
    if (
        row.stop_reason == "awaiting_batch"
        or batches.open_jobs(store, row.id)
        or row.id in calls.runs_with_calls_in_flight(store)
    ):
        return f"has calls that a provider has yet to answer, and `strategy-search resume {row.id}` collects them"
    return ""


def _retire(store: Store, run_id: str) -> str:
    """Why it has to stay after all, if anything has taken it up since it was chosen."""
    try:
        # Another prune may have got there first.
        with suppress(runs.NoSuchRun), runs.claim(store, run_id) as row:
            if reason := _must_stay(store, row):
                return reason
            pruning.retire(store, row)
    except runs.RunBusy:
        return "is in use"
    return ""
