"""Finds the JSON objects in a reply, among whatever prose and code fences surround them."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any

_STRUCTURE = re.compile(r"""\\.|["'{}]""", re.DOTALL)
_LONGEST = 100_000


def objects_in(text: str) -> list[dict[str, Any]]:
    """Each outermost object that is whole, written as JSON or as a Python dict."""
    spans = (span for span in _braced(text) if span[1:].lstrip().startswith(("'", '"')))
    return [value for span in spans if isinstance(value := literal(span), dict)]


def literal(text: str) -> Any:
    """The JSON value that the whole text spells, in JSON's notation or in Python's. None if it spells none."""
    if len(text) > _LONGEST:
        return None
    try:
        try:
            return json.loads(text, strict=False)
        except ValueError:
            return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _braced(text: str) -> Iterator[str]:
    depth, start, quote = 0, 0, ""
    for mark in _STRUCTURE.finditer(text):
        if quote:
            quote = "" if mark[0] == quote else quote
        elif mark[0] == "{":
            start = start if depth else mark.start()
            depth += 1
        elif depth and mark[0] == "}":
            depth -= 1
            if not depth:
                yield text[start : mark.end()]
        elif depth and mark[0] in "\"'":
            quote = mark[0]
