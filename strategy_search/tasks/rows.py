"""Turns rows into a task in two passes.

The first checks every row and keeps hashes and thumbnails in place of pictures. The second, `Task.load`, walks the rows
again and reads only those that were asked for.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import JsonValue

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.metrics import doubt_about, is_multiple_choice, metric_for, metric_named
from strategy_search.metrics.dates import date_order
from strategy_search.metrics.metric import Metric
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import MissingFile
from strategy_search.tasks.copies import Look, look_of
from strategy_search.tasks.findings import TaskProblem, some_of
from strategy_search.tasks.golds import is_placeholder
from strategy_search.tasks.task import TIES, Entry, Task, TaskSettings
from strategy_search.tasks.ties import tied

_DECODERS = 4
MAX_ROWS = 200_000
OFFER = "\nThe answer is one of: "
"""Between a question and its classes, where letters cannot stand for them."""
_ENTRY_FIELDS = Entry.model_fields.keys() - {"id", "images", *TIES}
_FAULTS_SHOWN = 200
_ALIKE_SHOWN = 20
WHERE_PICTURES_GO = "Put them in the table's folder, or give a folder that holds both"
_SKIP_HINT = "\nMend these rows, or leave them out with --skip-bad-rows. Only a row's first problem is listed."

Fault = tuple[str, str]
"""Where, and why."""
Read = Callable[[Mapping[str, Any]], Item]
Progress = Callable[[int, int | None], None]
"""Is told how many rows have been read, and how many are expected if that is known."""


@dataclass(frozen=True)
class Row:
    where: str
    """The file and the line or row, as a message names them."""
    cells: Mapping[str, Any] = field(default_factory=dict)
    fault: str | None = None
    """Why the row could not be parsed."""
    classes: Collection[str] = ()
    """Classes that the format itself says the answer is one of."""
    is_correction: bool = False
    """Its split is train, whatever the settings."""


@dataclass(frozen=True)
class Source:
    rows: Callable[[], Iterable[Row]]
    """Gives the same rows each time it is called."""
    read: Read
    """Makes an item of a row's cells, or raises BadInput. An empty id is filled in from the item's content."""
    glance: Read | None = None
    """A quicker `read` for the first pass. A picture that it has given before may come without its bytes."""
    notes: Callable[[], Iterable[str]] = tuple
    """Warnings, asked for once every row has been read."""
    size: Callable[[], int | None] = lambda: None
    """How many rows to expect."""
    metric: str | None = None
    """The metric that suits the source, where its golds would not tell."""
    instruction: str | None = None
    """In place of the metric's own, unless the user gives one."""
    file_name: Callable[[Mapping[str, Any]], str] = lambda cells: ""
    is_drawn: bool = False
    """Its pictures are generated here, so none is damaged or a copy."""


@dataclass
class _Survey:
    """What the first pass keeps. All but the faults and the looks are by the item's id."""

    entries: dict[str, Entry] = field(default_factory=dict)
    places: dict[str, tuple[int, str]] = field(default_factory=dict)
    items: dict[str, Item] = field(default_factory=dict)
    """Their pictures have no bytes."""
    file_names: dict[str, str] = field(default_factory=dict)
    corrections: set[str] = field(default_factory=set)
    looks: dict[str, Future[Look]] = field(default_factory=dict)
    faults: dict[int, Fault] = field(default_factory=dict)

    def reject(self, key: str, cause: str) -> None:
        position, where = self.places[key]
        self.faults[position] = (where, cause)
        del self.entries[key], self.items[key]

    def lacking(self, what: str, has_it: Callable[[Item], object]) -> str:
        """Empty unless only some items lack it."""
        places = [self.places[key][1] for key, item in self.items.items() if not has_it(item)]
        verb, is_mixed = "has" if len(places) == 1 else "have", 0 < len(places) < len(self.items)
        return f"{len(places)} of {len(self.items)} items {verb} no {what}: {some_of(places)}." * is_mixed


def build_task(
    name: str, source: Source, metric: Metric | None, settings: TaskSettings, progress: Progress | None = None
) -> Task:
    """Check every row and report all the bad ones at once. With no metric, one is chosen to suit the golds."""
    survey = _survey(name, source, progress or (lambda read, total: None))
    _reject_what_asks_nothing(survey, settings.question)
    warnings = [*source.notes(), survey.lacking("picture", lambda item: item.images)]
    if unlabelled := _unlabelled_test(survey.entries.values()):
        answer = survey.entries[unlabelled[0]].answer
        warnings.append(f"All {len(unlabelled):,} test rows have {answer!r} for an answer, so they are left out.")
        for key in unlabelled:
            del survey.entries[key], survey.items[key]
    items = list(survey.items.values())
    if metric is None:
        metric = metric_named(source.metric) if source.metric else _metric_for_most(items, settings.tolerance)
        if any(item.choices for item in items) and (lack := survey.lacking("choices", is_multiple_choice)):
            warnings.append(f"{lack} So the metric is {metric.name}, not choice.")
        elif items and not source.metric:
            warnings.append(doubt_about(metric, items) or "")
    metric = metric.fitted_to(items)
    for item in items:
        if fault := metric.gold_fault(item):
            survey.reject(item.id, fault)

    if faults := [survey.faults[position] for position in sorted(survey.faults)]:
        if not (settings.skip_bad_rows and survey.entries):
            raise BadInput(_listed(faults, "cannot be used") + (_SKIP_HINT if survey.entries else ""))
        warnings.append(_listed(faults, "skipped"))
    if not survey.entries:
        cause = " ".join(warnings).strip() or "Its file is empty, or has only a header."
        raise BadInput(f"the task {name!r} has no items. {cause}")

    used = {digest for entry in survey.entries.values() for digest in entry.images}
    looks = {digest: look.result() for digest, look in survey.looks.items() if digest in used}
    entries = tied(list(survey.entries.values()), looks, survey.file_names)
    untested = survey.corrections
    if all(one.id in untested for one in entries):
        untested = set()
        warnings.append(
            "All items are corrected rows, so a test speaks only of such rows. Add the old data as a --task."
        )
    # One mark on every row, as a hub's `train` is, divides nothing.
    if settings.resplit or {one.split for one in entries if one.id not in untested} == {"train"}:
        entries = tuple(one if one.id in untested else one.model_copy(update={"split": None}) for one in entries)
    metric = metric.instructed(source.instruction if settings.instruction is None else settings.instruction)
    load = partial(_load, source, survey.entries, survey.places, date_order(entry.answer for entry in entries))
    return Task(_folder_safe(name), metric, entries, load, warnings=tuple(filter(None, warnings)))


def _reject_what_asks_nothing(survey: _Survey, question: str | None) -> None:
    """The question for all pictures is not paid for where there is none, as in a row that only sums the others."""
    common = (question or "").strip()
    bare = [
        key for key, item in survey.items.items() if not item.images and item.question.partition(OFFER)[0] == common
    ]
    if len(bare) == len(survey.items) > 1 and len({survey.items[key].choices for key in bare}) == 1:
        cure = 'Name them in an `image` column, or map yours in the config: [task] columns = { images = "your column" }'
        raise TaskProblem("no column holds the pictures to ask the question about", "columns", cure)
    for key in bare if any(item.images for item in survey.items.values()) else ():
        survey.reject(key, "it has neither a picture nor a question of its own")


def _metric_for_most(items: Sequence[Item], tolerance: float) -> Metric:
    """One `n/a` or slip among numbers is a bad row, and no reason to compare them all as text."""
    words = [item for item in items if not is_quantity(item.answer)]
    most = len(items) / (4 if all(is_placeholder(item.answer) for item in words) else 25)
    if len(words) <= max(most, len(items) > 5):
        usual = metric_for([item for item in items if is_quantity(item.answer)], tolerance)
        if usual.name == "number":
            return usual
    return metric_for(items, tolerance)


def _unlabelled_test(entries: Collection[Entry]) -> list[str]:
    """The ids of a test whose answers were withheld, as a competition's are."""
    tested, others = ({one.answer for one in entries if (one.split == "test") == is_test} for is_test in (True, False))
    is_withheld = len(tested) == 1 < len(others) and tested.isdisjoint(others)
    if is_withheld and (is_placeholder(min(tested)) or tested == {"-1"}):
        return [entry.id for entry in entries if entry.split == "test"]
    return []


def instructed(metric: Metric, instruction: str | None) -> Metric:
    return metric.instructed(instruction)


def _survey(name: str, source: Source, progress: Progress) -> _Survey:
    survey, total, count = _Survey(), source.size(), 0
    copies: Counter[str] = Counter()
    decoding: deque[Future[Look]] = deque()
    missing = []
    with ThreadPoolExecutor(_DECODERS) as threads:
        for position, row in enumerate(source.rows()):
            progress(position, total if total and position < total else None)
            check_row_count(count := position + 1, name)
            try:
                item = _read(source.glance or source.read, row)
                if any(not picture.data and picture.digest not in survey.looks for picture in item.images):
                    item = _read(source.read, row)
                # A row number would make the splits depend on the order of the rows.
                key = item.id or _content_id(item, copies)
                if key in survey.entries:
                    raise BadInput(f"the id {key!r} is already used at {survey.places[key][1]}")
            except TaskProblem:
                raise
            except BadInput as error:
                survey.faults[position] = (row.where, str(error))
                missing += [str(error)] * isinstance(error, MissingFile)
                continue
            for picture in () if source.is_drawn else item.images:
                if picture.digest not in survey.looks:
                    decoding.append(survey.looks.setdefault(picture.digest, threads.submit(look_of, picture)))
            while len(decoding) > 2 * _DECODERS:
                decoding.popleft().exception()
            survey.entries[key], survey.places[key] = _entry(item, key), (position, row.where)
            survey.file_names[key] = source.file_name(row.cells)
            survey.corrections.update([key] * row.is_correction)
            details = {name: value for name, value in item.details.items() if name != "columns"}
            images = tuple(replace(picture, data=b"") for picture in item.images)
            survey.items[key] = item.model_copy(update={"id": key, "images": images, "details": details})
    progress(count, count)
    if len(missing) > 1 and not survey.entries:
        cause = f"none of the pictures that {len(missing):,} rows name is found (the first: {missing[0]})"
        raise TaskProblem(cause, "pictures", WHERE_PICTURES_GO)
    for key, entry in list(survey.entries.items()):
        errors = (survey.looks[digest].exception() for digest in entry.images if digest in survey.looks)
        if damage := next(filter(None, errors), None):
            survey.reject(key, str(damage))
    return survey


def check_row_count(count: int, name: object) -> None:
    if count > MAX_ROWS:
        raise BadInput(f"{name} is over the limit of {MAX_ROWS:,} rows. A search uses a few hundred: give it a sample")


def _load(
    source: Source,
    entries: dict[str, Entry],
    places: dict[str, tuple[int, str]],
    details: Mapping[str, JsonValue],
    ids: Sequence[str],
) -> list[Item]:
    if unknown := [key for key in ids if key not in entries]:
        raise BadInput(f"the task has no item with the id {unknown[0]!r}")
    wanted = {places[key][0]: key for key in ids}
    items: dict[str, Item] = {}
    faults = []
    for position, row in enumerate(source.rows()):
        if (key := wanted.pop(position, None)) is not None:
            try:
                item = _read(source.read, row)
                items[key] = item.model_copy(update={"id": key, "details": {**item.details, **details}})
                if _entry(item, key) != entries[key]:
                    raise BadInput("it changed while it was being read")
            except BadInput as error:
                faults.append((row.where, str(error)))
        if not wanted:
            break
    if faults := faults + [(places[key][1], "it was removed while it was being read") for key in wanted.values()]:
        raise BadInput(_listed(faults, "cannot be used"))
    return [items[key] for key in ids]


def _read(read: Read, row: Row) -> Item:
    if row.fault:
        raise BadInput(row.fault)
    return read(row.cells)


def _entry(item: Item, key: str) -> Entry:
    fields = {name: getattr(item, name) for name in _ENTRY_FIELDS}
    return Entry(id=key, images=tuple(picture.digest for picture in item.images), **fields)


def _content_id(item: Item, copies: Counter[str]) -> str:
    key = fingerprint(_entry(item, "").model_dump(exclude=TIES))[:12]
    copies[key] += 1
    return key if copies[key] == 1 else f"{key}-{copies[key]}"


def _listed(faults: list[Fault], fate: str) -> str:
    """A cause that many rows share takes one line, so that it does not bury the others."""
    sharing = Counter(cause for _, cause in faults)
    lines = []
    for where, cause in faults:
        if sharing[cause] > _ALIKE_SHOWN:
            lines.append(f"{where} and {sharing.pop(cause) - 1} more: {cause}")
        elif sharing[cause]:
            lines.append(f"{where}: {cause}")
    if len(lines) > _FAULTS_SHOWN:
        lines[_FAULTS_SHOWN:] = [f"and {len(lines) - _FAULTS_SHOWN} more"]
    count = "1 row" if len(faults) == 1 else f"{len(faults)} rows"
    return "\n  ".join([f"{count} {fate}:", *lines])


def _folder_safe(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower())[:40].strip("-") or "items"
