"""Puts a run that has stopped back in the queue, with a new budget or a mended config."""

from collections.abc import Sequence
from decimal import Decimal

from strategy_search.budget.discounts import batch_notes
from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan, plan_search
from strategy_search.config import Config
from strategy_search.executors.calls import Role
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import REVISION
from strategy_search.kernel.trial import DRAFT, OPENING_ONLY, REAL
from strategy_search.proposers.written import Written
from strategy_search.running.briefing import waiting_round
from strategy_search.running.driver import DriverOptions
from strategy_search.running.external import submit
from strategy_search.running.home_check import check_pictures
from strategy_search.running.preparing import check_episode_cap
from strategy_search.spec import RunSpec
from strategy_search.storage import calls, runs, trial_costs
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks.splits import Splits

_FROZEN_ROLES: tuple[Role, ...] = ("reasoner", "generator", "judge")
_ANYWHERE = {"base_url": ""}


def requeue(
    store: Store,
    run_id: str,
    *,
    budget: Decimal | None = None,
    config: Config | None = None,
    candidates: Sequence[Written] = (),
    proposer: str | None = None,
    hints: Sequence[str] = (),
    finish: bool = False,
    for_round: int | None = None,
    served: bool = False,
    driving: DriverOptions | None = None,
) -> None:
    """A finished run is left as it is, and so is one for which anything here is refused.

    `candidates` are for the round that is waiting, which must be `for_round` if that is given. `driving` is where
    their openings are checked.
    """
    with runs.claim(store, run_id) as row:
        if row.kind == "apply":
            raise BadInput(f"{run_id} only applied a strategy, so there is nothing to resume")
        if row.kind == "predict" and served:
            raise BadInput(f"{run_id} reads and writes its owner's files, so the service cannot resume it")
        if row.status == "finished":
            if candidates or budget not in (None, row.budget_usd):
                change = "it takes no more candidates" if candidates else "a new budget changes nothing"
                raise BadInput(f"run {run_id} has finished, so {change}: start another search")
            return
        if for_round is not None and for_round != (waiting := waiting_round(Journal(store, run_id))):
            raise BadInput(f"this is meant for round {for_round}, but round {waiting} is waiting: read its brief first")
        spec = RunSpec.model_validate(row.spec)
        settings = _mended(store, row, spec.config, config) if config else spec.config
        spec = spec.model_copy(update={"config": settings.with_options(proposer, hints)})
        spend = total_spend(store, run_id)
        if budget is not None and budget < spend.spent_usd + spend.reserved_usd:
            held = f", and has {usd(spend.reserved_usd)} reserved for batches" if spend.reserved_usd else ""
            raise BadInput(
                f"the budget is the cap for the whole run, which has already spent {usd(spend.spent_usd)}{held}"
            )
        is_new_budget, budget = budget not in (None, row.budget_usd), row.budget_usd if budget is None else budget
        if budget is None and spec.is_paid(row.kind):
            raise BadInput("this config costs money, so the run needs a budget")
        check_pictures(store, run_id)
        if candidates:
            row.budget_usd, row.spec = budget, spec.model_dump(mode="json")
            submit(store, row, candidates, driving or DriverOptions(on_ray=False))
        if finish:
            spec = spec.model_copy(update={"last_round": _rounds_proposed(store, run_id)})

        old = Plan.model_validate(row.plan)
        plan = _replanned(store, row, spec, old, budget) if is_new_budget else old
        outdated = (*old.notes, *batch_notes(spec.config, old.budget_usd))
        notes = [note for note in runs.get(store, run_id).notes if note not in outdated]
        notes += [
            *batch_notes(spec.config, budget),
            *plan.notes,
            *_data_changes(row, spec),
            *_tool_changes(store, run_id),
        ]
        # What a flag gave, such as the accuracy, is in no config.
        given = config.search.model_dump(exclude_none=True) if config else {}
        if kept := [name for name, value in given.items() if value != getattr(spec.config.search, name)]:
            notes.append(f"These [search] settings stay as they were when the run began: {', '.join(kept)}.")
        stored = {"spec": spec.model_dump(mode="json"), "plan": plan.model_dump(mode="json")}
        runs.change(store, run_id, served=served, budget_usd=budget, notes=list(dict.fromkeys(notes)), **stored)
        runs.end(store, run_id, "queued")


def _rounds_proposed(store: Store, run_id: str) -> int:
    return sum(row.diagnosis is not None for row in Journal(store, run_id).rounds().values())


def _replanned(store: Store, row: RunRow, spec: RunSpec, plan: Plan, budget: Decimal | None) -> Plan:
    if row.kind != "search" or row.winner:
        return plan.model_copy(update={"budget_usd": budget, "notes": ()})
    journal = Journal(store, row.id)
    items = journal.items()
    ids = {name: [item.id for item in items if item.split == name] for name in ("train", "dev", "test")}
    splits = Splits(**ids, units={item.id: item.unit for item in items})
    plan = plan_search(spec.config, splits, plan.estimates, budget, test=plan.test)
    return plan.model_copy(update={"rounds": max(plan.rounds, _rounds_proposed(store, row.id))})


def _mended(store: Store, row: RunRow, old: Config, new: Config) -> Config:
    """Keys, addresses, prices, time-outs and the proposer may change. What has already shaped a score may not."""
    drawn = trial_costs.pictures_drawn(store, row.id)
    is_draft = {DRAFT, OPENING_ONLY} if old.draft else set()
    drawn_under = {DRAFT if trial.condition in is_draft else REAL for trial in drawn}
    for role in _FROZEN_ROLES:
        before, after = (config.models().get(role) for config in (old, new))
        # A judge that was cut off gave no score, so it may be given more room.
        free = dict.fromkeys(["base_url", "max_output_tokens"] if role == "judge" else ["base_url"], "")
        same = before and after and before.settings | free == after.settings | free
        has_answered = REAL in drawn_under if role == "generator" else calls.has_reply(store, row.id, role)
        if bool(before) != bool(after) or (before and not same and has_answered):
            raise BadInput(f"[{role}] is not the one that this run's scores come from: start a new run to change it")
    # A run that began with drafts keeps them, and one that began without gets none.
    draft = old.draft and (new.draft or old.draft)
    if old.draft and draft and DRAFT in drawn_under and draft.settings | _ANYWHERE != old.draft.settings | _ANYWHERE:
        raise BadInput("[draft_generator] is not the one that drew this run's drafts: start a new run to change it")
    scored = {trial.reasoner for trial, one in Journal(store, row.id).episodes().items() if one.score is not None}
    if len(old.reasoners) != len(new.reasoners) or any(_shaping(old, at) != _shaping(new, at) for at in scored - {0}):
        raise BadInput("[[other_reasoners]] are not those that this run's scores come from: start a new run")
    framed_by = {"writes_code", "image_edge", "specialists"}
    if old.setup().model_dump(include=framed_by) != new.setup().model_dump(include=framed_by):
        raise BadInput(
            "writes_code, image_edge and [specialists] shape this run's scores: start a new run to change them"
        )
    search = old.search.model_copy(update={"concurrency": new.search.concurrency})
    # Hints, and the choice of an external proposer, may have come from beside the config.
    kind = "external" if old.proposer.kind == "external" else None
    kept = {"search": search, "task": old.task, "draft_generator": draft}
    mended = new.model_copy(update=kept).with_options(kind, old.proposer.hints)
    check_episode_cap(mended)
    return mended


def _shaping(config: Config, reasoner: int) -> object:
    setup = config.setup(reasoner=reasoner)
    return setup.reasoner.settings | _ANYWHERE, setup.writes_code, setup.image_edge


def _data_changes(row: RunRow, spec: RunSpec) -> list[str]:
    try:
        task = spec.load_task()
        change = "" if task is None or task.fingerprint == spec.task_fingerprint else "has changed"
    except BadInput:
        change = "has changed or is gone"
    kept = "The run goes on with the items that it stored; start a new run to use the new ones."
    return [f"The data of {row.task} {change} since this run began. {kept}"] if change else []


def _tool_changes(store: Store, run_id: str) -> list[str]:
    framings = (row.strategy["framing"] for row in Journal(store, run_id).candidates().values())
    note = "This run began on an earlier release's tools and goes on with this one's. `eval` scores a recipe afresh."
    return [note] if any(framing.get("revision", 1) < REVISION for framing in framings) else []
