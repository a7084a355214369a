"""What each trial of a run drew and paid, from the record of its calls and steps."""

from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, func, select

from strategy_search.kernel.trial import Trial
from strategy_search.storage.store import Store
from strategy_search.storage.tables import SPENT, CallRow, EpisodeRow, StepRow


def pictures_drawn(store: Store, run_id: str) -> dict[Trial, int]:
    """How often the generator answered each trial that called it, from the records too."""
    answered = (CallRow.role == "generator") & CallRow.state.in_(["completed", "reused"])
    return _by_trial(store, run_id, func.count(CallRow.key.distinct()), answered)


def paid(store: Store, run_id: str) -> dict[Trial, Decimal]:
    """What the run spent on each. A call that trials share counts for the one that sent it."""
    return _by_trial(store, run_id, func.sum(CallRow.cost_usd), CallRow.state.in_(SPENT))


def opening_costs(store: Store, run_id: str) -> dict[int, Decimal]:
    """By the episode's id, for the openings that have a price."""
    query = select(StepRow.episode_id, StepRow.cost_usd).join(EpisodeRow)
    return store.mapping(query.where(EpisodeRow.run_id == run_id, StepRow.opening, StepRow.cost_usd > 0))


def _by_trial(store: Store, run_id: str, figure: ColumnElement[Any], calls: ColumnElement[bool]) -> dict[Trial, Any]:
    rows = store.rows(select(CallRow.purpose, figure).where(CallRow.run_id == run_id, calls).group_by(CallRow.purpose))
    return {trial: value for purpose, value in rows if (trial := Trial.with_purpose(purpose))}
