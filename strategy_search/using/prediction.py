"""Checks and plans a `predict` run. Nothing here calls a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from strategy_search.budget.money import NeedsBudget, usd
from strategy_search.budget.plan import Plan
from strategy_search.budget.rehearsal import rehearse
from strategy_search.config import Config, api_keys
from strategy_search.executors.framing import pin
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.metrics import Metric, is_builtin, metric_for, metric_named
from strategy_search.metrics.choice import options_of
from strategy_search.metrics.exact import Exact
from strategy_search.spec import MetricFacts, RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks.findings import some_of
from strategy_search.tasks.inputs import Inputs
from strategy_search.tasks.rows import Progress
from strategy_search.using.answers_file import check_answers_file
from strategy_search.using.predicting import as_asked
from strategy_search.using.recipe import Recipe
from strategy_search.using.remembered import Remembered, answer_kind

_SAMPLE = 24


@dataclass(frozen=True)
class PreparedPrediction:
    """A run that is yet to be stored. Its plan has no budget."""

    recipe: Recipe
    inputs: Inputs
    metric: Metric
    plan: Plan
    notes: Sequence[str]
    calls_a_model: bool | None

    @property
    def name(self) -> str:
        first, *others = self.inputs.paths
        return (self.inputs.folder / first).resolve().name[:60] + (f" and {len(others):,} more" if others else "")

    @property
    def spec(self) -> RunSpec:
        facts = MetricFacts.model_validate(self.metric, from_attributes=True)
        return RunSpec(config=self.recipe.config, metric=facts, task_fingerprint="", inputs=self.inputs)

    @property
    def needs_budget(self) -> bool:
        return self.recipe.is_paid and bool(self.calls_a_model)

    def planned(self, budget: Decimal | None) -> Plan:
        cost = self.plan.estimated_usd
        is_short = budget is not None and cost > budget
        notes = (f"The budget may not buy every answer, about {usd(cost)}.",) if is_short else ()
        return self.plan.model_copy(update={"budget_usd": budget, "notes": notes})

    def save(self, store: Store, budget: Decimal | None, budget_option: str, out: Path, force: bool) -> str:
        """Refuses what it can, then stores the run as queued. Without a budget, a paid call would stop it."""
        spec, plan = self.spec, self.planned(budget)
        if budget is None and self.needs_budget:
            raise NeedsBudget(plan.estimated_usd, budget_option)
        if self.calls_a_model:
            api_keys(spec.models("predict").values())
        check_answers_file(store, out, self.inputs, force)
        run = RunRow(
            id=runs.new_id(),
            kind="predict",
            task=self.name,
            notes=[*self.notes, *plan.notes],
            budget_usd=Decimal(0) if budget is None and spec.is_paid("predict") else budget,
            spec=spec.model_dump(mode="json"),
            plan=plan.model_dump(mode="json"),
        )
        candidate = Candidate(strategy=pin(self.recipe.strategy, spec.setup), origin="user")
        Journal(store, run.id).create(run, (), [candidate])
        return run.id


def plan_prediction(
    strategy: Strategy,
    paths: Sequence[str | Path],
    config: Config,
    *,
    question: str | None = None,
    choices: Sequence[str] = (),
    has_budget: bool = False,
    progress: Progress | None = None,
) -> PreparedPrediction:
    if not paths:
        raise BadInput("name at least one picture, folder or table")
    if not all(isinstance(path, str | Path) for path in paths):
        raise BadInput("the inputs of `predict` are paths. For pictures in memory, use a `Runtime`")
    remembered, notes = Remembered.of(strategy), []
    question, choices = remembered.fill_in(question or config.task.question, choices)
    if config.search.batch:
        notes.append("`predict` calls the provider directly, whatever [search] batch says.")
    search = config.search.model_copy(update={"batch": False})
    config = config.model_copy(update={"search": search, "other_reasoners": ()})
    config = config.with_options(question=question, tolerance=config.task.tolerance or remembered.tolerance)
    recipe = Recipe(strategy, config)
    inputs = Inputs(paths=tuple(map(str, paths)), folder=Path.cwd(), choices=tuple(choices), settings=config.task)
    left_out: list[str] = []
    count = inputs.count(progress, left_out.append)
    if left_out:
        notes.append(f"Tables and texts among the pictures get no row: {some_of(left_out)}.")

    sample = [one for one in islice(as_asked(inputs.listed(), remembered), _SAMPLE) if one.item]
    pictures = {len(one.sources) for one in sample}
    if remembered.pictures and (odd := pictures - {remembered.pictures}):
        notes.append(
            f"{strategy.name} was scored on {remembered.pictures} pictures an item, and an input has {min(odd)}."
        )
    calls_a_model = recipe.calls_a_model
    if calls_a_model is None and recipe.is_paid and not has_budget:
        calls_a_model = _first_calls_a_model(recipe, inputs)
    most = max(pictures, default=0)
    plan = Plan(
        candidates=1,
        test=count,
        test_episodes=count,
        estimates=recipe.estimates(most),
        estimated_usd=0 if calls_a_model is False else count * recipe.cost(most),
        budget_usd=None,
        smallest_gain=1,
    )
    metric = _metric(config, remembered, [one.item for one in sample if one.item])
    return PreparedPrediction(recipe, inputs, metric, plan, notes, calls_a_model)


def _first_calls_a_model(recipe: Recipe, inputs: Inputs) -> bool:
    if not (item := next((one.item for one in as_asked(inputs.read(), recipe.remembered) if one.item), None)):
        return True
    ((first,),) = rehearse(recipe.config, [recipe.job(item).strategy], [item])
    return bool(first.requests) or not first.is_final


def _metric(config: Config, remembered: Remembered, sample: Sequence[Item]) -> Metric:
    """The one that was named, or else the export's where it costs nothing, or else one that suits the right answers."""
    settings, golden = config.task, [item for item in sample if item.answer]
    if settings.metric:
        metric = metric_named(settings.metric, settings.tolerance)
        return (metric.fitted_to(golden) if golden else metric).instructed(settings.instruction)
    own = metric_named(remembered.metric, settings.tolerance) if is_builtin(remembered.metric) else None
    metric = own if own and not own.uses_judge else metric_for(golden, settings.tolerance) if golden else Exact()
    # Right answers must not change what the model is asked.
    return metric.instructed(answer_kind(config, has_options=bool(sample) and all(map(options_of, sample))))
