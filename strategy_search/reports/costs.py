"""What `costs` prints."""

from datetime import date

from strategy_search.storage import runs
from strategy_search.storage.costs import Dimension, Spend, run_labels, spend_by
from strategy_search.storage.store import Store


class RunSpend(Spend):
    kind: str
    task: str
    """For `apply`, `Runtime` and the MCP server, the names of the strategies that were used."""


class Costs(Spend):
    """The totals, and the same sums for each run, role, model and UTC day."""

    by_run: dict[str, RunSpend]
    by_role: dict[str, Spend]
    by_model: dict[str, Spend]
    by_day: dict[str, Spend]


def costs(store: Store, run_id: str | None = None, since: date = date.min, until: date = date.max) -> Costs:
    """Both days are included."""
    runs.notice_dead_drivers(store)
    only = None if run_id is None else [runs.get(store, run_id, even_pruned=True).id]

    def by(dimension: Dimension) -> dict[str, Spend]:
        return {key: spend for (key,), spend in spend_by(store, dimension, runs=only, since=since, until=until).items()}

    totals = dict(spend_by(store, runs=only, since=since, until=until).get((), Spend()))
    spends, labels = by("run"), run_labels(store)
    by_run = {run: RunSpend(**dict(spend), **labels[run]) for run, spend in spends.items()}
    return Costs(**totals, by_run=by_run, by_role=by("role"), by_model=by("model"), by_day=by("day"))
