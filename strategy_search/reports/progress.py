"""How far a run has come."""

from typing import NamedTuple, Self

from strategy_search.reports.summary import Summary


class Progress(NamedTuple):
    done: int
    planned: int
    """A race may need fewer episodes, so what follows from this is on the high side."""

    @classmethod
    def of(cls, run: Summary) -> Self:
        episodes = run.episodes
        if run.kind == "predict":
            return cls(episodes.test + episodes.errored, run.plan.test)
        searched = bool(run.winner and run.winner.final)
        search = episodes.search if searched else max(run.plan.search_episodes, episodes.search)
        return cls(episodes.search + episodes.test, search + max(run.plan.test_episodes, episodes.test))
