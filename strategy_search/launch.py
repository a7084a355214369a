"""The one way from a prepared run to an export. The command line, the Python API and the service all take it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from strategy_search.budget.money import NeedsBudget
from strategy_search.budget.plan import Plan
from strategy_search.config import api_keys
from strategy_search.export import check_destination, default_folder, export_evaluation, export_run
from strategy_search.running.driver import DriverOptions, drive
from strategy_search.running.preparing import PreparedRun
from strategy_search.running.resuming import requeue
from strategy_search.running.run import Callables
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.using.answers_file import check_answers_file, write_answers
from strategy_search.using.predicting import predict

_FEW_EPISODES = 500


def check(prepared: PreparedRun, budget_option: str, out: Path | None = None, force: bool = False) -> None:
    """All that can be refused before a run is stored. `budget_option` is what this surface calls the budget."""
    if prepared.is_paid and prepared.plan.budget_usd is None:
        raise NeedsBudget(prepared.plan.estimated_usd, budget_option)
    api_keys(prepared.models.values())
    if out:
        check_destination(out, None, force)


def resume(store: Store, run_id: str, out: Path | None, force: bool, **changes: Any) -> None:
    """Queue a run again, unless its output would be refused. `changes` are as for `requeue`."""
    if (row := runs.get(store, run_id)).kind == "predict":
        _answers_file(store, row, out, force)
    elif out:
        check_destination(out, run_id, force)
    requeue(store, run_id, **changes)


def carry_out(
    store: Store,
    run_id: str,
    driving: DriverOptions,
    callables: Callables | None = None,
    out: Path | None = None,
    force: bool = False,
) -> list[str]:
    """Drive a queued run until it ends, export it, and return the export's warnings. It blocks."""
    row = runs.get(store, run_id)
    # One process keeps a provider or a local model busy, and Ray would only add its start-up and its memory.
    is_small = row.kind == "eval" and Plan.model_validate(row.plan).test_episodes <= _FEW_EPISODES
    if (is_small or row.kind == "predict") and not (driving.ray_address or driving.is_service):
        driving = replace(driving, on_ray=False)
    if row.kind == "predict":
        return _predict(store, row, driving, callables, out, force)
    # A service's clients fetch their own exports.
    exports, is_search = not driving.is_service, row.kind == "search"
    # An evaluation is often run by a script, which expects nothing new in its working folder.
    usual = default_folder(row.task, run_id) if is_search else store.pages(run_id)
    folder = (out or Path(row.export_path or usual)).absolute()
    if exports:
        runs.change(store, run_id, export_path=str(folder))
    drive(store, run_id, driving, callables)
    # An export's report shows dev items, which a proposer that is at work must not come across.
    if not exports or runs.get(store, run_id).stop_reason in ("awaiting_candidates", "awaiting_batch"):
        return []
    if is_search:
        return export_run(store, run_id, folder, force=force)
    export_evaluation(store, run_id, folder, force)
    return []


def _predict(
    store: Store, row: RunRow, driving: DriverOptions, callables: Callables | None, out: Path | None, force: bool
) -> list[str]:
    file = _answers_file(store, row, out, force)
    runs.change(store, row.id, export_path=str(file))
    warnings = []
    try:
        drive(store, row.id, driving, callables, predict)
    finally:
        row = runs.get(store, row.id)
        if row.status == "finished" or (row.ended_at and row.spec["inputs"].get("is_listed")):
            warnings = write_answers(store, row.id, file, force)
    return warnings


def _answers_file(store: Store, row: RunRow, out: Path | None, force: bool) -> Path:
    inputs, file = RunSpec.model_validate(row.spec).inputs, (out or Path(row.export_path or "")).absolute()
    assert inputs, "a prediction has them"
    check_answers_file(store, file, inputs, force)
    return file
