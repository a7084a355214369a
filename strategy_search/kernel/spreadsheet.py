"""CSV that a spreadsheet opens without running any of it."""

import csv
import io
import re
from collections.abc import Iterable
from decimal import Decimal

ENCODING = "utf-8-sig"
"""Without the byte order mark, Excel reads a file in the system's own code page."""

_SIGNED_NUMBER = re.compile(r"[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def cell(value: object) -> object:
    """Text that starts like a formula gets the apostrophe that keeps it text. A number such as -8 needs none."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return value if _SIGNED_NUMBER.fullmatch(value) else f"'{value}"
    return value


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode(ENCODING)
