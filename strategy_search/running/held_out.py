"""The held-out test of a search, and the scoring of an evaluation."""

from collections.abc import Collection

from strategy_search.kernel.errors import RunStopped
from strategy_search.reports.evaluation import evaluation_result
from strategy_search.reports.held_out import held_out_result
from strategy_search.running.drafts import BASELINE, PLAIN
from strategy_search.running.run import Run
from strategy_search.storage.journal import EpisodeKey
from strategy_search.storage.tables import EpisodeRow


async def test_winner(run: Run, winner: str) -> None:
    plain = PLAIN if run.spec.setup.writes_code else None
    units = {row.id: row.unit for row in run.journal.items() if row.split == "test"}
    names = dict.fromkeys([winner, BASELINE, plain or BASELINE])
    episodes = await run.scorer.score([EpisodeKey(name, item) for item in units for name in names], "test")
    result = held_out_result(episodes, units, run.spec.metric, BASELINE, winner, plain, run.journal.earlier_looks())
    if result is None:
        raise RunStopped("every item of the held-out test errored")
    if lost := len(units) - result.items:
        run.note(f"{lost} of the {len(units)} test items kept erroring, and are left out of the result.")
    _note_mishaps(run, episodes.values())
    run.update(result=result.model_dump(mode="json"))


async def evaluate(run: Run) -> None:
    run.update(stage="scoring")
    names, items = list(run.journal.candidates()), run.journal.items()
    # Item by item, so that a run that stops has compared the strategies on the same ones.
    keys = [
        EpisodeKey(name, item.id, draw) for seed in run.spec.draws for item in items for name in names for draw in seed
    ]
    episodes = await run.scorer.score(keys, "test")
    _note_mishaps(run, episodes.values())
    run.update(result=evaluation_result(episodes, items, names, run.spec).model_dump(mode="json"))


def _note_mishaps(run: Run, episodes: Collection[EpisodeRow]) -> None:
    """Without these, a typo or a limit would read as an idea that does not help."""
    for name in dict.fromkeys(row.candidate for row in episodes):
        own = [row for row in episodes if row.candidate == name]
        if crashed := [row for row in own if row.opening_crashed]:
            error = run.journal.steps(crashed[0])[0].observation.strip().rpartition("\n")[2]
            run.note(f"The opening of {name} raised in {len(crashed)} of {len(own)} episodes, first: {error}")
        if failed := [row for row in own if row.outcome == "failed"]:
            run.note(f"{len(failed)} of {len(own)} episodes of {name} gave no answer, first: {failed[0].problem}")
