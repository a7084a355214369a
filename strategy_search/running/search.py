"""Performs what a search's state asks for, stores each wave first, and keeps money back for the test."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from decimal import Decimal

from strategy_search.budget.forecast import least_bound
from strategy_search.budget.money import usd
from strategy_search.budget.plan import schedule_for
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.trial import BASELINE, DRAFT, Trial, Wave
from strategy_search.running.combining import combine
from strategy_search.running.held_out import test_winner
from strategy_search.running.proposing import needs_no_proposal, open_round, propose, proposed_in, without_proposal
from strategy_search.running.run import Run
from strategy_search.selection import make_selector
from strategy_search.selection.allowance import drafts_an_episode
from strategy_search.selection.selector import Result
from strategy_search.selection.state import Combine, Done, Propose, Score, SearchState
from strategy_search.storage import tallies, trial_costs

_TEST_MARGIN = Decimal("1.15")
_ENDED_EARLY = "The search ended early, to keep money for the held-out test."


async def search(run: Run) -> None:
    await _Search(run).go()


class _Search:
    def __init__(self, run: Run) -> None:
        self._run, plan = run, run.plan
        self._items = {item.id: item for split in ("train", "dev") for item in run.journal.items_of(split)}
        train, dev = ([item.id for item in run.journal.items_of(split)] for split in ("train", "dev"))
        is_fixed = plan.selection == "paper"
        self._schedule = replace(
            schedule_for(run.spec.config, train, dev, plan.rounds, plan.estimates),
            seed=run.spec.seed,
            # A race paces itself by what episodes really cost; the fixed schedule has only the estimate to go by.
            effort=plan.effort if is_fixed else run.spec.config.search.effort,
            dollars=None if plan.search_usd is None or is_fixed else float(plan.search_usd / plan.estimates.paid_share),
        )
        self._selector = make_selector(run.spec.config.search.selection, self._schedule)
        # Free ideas and the user's starting points are raced even if no proposal is wanted.
        entered = max(row.round for row in run.journal.candidates().values())
        rounds = plan.rounds if run.spec.last_round is None else min(plan.rounds, max(run.spec.last_round, entered))
        decided = self._still_standing(run.journal.waves(), rounds)
        run.scorer.let_errors_stand(t for wave in decided[:-1] if wave.kind != "proposal" for t in wave.trials)
        self._replayed = len(decided)
        self._state = SearchState(self._selector, rounds, decided, run.row.winner)

    async def go(self) -> None:
        run, state = self._run, self._state
        while not isinstance(action := state.next(), Done):
            if isinstance(action, Combine):
                state.combined(combine(run, action.cascade, state.round))
                continue
            if self._replayed:
                self._replayed -= 1
            else:
                run.journal.record_wave(action.wave)
            await (self._score(action) if isinstance(action, Score) else self._propose(action))
        if not run.row.winner:
            self._conclude()
        run.update(winner=action.winner)
        await test_winner(run, action.winner)

    async def _score(self, action: Score) -> None:
        run, wave = self._run, action.wave
        run.update(stage=self._stage(wave))
        real = drafts_an_episode(self._schedule.draft_price)
        tally = tallies.by_candidate(run.journal.store, run.row.id, "search")
        paying = {name: counts.paid / counts.episodes for name, counts in tally.items()}
        waiting = (trial for trial in wave.trials if not run.scorer.has_begun(trial))
        new = sum(paying.get(trial.candidate, 1) * (1 if trial.condition == DRAFT else real) for trial in waiting)
        # Keeping money back is no use while there may be nothing worth testing.
        is_first_look = self._state.round <= 1 and {trial.candidate for trial in wave.trials} & {*self._unscored()}
        goes_on = not new or bool(is_first_look) or self._affords(episodes=round(new))
        trials = wave.trials if goes_on else tuple(filter(run.scorer.has_begun, wave.trials))
        self._state.tell(await self._results(trials))
        if not goes_on:
            run.note(_ENDED_EARLY)
            self._note_unscored()
            self._state.close()
        if not self._replayed:
            self._record_standings()

    async def _propose(self, action: Propose) -> None:
        run, state, number = self._run, self._state, action.wave.round
        if not (proposed := proposed_in(run, number)):
            self._check_all_were_scored()
            wanted = run.plan.candidates
            if number > 1 and not (self._affords(wanted, rounds=1) and self._selector.affords(wanted)):
                run.note(_ENDED_EARLY)
                return state.stop_proposing()
            await open_round(run, number, action.traces, self._selector.standings())
            run.update(stage=self._stage(action.wave))
            if number == 1 and not needs_no_proposal(run, number):
                self._check_one_round_is_affordable()
            if not (proposed := await propose(run, number, meanwhile=action.wave.trials)):
                # Or a resume would ask the proposer again.
                run.update(spec=run.spec.model_dump(mode="json") | {"last_round": number - 1})
                if not (proposed := without_proposal(run, number)):
                    return state.stop_proposing()
                state.rounds = number
        return state.tell(proposed)

    async def _results(self, trials: Sequence[Trial]) -> dict[Trial, Result]:
        run = self._run
        rows = await run.scorer.score(trials, "search")
        run.scorer.outages.accept(rows)
        if rows and all((trial.candidate, row.outcome) == (BASELINE, "failed") for trial, row in rows.items()):
            problem = rows[trials[0]].problem
            run.note(f"The baseline gave no answer in a whole wave, so any gain may only mend this: {problem}")
        drawn = trial_costs.pictures_drawn(run.journal.store, run.row.id)
        openings = trial_costs.opening_costs(run.journal.store, run.row.id)
        return {
            trial: Result(
                None if row.score is None else run.metric.merit(self._items[trial.item], row.score),
                float(row.cost_usd),
                row.opening_crashed,
                drew=trial in drawn,
                opening_usd=float(openings.get(row.id, 0)),
                by_code=row.answered_by == "code",
                confidence=row.confidence,
                answer=row.answer,
            )
            for trial, row in rows.items()
        }

    def _conclude(self) -> None:
        self._check_all_were_scored()
        self._record_standings()
        if self._state.round < self._state.rounds and self._selector.exhausted():
            self._run.note(f"The search ended after round {self._state.round}: the leader left little to gain.")
        self._note_bars()

    def _note_bars(self) -> None:
        winner, *others = self._selector.standings()
        cap = f"${self._run.spec.config.search.max_item_usd or 0:f}"
        if winner.barred == "cost":
            self._run.note(f"No candidate costs {cap} an item or less, not even the baseline, which is kept.")
        for bar, reason in {"cost": f"cost more than {cap} an item", "harm": "harm one of the reasoners"}.items():
            if passed_over := [one.name for one in others if one.barred == bar and one.merit > winner.merit]:
                self._run.note(f"These scored above the winner, but {reason}: {', '.join(passed_over)}.")

    def _record_standings(self) -> None:
        standings = {one.name: asdict(one) for one in self._selector.standings()}
        standings[BASELINE]["agreement"] = self._selector.agreement()
        self._run.journal.record_standings(standings)

    def _affords(self, episodes: int, rounds: int = 0) -> bool:
        """Until some candidate has a score there is nothing to test, so nothing is kept back."""
        run = self._run
        if run.row.budget_usd is None or len(self._unscored()) == len(self._selector.standings()) - 1:
            return True
        forecast = run.plan.forecast.corrected(run.journal.store, run.row.id)
        # The test's last call must reserve its bound, though it will cost less.
        kept = forecast.test(run.plan.test) * _TEST_MARGIN + 2 * least_bound(run.spec.setup.reasoner)
        return forecast.search(episodes, rounds) + kept <= run.dollars_left()

    def _check_one_round_is_affordable(self) -> None:
        run = self._run
        forecast = run.plan.forecast.corrected(run.journal.store, run.row.id)
        needed = forecast.search(run.plan.candidates, rounds=1) + least_bound(run.spec.setup.reasoner)
        if needed > (left := run.dollars_left()):
            raise RunStopped(f"the {usd(left)} that is left cannot score one round, about {usd(needed)}", "budget")

    def _check_all_were_scored(self) -> None:
        """To say that nothing beat the baseline, when the money ran out before anything ran, would be unearned."""
        unscored = self._unscored()
        if not unscored or self._selector.affords(1):
            return
        if self._state.round == 1:
            raise RunStopped(f"the budget left no episode for {len(unscored)} of the first candidates", "budget")
        self._note_unscored()

    def _note_unscored(self) -> None:
        if unscored := self._unscored():
            self._run.note(f"The budget left no episode for these candidates: {', '.join(unscored)}.")

    def _unscored(self) -> list[str]:
        return [one.name for one in self._selector.standings() if not one.episodes and one.name != BASELINE]

    def _still_standing(self, waves: Sequence[Wave], rounds: int) -> list[Wave]:
        """Without the proposals that were given up."""
        answered = {number for number, row in self._run.journal.rounds().items() if row.diagnosis is not None}
        return [
            wave
            for wave in waves
            if wave.kind != "proposal" or wave.round in answered or (wave is waves[-1] and wave.round <= rounds)
        ]

    def _stage(self, wave: Wave) -> str:
        if wave.kind == "final":
            return "deciding the winner"
        if (wave.kind, wave.round) == ("traces", 1):
            return "scoring the baseline"
        doing = {"traces": "collecting traces", "proposal": "proposing", "round": "scoring"}[wave.kind]
        return f"round {wave.round} of {self._run.plan.rounds}: {doing}"
