"""Keeps the server's own paths and addresses out of what clients read."""

from typing import TypeVar

from strategy_search.export.provenance import without_places
from strategy_search.reports.cures import with_cure
from strategy_search.reports.summary import Summary

S = TypeVar("S", bound=Summary)


def public(run: S) -> S:
    run = with_cure(run, "service")
    return run.model_copy(
        update={
            "message": without_places(run.message),
            "trouble": without_places(run.trouble),
            "notes": [without_places(note) for note in run.notes],
            "metric": run.metric.model_copy(update={"name": without_places(run.metric.name)}),
            "winner": run.winner and run.winner.model_copy(update={"file": None}),
        }
    )
