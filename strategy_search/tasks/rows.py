"""Turns rows into a task in two passes.

The first checks every row and keeps hashes and thumbnails in place of pictures. The second, `Task.load`, walks the rows
again and reads only those that were asked for.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.metrics import Metric, doubt_about, is_multiple_choice, metric_for, metric_named
from strategy_search.metrics.dates import date_order
from strategy_search.metrics.values import is_quantity
from strategy_search.tasks.cells import Cells, MissingFile, text_of
from strategy_search.tasks.choices import OFFER
from strategy_search.tasks.copies import Look, look_of
from strategy_search.tasks.findings import TaskProblem, some_of
from strategy_search.tasks.golds import is_placeholder
from strategy_search.tasks.kept import make_home, once
from strategy_search.tasks.task import TIES, Entry, Task, TaskSettings
from strategy_search.tasks.ties import tied

_DECODERS = 4
_MANY_PICTURES = 200
MAX_ROWS = 200_000
_ENTRY_FIELDS = Entry.model_fields.keys() - TIES
_FAULTS_SHOWN = 200
_ALIKE_SHOWN = 20
WHERE_PICTURES_GO = "Put them in the table's folder, or give a folder that holds both"
_SKIP_HINT = "\nMend these rows, or leave them out with --skip-bad-rows. Only a row's first problem is listed."

Progress = Callable[[int, int | None], None]
"""Is told how many rows have been read, and how many are expected if that is known."""


@dataclass(frozen=True)
class Row:
    where: str
    """The file and the line or row, as a message names them."""
    cells: Cells = field(default_factory=dict)
    fault: str | None = None
    """Why the row could not be parsed."""
    classes: Collection[str] = ()
    """Classes that the format itself says the answer is one of."""
    is_correction: bool = False
    """Its split is train, whatever the settings."""

    def checked(self) -> Cells:
        if self.fault:
            raise BadInput(self.fault)
        return self.cells


def rewritten(rows: Iterable[Row], rewrite: Callable[[Row], Iterable[Row]]) -> Iterator[Row]:
    """`rewrite` gives any number of rows for a good one. If it raises BadInput, that row is a bad one."""
    for row in rows:
        try:
            yield from [row] if row.fault else rewrite(row)
        except BadInput as error:
            yield Row(row.where, fault=str(error))


@dataclass(frozen=True)
class Source:
    rows: Callable[[], Iterable[Row]]
    """Gives the same rows each time it is called."""
    read: Callable[[Cells], Item]
    """Makes an item of a row's cells, or raises BadInput. An empty id is filled in from the item's content."""
    size: int = 0
    """How many rows to expect, if that is known."""
    metric: str | None = None
    """The metric that suits the source, where its golds would not tell."""
    instruction: str | None = None
    """In place of the metric's own, unless the user gives one."""
    is_drawn: bool = False
    """Its pictures are generated here, so none is damaged or a copy."""

    def skim(self, cells: Cells) -> tuple[Item, str]:
        """For the first pass: the item, whose pictures may lack their bytes, and the name of its picture's file."""
        return self.read(cells), ""

    def notes(self) -> Iterable[str]:
        """Warnings, asked for once every row has been read."""
        return ()


class _Place(NamedTuple):
    position: int
    where: str


class _Survey:
    """The first pass. `items` are those that can be used, by id. Their pictures have no bytes."""

    def __init__(self, name: str, sources: Sequence[Source], progress: Progress) -> None:
        self.items: dict[str, Item] = {}
        self.places: dict[str, _Place] = {}
        self.file_names: dict[str, str] = {}
        self.corrections: set[str] = set()
        self.looks: dict[str, Future[Look]] = {}
        self.faults: dict[_Place, BadInput] = {}
        self._unnamed: Counter[str] = Counter()
        total, count = sum(source.size for source in sources), 0
        decoding: deque[Future[Look]] = deque()
        with ThreadPoolExecutor(_DECODERS) as threads:
            for count, (source, row) in enumerate(_rows_of(sources), 1):
                progress(count - 1, total if count <= total else None)
                check_row_count(count, name)
                for number, picture in enumerate(self._add(source, row, _Place(count, row.where))):
                    if picture.digest not in self.looks and not source.is_drawn:
                        self.looks[picture.digest] = threads.submit(_look, picture, number, source, row)
                        decoding.append(self.looks[picture.digest])
                        if len(self.looks) == _MANY_PICTURES:
                            make_home()
                while len(decoding) > 2 * _DECODERS:
                    decoding.popleft().exception()
        progress(count, count)
        missing = [error for error in self.faults.values() if isinstance(error, MissingFile)]
        if len(missing) > 1 and not self.items:
            cause = f"none of the pictures that {len(missing):,} rows name is found (the first: {missing[0]})"
            raise TaskProblem(cause, "pictures", WHERE_PICTURES_GO)
        self.reject(self._damage)

    def reject(self, fault_of: Callable[[Item], object]) -> None:
        for item in list(self.items.values()):
            if fault := fault_of(item):
                self.faults[self.places[item.id]] = BadInput(fault)
                del self.items[item.id]

    def lacking(self, what: str, has_it: Callable[[Item], object]) -> str:
        """Empty unless only some items lack it."""
        places = [self.places[key].where for key, item in self.items.items() if not has_it(item)]
        verb, is_mixed = "has" if len(places) == 1 else "have", 0 < len(places) < len(self.items)
        return f"{len(places)} of {len(self.items)} items {verb} no {what}: {some_of(places)}." * is_mixed

    def _add(self, source: Source, row: Row, place: _Place) -> Sequence[Picture]:
        try:
            item, file_name = source.skim(row.checked())
            if (key := item.id or self._content_id(item)) in self.items:
                raise BadInput(f"the id {key!r} is already used at {self.places[key].where}")
        except TaskProblem:
            raise
        except BadInput as error:
            # Its traceback would hold on to the row's pictures.
            self.faults[place] = type(error)(str(error))
            return ()
        details = {name: value for name, value in item.details.items() if name != "columns"}
        images = tuple(replace(picture, data=b"") for picture in item.images)
        self.items[key] = item.model_copy(update={"id": key, "images": images, "details": details})
        self.places[key], self.file_names[key] = place, file_name
        self.corrections.update([key] * row.is_correction)
        return item.images

    def _content_id(self, item: Item) -> str:
        """A row number would make the splits depend on the order of the rows."""
        self._unnamed[key := fingerprint(_content(item))[:12]] += 1
        return key if self._unnamed[key] == 1 else f"{key}-{self._unnamed[key]}"

    def _damage(self, item: Item) -> BaseException | None:
        looks = (self.looks[picture.digest] for picture in item.images if picture.digest in self.looks)
        return next(filter(None, (look.exception() for look in looks)), None)


def build_task(
    name: str,
    sources: Sequence[Source],
    metric: Metric | None,
    settings: TaskSettings,
    progress: Progress | None = None,
) -> Task:
    """Check every row and report all the bad ones at once. With no metric, one is chosen to suit the golds."""
    survey = _Survey(name, sources, progress or (lambda read, total: None))
    _reject_what_asks_nothing(survey, settings.question)
    warnings = list(dict.fromkeys(note for source in sources for note in source.notes()))
    warnings.append(survey.lacking("picture", lambda item: item.images))
    if unlabelled := _unlabelled_test(survey.items.values()):
        (answer,) = {survey.items.pop(key).answer for key in unlabelled}
        warnings.append(f"All {len(unlabelled):,} test rows have {answer!r} for an answer, so they are left out.")
    items = list(survey.items.values())
    if metric is None:
        suited = next((source.metric for source in sources if source.metric), None)
        metric = metric_named(suited) if suited else _metric_for_most(items, settings.tolerance)
        if any(item.choices for item in items) and (lack := survey.lacking("choices", is_multiple_choice)):
            warnings.append(f"{lack} So the metric is {metric.name}, not choice.")
        elif items and not suited:
            warnings.append(doubt_about(metric, items) or "")
    instruction = next((source.instruction for source in sources if source.instruction), None)
    metric = metric.fitted_to(items).instructed(instruction).instructed(settings.instruction)
    survey.reject(metric.gold_fault)

    if survey.faults:
        if not (settings.skip_bad_rows and survey.items):
            raise BadInput(_listed(survey.faults, "cannot be used") + (_SKIP_HINT if survey.items else ""))
        warnings.append(_listed(survey.faults, "skipped"))
    if not survey.items:
        cause = " ".join(warnings).strip() or "Its file is empty, or has only a header."
        raise BadInput(f"the task {name!r} has no items. {cause}")

    entries = {key: Entry(**_content(item)) for key, item in survey.items.items()}
    load = partial(_load, sources, entries, survey.places, date_order(entry.answer for entry in entries.values()))
    used = {digest for entry in entries.values() for digest in entry.images}
    looks = {digest: look.result() for digest, look in survey.looks.items() if digest in used}
    marked, untested = tied(list(entries.values()), looks, survey.file_names), survey.corrections
    if untested.issuperset(entries):
        untested = set()
        warnings.append(
            "All items are corrected rows, so a test speaks only of such rows. Add the old data as a --task."
        )
    # One mark on every row, as a hub's `train` is, divides nothing.
    if settings.resplit or {one.split for one in marked if one.id not in untested} == {"train"}:
        marked = tuple(one if one.id in untested else one.model_copy(update={"split": None}) for one in marked)
    safe_name = re.sub(r"[\W_]+", "-", name.lower())[:40].strip("-") or "items"
    return Task(safe_name, metric, marked, load, warnings=tuple(filter(None, warnings)))


def _reject_what_asks_nothing(survey: _Survey, question: str | None) -> None:
    """The question for all pictures is not paid for where there is none, as in a row that only sums the others."""
    common, items = text_of(question, "question"), survey.items.values()
    bare = {item.id for item in items if not item.images and item.question.partition(OFFER)[0] == common}
    if len(bare) == len(items) > 1 and len({item.choices for item in items}) == 1:
        cure = 'Name them in an `image` column, or map yours in the config: [task] columns = { images = "your column" }'
        raise TaskProblem("no column holds the pictures to ask the question about", "columns", cure)
    if any(item.images for item in items):
        survey.reject(lambda item: item.id in bare and "it has neither a picture nor a question of its own")


def _metric_for_most(items: Sequence[Item], tolerance: float) -> Metric:
    """One `n/a` or slip among numbers is a bad row, and no reason to compare them all as text."""
    words = [item for item in items if not is_quantity(item.answer)]
    most = len(items) / (4 if all(is_placeholder(item.answer) for item in words) else 25)
    if len(words) <= max(most, len(items) > 5):
        usual = metric_for([item for item in items if is_quantity(item.answer)], tolerance)
        if usual.name == "number":
            return usual
    return metric_for(items, tolerance)


def _unlabelled_test(items: Collection[Item]) -> list[str]:
    """The ids of a test whose answers were withheld, as a competition's are."""
    tested, others = ({one.answer for one in items if (one.split == "test") == is_test} for is_test in (True, False))
    is_withheld = len(tested) == 1 < len(others) and tested.isdisjoint(others)
    if is_withheld and (is_placeholder(min(tested)) or tested == {"-1"}):
        return [item.id for item in items if item.split == "test"]
    return []


def check_row_count(count: int, name: object) -> None:
    if count > MAX_ROWS:
        raise BadInput(f"{name} is over the limit of {MAX_ROWS:,} rows. A search uses a few hundred: give it a sample")


def _rows_of(sources: Sequence[Source]) -> Iterator[tuple[Source, Row]]:
    return ((source, row) for source in sources for row in source.rows())


def _look(picture: Picture, number: int, source: Source, row: Row) -> Look:
    def work() -> Look:
        if (whole := picture if picture.data else source.read(row.cells).images[number]) != picture:
            raise BadInput("it changed while it was being read")
        return look_of(whole)

    return Look(*once(work, "look", picture.digest))


def _load(
    sources: Sequence[Source], entries: dict[str, Entry], places: dict[str, _Place], details: Cells, ids: Sequence[str]
) -> list[Item]:
    if unknown := [key for key in ids if key not in entries]:
        raise BadInput(f"the task has no item with the id {unknown[0]!r}")
    wanted = {places[key].position: key for key in ids}
    faults = {places[key]: BadInput("it was removed while it was being read") for key in ids}
    items: dict[str, Item] = {}
    for position, (source, row) in enumerate(_rows_of(sources), 1):
        if (key := wanted.pop(position, None)) is not None:
            try:
                item = source.read(row.checked())
                items[key] = item.model_copy(update={"id": key, "details": {**item.details, **details}})
                if Entry(**_content(items[key])) != entries[key]:
                    raise BadInput("it changed while it was being read")
                del faults[places[key]]
            except BadInput as error:
                faults[places[key]] = error
        if not wanted:
            break
    if faults:
        raise BadInput(_listed(faults, "cannot be used"))
    return [items[key] for key in ids]


def _content(item: Item) -> dict[str, Any]:
    return {name: getattr(item, name) for name in _ENTRY_FIELDS} | {"images": [one.digest for one in item.images]}


def _listed(faults: dict[_Place, BadInput], fate: str) -> str:
    """A cause that many rows share takes one line, so that it does not bury the others."""
    sharing = Counter(map(str, faults.values()))
    lines = []
    for place in sorted(faults):
        if sharing[cause := str(faults[place])] > _ALIKE_SHOWN:
            lines.append(f"{place.where} and {sharing.pop(cause) - 1} more: {cause}")
        elif sharing[cause]:
            lines.append(f"{place.where}: {cause}")
    if len(lines) > _FAULTS_SHOWN:
        lines[_FAULTS_SHOWN:] = [f"and {len(lines) - _FAULTS_SHOWN} more"]
    count = "1 row" if len(faults) == 1 else f"{len(faults)} rows"
    return "\n  ".join([f"{count} {fate}:", *lines])
