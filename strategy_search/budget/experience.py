"""How much the models wrote, and how many turns they took, in the home's earlier runs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import func, select

from strategy_search.executors.calls import Model, Role
from strategy_search.kernel.trial import PLAIN, REAL
from strategy_search.spec import RunSpec
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CallRow, EpisodeRow, RunRow, StepRow

_LATEST_RUNS = 50
_RUNS_TO_LEARN_FROM = 5
_FEWEST, _FEWEST_PROPOSALS = 10, 2


class Experience:
    """Each answer is None until there is enough to go by. Runs of the same task are preferred."""

    def __init__(self, store: Store | None, task: str) -> None:
        self._rows: Callable[..., Sequence[Any]] = store.rows if store else lambda query: []
        query = select(RunRow.id, RunRow.task, RunRow.spec).where(RunRow.kind.in_(["search", "eval"]))
        latest = self._rows(query.order_by(RunRow.created_at.desc()).limit(_LATEST_RUNS))
        self._specs = {row.id: RunSpec.model_validate(row.spec) for row in latest}
        self.written = cache(self._written)
        self._of_this_task = {row.id for row in latest if row.task == task}

    def _written(self, model: Model, role: Role) -> int | None:
        """The mean tokens of text and thinking in one reply."""
        text = CallRow.output_tokens - func.coalesce(CallRow.reply["usage"]["output_image_tokens"].as_integer(), 0)
        # A server that reports no usage says nothing about it.
        query = select(func.count(), func.avg(text)).where(
            CallRow.state == "completed", CallRow.role == role, CallRow.model == model.model, CallRow.input_tokens > 0
        )
        for runs in self._runs(lambda spec: any(_is_alike(model, used) for used in spec.models("search").values())):
            ((calls, mean),) = self._rows(query.where(CallRow.run_id.in_(runs)))
            if calls >= (_FEWEST_PROPOSALS if role == "proposer" else _FEWEST):
                return int(mean)
        return None

    def turns(self, reasoner: Model) -> float | None:
        """The mean number of replies in an episode with tools."""
        query = select(func.count(EpisodeRow.id.distinct()), func.count()).join_from(EpisodeRow, StepRow)
        query = query.where(
            EpisodeRow.condition == REAL,
            EpisodeRow.outcome != "errored",
            EpisodeRow.candidate != PLAIN,
            ~StepRow.opening,
        )
        for runs in self._runs(lambda spec: spec.setup.writes_code and _is_alike(reasoner, spec.setup.reasoner)):
            ((episodes, replies),) = self._rows(query.where(EpisodeRow.run_id.in_(runs)))
            if episodes >= _FEWEST:
                return float(replies / episodes)
        return None

    def _runs(self, is_alike: Callable[[RunSpec], bool]) -> list[list[str]]:
        alike = [run for run, spec in self._specs.items() if is_alike(spec)]
        nearest = [run for run in alike if run in self._of_this_task]
        return [runs[:_RUNS_TO_LEARN_FROM] for runs in (nearest, alike) if runs]


def _is_alike(one: Model, other: Model) -> bool:
    return (one.provider, one.model, one.effort) == (other.provider, other.model, other.effort)
