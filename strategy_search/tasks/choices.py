"""An item's choices: from one cell, from a column each, or from the classes of a whole set."""

import re
from collections.abc import Collection, Mapping, Sequence, Set
from functools import lru_cache
from itertools import takewhile
from string import ascii_uppercase

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.tasks.cells import Cells, column_key, list_of, text_of

MAX_CLASSES = 1000
OFFER = "\nThe answer is one of: "
"""Between a question and its classes, where letters cannot stand for them."""
_CHOICE_COLUMN = re.compile(r"(?:choice|option|opt)_?\(?([a-z]|\d{1,2})\)?")
_LETTER = re.compile(r"\W*([A-Za-z])\W*")


def choices_in_cell(cell: object) -> tuple[str, ...]:
    if isinstance(cell, Mapping) and [str(label).upper() for label in cell] == list(ascii_uppercase[: len(cell)]):
        cell = list(cell.values())
    choices = [text_of(choice, "choices") for choice in list_of(cell, "\n|;,")]
    if len(choices) == 1 or len(choices) > len(ascii_uppercase) or "" in choices:
        raise BadInput('`choices` should hold 2 to 26 options, none of them empty, as in ["red", "blue"] or red|blue')
    # The prompt adds labels, so options that all carry their own lose them.
    labelled = [
        re.fullmatch(rf"\(?{a}[.):] +(.+)", c, re.DOTALL) for a, c in zip(ascii_uppercase, choices, strict=False)
    ]
    return tuple(found[1] for found in labelled if found) if all(labelled) else tuple(choices)


def check_unambiguous(answer: str, choices: tuple[str, ...]) -> None:
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    if answer in choices and by_letter.get(answer, answer) != answer:
        raise BadInput(
            f"the answer {answer} is one choice's letter and another's text: "
            f"write ({answer}) for the first or ({ascii_uppercase[choices.index(answer)]}) for the second"
        )


def choice_columns(names: Set[str]) -> dict[str, str]:
    """The columns A, B, ..., or `Option A` or `choice1` and the like, in order and by the letter or number in each."""
    if {"a", "b"} <= names:
        return {letter: letter.lower() for letter in takewhile(lambda one: one.lower() in names, ascii_uppercase)}
    # `options` is not the option S.
    labelled = [
        (found[1].upper(), name) for name in names - {"options", "choices"} if (found := _CHOICE_COLUMN.fullmatch(name))
    ]
    columns = dict(sorted(labelled, key=lambda pair: pair[0].zfill(2)))
    if len(columns) < len(labelled) or len(columns) > len(ascii_uppercase):
        raise BadInput("the choices should be one run of up to 26 columns, such as `Option A`, `Option B`, ...")
    return columns if len(columns) > 1 else {}


def choices_in_columns(row: Cells, columns: Mapping[str, str], answer: str) -> tuple[tuple[str, ...], str]:
    """An empty column is left out, and the answer's letter moves up with the rest."""
    options = {label: text for label, name in columns.items() if (text := text_of(row[name], name))}
    choices, letters = tuple(options.values()), dict(zip(options, ascii_uppercase, strict=False))
    if answer.isdigit() and answer in choices and options.get(answer, answer) != answer:
        other = next(columns[label] for label, text in options.items() if text == answer)
        raise BadInput(
            f"the answer {answer} is one choice's number and another's text: "
            f"write `{columns[answer]}` for the first or `{other}` for the second"
        )
    if answer in choices and answer not in options:
        check_unambiguous(answer, choices)
        return choices, answer
    named = _CHOICE_COLUMN.fullmatch(column_key(answer))
    label = named[1].upper() if named else answer.strip("()")
    if label not in columns:
        # Numbered columns may be answered by letter too.
        label = dict(zip(ascii_uppercase, columns, strict=False)).get(label, label)
    if options and label not in options and (label in columns or re.fullmatch("[A-Z]", label)):
        raise BadInput(f"the answer is {answer}, but there is no choice in column {label}")
    # An answer that needs no change keeps its spelling, and so the item its id.
    return choices, answer if letters.get(label) == answer.strip("()") else letters.get(label, answer)


def in_order(classes: Collection[str]) -> tuple[str, ...]:
    """Class 2 comes before class 10."""
    if len(classes) > MAX_CLASSES:
        raise BadInput(f"there are {len(classes):,} classes, over the limit of {MAX_CLASSES:,}")
    return tuple(
        sorted(sorted(classes), key=lambda name: re.sub(r"\d+", lambda run: run[0].zfill(20), name.casefold()))
    )


def metric_for_classes(classes: Sequence[str]) -> str | None:
    """None where they are offered as choices."""
    return None if _can_be_lettered(classes) else "exact" if all(map(_LETTER.fullmatch, classes)) else "label"


def offering(item: Item, classes: Sequence[str]) -> Item:
    """As choices where letters can stand for the classes, and otherwise by name after the question."""
    question, choices = _offer(item.question, tuple(classes))
    details = item.details if choices else {**item.details, "labels": classes}
    return item.model_copy(update={"question": question, "choices": choices, "details": details})


@lru_cache(maxsize=16)
def _offer(question: str, classes: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Cached, so that the items of a set share one copy of a long list."""
    if _can_be_lettered(classes):
        return question, classes
    separator = "; " if any("," in name for name in classes) else ", "
    return f"{question}{OFFER}{separator.join(classes)}", ()


def without_offer(question: str) -> tuple[str, list[str]]:
    """Undoes `offering` for classes that are listed by name: the question as it was, and the classes."""
    bare, _, names = question.rpartition(OFFER)
    classes = names.split("; " if "; " in names else ", ")
    # A user's own question may end in the same words, and must then stay as it is.
    return (bare, classes) if bare and _offer(bare, tuple(classes))[0] == question else (question, [])


def _can_be_lettered(classes: Sequence[str]) -> bool:
    """Among the options (A) b and (B) c, nobody could tell what the reply "B" means."""
    letters = ascii_uppercase[: len(classes)]
    return len(classes) == len(letters) and not any(
        (found := _LETTER.fullmatch(name)) and found[1].upper() in letters.replace(letter, "")
        for letter, name in zip(letters, classes, strict=True)
    )
