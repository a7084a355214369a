"""What each trial of a run drew and paid, from the record of its calls and steps."""

from decimal import Decimal

from sqlalchemy import func, select

from strategy_search.kernel.trial import Trial
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CallRow, EpisodeRow, StepRow


def pictures_drawn(store: Store, run_id: str) -> dict[Trial, int]:
    """How often the generator answered each trial that called it, from the records too."""
    query = select(CallRow.purpose, func.count(CallRow.key.distinct())).where(
        CallRow.run_id == run_id, CallRow.role == "generator", CallRow.state.in_(["completed", "reused"])
    )
    rows = store.rows(query.group_by(CallRow.purpose))
    return {trial: count for purpose, count in rows if (trial := Trial.with_purpose(purpose))}


def paid(store: Store, run_id: str) -> dict[Trial, Decimal]:
    """What the run spent on each. A call that trials share counts for the one that sent it."""
    query = select(CallRow.purpose, func.sum(CallRow.cost_usd)).where(
        CallRow.run_id == run_id, CallRow.state.in_(["completed", "faulted", "unknown"])
    )
    rows = store.rows(query.group_by(CallRow.purpose))
    return {trial: usd for purpose, usd in rows if (trial := Trial.with_purpose(purpose))}


def opening_costs(store: Store, run_id: str) -> dict[int, Decimal]:
    """By the episode's id, for the openings that have a price."""
    query = select(StepRow.episode_id, StepRow.cost_usd).join(EpisodeRow)
    rows = store.rows(query.where(EpisodeRow.run_id == run_id, StepRow.opening, StepRow.cost_usd > 0))
    return {row.episode_id: row.cost_usd for row in rows}
