"""Plays the selector's waves as real episodes, and keeps money back for the test."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from decimal import Decimal

from strategy_search.budget.plan import least_bound
from strategy_search.kernel.item import Item
from strategy_search.running.drafts import BASELINE
from strategy_search.running.run import Run
from strategy_search.selection import make_selector
from strategy_search.selection.selector import Entrant, Result, Schedule, Standing, Trial
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.journal import EpisodeKey
from strategy_search.storage.tables import CandidateRow, EpisodeRow

_TEST_MARGIN = Decimal("1.15")


class OnlyTheTestIsAffordable(Exception):
    pass


class Contest:
    def __init__(self, run: Run) -> None:
        self._run, plan, settings = run, run.plan, run.spec.config.search
        rows = run.journal.items()
        # Merit needs an item's answer and details, not its pictures.
        self._items = {row.id: Item(**row.item | {"images": ()}) for row in rows}
        schedule = Schedule(
            train=[row.id for row in rows if row.split == "train"],
            dev=[row.id for row in rows if row.split == "dev"],
            rounds=plan.rounds,
            candidates=plan.candidates,
            seed=run.spec.seed,
            # A race paces itself by what episodes really cost; the fixed schedule has only the estimate to go by.
            effort=plan.effort if settings.selection == "paper" else 1,
            dollars=None if plan.search_usd is None or settings.selection == "paper" else float(plan.search_usd),
        )
        self.selector = make_selector(settings.selection, schedule, Entrant(BASELINE))
        self._standings = self.selector.standings()
        # The test's last call must reserve its bound, though it will cost less.
        self._last_call = 2 * least_bound(run.spec.setup.reasoner)

    def enter(self, candidates: Sequence[CandidateRow]) -> None:
        strategy = self._run.journal.strategy
        self.selector.enter([Entrant(row.name, row.parent, strategy(row).complexity) for row in candidates])

    def start(self, wave: Sequence[Trial]) -> None:
        self._run.scorer.start((EpisodeKey(*trial) for trial in wave), "search")

    async def play(self, wave: Sequence[Trial]) -> dict[Trial, float]:
        """The merit of each episode that has a score."""
        keys = [EpisodeKey(*trial) for trial in wave]
        if unplayed := [key.candidate for key in keys if key not in self._run.scorer.settled]:
            self.afford(sum(map(self._episode_cost, unplayed), Decimal(0)), len(unplayed))
        rows = await self._run.scorer.score(keys, "search")
        if rows and all((key.candidate, row.outcome) == (BASELINE, "failed") for key, row in rows.items()):
            self._run.note(
                f"The baseline gave no answer in a whole wave, so any gain may only mend this: {rows[keys[0]].problem}"
            )
        results = {trial: self._result(rows[key]) for trial, key in zip(wave, keys, strict=True)}
        self.selector.observe(results)
        self._standings = self.selector.standings()
        self._run.journal.record_standings({standing.name: asdict(standing) for standing in self._standings})
        return {trial: result.merit for trial, result in results.items() if result.merit is not None}

    async def play_all(self, next_wave: Callable[[], Sequence[Trial]]) -> None:
        while wave := next_wave():
            await self.play(wave)

    def standings(self) -> list[Standing]:
        return self._standings

    def afford(self, cost: Decimal, episodes: int = 0) -> None:
        """Until some candidate has a score there is nothing to test, so nothing is kept back."""
        if not any(standing.episodes for standing in self._standings if standing.name != BASELINE):
            return
        run = self._run
        spends = spend_by(run.journal.store, "role", runs=[run.row.id])
        reasoner, judge = (spends.get((role,), Spend()) for role in ("reasoner", "judge"))
        one_turn = (reasoner.spent_usd + reasoner.saved_usd) / max(reasoner.calls + reasoner.reused_calls, 1)
        grading = (judge.spent_usd + judge.saved_usd) / len(run.scorer.settled)
        arms = [self._episode_cost(self._standings[0].name), self._episode_cost(BASELINE)]
        arms += [one_turn] if run.spec.setup.writes_code else []
        test = run.plan.test * sum(arm + grading for arm in arms) * _TEST_MARGIN
        if cost + episodes * grading + test + self._last_call > run.dollars_left():
            raise OnlyTheTestIsAffordable

    def _episode_cost(self, name: str) -> Decimal:
        """A candidate that has not run yet is taken to cost as much as the leader."""
        known = {standing.name: standing.cost_usd for standing in self._standings if standing.episodes}
        return Decimal(known.get(name, next(iter(known.values()), self._run.plan.estimates.episode)))

    def _result(self, row: EpisodeRow) -> Result:
        merit = None if row.score is None else self._run.metric.merit(self._items[row.item_id], row.score)
        return Result(merit, float(row.cost_usd), row.opening_crashed)
