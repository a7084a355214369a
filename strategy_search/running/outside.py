"""What an external proposer can do with a run that is not being driven: read a brief, try, and submit."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from strategy_search.executors.framing import pin, unpin
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief, Preview
from strategy_search.proposers.written import Written, read_candidate
from strategy_search.running.briefing import brief_of, items_to_try, waiting_round
from strategy_search.running.driver import Venue, attend
from strategy_search.running.experiments import experiment
from strategy_search.running.home_check import check_pictures
from strategy_search.running.proposing import Round
from strategy_search.running.run import Callables, Run
from strategy_search.storage import runs
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow


class TriedItem(Frozen):
    id: str
    answer: str | None
    """None with no model, and where none could be read."""
    gold: str
    score: float | None
    images: tuple[str, ...]
    """The paths of what the opening showed."""
    error: str | None
    question: str
    printed: str
    """What the opening printed."""
    reply: str
    feedback: str

    @classmethod
    def of(cls, item: Item, episode: Episode, images: Iterable[str]) -> Self:
        shown = Preview.of(item.id, episode)
        return cls(
            id=item.id,
            answer=episode.answer,
            gold=item.answer,
            score=episode.score,
            images=tuple(images),
            error=(shown.text if shown.raised else episode.problem) or None,
            question=item.prompt,
            printed="" if shown.raised else shown.text,
            reply=episode.reply,
            feedback=episode.feedback,
        )


class Tryout(Frozen):
    items: list[TriedItem]
    spent_usd: Dollars
    """By this tryout alone."""

    def placed_in(self, folder: Path) -> Self:
        items = [
            one.model_copy(update={"images": tuple(str(folder / path) for path in one.images)}) for one in self.items
        ]
        return self.model_copy(update={"items": items})


def current_brief(store: Store, run_id: str) -> Brief:
    runs.notice_dead_drivers(store)
    journal = Journal(store, run_id)
    number = waiting_round(journal)
    check_pictures(store, run_id)
    return brief_of(journal, number)


def try_strategy(
    store: Store,
    run_id: str,
    written: Written,
    *,
    items: int,
    with_model: bool,
    venue: Venue,
    callables: Callables | None = None,
) -> tuple[Tryout, dict[str, bytes]]:
    """On train items only, and under the run's budget. The opening's pictures come beside it, by their paths."""
    with runs.claim(store, run_id) as row:
        journal = Journal(store, run_id)
        if row.kind != "search" or not (rounds := journal.rounds()):
            raise BadInput(f"run {run_id} is not a search that has reached its first round")
        check_pictures(store, run_id)
        brief = brief_of(journal, max(rounds))
        strategy = pin(unpin(_read(written, brief).strategy), brief.setup)
        chosen, before = items_to_try(journal)[:items], total_spend(store, run_id).spent_usd
        episodes = attend(
            store, row, lambda run: experiment(run, strategy, chosen, with_model), venue, callables, not with_model
        )
    bare = {item.id: item for item in journal.items_of("train")}
    files: dict[str, bytes] = {}
    tried = []
    for number, (item, episode) in enumerate(episodes.items(), 1):
        # The hash keeps a viewer from showing an earlier tryout's picture under the same name.
        shown = {f"{number}-{one.digest[:8]}.{one.format}": one.data for one in Preview.of(item, episode).images}
        files |= shown
        tried.append(TriedItem.of(bare[item], episode, shown))
    return Tryout(items=tried, spent_usd=total_spend(store, run_id).spent_usd - before), files


def submit(store: Store, row: RunRow, written: Sequence[Written], venue: Venue) -> None:
    """All of a round's candidates or none. The caller has claimed the run."""
    journal = Journal(store, row.id)
    number = waiting_round(journal)
    brief = brief_of(journal, number)
    if len(written) > brief.wanted:
        raise BadInput(f"a round of this run takes at most {brief.wanted} candidates, not {len(written)}")
    candidates: tuple[Candidate, ...] = ()
    for one in written:
        candidates += (_read(one, brief, candidates),)

    async def work(run: Run) -> None:
        round_ = Round(run, number)
        for one, candidate in zip(written, candidates, strict=True):
            try:
                await round_.submit(candidate)
            except BadInput as error:
                raise BadInput(f"{one.source}: {error}") from error
        round_.record(diagnosis="", is_external=True)

    attend(store, row, work, venue, openings_only=True)


def _read(written: Written, brief: Brief, siblings: tuple[Candidate, ...] = ()) -> Candidate:
    try:
        return read_candidate(written, brief, siblings)
    except BadInput as error:
        raise BadInput(f"{written.source}: {error}") from error
