"""Tells the code that a reasoner wants run from its words."""

import re
import textwrap

from strategy_search.kernel.strategy import REVISION

_PYTHON_BLOCK = re.compile(r"```(?:python3?|py|tool_code)[ \t]*\r?\n(.*?)```", re.IGNORECASE | re.DOTALL)
_ANY_BLOCK = re.compile(r"```[ \t]*([^\s`]*)[^\n`]*\n(.*?)```", re.DOTALL)
_PYTHON = {"python", "python3", "py", "ipython", "tool_code"}
_STATEMENT = re.compile(r"\w\(|^[ \t]*(?:import \w|\w+ = )", re.MULTILINE)
_ANSWER = re.compile(r"<answer>\s*+(?!\.\.\.|…)[^<]")


def split_reply(text: str, revision: int = REVISION) -> tuple[str, str]:
    """A reply's words, and the code that it wants run."""
    if revision == 1:
        code, words = _joined(_PYTHON_BLOCK.findall(text)), _PYTHON_BLOCK.sub("", text).strip()
        is_final = "TERMINATE" in words
    else:
        blocks = _code_blocks(text)
        code = _joined([block[2] for block in blocks])
        starts = {block.start() for block in blocks}
        words = _ANY_BLOCK.sub(lambda block: "" if block.start() in starts else block[0], text).strip()
        # Only a reply that answers, and then says that it is done, is quoting its code.
        is_final = bool(blocks and _ANSWER.search(words)) and "TERMINATE" in text[blocks[-1].end() :]
    return (text.strip(), "") if is_final or not code.strip() else (words, code)


def _code_blocks(text: str) -> list[re.Match[str]]:
    """A fence with no language may also hold an answer or some output, so it counts only where nothing else can."""
    blocks = list(_ANY_BLOCK.finditer(text))
    if labelled := [block for block in blocks if block[1].lower() in _PYTHON]:
        return labelled
    return [] if _ANSWER.search(text) else [block for block in blocks if not block[1] and _STATEMENT.search(block[2])]


def _joined(blocks: list[str]) -> str:
    return "\n".join(textwrap.dedent(block).strip() for block in blocks)
