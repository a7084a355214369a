"""A candidate at work on a few items, with the pictures: for report pages and notebooks."""

from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from strategy_search.budget.money import usd
from strategy_search.kernel.display import render
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.results import Change, ItemResult, Results, results
from strategy_search.reports.summary import Report
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import DATABASE, Store, default_home
from strategy_search.storage.tables import EpisodeRow

_ON_A_PAGE: Mapping[Change, int] = {"fixed": 3, "broken": 2, "same": 2}
_IN_A_NOTEBOOK: Mapping[Change, int] = {"fixed": 1, "broken": 1, "same": 1}


class Case(NamedTuple):
    row: ItemResult
    inputs: tuple[Picture, ...]
    before: Episode | None
    after: Episode
    inputs_replaced: bool
    """Whether the model saw only the opening's pictures."""


class Showcase(NamedTuple):
    strategy: Strategy
    results: Results
    cases: list[Case]


def showcase(store: Store, run_id: str, name: str | None = None, most: Mapping[Change, int] = _ON_A_PAGE) -> Showcase:
    """The first items that it fixed and broke, or if there are none, the first that it ran."""
    found, journal = results(store, run_id, candidate=name), Journal(store, run_id)
    strategy = journal.strategy(journal.candidate_row(found.candidate))

    def trace(episode_id: int) -> Episode:
        with store.reading() as session:
            return journal.trace(session.get_one(EpisodeRow, episode_id))

    def case(row: ItemResult) -> Case:
        inputs = tuple(Picture.from_file(store.home / path) for path in row.images if store.holds(path))
        before, after = trace(row.baseline_episode) if row.baseline_episode else None, trace(row.episode)
        opened = any(step.opening and step.images for step in after.steps)
        return Case(row, inputs, before, after, opened and not strategy.show_inputs)

    def first(change: Change) -> list[ItemResult]:
        return [row for row in found.items if (row.change or "same") == change][: most[change]]

    return Showcase(strategy, found, list(map(case, [*first("fixed"), *first("broken")] or first("same"))))


def in_a_notebook(run: Report) -> str:
    """Without pictures for a run that is in another home, or was pruned. Displaying one must not make a home."""
    shown = None
    if (default_home() / DATABASE).is_file():
        with suppress(BadInput), closing(Store()) as store:
            shown = showcase(store, run.run, most=_IN_A_NOTEBOOK)
    return render("reports/templates/notebook.html", run=run, shown=shown, usd=usd, private=str)
