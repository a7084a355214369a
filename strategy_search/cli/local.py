"""The commands' client for the runs in the home, which this process drives."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from typer import BadParameter

from strategy_search import launch
from strategy_search.budget.plan import Plan
from strategy_search.cli.launching import Launch, ask_for_budget, chosen_config, chosen_task, conclude
from strategy_search.cli.output import note, print_json, say, warn
from strategy_search.cli.views import plan_text, print_dry_run, way_on
from strategy_search.cli.watching import in_view, interrupt_on_signals
from strategy_search.config import Config, load_config
from strategy_search.export import Export, build_export
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.strategy import load_strategy
from strategy_search.proposers.brief import Brief
from strategy_search.proposers.brief_text import brief_files
from strategy_search.proposers.written import Written
from strategy_search.reports.results import Results, Which, results
from strategy_search.reports.side_by_side import SideBySide, side_by_side
from strategy_search.reports.summary import Report, Summary, newest, report
from strategy_search.running.batching import tend
from strategy_search.running.driver import GRACE_SECONDS, DriverOptions
from strategy_search.running.external import TryOptions, Tryout, current_brief, try_strategy
from strategy_search.running.preparing import PreparedRun, prepare_search
from strategy_search.service.messages import DryRun
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.store import Store
from strategy_search.using.prediction import PreparedPrediction


class LocalClient:
    def __init__(self, ray_address: str | None = None) -> None:
        self._ray_address = ray_address

    @cached_property
    def store(self) -> Store:
        """A dry run makes no home."""
        return Store()

    @property
    def pictures(self) -> str:
        return f"{self.store.home}/images"

    def search(
        self, how: Launch, task: list[str], data: Path | None, config: str | None, starts: list[str], **given: Any
    ) -> None:
        seed = given.pop("seed")
        settings, strategies = chosen_config(config).with_options(**given), list(map(load_strategy, starts))
        items = chosen_task(task, data, settings.task, seed)
        self.start(how, partial(prepare_search, items, settings, seed=seed, strategies=strategies))

    def start(self, how: Launch, prepare: Callable[..., PreparedRun]) -> None:
        """`prepare` takes the `budget`."""
        prepared = prepare(budget=how.budget)
        _check_detach(how, prepared.spec.config)
        if how.dry_run:
            # Reading the sampled pictures finds the damaged ones now.
            for _ in prepared.sampled():
                pass
            facts = {"task": prepared.task.name, "items": len(prepared.task.entries), "notes": prepared.notes}
            _print_plan(how, prepared.kind, prepared.spec, prepared.plan, **facts)
            return
        if prepared.is_paid and how.budget is None:
            prepared = prepare(budget=ask_for_budget(prepared.plan.estimated_usd))
        launch.check(prepared, "--budget", how.out, how.force)
        say(plan_text(prepared.plan))
        self.carry_out(how, prepared.save(self.store))

    def predict(self, how: Launch, prediction: PreparedPrediction) -> None:
        assert how.out, "the command asks for a file"
        warn(*prediction.recipe.warnings)
        if how.dry_run:
            plan = prediction.planned(how.budget)
            notes = [*prediction.notes, *plan.notes]
            _print_plan(how, "predict", prediction.spec, plan, task=prediction.name, items=plan.test, notes=notes)
            return
        budget = how.budget
        if budget is None and prediction.needs_budget:
            budget = ask_for_budget(prediction.plan.estimated_usd)
        run_id = prediction.save(self.store, budget, "--budget", how.out, how.force)
        say(plan_text(prediction.planned(budget), "predict"))
        self.carry_out(how, run_id)

    def resume(self, how: Launch, run_id: str, config: str | None, candidates: Sequence[Written], **given: Any) -> None:
        if how.detach and (spec := runs.get(self.store, run_id).spec):
            _check_detach(how, RunSpec.model_validate(spec).config)
        given |= {"budget": how.budget, "config": load_config(config) if config else None, "candidates": candidates}
        launch.resume(self.store, run_id, how.out, how.force, **given)
        self.carry_out(how, run_id, is_short=bool(candidates))

    def carry_out(self, how: Launch, run_id: str, is_short: bool = False) -> None:
        """Work that `is_short` is done sooner than Ray would start, unless a cluster is named."""
        row = runs.get(self.store, run_id)
        say(f"Run {run_id} on {row.task}.")
        note(*row.notes)
        driving = DriverOptions(self._ray_address, on_ray=bool(self._ray_address) or not is_short, detach=how.detach)
        try:
            work = partial(launch.carry_out, self.store, run_id, driving, out=how.out, force=how.force)
            warnings = in_view(self.store, run_id, work, driving.interrupt)
        except (BadInput, RunStopped) as error:
            run = self.report(run_id)
            again = f"resume {run_id} --out FILE" if run.kind == "predict" else f"export {run_id} --out DIR"
            cure = f"strategy-search {again}" if run.status == "finished" else way_on(run, None)
            if how.as_json:
                print_json(run.model_dump(mode="json") | {"error": str(error)})
            raise type(error)(f"{error}. The run is safe: `{cure}`") from error
        conclude(self.report(run_id), how.as_json, warnings=warnings)

    def runs(self) -> list[Summary]:
        return newest(self.store)

    def report(self, run_id: str) -> Report:
        return report(self.store, run_id)

    def cancel(self, run_id: str) -> Report:
        runs.cancel(self.store, run_id)
        while self.report(run_id).is_active:
            time.sleep(0.2)
        with suppress(runs.RunBusy):
            tend(self.store, run_id, GRACE_SECONDS)
        return self.report(run_id)

    def brief(self, run_id: str) -> tuple[Brief, dict[str, bytes]]:
        return (brief := current_brief(self.store, run_id)), brief_files(brief)

    def try_strategy(self, run_id: str, written: Written, options: TryOptions) -> tuple[Tryout, dict[str, bytes]]:
        driving = DriverOptions(self._ray_address, on_ray=self._ray_address is not None)
        with interrupt_on_signals(driving.interrupt):
            return try_strategy(self.store, run_id, written, options, driving)

    def results(self, run_id: str, split: Which | None, candidate: str | None, condition: str = "") -> Results:
        return results(self.store, run_id, split, candidate, condition)

    def side_by_side(self, first: str, second: str, split: Which | None) -> SideBySide:
        named = (side.partition(":") for side in (first, second))
        return side_by_side(*(self.results(run_id, split, candidate or None) for run_id, _, candidate in named))

    def export(self, run_id: str, candidate: str | None) -> Export:
        return build_export(self.store, run_id, candidate)


def _print_plan(how: Launch, kind: str, spec: RunSpec, plan: Plan, **facts: object) -> None:
    models = {role: model.model or model.provider for role, model in spec.models(kind).items()}
    print_dry_run(DryRun(**dict(plan) | facts, metric=spec.metric.name, models=models), kind, how.as_json)


def _check_detach(how: Launch, config: Config) -> None:
    if how.detach and not config.search.batch:
        raise BadParameter("--detach needs --server, or a config with [search] batch = true")
