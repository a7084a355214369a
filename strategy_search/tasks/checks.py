"""The check of a task as a whole, which `tasks show`, estimates and runs share. It calls no model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_uppercase

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics import is_builtin
from strategy_search.metrics.choice import gold_letter
from strategy_search.metrics.phrases import normalise
from strategy_search.tasks.findings import TaskFinding, TaskProblem, some_of
from strategy_search.tasks.splits import RESPLIT, most_held_out, split
from strategy_search.tasks.task import Entry, Task
from strategy_search.tasks.units import grouped, independent_units, joined

_ENOUGH_TO_TELL = 20
_ITEMS_A_CLASS = 5
_DOMINANT = 0.8


def findings_in(task: Task) -> list[TaskFinding]:
    entries, units = task.entries, independent_units(task.entries)
    return [
        *(TaskFinding(kind="reading", message=warning) for warning in task.warnings),
        *_contradictions(entries),
        *_copies(entries),
        *_across_splits(entries, units),
        *_of_classes(entries, units),
    ]


def checked(task: Task, seed: int, train: int, dev: int) -> list[TaskFinding]:
    """All that a search of these sizes would find or refuse. Too few items are only noted, as they can be evaluated."""
    check_searchable(task)
    try:
        return [*findings_in(task), *split(task.entries, seed=seed, train=train, dev=dev).findings]
    except TaskProblem as problem:
        raise _refusal(task, "unfit_splits", problem) from None
    except BadInput as error:
        return [*findings_in(task), TaskFinding(kind="few_items", message=f"{error}.")]


def check_searchable(task: Task) -> None:
    """Refuse a task on which a search could learn or prove nothing. A strategy may still be evaluated on it."""
    # A user's own metric may make no use of the answers.
    if not is_builtin(task.metric.name) or not (classes := _classes(task.entries)):
        return
    if len(names := set(classes.values())) == 1:
        cause = f"all {len(classes):,} items have the answer {min(names)!r}, so a recipe could win without looking"
        raise _refusal(task, "one_answer", TaskProblem(cause, "labels", "Add items that have other answers"))
    searched = {classes[entry.id] for entry in task.entries if entry.split != "test"}
    tested = {classes[entry.id] for entry in task.entries if entry.split in ("test", None)}
    if len(searched) == 1:
        cause = (
            f"every item that a search may see has the answer {min(searched)!r}, while the test also has "
            f"{some_of(sorted(names - searched))}. Always giving that one answer would win the search"
        )
    elif len(tested) == 1:
        cause = f"every test item has the answer {min(tested)!r}, so the test cannot tell skill from a habit"
    elif searched and tested and searched.isdisjoint(tested):
        cause = f"the test has none of the classes that a search may see: {some_of(sorted(searched))}"
    else:
        return
    raise _refusal(task, "unfit_splits", TaskProblem(cause, "resplit", RESPLIT))


def _refusal(task: Task, kind: str, problem: TaskProblem) -> TaskProblem:
    problem.findings = [TaskFinding(kind=kind, message=str(problem)), *findings_in(task)]
    return problem


def _finding(kind: str, message: str, entries: Iterable[Entry]) -> TaskFinding:
    return TaskFinding(kind=kind, message=message, items=[entry.id for entry in entries])


def _label(entry: Entry) -> str:
    """One spelling for an option, whether the answer is its letter or its text."""
    if entry.choices and entry.answer not in entry.choices:
        letter = gold_letter(Item(id=entry.id, question=entry.question, answer=entry.answer, choices=entry.choices))
        return dict(zip(ascii_uppercase, entry.choices, strict=False)).get(letter or "", entry.answer)
    return entry.answer


def _classes(entries: Sequence[Entry]) -> dict[str, str]:
    """Each item's class. Empty where the items are too few to tell, or their answers too many."""
    labels = {entry.id: _label(entry) for entry in entries}
    are_classes = len(labels) >= max(_ENOUGH_TO_TELL, _ITEMS_A_CLASS * len(set(labels.values())))
    return labels if are_classes else {}


def _contradictions(entries: Sequence[Entry]) -> Iterator[TaskFinding]:
    alike = grouped(entries, lambda entry: (entry.question, entry.choices, entry.original or entry.images))
    torn = [some for some in alike if len(some) > 1 and len({normalise(_label(one)) for one in some}) > 1]
    if torn:
        named = some_of([" and ".join(f"{one.id} ({_label(one)[:30]})" for one in some[:3]) for some in torn])
        message = f"In {len(torn):,} cases the same picture and question have different answers, so one must be wrong"
        yield _finding("contradictions", f"{message}: {named}.", (one for some in torn for one in some))


def _copies(entries: Sequence[Entry]) -> Iterator[TaskFinding]:
    photos = joined({entry.id: filter(None, [entry.original, entry.source]) for entry in entries})
    saves = grouped(entries, lambda entry: photos[entry.id])
    if copied := [some for some in saves if len({one.images for one in some}) > 1]:
        message = (
            f"{sum(map(len, copied)):,} items are copies of {len(copied):,} pictures, by their look or their names. "
            f"Copies stay in one split and count as one, such as {some_of([one.id for one in copied[0]])}."
        )
        yield _finding("copies", message, (one for some in copied for one in some))


def _across_splits(entries: Sequence[Entry], units: dict[str, str]) -> Iterator[TaskFinding]:
    marks = defaultdict(set)
    for entry in entries:
        marks[units[entry.id]].add(entry.split)
    if out := [entry for entry in entries if entry.split not in (None, most_held_out(marks[units[entry.id]]))]:
        message = (
            f"{len(out):,} items share a group or a picture with one that the given splits hold out, and would give it "
            f"away, so they are left out: {some_of([entry.id for entry in out])}. --resplit would use them all."
        )
        yield _finding("across_splits", message, out)


def _of_classes(entries: Sequence[Entry], units: dict[str, str]) -> Iterator[TaskFinding]:
    if len(counts := Counter((classes := _classes(entries)).values())) < 2:
        return
    commonest, most = counts.most_common(1)[0]
    if most >= _DOMINANT * len(entries):
        message = (
            f"Always answering {commonest!r} is right on {most / len(entries):.0%} of the items, so accuracy says "
            "little. Judge a result by its balanced accuracy and the recall of each class."
        )
        yield _finding("uneven_classes", message, (entry for entry in entries if classes[entry.id] != commonest))
    spread = Counter(label for label, _ in {(classes[entry.id], units[entry.id]) for entry in entries})
    if rare := sorted(label for label in counts if spread[label] < 3):
        named = some_of([repr(label) for label in rare])
        message = f"These answers have too few independent items to reach train, dev and test: {named}."
        yield _finding("rare_classes", message, (entry for entry in entries if classes[entry.id] in rare))
    searched = {classes[entry.id] for entry in entries if entry.split != "test"}
    if searched and (unseen := sorted(counts.keys() - searched - set(rare))):
        message = f"Only test items have these answers, so no recipe can learn them: {some_of(unseen)}."
        yield _finding("unseen_classes", message, (entry for entry in entries if classes[entry.id] in unseen))
