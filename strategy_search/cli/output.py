"""Results go to stdout and everything else to stderr. No text is ever read as markup or as terminal codes."""

import re
from collections.abc import Iterable, Sequence

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
has_printed_json = False

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 200


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("", str(text)), style)


def say(text: str, style: str = "") -> None:
    err.print(plain(text, style), soft_wrap=True)


def line(text: str = "", style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def print_json(value: object) -> None:
    global has_printed_json
    has_printed_json = True
    print(to_json(value, indent=2, ensure_ascii=True).decode())


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> Table:
    """The first `text_columns` are set left, and the figures after them right."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        grid.add_column(plain(heading), justify="left" if number < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(plain("" if cell is None else cell) for cell in row))
    return grid


def print_table(grid: Table) -> None:
    (out if out.is_terminal else Console(width=_PIPED_WIDTH)).print(grid)
