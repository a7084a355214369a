"""Results go to stdout and everything else to stderr. No text is ever read as markup or as terminal codes."""

import re
from collections.abc import Mapping, Sequence

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

Row = Mapping[str, object]
"""A table's cells, by their headings."""

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)
has_printed_json = False

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPED_WIDTH = 200


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("", str(text)), style)


def say(text: str, style: str = "") -> None:
    err.print(plain(text, style), soft_wrap=True)


def note(*texts: str) -> None:
    for text in texts:
        say(f"Note: {text}", "yellow")


def warn(*texts: str) -> None:
    for text in texts:
        say(f"Warning: {text}", "yellow")


def line(text: str = "", style: str = "") -> None:
    out.print(plain(text, style), soft_wrap=True)


def print_json(value: object) -> None:
    global has_printed_json
    has_printed_json = True
    print(to_json(value, indent=2, ensure_ascii=True).decode())


def tell(text: str, value: object, as_json: bool) -> None:
    print_json(value) if as_json else line(text)


def table(rows: Sequence[Row], text_columns: int = 1) -> Table:
    """The first `text_columns` are set left, and the figures after them right. An empty column is left out."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    columns = {key: at for at, key in enumerate(rows[0] if rows else ()) if any(row[key] is not None for row in rows)}
    for key, at in columns.items():
        grid.add_column(plain(key), justify="left" if at < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(plain("" if row[key] is None else row[key]) for key in columns))
    return grid


def print_table(rows: Sequence[Row], text_columns: int = 1, most: int | None = None, rest: str = "--json") -> None:
    (out if out.is_terminal else Console(width=_PIPED_WIDTH)).print(table(rows[:most], text_columns))
    if most and len(rows) > most:
        line(f"These are the first {most} of {len(rows):,}. For them all, use {rest}.")
