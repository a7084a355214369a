"""Checks and plans a run. Nothing here calls a model, so every mistake in the input is found for free."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import product
from statistics import mean
from typing import Any, Literal

from PIL import Image

from strategy_search.budget.discounts import batch_notes, check_batches, with_both_prices
from strategy_search.budget.forecast import estimate, least_bound
from strategy_search.budget.money import usd
from strategy_search.budget.plan import Plan, plan_evaluation, plan_search
from strategy_search.budget.rehearsal import rehearse
from strategy_search.config import Config, SearchSettings
from strategy_search.executors import prices
from strategy_search.executors.calls import Model, Request
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.framing import pin, unpin
from strategy_search.executors.toolkits.catalogue import toolkit_notes
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import BASELINE, NOOP, PLAIN, Candidate, on_reasoner
from strategy_search.metrics import Form
from strategy_search.proposers.brief import renamed_apart
from strategy_search.running.gate import Repeat, admit
from strategy_search.running.seen import everything, flattered, seen_by, splits_for
from strategy_search.selection.sureness import items_needed
from strategy_search.spec import MAX_SAMPLES, MetricFacts, RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal, Sampled
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks.checks import check_searchable, findings_in
from strategy_search.tasks.findings import TaskFinding
from strategy_search.tasks.splits import Splits, learning_items, share_for_test
from strategy_search.tasks.task import TIES, Task

_REHEARSED = 3

EvalSplit = Literal["train", "dev", "test", "all"]
_ITEMS_AT_A_TIME = 64
_GOLDS_FOR_A_FORM = 500


@dataclass(frozen=True)
class PreparedRun:
    kind: Literal["search", "eval"]
    task: Task
    spec: RunSpec
    plan: Plan
    splits: Splits
    chosen: dict[str, str]
    """The split of each item that the run will use."""
    candidates: Sequence[Candidate]

    def __post_init__(self) -> None:
        """An episode whose first call passes its cap would count as a wrong answer, without the model being asked."""
        heaviest = max((one for one in self.task.entries if one.id in self.chosen), key=lambda one: len(one.images))
        item = Item(
            **heaviest.model_dump(exclude=TIES)
            | {"images": (Picture.from_image(Image.new("RGB", (1, 1))),) * len(heaviest.images)}
        )
        for number, candidate in product(range(len(self.spec.config.reasoners)), self.candidates):
            reasoner = self.spec.setup_under(on_reasoner(number)).reasoner
            strategy = self.spec.strategy_under(candidate.strategy, on_reasoner(number))
            if strategy.show_inputs and strategy.framing:
                start = Conversation(strategy, strategy.framing, item, None)
                request = Request(role="reasoner", model=reasoner, system=start.system, messages=start.messages(False))
                _check_call(self.spec.config, number, prices.bound(request), f"for {strategy.name} on item {item.id}")

    @property
    def models(self) -> dict[str, Model]:
        return self.spec.models(self.kind)

    @property
    def is_paid(self) -> bool:
        return self.spec.is_paid(self.kind)

    @cached_property
    def findings(self) -> list[TaskFinding]:
        return [*findings_in(self.task), *self.splits.findings]

    @property
    def notes(self) -> list[str]:
        segmenters = toolkit_notes([one.strategy for one in self.candidates], self.spec.config.specialists)
        batches = batch_notes(self.spec.config, self.plan.budget_usd)
        return [*(finding.message for finding in self.findings), *segmenters, *batches, *self.plan.notes]

    def save(self, store: Store, **fields: object) -> str:
        """Store the run as queued, and return its id. `fields` are further columns of its row."""
        assert self.plan.budget_usd is not None or not self.is_paid, "`launch.check` asks for a budget"
        run = RunRow(
            id=runs.new_id(),
            kind=self.kind,
            task=self.task.name,
            notes=self.notes,
            budget_usd=self.plan.budget_usd,
            spec=self.spec.model_dump(mode="json"),
            plan=self.plan.model_dump(mode="json"),
            **fields,
        )
        Journal(store, run.id).create(run, self.sampled(), self.candidates)
        return run.id

    def sampled(self) -> Iterator[Sampled]:
        """Files that have changed since they were checked are reported together, at the end."""
        ids, problems = list(self.chosen), []
        chosen = (entry for entry in self.task.entries if entry.id in self.chosen)
        ties = {entry.id: entry.model_dump(include=TIES, exclude_none=True) for entry in chosen}
        for start in range(0, len(ids), _ITEMS_AT_A_TIME):
            try:
                items = self.task.load(ids[start : start + _ITEMS_AT_A_TIME])
            except BadInput as error:
                problems.append(str(error))
            else:
                for item in items:
                    yield Sampled(item, self.chosen[item.id], self.splits.units[item.id], ties[item.id])
        if problems:
            raise BadInput("\n".join(problems))


def prepare_search(
    task: Task, config: Config, *, budget: Decimal | None = None, seed: int = 0, strategies: Sequence[Strategy] = ()
) -> PreparedRun:
    check_searchable(task)
    spec = spec_for(task, config, seed=seed, seen=sorted(seen_by(strategies).marks))
    splits, chosen = items_to_search(task, config.search, strategies, seed)
    plan = plan_search(config, splits, estimate(config, task), budget)
    plan = with_both_prices(plan, config, lambda way: plan_search(way, splits, estimate(way, task), None, plan.test))

    candidates = [Candidate(strategy=pin(Strategy(name=BASELINE), spec.setup), origin="baseline")]
    if spec.setup.writes_code:
        candidates.append(Candidate(strategy=pin(Strategy(name=PLAIN, toolkits=()), spec.setup), origin="plain"))
    for strategy in strategies:
        # A starting point is framed afresh, so that it runs under the same conditions as its rivals.
        start = Candidate(strategy=unpin(strategy), origin="user", round=1, rationale="Given as a starting point.")
        with suppress(Repeat):
            candidates.append(admit(start, spec.setup, candidates))
    return PreparedRun("search", task, spec, plan, splits, chosen, candidates)


def items_to_search(
    task: Task, search: SearchSettings, strategies: Sequence[Strategy], seed: int
) -> tuple[Splits, dict[str, str]]:
    """With the split of each item that the run may use."""
    tested = _test_items(task, search)
    splits = splits_for(task, strategies, seen_by(strategies), seed, search.train, search.dev, tested)
    learn = learning_items(task.entries, splits, len(splits.test), search.learn)
    used = {"train": splits.train, "dev": splits.dev, "test": splits.test, "learn": learn}
    return splits, {item: name for name, items in used.items() for item in items}


def prepare_evaluation(
    task: Task,
    config: Config,
    strategies: Sequence[Strategy],
    *,
    noop_controls: Sequence[Strategy] = (),
    budget: Decimal | None = None,
    seed: int = 0,
    which: EvalSplit = "test",
    limit: int | None = None,
    seeds: int = 1,
    samples: int = 1,
) -> PreparedRun:
    if not strategies:
        raise BadInput("name at least one strategy with --strategy")
    if not (1 <= seeds <= MAX_SAMPLES and 1 <= samples <= MAX_SAMPLES):
        raise BadInput(f"--seeds and --samples run from 1 to {MAX_SAMPLES}")
    spec = spec_for(task, config, seed=seed, split=which, seeds=seeds, samples=samples)
    splits, items = _items_to_evaluate(task, config, [*strategies, *noop_controls], seed, which, limit)

    candidates: dict[str, Candidate] = {}
    for strategy in strategies:
        strategy = renamed_apart(pin(strategy, spec.setup), candidates)
        candidates[strategy.name] = Candidate(strategy=strategy, origin="user")
    for strategy in noop_controls:
        control = strategy.model_copy(update={"name": f"{strategy.name} (no-op generator)"})
        control = renamed_apart(pin(control, spec.setup_under(NOOP)), candidates)
        candidates[control.name] = Candidate(strategy=control, origin="noop")

    few = list(task.load(items[:_REHEARSED]))
    rehearsals = rehearse(config, [candidate.strategy for candidate in candidates.values()], few)

    def planned(way: Config) -> Plan:
        estimates = estimate(way, task)
        costs = [mean(one.cost(estimates, way.search.batch) for one in some) for some in rehearsals]
        return plan_evaluation(costs, splits, items, seeds * samples, estimates, budget)

    plan = with_both_prices(planned(config), config, planned)
    place = {item: name for name in ("train", "dev") for item in getattr(splits, name)}
    chosen = {item: place.get(item, "test") for item in items}
    if unfitted := [one.name for one in strategies if one.learns and not one.learnt]:
        others = {"train": (), "test": items, "spare": (*splits.train, *splits.dev, *splits.spare)}
        learn = learning_items(task.entries, splits.model_copy(update=others), len(items), config.search.learn)
        if not learn:
            raise BadInput(f"{unfitted[0]} has not learnt yet, and no items are left to learn from: use `--split test`")
        chosen |= dict.fromkeys(learn, "learn")
    return PreparedRun("eval", task, spec, plan, splits, chosen, list(candidates.values()))


def _items_to_evaluate(
    task: Task, config: Config, strategies: Sequence[Strategy], seed: int, which: EvalSplit, limit: int | None
) -> tuple[Splits, Sequence[str]]:
    seen, sizes = seen_by(strategies), config.search
    if which == "all":
        splits = everything(task, strategies, seen, seed)
        return splits, splits.test[:limit]
    tested = limit or _test_items(task, sizes)
    try:
        splits = splits_for(task, strategies, seen, seed, sizes.train, sizes.dev, tested)
    except BadInput as error:
        raise BadInput(f"{error}. `--split all` evaluates every item") from error
    items = getattr(splits, which)[: tested if which == "test" else limit]
    return (splits if which == "test" else flattered(splits, task, seen, items)), items


def _test_items(task: Task, search: SearchSettings) -> int:
    """Unless the user has asked for a size, most of a small set is left to learn from. A claim gets up to half."""
    if search.test != "auto" or not search.learn:
        return search.most_test_items
    for_a_claim = min(2 * items_needed(search.accuracy), len(task.entries) // 2) if search.accuracy else 0
    return min(search.most_test_items, max(share_for_test(task.entries), for_a_claim))


def spec_for(task: Task, config: Config, **fields: Any) -> RunSpec:
    check_episode_cap(config)
    check_batches(config)
    golds = [entry.answer for entry in task.entries[:_GOLDS_FOR_A_FORM]]
    return RunSpec(
        config=config,
        metric=MetricFacts.model_validate(task.metric, from_attributes=True),
        answer_schema=Form.of("fields", golds).json_schema if task.metric.name == "fields" else None,
        origin=task.origin,
        task_fingerprint=task.fingerprint,
        licence=task.licence,
        non_commercial=task.non_commercial,
        **fields,
    )


def check_episode_cap(config: Config) -> None:
    for number in range(len(config.reasoners)):
        _check_call(config, number, least_bound(config.setup(reasoner=number).reasoner), "however short")


def _check_call(config: Config, reasoner: int, bound: Decimal, which: str) -> None:
    if bound > config.search.max_episode_usd:
        section = "[[other_reasoners]]" if reasoner else "[reasoner]"
        raise BadInput(
            f"a call of {config.reasoners[reasoner].model}, {which}, can cost {usd(bound)}, more than a whole episode "
            f"may: raise [search] max_episode_usd, or lower {section} max_output_tokens"
        )
