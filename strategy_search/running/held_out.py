"""The held-out test of a search, and the scoring of an evaluation."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.trial import BASELINE, NOOP, REAL, Trial, on_reasoner
from strategy_search.reports.evaluation import evaluation_result
from strategy_search.reports.held_out import held_out_result
from strategy_search.reports.transfer import transfer_results
from strategy_search.running.controls import best_constant, opening_alone
from strategy_search.running.run import Run
from strategy_search.running.scorer import OUTAGE_SHARE
from strategy_search.selection.sequential import HeldOutPlan
from strategy_search.selection.state import SearchState, Test, Tested
from strategy_search.storage.tables import EpisodeRow

_FEWEST_SCORED = 0.5


def held_out_plan(run: Run) -> HeldOutPlan:
    return HeldOutPlan(
        units={row.id: row.unit for row in run.journal.items() if row.split == "test"},
        looks=run.plan.test_looks,
        plain_items=run.plan.tested_plain,
        reasoners=len(run.spec.config.reasoners),
        higher_is_better=run.spec.metric.higher_is_better,
    )


async def test_winner(run: Run, state: SearchState) -> None:
    """A resume goes through the same waves again, since they follow from the stored episodes."""
    journal, test, constant = run.journal, state.test, await best_constant(run.journal, run.metric)
    assert test, "the winner is fixed"
    episodes: dict[Trial, EpisodeRow] = {}
    while isinstance(action := state.next(), Test):
        episodes |= (wave := await run.scorer.score(action.trials, "test"))
        # The row without tools is only for interest, so an error there costs the comparison nothing.
        _stop_if_too_few(run, episodes, {test.winner, BASELINE}, test.most_items)
        state.tell(Tested({trial: row.score for trial, row in wave.items()}, constant.scores if constant else None))

    won = {item: episodes[Trial(test.winner, item)] for item in test.findings[0].items}
    result = held_out_result(
        test,
        episodes,
        constant=constant,
        opening=await opening_alone(journal, run.metric, test.winner, won),
        earlier_looks=journal.earlier_looks(),
    )
    for reasoner, found in test.findings.items():
        if lost := len(found.asked) - len(found.items):
            where = _on(run, reasoner)
            run.note(
                f"{lost} of the {len(found.asked)} test items kept erroring{where}, and are left out of the result."
            )
    _note_mishaps(run, episodes)
    others = [one.model_dump(mode="json") for one in transfer_results(test, episodes, constant, run.spec)]
    run.update(result=result.model_dump(mode="json") | ({"transfer": others} if others else {}))


async def evaluate(run: Run) -> None:
    run.update(stage="scoring")
    candidates, items = run.journal.candidates(), run.journal.items()
    # Item by item, so that a run that stops has compared the strategies on the same ones.
    trials = [
        Trial(name, item.id, on_reasoner(reasoner, NOOP if row.origin == "noop" else REAL), draw)
        for seed in run.spec.draws
        for item in items
        for name, row in candidates.items()
        for reasoner in range(len(run.spec.config.reasoners))
        for draw in seed
    ]
    episodes = await run.scorer.score(trials, "test")
    _stop_if_too_few(run, episodes, candidates, len(items))
    _note_mishaps(run, episodes)
    run.update(result=evaluation_result(episodes, items, list(candidates), run.spec).model_dump(mode="json"))


def _stop_if_too_few(run: Run, episodes: Mapping[Trial, EpisodeRow], compared: Collection[str], items: int) -> None:
    """Items that a server turns down can never be scored, so more of them may be left out than of those that wait."""
    failing = {t: row for t, row in episodes.items() if t.candidate in compared and row.outcome == "errored"}
    for reasoner in sorted({trial.reasoner for trial in failing}):
        errored = {trial: row for trial, row in failing.items() if trial.reasoner == reasoner}
        asked, lost = {t.item for t in episodes if t.reasoner == reasoner}, {trial.item for trial in errored}
        waiting = {trial.item for trial in errored if not run.scorer.was_rejected(trial)}
        if len(waiting) > max(OUTAGE_SHARE * items, 1) or len(asked - lost) < _FEWEST_SCORED * len(asked):
            raise RunStopped(
                f"only {len(asked) - len(lost)} of {len(asked)} items could be scored{_on(run, reasoner)}, too few for "
                f"a result. The rest kept failing: {next(iter(errored.values())).problem}"
            )


def _note_mishaps(run: Run, episodes: Mapping[Trial, EpisodeRow]) -> None:
    """Without these, a typo or a limit would read as an idea that does not help."""
    groups = defaultdict(list)
    for trial, row in episodes.items():
        groups[trial.candidate + _on(run, trial.reasoner)].append(row)
    for name, own in groups.items():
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


def _on(run: Run, reasoner: int) -> str:
    return f" on {run.spec.reasoner_names[reasoner]}" if reasoner else ""
