"""A file that `predict` wrote, in which a person has checked some rows and corrected their answers."""

import re
from collections.abc import Iterable, Iterator
from itertools import count

from strategy_search.tasks.cells import Cells, column_key, label_of, parsed, text_of
from strategy_search.tasks.choices import without_offer
from strategy_search.tasks.fields import ItemReader
from strategy_search.tasks.rows import Row, rewritten

_KEPT = ("id", "images", "question", "choices", "answer", "group", "category", "scene", "camera")
_UNCHECKED = ("", "false", "no", "n", "0", "falsch", "faux", "falso")
_FIELD = "answer."


def is_predictions(columns: Iterable[str]) -> bool:
    return {"accepted", "checked"}.issubset(columns)


def plain_rows(rows: Iterable[Row], reader: ItemReader) -> Iterator[Row]:
    """The checked rows. They are the ones that a recipe found hard, so a test on them would be no fair sample."""
    unchecked = count(1)

    def plain(row: Row) -> Iterator[Row]:
        if label_of(row.cells, "checked").lower() in _UNCHECKED and not _is_corrected(row.cells):
            reader.remarks["unchecked"] = (
                f"Only rows with a mark in `checked` or a changed `answer` count as labels, "
                f"so {next(unchecked):,} of the recipe's own answers are left out."
            )
            return
        cells = {name: _unguarded(cell) for name, cell in row.cells.items()}
        kept = {name: cells[name] for name in _KEPT if name in cells and (cells[name] or name != "choices")}
        question, classes = without_offer(text_of(cells.get("question"), "question"))
        kept |= {"question": question, "answer": _answer(cells), "split": "train"}
        yield Row(row.where, kept, classes=classes, is_correction=True)

    return rewritten(rows, plain)


def _unguarded(cell: object) -> object:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(r"^'(?=\s*[-=+@])", "", cell) if isinstance(cell, str) else cell


def _is_corrected(cells: Cells) -> bool:
    """A spreadsheet that respells a number or a date respells both columns alike."""
    return "predicted" in cells and label_of(cells, "answer") not in ("", label_of(cells, "predicted"))


def _answer(cells: Cells) -> object:
    """An object may be corrected in `answer`, in its fields' own columns, or in both."""
    if not _is_corrected(cells):
        return _by_fields(cells, "answer")
    corrected, predicted = parsed(cells["answer"]), parsed(cells["predicted"])
    by_fields = _by_fields(cells, "predicted")
    if not (isinstance(corrected, dict) and isinstance(predicted, dict) and isinstance(by_fields, dict)):
        return cells["answer"]
    # A field that was edited in `answer` stands, since a spreadsheet may have respelt the old value in its column.
    edited = {name: value for name, value in by_fields.items() if value != predicted.get(name)}
    return corrected | {name: value for name, value in edited.items() if corrected.get(name) == predicted.get(name)}


def _by_fields(cells: Cells, whole: str) -> object:
    """The object in the column `whole` gives the fields' spelling and types."""
    fields = dict(given) if isinstance(given := parsed(cells.get(whole)), dict) else {}
    spellings = {column_key(_FIELD + name): name for name in fields}
    if not (columns := [column for column in cells if column.startswith(_FIELD)]):
        return cells.get("fields") or cells.get("answer")
    for column in columns:
        name, value = spellings.get(column, column.removeprefix(_FIELD)), label_of(cells, column)
        if value.isdigit() and value == str(fields.get(name)).lstrip("0"):
            continue  # A spreadsheet drops a code's leading zeros.
        if value.startswith(("[", "{")) or (name in fields and not isinstance(fields[name], str)):
            value = parsed(value)
        if value != "" or name in fields:
            fields[name] = None if value == "" else value
    return fields
