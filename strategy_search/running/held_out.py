"""The held-out test of a search, and the scoring of an evaluation."""

from collections.abc import Collection, Mapping, Sequence

from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.trial import BASELINE, NOOP, PLAIN, REAL, Trial
from strategy_search.reports.evaluation import evaluation_result
from strategy_search.reports.held_out import held_out_result
from strategy_search.running.controls import best_constant, opening_alone
from strategy_search.running.run import Run
from strategy_search.running.scorer import OUTAGE_SHARE
from strategy_search.selection.state import Test
from strategy_search.storage.tables import EpisodeRow

_FEWEST_SCORED = 0.5


async def test_winner(run: Run, test: Test) -> None:
    journal, winner = run.journal, test.winner
    episodes = await run.scorer.score(test.trials, "test")
    # The row without tools is only for interest, so an error there costs the comparison nothing.
    _stop_if_too_few(run, episodes, {winner, BASELINE})
    units = {row.id: row.unit for row in journal.items() if row.split == "test"}
    won = {trial.item: row for trial, row in episodes.items() if trial.candidate == winner}
    result = held_out_result(
        episodes,
        units,
        run.spec.metric,
        winner,
        plain=PLAIN if run.spec.setup.writes_code else None,
        constant=await best_constant(journal, run.metric),
        opening=await opening_alone(journal, run.metric, won),
        earlier_looks=journal.earlier_looks(),
    )
    if lost := len(units) - result.items:
        run.note(f"{lost} of the {len(units)} test items kept erroring, and are left out of the result.")
    _note_mishaps(run, episodes.values())
    run.update(result=result.model_dump(mode="json"))


async def evaluate(run: Run) -> None:
    run.update(stage="scoring")
    candidates, items = run.journal.candidates(), run.journal.items()
    # Item by item, so that a run that stops has compared the strategies on the same ones.
    trials = [
        Trial(name, item.id, NOOP if row.origin == "noop" else REAL, draw)
        for seed in run.spec.draws
        for item in items
        for name, row in candidates.items()
        for draw in seed
    ]
    episodes = await run.scorer.score(trials, "test")
    _stop_if_too_few(run, episodes, candidates)
    _note_mishaps(run, episodes.values())
    run.update(result=evaluation_result(episodes, items, list(candidates), run.spec).model_dump(mode="json"))


def _stop_if_too_few(run: Run, episodes: Mapping[Trial, EpisodeRow], compared: Collection[str]) -> None:
    """Items that a server turns down can never be scored, so more of them may be left out than of those that wait."""
    errored = {t: row for t, row in episodes.items() if t.candidate in compared and row.outcome == "errored"}
    items, lost = {trial.item for trial in episodes}, {trial.item for trial in errored}
    waiting = {trial.item for trial in errored if not run.scorer.was_rejected(trial)}
    if len(waiting) > max(OUTAGE_SHARE * len(items), 1) or len(items) - len(lost) < _FEWEST_SCORED * len(items):
        raise RunStopped(
            f"only {len(items) - len(lost)} of {len(items)} items could be scored, too few for a result. The rest "
            f"kept failing: {next(iter(errored.values())).problem}"
        )


def _note_mishaps(run: Run, episodes: Collection[EpisodeRow]) -> None:
    """Without these, a typo or a limit would read as an idea that does not help."""
    for name in dict.fromkeys(row.candidate for row in episodes):
        own = [row for row in episodes if row.candidate == name]
        if crashed := [row for row in own if row.opening_crashed]:
            error = run.journal.steps(crashed[0])[0].observation.strip().rpartition("\n")[2]
            run.note(f"The opening of {name} raised in {len(crashed)} of {len(own)} episodes, first: {error}")
        if failed := [row for row in own if row.outcome == "failed"]:
            run.note(f"{len(failed)} of {len(own)} episodes of {name} gave no answer, first: {failed[0].problem}")
        if _is_one_answer(own):
            run.note(f"{name} gave the same answer, {own[0].answer!r}, in all {len(own)} of its episodes here.")


def _is_one_answer(episodes: Sequence[EpisodeRow]) -> bool:
    answers, scores = {row.answer for row in episodes}, {row.score for row in episodes}
    return len(episodes) >= 10 and len(answers) == 1 and None not in answers and scores != {1}
