"""What an external proposer can do with a run that is not being driven: read a brief, try, and submit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Self

from pydantic import Field

from strategy_search.executors.framing import pin, unpin
from strategy_search.kernel.episode import AnsweredBy, Episode
from strategy_search.kernel.errors import BadInput, RunStopped, StopReason
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief, Preview
from strategy_search.proposers.brief_text import dialogue, viewable
from strategy_search.proposers.traces import spelt_out
from strategy_search.proposers.written import Written, read_candidate
from strategy_search.running.briefing import brief_of, is_miss, items_to_try, waiting_round
from strategy_search.running.driver import DriverOptions, attend
from strategy_search.running.experiments import experiment, how_it_learns, recorded
from strategy_search.running.home_check import check_pictures
from strategy_search.running.proposing import Round
from strategy_search.running.run import Run
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow


class TryOptions(Frozen):
    items: int = Field(6, ge=1)
    """How many items, unless `ids` names them."""
    ids: tuple[str, ...] = ()
    failures: bool = False
    """Take the items that were missed when they were last tried or shown."""
    no_model: bool = False
    """Run only the opening."""


class TriedItem(Frozen):
    id: str
    answer: str | None
    """None where none could be read, and with no model where the opening gave none."""
    gold: str
    score: float | None
    answered_by: AnsweredBy | None = None
    confidence: float | None = None
    inputs: tuple[str, ...] = ()
    images: tuple[str, ...]
    """The paths of what the opening showed."""
    error: str | None
    question: str
    printed: str
    """What the opening printed, and what it asked and was told."""
    reply: str
    feedback: str

    @classmethod
    def of(cls, item: Item, episode: Episode, inputs: Iterable[str], images: Iterable[str]) -> Self:
        shown = Preview.of(item.id, episode)
        return cls(
            id=item.id,
            answer=episode.answer and spelt_out(item, episode.answer),
            gold=spelt_out(item, item.answer),
            score=episode.score,
            answered_by=None if episode.score is None else episode.answered_by,
            confidence=episode.confidence,
            inputs=tuple(inputs),
            images=tuple(images),
            error=(shown.text if shown.raised else episode.problem) or None,
            question=item.prompt,
            printed="\n".join(filter(None, ["" if shown.raised else shown.text, *dialogue(shown.asked)])),
            reply=episode.reply,
            feedback=episode.feedback,
        )


class Tryout(Frozen):
    items: list[TriedItem]
    score: float | None = None
    """The mean over the items that were answered."""
    learning: str = ""
    """For a strategy that learns: how it did on all the learning items, in folds."""
    spent_usd: Dollars
    """By this tryout alone."""
    left_usd: Dollars | None = None
    stopped: str = ""
    """Why not all the items were tried, if so."""
    stop_reason: StopReason | None = None

    def placed_in(self, folder: Path) -> Self:
        def placed(one: TriedItem) -> TriedItem:
            paths = {name: tuple(str(folder / path) for path in getattr(one, name)) for name in ("inputs", "images")}
            return one.model_copy(update=paths)

        return self.model_copy(update={"items": list(map(placed, self.items))})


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
    options: TryOptions,
    driving: DriverOptions,
    earlier: Sequence[Written] = (),
) -> tuple[Tryout, dict[str, bytes]]:
    """On learning items only, and under the run's budget. It may extend one of `earlier`.

    Its pictures come beside it, by their paths. If it is stopped, it gives the items that were finished.
    """
    with runs.claim(store, run_id) as row:
        journal, spec, with_model = Journal(store, run_id), RunSpec.model_validate(row.spec), not options.no_model
        if row.kind != "search" or not (rounds := journal.rounds()):
            raise BadInput(f"run {run_id} is not a search that has reached its first round")
        check_pictures(store, run_id)
        brief = brief_of(journal, max(rounds))
        strategy = pin(unpin(_read([*earlier, written], brief)[-1].strategy), brief.setup)
        if options.no_model and not strategy.opening:
            raise BadInput(f"{written.source} has no opening, so with no model there is nothing to run")
        chosen = _chosen(journal, spec, brief, strategy, options)
        before, stop = total_spend(store, run_id).spent_usd, None

        async def work(run: Run) -> tuple[dict[str, Episode], str]:
            return await experiment(run, strategy, chosen, with_model), await how_it_learns(run, strategy)

        try:
            episodes, learning = attend(store, row, work, driving, openings_only=options.no_model)
        except RunStopped as error:
            stop, learning, done = error, "", recorded(journal, spec, strategy, with_model)
            episodes = {item: journal.trace(done[item]) for item in chosen if item in done}
    files: dict[str, bytes] = {}
    tried = []
    for number, (item, episode) in enumerate(zip(map(journal.item, episodes), episodes.values(), strict=True), 1):
        # The hash keeps a viewer from showing an earlier tryout's picture under the same name.
        inputs, shown = (
            {f"{number}-{mark}{one.digest[:8]}.{one.format}": one.data for one in pictures}
            for mark, pictures in (("input-", map(viewable, item.images)), ("", Preview.of(item.id, episode).images))
        )
        files |= inputs | shown
        tried.append(TriedItem.of(item, episode, inputs, shown))
    scores, spent = [one.score for one in tried if one.score is not None], total_spend(store, run_id).spent_usd
    return Tryout(
        items=tried,
        score=fmean(scores) if scores else None,
        learning=learning,
        spent_usd=spent - before,
        left_usd=None if row.budget_usd is None else row.budget_usd - spent,
        stopped=str(stop or ""),
        stop_reason=stop.reason if stop else None,
    ), files


def _chosen(journal: Journal, spec: RunSpec, brief: Brief, strategy: Strategy, options: TryOptions) -> list[str]:
    """What costs money keeps to the same items, so that a repeat is free. What does not moves on to the least tried."""
    allowed, rows = items_to_try(journal), journal.episodes("experiment").values()
    if unknown := [item for item in options.ids if item not in allowed]:
        raise BadInput(f"{unknown[0]!r} is not among the train items, which are the only ones that can be tried")
    if options.failures:
        answers = {row.candidate for row in rows if row.score is not None}
        scored = [(trace.item.id, trace.episode.score) for trace in reversed(brief.traces)]
        scored += [(row.item_id, row.score) for row in rows if row.candidate in answers and row.outcome != "errored"]
        latest_first = dict.fromkeys(item for item, _ in reversed(scored)) | dict(scored)
        metric, items = spec.load_metric(), {row.id: row for row in journal.items()}
        missed = [item for item, score in latest_first.items() if is_miss(metric, items[item].bare, score)]
        if not (chosen := [*options.ids, *missed[: options.items]]):
            raise BadInput("no item was missed when it was last tried: leave out --failures to try others")
        return list(dict.fromkeys(chosen))
    if options.ids:
        return list(dict.fromkeys(options.ids))
    if options.no_model:
        times, own = Counter(row.item_id for row in rows), recorded(journal, spec, strategy)
        allowed.sort(key=lambda item: (not (item in own and own[item].cost_usd), times[item]))
    return allowed[: options.items]


def submit(store: Store, row: RunRow, written: Sequence[Written], driving: DriverOptions) -> None:
    """All of a round's candidates or none. The caller has claimed the run."""
    journal = Journal(store, row.id)
    number = waiting_round(journal)
    brief = brief_of(journal, number)
    if len(written) > brief.wanted:
        raise BadInput(f"a round of this run takes at most {brief.wanted} candidates, not {len(written)}")
    candidates = _read(written, brief)

    async def work(run: Run) -> None:
        round_ = Round(run, number)
        for one, candidate in zip(written, candidates, strict=True):
            try:
                await round_.submit(candidate)
            except BadInput as error:
                raise BadInput(f"{one.source}: {error}") from error
        round_.record(diagnosis="", is_external=True)

    attend(store, row, work, driving, openings_only=True)


def _read(written: Sequence[Written], brief: Brief) -> tuple[Candidate, ...]:
    candidates: tuple[Candidate, ...] = ()
    for one in written:
        try:
            candidates += (read_candidate(one, brief, candidates),)
        except BadInput as error:
            raise BadInput(f"{one.source}: {error}") from error
    return candidates
