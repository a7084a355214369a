"""What becomes of the errored episodes of a test or an evaluation."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.trial import Trial
from strategy_search.reports.results import KEPT_FAILING
from strategy_search.running.controls import grade_for_free
from strategy_search.running.outages import OUTAGE_SHARE
from strategy_search.running.run import Run
from strategy_search.storage.tables import EpisodeRow

_FEWEST_SCORED = 0.5


class Failures:
    """What fails for one strategy while another is answered is that strategy's miss. What fails for all is lost.

    Only a server that turns the request itself down surely blames the strategy. Any other failure is `doubtful`.
    """

    def __init__(self, run: Run, episodes: Mapping[Trial, EpisodeRow], compared: Collection[str]) -> None:
        self._run, self._episodes = run, episodes
        rows = {trial: row for trial, row in episodes.items() if trial.candidate in compared}
        self._errored = {trial: row for trial, row in rows.items() if row.outcome == "errored"}
        self._waiting = {trial for trial in self._errored if not run.runner.was_rejected(trial.purpose)}
        self.doubtful = self._waiting | {trial for trial, row in rows.items() if row.problem.startswith(KEPT_FAILING)}
        by_item = defaultdict(list)
        for trial in rows:
            by_item[trial.item, trial.reasoner].append(trial)

        def is_miss(trial: Trial) -> bool:
            rivals = [other for other in by_item[trial.item, trial.reasoner] if other.candidate != trial.candidate]
            return any(other not in self._errored for other in rivals) if rivals else trial not in self._waiting

        self._misses = set(filter(is_miss, self._errored))

    def stop_if_too_many(self, items: int) -> None:
        """An outage can be waited out. Items that a server turns down cannot, so more of those may be lost."""
        for reasoner in sorted({trial.reasoner for trial in self._errored}):
            errored = [trial for trial in self._errored if trial.reasoner == reasoner]
            asked = {trial.item for trial in self._episodes if trial.reasoner == reasoner}
            waiting = {trial.item for trial in errored if trial in self._waiting}
            scored = asked - waiting - {trial.item for trial in errored if trial not in self._misses}
            if len(waiting) > max(OUTAGE_SHARE * items, 1) or len(scored) < _FEWEST_SCORED * len(asked):
                raise RunStopped(
                    f"only {len(scored)} of {len(asked)} items could be scored{self._on(reasoner)}, too few for a "
                    f"result. The rest kept failing: {self._errored[errored[0]].problem}"
                )

    async def scores(self) -> dict[Trial, float | None]:
        misses = {trial: await self._worst_score(trial) for trial in self._misses}
        return {trial: row.score for trial, row in self._episodes.items()} | misses

    async def settle(self) -> dict[Trial, EpisodeRow]:
        """Once no resume will try them again: records the misses, notes what went wrong, and gives all the episodes."""
        journal, episodes = self._run.journal, dict(self._episodes)
        for trial in sorted(self._misses):
            row, score = episodes[trial], await self._worst_score(trial)
            problem = KEPT_FAILING * (trial in self.doubtful) + row.problem
            missed = journal.trace(row).model_copy(update={"outcome": "failed", "score": score, "problem": problem})
            episodes[trial] = journal.record_episode(trial, row.phase, missed)
        for reasoner in sorted({trial.reasoner for trial in self._errored}):
            own = {trial for trial in self._errored if trial.reasoner == reasoner}
            if lost := len({trial.item for trial in own - self._misses}):
                self._run.note(f"{lost} items kept erroring{self._on(reasoner)}, and are left out of the scores.")
        if self.doubtful:
            self._run.note(
                f"{len(self.doubtful)} episodes kept failing, perhaps through an outage. Intervals are widened, so "
                "that they hold however those would have turned out."
            )
        self._note_mishaps(episodes)
        return episodes

    async def _worst_score(self, trial: Trial) -> float:
        return (await grade_for_free(self._run.metric, self._run.journal.item_row(trial.item).bare, "")).score

    def _note_mishaps(self, episodes: Mapping[Trial, EpisodeRow]) -> None:
        """Without these, a typo or a limit would read as an idea that does not help."""
        run, groups = self._run, defaultdict(list)
        for trial, row in episodes.items():
            groups[trial.candidate + self._on(trial.reasoner)].append(row)
        for name, own in groups.items():
            if crashed := [row for row in own if row.opening_crashed]:
                error = run.journal.steps(crashed[0])[0].observation.strip().rpartition("\n")[2]
                run.note(f"The opening of {name} raised in {len(crashed)} of {len(own)} episodes, first: {error}")
            if failed := [row for row in own if row.outcome == "failed"]:
                run.note(f"{len(failed)} of {len(own)} episodes of {name} gave no answer, first: {failed[0].problem}")
            if _is_one_answer(own):
                run.note(f"{name} gave the same answer, {own[0].answer!r}, in all {len(own)} of its episodes here.")

    def _on(self, reasoner: int) -> str:
        return f" on {self._run.spec.reasoner_names[reasoner]}" if reasoner else ""


def _is_one_answer(episodes: Sequence[EpisodeRow]) -> bool:
    answers, scores = {row.answer for row in episodes}, {row.score for row in episodes}
    return len(episodes) >= 10 and len(answers) == 1 and None not in answers and scores != {1}
