"""Checks and plans a run. Nothing here calls a model, so every mistake in the input is found for free."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from PIL import Image

from strategy_search.budget.money import usd
from strategy_search.budget.plan import AUTO_TEST_ITEMS, Plan, estimate, least_bound, plan_evaluation, plan_search
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.calls import Model, Request, Role
from strategy_search.executors.conversation import Conversation
from strategy_search.executors.framing import Setup, pin, unpin
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item, content_hash
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.proposers.brief import renamed_apart
from strategy_search.spec import MAX_SAMPLES, MetricFacts, RunSpec, TaskOrigin
from strategy_search.storage import runs
from strategy_search.storage.journal import Entry, Journal, Sampled
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks.splits import Splits, independent_units, split
from strategy_search.tasks.task import Task

BASELINE = "baseline"
PLAIN = "no-tools"
NOOP_GENERATOR = Model(provider="noop")
EvalSplit = Literal["train", "dev", "test", "all"]
_ITEMS_AT_A_TIME = 64


@dataclass(frozen=True)
class Draft:
    kind: Literal["search", "eval"]
    task: Task
    spec: RunSpec
    plan: Plan
    splits: Splits
    chosen: dict[str, str]
    """The split of each item that the run will use."""
    entries: Sequence[Entry]

    def __post_init__(self) -> None:
        """An episode whose first call passes its cap would count as a wrong answer, without the model being asked."""
        heaviest = max((one for one in self.task.entries if one.id in self.chosen), key=lambda one: len(one.images))
        item = Item(
            **dict(heaviest) | {"images": (Picture.from_image(Image.new("RGB", (1, 1))),) * len(heaviest.images)}
        )
        reasoner = self.spec.setup.reasoner
        for strategy in (entry.strategy for entry in self.entries):
            if strategy.show_inputs and strategy.framing:
                start = Conversation(strategy, strategy.framing, item, None)
                request = Request(role="reasoner", model=reasoner, system=start.system, messages=start.messages(False))
                _check_call(self.spec.config, prices.bound(request), f"for {strategy.name} on item {item.id}")

    @property
    def models(self) -> dict[Role, Model]:
        return self.spec.models(self.kind)

    @property
    def is_paid(self) -> bool:
        return not all(map(prices.is_free, self.models.values()))

    @property
    def notes(self) -> list[str]:
        return [*self.task.warnings, *self.splits.warnings, *self.plan.notes]

    def save(self, store: Store, **fields: object) -> str:
        """Store the run as queued, and return its id. `fields` are further columns of its row."""
        if self.is_paid and self.plan.budget_usd is None:
            raise BadInput(f"this config costs money, about {usd(self.plan.estimated_usd)}: set a cap with --budget")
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
        Journal(store, run.id).create(run, self.sampled(), self.entries)
        return run.id

    def sampled(self) -> Iterator[Sampled]:
        """Damaged pictures are reported together, at the end."""
        ids, problems = list(self.chosen), []
        for start in range(0, len(ids), _ITEMS_AT_A_TIME):
            try:
                items = self.task.load(ids[start : start + _ITEMS_AT_A_TIME])
            except BadInput as error:
                problems.append(str(error))
            else:
                yield from (Sampled(item, self.chosen[item.id], self.splits.units[item.id]) for item in items)
        if problems:
            raise BadInput("\n".join(problems))


def draft_search(
    task: Task,
    config: Config,
    *,
    budget: Decimal | None = None,
    seed: int = 0,
    strategies: Sequence[Strategy] = (),
    origin: TaskOrigin | None = None,
) -> Draft:
    spec = _spec(task, config, origin, seed=seed)
    splits = split(task.entries, seed=seed, train=config.search.train, dev=config.search.dev)
    splits = _without_examples(splits, task, strategies, _most_test_items(config))
    plan = plan_search(config, splits, estimate(config, task), budget)

    entries = {BASELINE: Entry(pin(Strategy(name=BASELINE), spec.setup), "baseline")}
    if spec.setup.writes_code:
        entries[PLAIN] = Entry(pin(Strategy(name=PLAIN, toolkits=()), spec.setup), "plain")
    # A starting point is framed afresh, so that it runs under the same conditions as its rivals.
    starts = {pinned.identity: pinned for pinned in (pin(unpin(strategy), spec.setup) for strategy in strategies)}
    starts.pop(entries[BASELINE].strategy.identity, None)
    for strategy in starts.values():
        strategy = renamed_apart(strategy, entries)
        entries[strategy.name] = Entry(strategy, "user", round=1, rationale="Given as a starting point.")

    used = {"train": splits.train, "dev": splits.dev, "test": splits.test[: plan.test]}
    chosen = {item: name for name, items in used.items() for item in items}
    return Draft("search", task, spec, plan, splits, chosen, list(entries.values()))


def draft_evaluation(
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
    origin: TaskOrigin | None = None,
) -> Draft:
    if not strategies:
        raise BadInput("name at least one strategy with --strategy")
    if not (1 <= seeds <= MAX_SAMPLES and 1 <= samples <= MAX_SAMPLES):
        raise BadInput(f"--seeds and --samples run from 1 to {MAX_SAMPLES}")
    spec = _spec(task, config, origin, seed=seed, split=which, seeds=seeds, samples=samples)
    splits, items = _items_to_evaluate(task, config, seed, which, limit)
    scored = _without_examples(
        splits.model_copy(update={"test": items}), task, [*strategies, *noop_controls], len(items)
    )
    splits, items = splits.model_copy(update={"warnings": scored.warnings}), scored.test

    entries: dict[str, Entry] = {}
    for strategy in strategies:
        strategy = renamed_apart(pin(strategy, spec.setup), entries)
        entries[strategy.name] = Entry(strategy, "user")
    for strategy in noop_controls:
        control = strategy.model_copy(update={"name": f"{strategy.name} (no-op generator)"})
        control = renamed_apart(pin(control, without_generation(spec.setup)), entries)
        entries[control.name] = Entry(control, "noop")

    with_tools = [bool(entry.strategy.toolkits) for entry in entries.values()]
    plan = plan_evaluation(with_tools, splits, items, seeds * samples, estimate(config, task), budget)
    place = {item: name for name in ("train", "dev") for item in getattr(splits, name)}
    chosen = {item: place.get(item, "test") for item in items}
    return Draft("eval", task, spec, plan, splits, chosen, list(entries.values()))


def without_generation(setup: Setup) -> Setup:
    """The paper's control: `generate_image` hands back its input."""
    return setup.model_copy(update={"generator": NOOP_GENERATOR})


def _items_to_evaluate(
    task: Task, config: Config, seed: int, which: EvalSplit, limit: int | None
) -> tuple[Splits, Sequence[str]]:
    if which == "all":
        everything = sorted((entry.id for entry in task.entries), key=lambda item: fingerprint([seed, item]))
        return Splits(train=(), dev=(), test=everything, units=independent_units(task.entries)), everything[:limit]
    try:
        splits = split(task.entries, seed=seed, train=config.search.train, dev=config.search.dev)
    except BadInput as error:
        raise BadInput(f"{error}. `--split all` evaluates every item") from error
    if which == "test" and limit is None:
        limit = _most_test_items(config)
    return splits, getattr(splits, which)[:limit]


def _most_test_items(config: Config) -> int:
    return AUTO_TEST_ITEMS[1] if config.search.test == "auto" else config.search.test


def _without_examples(splits: Splits, task: Task, strategies: Sequence[Strategy], most_test_items: int) -> Splits:
    """A strategy that was found with another seed may hold items of these splits, answers and all, as examples."""
    shown = {
        example.source or content_hash(example.question, [picture.digest for picture in example.images])
        for strategy in strategies
        for example in strategy.examples
    }
    given_away = {
        splits.units[entry.id]
        for entry in (task.entries if shown else ())
        if content_hash(Item(**dict(entry) | {"images": ()}).prompt, entry.images) in shown
    }
    if not given_away:
        return splits
    before = {"train": splits.train, "dev": splits.dev, "test": splits.test[:most_test_items]}
    after = {name: tuple(item for item in ids if splits.units[item] not in given_away) for name, ids in before.items()}
    if any(before[name] and not after[name] for name in before):
        raise BadInput("the strategies hold all the items of a split as worked examples")
    warning = "Items that a strategy holds as worked examples are left out, with the rest of their groups."
    return splits.model_copy(update=after | {"warnings": (*splits.warnings, warning)})


def _spec(task: Task, config: Config, origin: TaskOrigin | None, **fields: Any) -> RunSpec:
    check_episode_cap(config)
    return RunSpec(
        config=config,
        metric=MetricFacts.model_validate(task.metric, from_attributes=True),
        origin=origin,
        task_fingerprint=task.fingerprint,
        licence=task.licence,
        non_commercial=task.non_commercial,
        **fields,
    )


def check_episode_cap(config: Config) -> None:
    _check_call(config, least_bound(config.model("reasoner")), "however short")


def _check_call(config: Config, bound: Decimal, which: str) -> None:
    if bound > config.search.max_episode_usd:
        raise BadInput(
            f"a call of {config.reasoner.model}, {which}, can cost {usd(bound)}, more than a whole episode may: "
            "raise [search] max_episode_usd, or lower [reasoner] max_output_tokens"
        )
