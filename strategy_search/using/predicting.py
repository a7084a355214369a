"""A `predict` run: it lists its inputs once, then answers them. Only those in flight are in memory."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack
from dataclasses import replace
from itertools import islice

from strategy_search.kernel.episode import Episode
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.item import Item, content_hash
from strategy_search.kernel.trial import Trial
from strategy_search.running.run import Run
from strategy_search.storage import calls, predictions
from strategy_search.storage.predictions import Stored
from strategy_search.tasks.inputs import Input
from strategy_search.using.pixels import PixelsInFlight
from strategy_search.using.recipe import Recipe, check_pictures, crash_of
from strategy_search.using.remembered import Remembered, classes_of

ERRORS_IN_A_ROW = 20
"""After so many, the fault is not with the inputs."""
_UNFAMILIAR_SHARE = 0.2
"""Some of any new pictures are unlike the labelled ones. This many say that the data has moved."""
_LISTED_AT_A_TIME = 64
_READ_AHEAD = 4
_LAST_WORDS_SECONDS = 2


async def predict(run: Run) -> None:
    ((name, row),) = run.journal.candidates().items()
    recipe = Recipe(run.journal.strategy(row), run.spec.config)
    await _list_inputs(run, recipe.remembered)
    run.update(stage="answering")
    stream = _Stream(run, name, recipe)
    workers = [asyncio.create_task(stream.work()) for _ in range(run.spec.config.search.concurrency + _READ_AHEAD)]
    try:
        await asyncio.wait(workers)
    finally:
        # A run that stops has waited for its calls in flight, and their answers are a moment from being recorded.
        await asyncio.wait(workers, timeout=_LAST_WORDS_SECONDS)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    if stream.error:
        raise stream.error
    _note_mishaps(run)


def as_asked(inputs: Iterable[Input], remembered: Remembered) -> Iterator[Input]:
    """A loose picture in a folder that is named after one of its classes has that class as its right answer."""
    for one in inputs:
        if (item := one.item and remembered.complete(one.item)) and one.folder in classes_of(item):
            item = item.model_copy(update={"answer": one.folder})
        yield replace(one, item=item)


async def _list_inputs(run: Run, remembered: Remembered) -> None:
    """Whatever then happens to their folders and tables, each has a row."""
    store, inputs = run.journal.store, run.spec.inputs
    assert inputs, "a prediction has them"
    if inputs.is_listed:
        return
    run.update(stage="listing the inputs")
    predictions.forget_inputs(store, run.row.id)
    listed, count = as_asked(inputs.listed(), remembered), 0
    while some := await asyncio.to_thread(lambda: list(islice(listed, _LISTED_AT_A_TIME))):
        predictions.add_inputs(store, run.row.id, count, [one.as_stored() for one in some])
        count += len(some)
    spec = run.spec.model_copy(update={"inputs": inputs.model_copy(update={"is_listed": True})})
    plan = run.plan.model_copy(update={"test": count, "test_episodes": count})
    run.update(spec=spec.model_dump(mode="json"), plan=plan.model_dump(mode="json"))


class _Stream:
    def __init__(self, run: Run, name: str, recipe: Recipe) -> None:
        self._run, self._name, self._recipe, self._store = run, name, recipe, run.journal.store
        self._inputs, self._reading = predictions.inputs(self._store, run.row.id), asyncio.Lock()
        self._pixels, self._errors_in_a_row = PixelsInFlight(), 0
        self.error: Exception | None = None

    async def work(self) -> None:
        try:
            while True:
                async with AsyncExitStack() as held:
                    # While one input waits for room, no further file is read.
                    async with self._reading:
                        if self.error or not (taken := await asyncio.to_thread(self._next_unanswered)):
                            return
                        await held.enter_async_context(self._pixels.room_for(taken[1]))
                    await self._answer(*taken)
                    del taken
        except Exception as error:
            self.error = self.error or error
            self._run.runner.ledger.stop(error)

    def _next_unanswered(self) -> tuple[Stored, Item] | None:
        """An answer from before a resume stands, unless its picture has changed."""
        for stored in self._inputs:
            self._run.runner.ledger.check_running()
            one = Input.from_stored(self._store.revive(Item, stored.item)).loaded()
            if one.item is None:
                if not stored.is_settled:
                    self._record(stored, Episode(outcome="errored", problem=one.problem or ""))
            elif not stored.is_settled or stored.content_hash != _content(one.item):
                return stored, one.item
        return None

    async def _answer(self, stored: Stored, item: Item) -> None:
        run, purpose = self._run, Trial(self._name, stored.id).purpose
        try:
            await asyncio.to_thread(self._recipe.check_undecoded, item)
            episode = await run.runner.run(purpose, lambda: self._recipe.job(item))
        except BadInput:
            try:
                await asyncio.to_thread(check_pictures, item)
            except BadInput as damage:
                return self._record(stored, Episode(outcome="errored", problem=str(damage)))
            raise
        run.runner.stop_if_unreachable(episode)
        result = self._recipe.result(item, episode)
        if item.answer and run.grader and not run.metric.gold_fault(item):
            # Where the judge fails, the answer stands without a score.
            graded = await run.grader.grade(purpose, lambda: item, episode)
            episode = episode.model_copy(update={"score": graded.score, "feedback": graded.feedback})
        steps = tuple(
            step.model_copy(
                update={"images": (), "asked": tuple(a.model_copy(update={"images": ()}) for a in step.asked)}
            )
            for step in episode.steps
        )
        told = result.model_dump(mode="json", include={"choice", "fields", "confidence", "accepted"}) | {
            "crash": crash_of(episode),
            "is_unfamiliar": any(guess.is_unfamiliar for step in steps for guess in step.guesses),
        }
        kept = episode.model_copy(update={"answer": result.answer, "problem": result.problem, "steps": steps})
        self._record(stored, kept, _content(item), told)
        return self._watch_for_an_outage(purpose, episode)

    def _record(
        self, stored: Stored, episode: Episode, content: str = "", told: dict[str, object] | None = None
    ) -> None:
        predictions.prepare_for_answer(self._store, self._run.row.id, stored, content, told or {})
        self._run.journal.record_episode(Trial(self._name, stored.id), "test", episode)

    def _watch_for_an_outage(self, purpose: str, episode: Episode) -> None:
        """A provider that answers others may turn down any number of inputs for what they are."""
        run = self._run
        if episode.outcome != "errored":
            self._errors_in_a_row *= episode.answered_by == "code"
        elif not (run.runner.was_rejected(purpose) and calls.has_reply(self._store, run.row.id, "reasoner")):
            self._errors_in_a_row += 1
        if self._errors_in_a_row >= ERRORS_IN_A_ROW:
            raise RunStopped(f"{ERRORS_IN_A_ROW} inputs in a row kept failing: {episode.problem}")


def _content(item: Item) -> str:
    return content_hash(item.prompt, [picture.digest for picture in item.images])


def _note_mishaps(run: Run) -> None:
    counts, first_crash = Counter[str](), ""
    for stored in predictions.inputs(run.journal.store, run.row.id):
        told = stored.told
        counts.update(run=bool(told), crashed=bool(told.get("crash")), unfamiliar=bool(told.get("is_unfamiliar")))
        first_crash = first_crash or told.get("crash", "")
    if counts["crashed"]:
        run.note(f"On {counts['crashed']:,} of the inputs, whose rows are not accepted, {first_crash}")
    if counts["unfamiliar"] > max(_UNFAMILIAR_SHARE * counts["run"], 1):
        run.note(
            f"{counts['unfamiliar']:,} of {counts['run']:,} inputs are unlike all the labelled pictures, so the data "
            "has moved and the tested accuracy may not hold. Check some rows, and search again with that file added."
        )
