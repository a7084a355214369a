"""Puts a run that has stopped back in the queue, with a new budget or a mended config."""

from decimal import Decimal

from strategy_search.budget.money import usd
from strategy_search.budget.plan import Given, Plan, plan_search
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.calls import Role
from strategy_search.kernel.errors import BadInput
from strategy_search.running.drafts import check_episode_cap
from strategy_search.spec import RunSpec
from strategy_search.storage import calls, runs
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks import load_task
from strategy_search.tasks.splits import Splits

_FROZEN_ROLES: tuple[Role, ...] = ("reasoner", "generator", "judge")


def requeue(
    store: Store, run_id: str, *, budget: Decimal | None = None, config: Config | None = None, served: bool = False
) -> None:
    """A finished run is left as it is."""
    with runs.claim(store, run_id) as row:
        if row.kind == "apply":
            raise BadInput(f"{run_id} only applied a strategy, so there is nothing to resume")
        if row.status == "finished":
            if budget not in (None, row.budget_usd):
                raise BadInput(f"run {run_id} has finished, so a new budget changes nothing: start another search")
            return
        spec = RunSpec.model_validate(row.spec)
        if config:
            spec = spec.model_copy(update={"config": _mended(store, row, spec.config, config)})
        if budget is not None and budget < (spent := total_spend(store, run_id).spent_usd):
            raise BadInput(f"--budget is the cap for the whole run, which has already spent {usd(spent)}")
        budget = row.budget_usd if budget is None else budget
        if budget is None and not all(map(prices.is_free, spec.models(row.kind).values())):
            raise BadInput("this config costs money: set a cap with --budget")

        old = Plan.model_validate(row.plan)
        plan = old if budget == row.budget_usd else _replanned(store, row, spec, old, budget)
        notes = [note for note in row.notes if note not in old.notes] + [*plan.notes, *_data_changes(row, spec)]
        if config and (kept := [name for name, value in config.search if value != getattr(spec.config.search, name)]):
            notes.append(f"These [search] settings stay as they were when the run began: {', '.join(kept)}.")
        runs.change(
            store,
            run_id,
            status="queued",
            message="",
            ended_at=None,
            cancel_requested=False,
            served=served,
            budget_usd=budget,
            spec=spec.model_dump(mode="json"),
            plan=plan.model_dump(mode="json"),
            notes=list(dict.fromkeys(notes)),
        )


def _replanned(store: Store, row: RunRow, spec: RunSpec, plan: Plan, budget: Decimal | None) -> Plan:
    if row.kind != "search" or row.winner:
        return plan.model_copy(update={"budget_usd": budget, "notes": plan.notes if row.winner else ()})
    journal = Journal(store, row.id)
    items = journal.items()
    ids = {name: [item.id for item in items if item.split == name] for name in ("train", "dev", "test")}
    splits = Splits(**ids, units={item.id: item.unit for item in items})
    plan = plan_search(spec.config, splits, plan.estimates, budget, test=plan.test)
    proposed = sum(round_.diagnosis is not None for round_ in journal.rounds().values())
    given = Given(rounds=proposed, last_episode=max((episode.id for episode in journal.episodes().values()), default=0))
    return plan.model_copy(update={"given": given, "rounds": max(plan.rounds, proposed)})


def _mended(store: Store, row: RunRow, old: Config, new: Config) -> Config:
    """Keys, addresses, prices, time-outs and the proposer may change. What has already shaped a score may not."""
    for role in _FROZEN_ROLES:
        before, after = (config.models().get(role) for config in (old, new))
        same = before and after and before.settings | {"base_url": ""} == after.settings | {"base_url": ""}
        if bool(before) != bool(after) or (before and not same and calls.has_reply(store, row.id, role)):
            raise BadInput(f"[{role}] is not the one that this run's scores come from: start a new run to change it")
    framed_by = {"writes_code", "image_edge", "specialists"}
    if old.setup().model_dump(include=framed_by) != new.setup().model_dump(include=framed_by):
        raise BadInput(
            "writes_code, image_edge and [specialists] shape this run's scores: start a new run to change them"
        )
    search = old.search.model_copy(update={"concurrency": new.search.concurrency})
    mended = new.model_copy(update={"search": search, "task": old.task})
    check_episode_cap(mended)
    return mended


def _data_changes(row: RunRow, spec: RunSpec) -> list[str]:
    if spec.origin is None:
        return []
    origin, settings = spec.origin, spec.config.task
    try:
        task = load_task(origin.name_or_path, data=origin.data, settings=settings, seed=spec.seed, hints=origin.hints)
        change = "" if task.fingerprint == spec.task_fingerprint else "has changed"
    except BadInput:
        change = "has changed or is gone"
    kept = "The run goes on with the items that it stored; start a new run to use the new ones."
    return [f"The data of {row.task} {change} since this run began. {kept}"] if change else []
