"""Counts and means over episodes, done in the database."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import func, select, true

from strategy_search.storage.store import Store
from strategy_search.storage.tables import CandidateRow, EpisodeRow, Phase


class Tally(NamedTuple):
    episodes: int
    score: float
    cost_usd: Decimal
    """The sum over the episodes."""
    unparsed: int
    crashed: int
    """Episodes whose opening raised."""
    seconds: float
    """The mean over the episodes."""
    by_code: int

    @property
    def paid(self) -> int:
        """The episodes that called a model."""
        return self.episodes - self.by_code


def episode_counts(store: Store, runs: Sequence[str] | None = None) -> dict[str, Counter[str]]:
    """For each run: how many episodes had a score in each phase, and how many ended in each outcome."""
    keys = (EpisodeRow.run_id, EpisodeRow.phase, EpisodeRow.outcome)
    query = select(*keys, func.count()).where(EpisodeRow.phase != "experiment").group_by(*keys)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for run, phase, outcome, count in store.rows(query if runs is None else query.where(EpisodeRow.run_id.in_(runs))):
        counts[run][outcome] += count
        counts[run][phase] += count if outcome != "errored" else 0
    return counts


def candidate_counts(store: Store, runs: Sequence[str]) -> Counter[str]:
    """Candidates other than the baseline and the test's plain model."""
    query = select(CandidateRow.run_id, func.count()).where(
        CandidateRow.run_id.in_(runs), CandidateRow.origin.not_in(["baseline", "plain", "experiment"])
    )
    return Counter(store.mapping(query.group_by(CandidateRow.run_id)))


def leaders(store: Store, runs: Sequence[str]) -> dict[str, str]:
    query = select(CandidateRow.run_id, CandidateRow.name).where(CandidateRow.run_id.in_(runs), CandidateRow.rank == 1)
    return store.mapping(query)


def by_candidate(store: Store, run_id: str, phase: Phase, condition: str | None = None) -> dict[str, Tally]:
    """Under one condition, or under all."""
    mishaps = func.count() - func.count(EpisodeRow.answer), func.count().filter(EpisodeRow.opening_crashed)
    query = (
        select(EpisodeRow.candidate, func.count(), func.avg(EpisodeRow.score), func.sum(EpisodeRow.cost_usd), *mishaps)
        .add_columns(func.avg(EpisodeRow.seconds), func.count().filter(EpisodeRow.answered_by == "code"))
        .where(EpisodeRow.run_id == run_id, EpisodeRow.phase == phase, EpisodeRow.outcome != "errored")
        .where(true() if condition is None else EpisodeRow.condition == condition)
        .group_by(EpisodeRow.candidate)
    )
    return {name: Tally(*figures) for name, *figures in store.rows(query)}
