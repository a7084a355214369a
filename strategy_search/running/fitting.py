"""Fits a run's learning strategies, each once, and gives every trial a fit that never saw its item."""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from strategy_search.executors import kept
from strategy_search.executors.agent import Job, Lesson
from strategy_search.executors.learning.calls import Shown, sites
from strategy_search.executors.learning.labelled import FOLDS, Labelled, prefixed
from strategy_search.executors.learning.recognising import AMOUNT, MAX_CLASSES, is_amount
from strategy_search.executors.learning.teaching import accuracy_with_half, fit_head, held_out_guesses
from strategy_search.executors.workbench import Workbench, all_settled
from strategy_search.kernel.frozen import Frozen, fingerprint
from strategy_search.kernel.item import Item
from strategy_search.kernel.learning import Learning
from strategy_search.kernel.learnt import ArrayFile, Arrays, Encoder, Head, HeldOutGuess, Learnt
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import Metric, matches
from strategy_search.metrics.choice import gold_letter, options_of
from strategy_search.metrics.fields import field_of, is_object, text_of
from strategy_search.metrics.literals import literal
from strategy_search.metrics.numeric import Numeric
from strategy_search.metrics.values import number_in
from strategy_search.running.runner import Runner
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import ItemRow

_FEWEST_ITEMS, _PROBED_ITEMS, _MOST_HEADS = 4, 8, 64
_MOST_NAMED_CLASSES = 200
_AT_ONCE = 8
_KEPT_FORMAT = 2
"""Raise it when a fit changes between releases, or homes go on using the fits that they have kept."""


class Fit(Frozen):
    learnt: Learnt | None = None
    """None where too few labelled items reached a call."""
    held_out: tuple[tuple[HeldOutGuess, ...], ...] = ()
    """For each head. That of `similar` guesses nothing."""
    fields: tuple[str, ...] = ()
    """For each head, the field of the gold that it learnt, or "" for the whole."""
    with_half: tuple[float | None, ...] = ()
    """In a final fit, each head's accuracy on half of the items."""

    @property
    def guesses(self) -> list[HeldOutGuess]:
        """Each item's last. Of a record, that is one for each field, and a wrong one then stands for them all."""
        fields = zip(self.fields, self.held_out, strict=True)
        last = {(one.item, field): one for field, guesses in fields for one in guesses}.values()
        worst = {one.item: one for one in sorted(last, key=lambda one: (not one.is_right, one.is_doubted))}
        return [worst[item] for item in dict.fromkeys(one.item for one in last)]

    @property
    def learning(self) -> Learning | None:
        if not (guesses := self.guesses):
            return None
        # The learning curve is of one head, which must then speak for all.
        halves = [half for some, half in zip(self.held_out, self.with_half, strict=True) if list(some) == guesses]
        return Learning.of(guesses, *halves[-1:])


class _Pupil(NamedTuple):
    row: ItemRow
    fold: int


class Fitter:
    """A search's fit is on the train and learning items. The `final` one adds dev, and is the one that is tested."""

    def __init__(self, journal: Journal, spec: RunSpec, runner: Runner, metric: Metric | None) -> None:
        self._journal, self._spec, self._runner, self._metric = journal, spec, runner, metric
        self._fits: dict[str, asyncio.Task[Fit]] = {}
        self._stored: set[tuple[str, bool]] = set()
        self._one_at_a_time = asyncio.Lock()

    async def for_trial(self, name: str, strategy: Strategy, item: str, is_test: bool) -> Strategy:
        """The candidate's row gets the fit too, so that whatever is exported has learnt."""
        if not strategy.learns or (strategy.learnt and not self._is_search):
            return strategy
        final = is_test and self._is_search
        if not (learnt := (await self.fit(strategy, final)).learnt):
            return strategy.having_learnt(None)
        if not self._stored & {(name, final), (name, True)}:
            self._stored.add((name, final))
            self._journal.record_learnt(name, learnt)
        return strategy.having_learnt(learnt.model_copy(update={"fold": self._folds.get(item)}))

    async def fit(self, strategy: Strategy, final: bool = False, most: int | None = None) -> Fit:
        """Of a pinned strategy, or a trial of it on `most` items. A kill loses no more than the pictures in flight."""
        assert strategy.framing, "strategies are pinned before they run"
        most = most if most and most < len(self._folds) else None
        own = strategy.framing.own_toolkits
        key = fingerprint([strategy.opening, strategy.toolkits, own, self._lesson_key, final, most])
        if key not in self._fits:
            self._fits[key] = asyncio.create_task(self._kept_or_fitted(strategy, key, final, most))
        return await asyncio.shield(self._fits[key])

    def pupils(self, final: bool) -> list[_Pupil]:
        """A group's items share a fold, and each answer is spread over the folds."""
        rows = [row for split in ("train", "learn", "dev") for row in self._rows if row.split == split]
        rows = [row for row in rows if (final or row.may_be_shown) and self._spec.config.search.learn]
        answers = {row.unit: row.item["answer"] for row in rows}
        units = sorted(answers, key=lambda unit: (answers[unit], fingerprint([unit, self._spec.seed])))
        folds = {unit: place % FOLDS for place, unit in enumerate(units)}
        return [_Pupil(row, folds[row.unit]) for row in rows]

    async def close(self) -> None:
        for task in self._fits.values():
            task.cancel()
        await asyncio.gather(*self._fits.values(), return_exceptions=True)

    @cached_property
    def _rows(self) -> Sequence[ItemRow]:
        return self._journal.items()

    @cached_property
    def _folds(self) -> dict[str, int]:
        return {pupil.row.id: pupil.fold for pupil in self.pupils(final=False)}

    @cached_property
    def _is_search(self) -> bool:
        return runs.get(self._journal.store, self._journal.run_id).kind == "search"

    @cached_property
    def _lesson_key(self) -> str:
        items = [[row.id, row.split, row.unit, row.item, fold] for row, fold in self.pupils(final=True)]
        scoring = [self._spec.metric.name, self._spec.config.task.tolerance]
        learners = [version("strategy-search"), _KEPT_FORMAT]
        return fingerprint([items, scoring, self._spec.setup.model_dump(mode="json"), learners])

    async def _kept_or_fitted(self, strategy: Strategy, key: str, final: bool, most: int | None) -> Fit:
        if (described := kept.find(key)) and (arrays := kept.find(f"{key} arrays")):
            fields = json.loads(described.data)
            fields["learnt"]["arrays"] = ArrayFile.from_bytes(arrays.data)
            return Fit.model_validate(fields)
        async with self._one_at_a_time:
            stage = runs.get(self._journal.store, self._journal.run_id).stage
            fit = await self._fit(strategy, final, most)
            runs.change(self._journal.store, self._journal.run_id, stage=stage)
        if fit.learnt:
            kept.keep(f"{key} arrays", kept.Kept(fit.learnt.arrays.data, 0))
            kept.keep(key, kept.Kept(fit.model_dump_json().encode(), 0))
        return fit

    async def _fit(self, strategy: Strategy, final: bool, most: int | None) -> Fit:
        """Each pass runs the opening until it uses a call that has no head yet, so one may build on another's guess."""
        pupils, fit = _sample(self.pupils(final), most), Fit()
        heads: list[Head] = []
        arrays: Arrays = {}
        while len(heads) < _MOST_HEADS and (calls := await self._lessons(strategy.having_learnt(fit.learnt), pupils)):
            held_out, with_half = list(fit.held_out), list(fit.with_half)
            fields = [label_of(pupil.row.bare, self._metric, shown.head.name)[1] for (pupil, shown), *_ in calls]
            for data in [await self._labelled(shown) for shown in calls]:
                fitted = await asyncio.to_thread(fit_head, data)
                arrays |= prefixed(len(heads), fitted.arrays)
                heads.append(fitted.head)
                held_out.append(tuple(await asyncio.to_thread(held_out_guesses, data, fitted)))
                with_half.append(
                    await asyncio.to_thread(accuracy_with_half, data) if final and fitted.guesses else None
                )
            items = max(fit.learnt.items if fit.learnt else 0, *map(len, calls))
            learnt = Learnt(items=items, heads=tuple(heads), arrays=ArrayFile.of(arrays))
            fit = Fit(
                learnt=learnt, held_out=tuple(held_out), fields=(*fit.fields, *fields), with_half=tuple(with_half)
            )
        if not (final and fit.learnt):
            return fit
        whole = ArrayFile.of({name: array for name, array in arrays.items() if not name.split("/")[1].isdigit()})
        return fit.model_copy(update={"learnt": fit.learnt.model_copy(update={"arrays": whole})})

    async def _lessons(self, strategy: Strategy, pupils: Sequence[_Pupil]) -> list[list[tuple[_Pupil, Shown]]]:
        """For each call that enough items reach next, what it was handed on them."""
        fitted = {head.site for head in strategy.learnt.heads} if strategy.learnt else set()
        lacks_a_head = not fitted >= set(range(len(sites(strategy.opening))))
        train = [pupil for pupil in pupils if pupil.row.split == "train"] or pupils[: self._spec.config.search.train]
        first, done = train if lacks_a_head else train[:_PROBED_ITEMS], count(1)

        def progress() -> None:
            if (items := next(done)) % 10 == 0:
                stage = f"learning from the labelled items: {items:,} of {len(pupils):,}"
                runs.change(self._journal.store, self._journal.run_id, stage=stage)

        lessons = await self._run_on(first, strategy, lacks_a_head, progress)
        if any(lesson.shown for lesson in lessons) and not any(lesson.has_called_a_model for lesson in lessons):
            lessons += await self._run_on(pupils[len(first) :], strategy, False, progress)
        calls = defaultdict(list)
        for pupil, lesson in zip(pupils, lessons, strict=False):
            for shown in lesson.shown:
                calls[shown.head.function, shown.head.site, shown.head.name].append((pupil, shown))
        return [call for call in calls.values() if _can_be_fitted(call, self._metric)]

    async def _run_on(
        self, pupils: Sequence[_Pupil], strategy: Strategy, may_pay: bool, progress: Callable[[], None]
    ) -> list[Lesson]:
        # The encoders are the bottleneck, and each waiting sandbox holds a decoded picture.
        slots = asyncio.Semaphore(self._spec.config.search.concurrency if may_pay else _AT_ONCE)

        async def lesson(pupil: _Pupil) -> Lesson:
            learnt = strategy.learnt and strategy.learnt.model_copy(update={"fold": pupil.fold})

            def job() -> Job:
                item, fitted = self._journal.item(pupil.row.id), strategy.having_learnt(learnt)
                lesson = "paid" if may_pay else "free"
                return Job(setup=self._spec.setup, strategy=fitted, item=item, opening_only=True, lesson=lesson)

            async with slots:
                episode = await self._runner.run(f"learning from {pupil.row.id}", job)
            progress()
            return episode if isinstance(episode, Lesson) else Lesson(outcome="errored")

        return await all_settled(*map(lesson, pupils))

    async def _labelled(self, call: Sequence[tuple[_Pupil, Shown]]) -> Labelled:
        head, items = call[0][1].head, [pupil.row.bare for pupil, _ in call]
        labels, fields = zip(*(label_of(item, self._metric, head.name) for item in items), strict=True)
        data = Labelled(
            ids=[item.id for item in items],
            labels=labels,
            folds=np.array([pupil.fold for pupil, _ in call]),
            shown=[shown for _, shown in call],
            matches=lambda at, text: matches(text, items[at], fields[at], self._metric),
            has_classes=any(map(options_of, items)),
        )
        classes = sorted(set(labels))
        if head.function == "recognise" and not is_amount(data) and len(classes) <= _MOST_NAMED_CLASSES:
            for name, encoder in head.encoders.items():
                if (read := await self._runner.executor.run(_read, encoder, captions(classes))) is not None:
                    data.class_names[name] = read
        return data


def _can_be_fitted(call: Sequence[tuple[_Pupil, Shown]], metric: Metric | None) -> bool:
    """Thousands of different texts are no classes, and each would take a column of weights."""
    head = call[0][1].head
    labels = {label_of(pupil.row.bare, metric, head.name)[0] for pupil, _ in call if head.function == "recognise"}
    has_room = len(labels) <= MAX_CLASSES or all(map(AMOUNT.fullmatch, labels))
    return has_room and len(call) >= _FEWEST_ITEMS and len({pupil.fold for pupil, _ in call}) > 1


def _sample(pupils: Sequence[_Pupil], most: int | None) -> list[_Pupil]:
    """The answers take turns in each fold, so that a rare flaw is not left out. The order is kept."""
    met, turns = Counter[tuple[str, int]](), {}
    for row, fold in sorted(pupils, key=lambda pupil: fingerprint(pupil.row.id)):
        met[row.item["answer"], fold] += 1
        turns[row.id] = met[row.item["answer"], fold]
    taken = set(sorted(turns, key=turns.__getitem__)[:most])
    return [pupil for pupil in pupils if pupil.row.id in taken]


def label_of(item: Item, metric: Metric | None, name: str = "") -> tuple[str, str]:
    """What a call of that name learns on an item, and the gold's field that this is, if it is one."""
    if options := options_of(item):
        return options.get(gold_letter(item) or "", item.answer), ""
    if name and is_object(item.answer):
        return text_of(field_of(literal(item.answer), name)), name
    if isinstance(metric, Numeric) and (amount := number_in(item.answer, item.question)) is not None:
        # Or "4.2 bar" and "4,3" would be two classes, with nothing between them.
        return f"{amount:f}", ""
    return item.answer.strip(), ""


def captions(classes: Sequence[str]) -> list[str]:
    return [f"this is a photo of {name.replace('_', ' ').lower()}." for name in classes]


async def _read(bench: Workbench, encoder: Encoder, texts: Sequence[str]) -> Any:
    return await bench.encoders.read(encoder, texts)
