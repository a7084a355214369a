"""The ideas that cost no model call. A search screens them on its learning items before anything is proposed."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pkgutil import resolve_name
from statistics import fmean

from strategy_search.executors.framing import pin
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.ideas import Found, FreeIdea
from strategy_search.proposers.screening.samples import MOST_SAMPLES, labels, samples_of
from strategy_search.running.learning_ideas import by_learning
from strategy_search.running.run import Run
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import ItemRow

Source = Callable[[Run, Sequence[Item], float], Awaitable[Found]]
"""Takes the learning items, without their pictures' bytes, and the best score so far."""

_MOST_BYTES = 2**27
_RIVALRY, _LEAST_LEAD = 0.1, 0.15
_TRIAL_ITEMS = 60
_MOST_ENTRANTS = 3


def wants_free_ideas(run: Run) -> bool:
    """They are the keyless proposer's own first round."""
    config = run.spec.config
    return config.proposer.kind == "optuna" or (config.search.free_first and config.search.selection == "race")


async def free_ideas(run: Run) -> Found:
    """The best few, best first. Sources are asked cheapest first, until one leaves little to gain."""
    items, found = learning_items(run.journal, run.spec.seed), Found()
    for what, source in _sources(items) if items else ():
        run.update(stage=f"trying free ideas: {what}")
        found += await source(run, items, found.ideas[0].score if found.ideas else 0)
        if found.ideas and found.ideas[0].leaves_little(run.spec.config.search.accuracy):
            return found.model_copy(update={"ideas": found.ideas[:1]})
    rivals = [idea for idea in found.ideas if idea.score >= found.ideas[0].score - _RIVALRY]
    return found.model_copy(update={"ideas": tuple(rivals[:_MOST_ENTRANTS])})


def _sources(items: Sequence[Item]) -> Iterator[tuple[str, Source]]:
    reading = "text and codes", partial(_screened, "reading:by_reading")
    # Answers of which there are many are more likely printed than worked out.
    is_varied = not labels(samples_of(items[:MOST_SAMPLES]))
    yield "your own tools", partial(_screened, "reading:by_own_tools")
    if is_varied:
        yield reading
        yield "choosing among printed words", partial(_screened, "documents:by_choosing")
    yield "measurements", partial(_screened, "reading:by_measuring")
    if not is_varied:
        yield reading
    yield "learning from the pictures", by_learning


def learning_items(journal: Journal, seed: int) -> list[Item]:
    """Those that have pictures, each with its unit as its group. Any first few are of different units.

    Items that rank no candidate come before train.
    """
    rows = [row for row in journal.items() if row.may_be_shown and _can_be_screened(row)]
    rows.sort(key=lambda row: (row.split == "train", fingerprint([seed, row.id])))
    met, turn = Counter[str](), {}
    for row in rows:
        met[row.unit] = turn[row.id] = met[row.unit] + 1
    return [row.bare.model_copy(update={"group": row.unit}) for row in sorted(rows, key=lambda row: turn[row.id])]


def _can_be_screened(row: ItemRow) -> bool:
    return bool(row.item["images"]) and not row.item.get("environment")


def with_pictures(journal: Journal, items: Iterable[Item]) -> Iterator[Item]:
    """As many as can travel to a worker."""
    room = _MOST_BYTES
    for bare in items:
        yield (item := journal.item(bare.id).model_copy(update={"group": bare.group}))
        if (room := room - sum(len(picture.data) for picture in item.images)) < 0:
            return


async def _screened(name: str, run: Run, items: Sequence[Item], so_far: float) -> Found:
    samples = samples_of(list(with_pictures(run.journal, items[:MOST_SAMPLES])), not run.spec.metric.is_share)
    # By name, since commands that only read a run import this module too.
    work = resolve_name(f"strategy_search.proposers.{name}")
    found: Found = await run.executor.run(work, run.spec.setup, samples)
    for candidate in found.to_fit if run.spec.config.search.learn else ():
        # To fit on all the items may take long, so a few must first show that it is worth it.
        guessing = max(Counter(item.answer for item in items).values()) / len(items)
        to_beat = max([guessing + _LEAST_LEAD, so_far - _RIVALRY, *(idea.score for idea in found.ideas)])
        if any(idea.score > to_beat for idea in (await _fitted(run, candidate, items, _TRIAL_ITEMS)).ideas):
            found += await _fitted(run, candidate, items)
    return found


async def _fitted(run: Run, candidate: Candidate, items: Sequence[Item], most: int | None = None) -> Found:
    """With a call for each field, the score is the share of the fields that are right."""
    fit = await run.scorer.fitter.fit(pin(candidate.strategy, run.spec.setup), most=most)
    if not fit.learnt:
        return Found()
    count, marks = min(most or len(items), len(items)), defaultdict(list)
    for one in chain(*fit.held_out):
        marks[one.item].append(one.is_right)
    score = min(sum(map(fmean, marks.values())) / count, 1)
    missed = [item.id for item in items if not all(marks.get(item.id, [False]))]
    named = ((head.name, guesses) for head, guesses in zip(fit.learnt.heads, fit.held_out, strict=True) if head.name)
    shares = ", ".join(f"{name!r:.80} {fmean(one.is_right for one in guesses):.0%}" for name, guesses in named)
    return Found(
        ideas=[FreeIdea(candidate=candidate, score=score, items=count, missed=missed)],
        notes=[f"{candidate.name} was right on: {shares}."] if shares else [],
    )
