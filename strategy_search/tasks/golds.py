"""Reads the kinds of right answer: one text, a list of accepted texts, an object or a box."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real

import numpy as np

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import Cells, json_of, list_of, parsed, required_text, text_of

_LIST_OF_TEXTS = re.compile(r"""\[\s*['"].*['"][\s,]*\]""", re.DOTALL)
_PLACEHOLDER = re.compile(
    r"n/?a|n\.a\.|nan|null|none|unknown|unlabell?ed|missing|tbd|todo|[-\u2013\u2014?.]+", re.IGNORECASE
)


def is_placeholder(answer: str) -> bool:
    """Whether it may stand for an answer that nobody gave. Only the other answers can tell."""
    return _PLACEHOLDER.fullmatch(answer) is not None


def accepted_answers(cells: Cells, *, lists_in_text: bool) -> list[str]:
    """At least one. An object or a box is one answer, given as its JSON text."""
    cell = cells.get("answer")
    if lists_in_text and isinstance(cell, str) and _LIST_OF_TEXTS.fullmatch(text := text_of(cell, "answer")):
        with suppress(BadInput):
            cell = list_of(text, "")
    if isinstance(cell, str) and '"gt_parse"' in cell:
        cell = parsed(cell)
    if isinstance(cell, Mapping) and "gt_parse" in cell:
        # Donut keeps the layout of the page beside the fields.
        cell = cell["gt_parse"]
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, list) and cell and all(map(_is_vqa_vote, cell)):
        cell = [vote["answer"] for vote in cell]
    if not isinstance(cell, Mapping | list | tuple):
        return [required_text(cells, "answer")]
    if cell and (
        isinstance(cell, Mapping) or _is_box(cell) or any(isinstance(x, Mapping | list | tuple) for x in cell)
    ):
        return [text_of(json.dumps(json_of(cell, "answer"), ensure_ascii=False), "answer")]
    if answers := list(dict.fromkeys(filter(None, (text_of(one, "answer") for one in cell)))):
        return answers
    raise BadInput("`answer` is empty")


def _is_vqa_vote(value: object) -> bool:
    return isinstance(value, Mapping) and value.keys() - {"answer_confidence", "answer_id"} == {"answer"}


def _is_box(cell: list[object] | tuple[object, ...]) -> bool:
    return len(cell) == 4 and all(isinstance(value, Real) and not isinstance(value, bool) for value in cell)
