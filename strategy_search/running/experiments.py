"""Trials on train items that rank nothing: a proposer's experiments, the check of an opening, and `try`."""

from collections.abc import Sequence

from strategy_search.executors.framing import pin, unpin
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import OPENING_ONLY, REAL, Candidate, Trial
from strategy_search.proposers.brief import Preview
from strategy_search.running.run import Run
from strategy_search.spec import RunSpec
from strategy_search.storage.journal import Journal

_CHECKED_ITEMS = 3


async def experiment(run: Run, strategy: Strategy, items: Sequence[str], with_model: bool) -> dict[str, Episode]:
    """Each is recorded, so that asking again, or after a kill, costs nothing and shows the same."""
    candidate = _as_experiment(strategy, run.spec, with_model)
    run.journal.add_experiment(candidate)
    trials = [Trial(candidate.name, item, REAL if with_model else OPENING_ONLY) for item in items]
    rows = await run.scorer.score(trials, "experiment")
    return {trial.item: run.journal.trace(row) for trial, row in rows.items()}


async def previews(run: Run, strategy: Strategy, items: Sequence[str]) -> list[Preview]:
    episodes = await experiment(run, strategy, items, with_model=False)
    return [Preview.of(item, episode) for item, episode in episodes.items()]


async def check_opening(run: Run, strategy: Strategy, items: Sequence[str]) -> Preview | None:
    """The first item on which the opening raises. One that pays for pictures is run on one item only."""
    if not strategy.opening:
        return None
    shown = await previews(run, strategy, items[: 1 if "generate_image" in strategy.opening else _CHECKED_ITEMS])
    return next((preview for preview in shown if preview.raised), None)


def first_preview(journal: Journal, spec: RunSpec, strategy: Strategy) -> Preview | None:
    """From the records."""
    name = _as_experiment(strategy, spec, with_model=False).name
    rows = [row for trial, row in journal.episodes("experiment").items() if trial.candidate == name]
    ran = [row for row in rows if row.outcome != "errored"]
    return Preview.of(ran[0].item_id, journal.trace(ran[0])) if ran else None


def _as_experiment(strategy: Strategy, spec: RunSpec, with_model: bool) -> Candidate:
    if not with_model:
        # Strategies that differ only in what the reasoner is told share their openings' records.
        plain = Strategy(name=strategy.name)
        unused = {field: getattr(plain, field) for field in ("guidance", "examples", "show_inputs", "max_turns")}
        strategy = unpin(strategy).model_copy(update=unused)
    strategy = pin(strategy, spec.setup)
    name = f"experiment {strategy.identity[:16]}"
    return Candidate(strategy=strategy.model_copy(update={"name": name}), origin="experiment")
