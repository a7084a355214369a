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
from strategy_search.storage.tables import EpisodeRow

_CHECKED_ITEMS = 3


async def experiment(run: Run, strategy: Strategy, items: Sequence[str], with_model: bool) -> dict[str, Episode]:
    """Each is recorded, so that asking again, or after a kill, costs nothing and shows the same."""
    candidate = _as_experiment(strategy, run.spec, with_model)
    run.journal.add_candidate(candidate)
    trials = [Trial(candidate.name, item, REAL if with_model else OPENING_ONLY) for item in items]
    rows = await run.scorer.score(trials, "experiment")
    return {trial.item: run.journal.trace(row) for trial, row in rows.items()}


async def previews(run: Run, strategy: Strategy, items: Sequence[str]) -> list[Preview]:
    episodes = await experiment(run, strategy, items, with_model=False)
    return [Preview.of(item, episode) for item, episode in episodes.items()]


async def how_it_learns(run: Run, strategy: Strategy) -> str:
    """Of one that has been tried, and so fitted. A few items say little beside all the labelled ones."""
    if not strategy.learns:
        return ""
    tried = _as_experiment(strategy, run.spec, with_model=False).strategy
    return learning.in_words if (learning := (await run.scorer.fitter.fit(tried)).learning) else ""


async def check_opening(run: Run, strategy: Strategy, items: Sequence[str]) -> Preview | None:
    """The first item on which the opening raises. One that turns out to pay for a call is run on one item only."""
    if not strategy.opening:
        return None
    shown = await previews(run, strategy, items[:1])
    if not any(preview.cost_usd or preview.asked or preview.raised for preview in shown):
        shown = await previews(run, strategy, items[:_CHECKED_ITEMS])
    return next((preview for preview in shown if preview.raised), None)


def first_preview(journal: Journal, spec: RunSpec, strategy: Strategy) -> Preview | None:
    row = next(iter(recorded(journal, spec, strategy).values()), None)
    return Preview.of(row.item_id, journal.trace(row)) if row else None


def recorded(journal: Journal, spec: RunSpec, strategy: Strategy, with_model: bool = False) -> dict[str, EpisodeRow]:
    """Its experiments so far, by item."""
    name = _as_experiment(strategy, spec, with_model).name
    rows = journal.episodes("experiment").values()
    return {row.item_id: row for row in rows if row.candidate == name and row.outcome != "errored"}


def _as_experiment(strategy: Strategy, spec: RunSpec, with_model: bool) -> Candidate:
    if not with_model:
        # Strategies that differ only in what the reasoner is told share their openings' records.
        plain = Strategy(name=strategy.name)
        unused = {field: getattr(plain, field) for field in ("guidance", "examples", "show_inputs", "max_turns")}
        strategy = unpin(strategy).model_copy(update=unused)
    strategy = pin(strategy, spec.setup)
    name = f"experiment {strategy.identity[:16]}"
    return Candidate(strategy=strategy.model_copy(update={"name": name}), origin="experiment")
