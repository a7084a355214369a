"""What a strategy was chosen on, so that no later run tests it there."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item, content_hash
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.wording import counted
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.tasks.copies import matching
from strategy_search.tasks.findings import TaskFinding
from strategy_search.tasks.splits import Splits, split
from strategy_search.tasks.task import Entry, Task
from strategy_search.tasks.units import independent_units, marks_of

_LOOK = re.compile("~[0-9a-f]{36}")


class Seen(NamedTuple):
    marks: frozenset[str] = frozenset()
    """As `marks_in_export` gives them."""
    warnings: tuple[str, ...] = ()

    def items_in(self, entries: Sequence[Entry]) -> set[str]:
        if not self.marks:
            return set()
        looks = [mark[1:] for mark in self.marks if _LOOK.fullmatch(mark)]
        copies = matching([entry.look for entry in entries if entry.look], looks)
        known = {entry.id for entry in entries if entry.look in copies or marks_of(entry)[0] in self.marks}
        # Any data set may have a group 7. It is the same one where the sets share a picture or a question.
        if known or any(_asked(entry) in self.marks for entry in entries):
            known |= {entry.id for entry in entries if self.marks.intersection(_names(entry))}
        return known


def marks_in_export(entries: Iterable[Entry]) -> set[str]:
    """Hashes that tell these items, their copies and their group-mates in any file, and give none of them away."""
    marks = set()
    for entry in entries:
        marks.update([marks_of(entry)[0], *(names := _names(entry)), *([_asked(entry)] if names else [])])
        marks.update([f"~{entry.look}"] if entry.look else [])
    return marks


def _names(entry: Entry) -> list[str]:
    return [*marks_of(entry)[1:], *filter(None, [entry.source])]


def _asked(entry: Entry) -> str:
    return fingerprint({"asked": [entry.question, entry.choices]})[:16]


def seen_in_run(journal: Journal) -> list[str]:
    """Train and dev, the learning items if they were used, and all that the run's candidates had seen."""
    marks = set(RunSpec.model_validate(runs.get(journal.store, journal.run_id, even_pruned=True).spec).seen)
    is_screened = any(row.evidence.get("screening") for row in journal.rounds().values())
    used = {"train", "dev", *["learn"] * is_screened}
    for strategy in (row.strategy for row in journal.candidates().values()):
        marks.update((strategy.get("provenance") or {}).get("seen", ()))
        # Even where the winner learnt nothing, it was chosen over rivals that these items ranked.
        if strategy.get("acceptance") or strategy.get("learnt") or "learn" in (strategy.get("toolkits") or ()):
            used.add("learn")
    return sorted(marks | marks_in_export(_entries(journal, *used)))


def seen_by_latecomer(journal: Journal, strategy: Strategy) -> Seen:
    """A run's splits are fixed before its proposer speaks, so a candidate that knows a test item is turned back."""
    seen = seen_by([strategy])
    tested = _entries(journal, "test") if seen.marks or strategy.examples else []
    if known := seen.items_in(tested).union(_held_as_examples(tested, [strategy])):
        raise BadInput(
            f"it was chosen on {len(known)} of this run's test items, or holds them as worked examples. Give it to a "
            "new search as a starting point, which keeps those items out of the test"
        )
    return seen


def seen_by(strategies: Sequence[Strategy]) -> Seen:
    marks: set[str] = set()
    warnings = []
    for strategy in strategies:
        facts = strategy.provenance or {}
        if isinstance(listed := facts.get("seen"), list):
            marks.update(map(str, listed))
        elif "run" in facts:
            warnings.append(
                f"{strategy.name} does not say which items it was chosen on. If they are among this run's test items, "
                f"its score there flatters it. `strategy-search export {facts['run']}` in its own home mends this."
            )
    return Seen(frozenset(marks), tuple(warnings))


def splits_for(
    task: Task, strategies: Sequence[Strategy], seen: Seen, seed: int, train: int, dev: int, test: int
) -> Splits:
    """The usual splits, unless their first `test` test items hold some that the strategies have seen."""
    splits, known = split(task.entries, seed=seed, train=train, dev=dev), seen.items_in(task.entries)
    tainted, warnings = {splits.units[item] for item in known}, list(seen.warnings)
    if moved := sum(splits.units[item] in tainted for item in splits.test[:test]):
        splits = split(task.entries, seed=seed, train=train, dev=dev, seen=known)
        warnings.append(
            f"{counted(moved, 'item was', 'items were')} moved out of the test split, because a given strategy was "
            "chosen on them or on others of their groups."
        )
    return _without_examples(_noted(splits, *warnings, test=splits.test[:test]), task, strategies)


def everything(task: Task, strategies: Sequence[Strategy], seen: Seen, seed: int) -> Splits:
    """All items as one split, for an evaluation that asks for that."""
    items = sorted((entry.id for entry in task.entries), key=lambda item: fingerprint([seed, item]))
    splits = _noted(Splits(train=(), dev=(), test=items, units=independent_units(task.entries)), *seen.warnings)
    return _without_examples(flattered(splits, task, seen, items), task, strategies)


def flattered(splits: Splits, task: Task, seen: Seen, scored: Sequence[str]) -> Splits:
    """With a note if a given strategy has seen any of the items that it is to be scored on."""
    if not (known := set(scored).intersection(seen.items_in(task.entries))):
        return splits
    note = (
        f"A given strategy was chosen on {len(known)} of these {len(scored)} items, so its score here flatters it. "
        "The split `test` leaves them out."
    )
    return _noted(splits, note)


def _without_examples(splits: Splits, task: Task, strategies: Sequence[Strategy]) -> Splits:
    """No strategy is scored, in any split, on an item whose answer it holds as a worked example."""
    if not (given_away := {splits.units[item] for item in _held_as_examples(task.entries, strategies)}):
        return splits
    before = {"train": splits.train, "dev": splits.dev, "test": splits.test}
    after = {name: tuple(item for item in ids if splits.units[item] not in given_away) for name, ids in before.items()}
    if any(before[name] and not after[name] for name in before):
        raise BadInput("the strategies hold all the items of a split as worked examples")
    warning = "Items that a strategy holds as worked examples are left out, with the rest of their groups."
    spare = tuple(item for item in splits.spare if splits.units[item] not in given_away)
    return _noted(splits, warning, spare=spare, **after)


def _noted(splits: Splits, *notes: str, **changes: Sequence[str]) -> Splits:
    findings = (*splits.findings, *(TaskFinding(kind="seen", message=note) for note in notes))
    return splits.model_copy(update={"findings": findings, **changes})


def _held_as_examples(entries: Sequence[Entry], strategies: Sequence[Strategy]) -> Iterator[str]:
    shown = {
        example.source or content_hash(example.question, [picture.digest for picture in example.images])
        for strategy in strategies
        for example in strategy.examples
    }
    for entry in entries if shown else ():
        prompt = Item(id=entry.id, question=entry.question, answer=entry.answer, choices=entry.choices).prompt
        if content_hash(prompt, entry.images) in shown:
            yield entry.id


def _entries(journal: Journal, *splits: str) -> list[Entry]:
    fields = "id", "question", "answer", "choices", "group"
    rows = (row for row in journal.items() if row.split in splits)
    return [Entry(**{field: row.item[field] for field in fields}, images=row.digests, **row.ties) for row in rows]
