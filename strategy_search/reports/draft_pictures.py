"""What a search spent on draft pictures, beside what it spent on its other episodes."""

from collections.abc import Mapping
from decimal import Decimal

from strategy_search.budget.plan import Plan
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.trial import DRAFT, REAL, Trial
from strategy_search.storage import runs, tallies, trial_costs
from strategy_search.storage.journal import Journal
from strategy_search.storage.tallies import Tally


class Drafts(Frozen):
    """The test and the proposer, with its experiments, are in neither sum."""

    model: str
    episodes: int
    """Those that had a draft picture."""
    spent_usd: Dollars
    """On all their calls, the reasoner's too."""
    real_episodes: int
    """The search's other episodes: with real pictures, or with none."""
    real_spent_usd: Dollars
    agreement: float | None
    """The correlation of the candidates' abilities with draft and with real pictures, as the race has learnt it."""


def drafts_of(journal: Journal, section: Mapping[str, str], agreement: float | None) -> Drafts:
    paid, drawn = trial_costs.paid(journal.store, journal.run_id), _draft_pictures(journal)
    episodes = journal.episodes("search")

    def totals(is_draft: bool) -> tuple[int, Decimal]:
        trials = [trial for trial in episodes if (trial in drawn) == is_draft]
        scored = sum(episodes[trial].score is not None for trial in trials)
        return scored, sum((paid.get(trial, Decimal(0)) for trial in trials), Decimal(0))

    (drafted, draft_usd), (real, real_usd) = totals(is_draft=True), totals(is_draft=False)
    return Drafts(
        model=section["model"] or section["provider"],
        episodes=drafted,
        spent_usd=draft_usd,
        real_episodes=real,
        real_spent_usd=real_usd,
        agreement=agreement if drafted else None,
    )


def tallies_in_use(journal: Journal) -> dict[str, Tally]:
    """The first reasoner's episodes with real pictures. A candidate with only drafts has them priced as real ones."""
    real, drafted = (tallies.by_candidate(journal.store, journal.run_id, "search", kind) for kind in (REAL, DRAFT))
    if drafted:
        estimates = Plan.model_validate(runs.get(journal.store, journal.run_id).plan).estimates
        surcharge = (estimates.episode - (estimates.draft_episode or 0)) / estimates.paid_share
        for trial, pictures in _draft_pictures(journal).items():
            if tally := drafted.get(trial.candidate):
                drafted[trial.candidate] = tally._replace(cost_usd=tally.cost_usd + pictures * surcharge)
    return drafted | real


def _draft_pictures(journal: Journal) -> dict[Trial, int]:
    drawn = trial_costs.pictures_drawn(journal.store, journal.run_id)
    return {trial: pictures for trial, pictures in drawn.items() if trial.condition == DRAFT}
