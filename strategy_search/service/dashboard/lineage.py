"""How each candidate differs from its parent."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from re import findall
from typing import Literal, NamedTuple

from strategy_search.storage.tables import CandidateRow, Json

_SETTINGS = ("show_inputs", "toolkits", "image_samples", "max_turns", "memory")
_MOST_WORDS = 2000
"""Matching is quadratic at worst, so longer texts are shown as replaced whole."""


class Piece(NamedTuple):
    kind: Literal["same", "removed", "added"]
    text: str


def parts(strategy: Json) -> dict[str, str]:
    """A stored strategy as the texts that a person would compare."""
    examples = [
        "\n".join(
            [
                f"Question: {example['question']}",
                *(turn[field] for turn in example["turns"] for field in ("thought", "code") if turn[field]),
                f"Answer: {example['answer']}",
            ]
        )
        for example in strategy["examples"]
    ]
    return {
        "Guidance": strategy["guidance"],
        "Opening": strategy["opening"],
        "Examples": "\n\n".join(examples),
        "Settings": "\n".join(f"{name} = {strategy[name]}" for name in _SETTINGS if strategy.get(name) is not None),
    }


def changes(candidate: CandidateRow, candidates: Mapping[str, CandidateRow]) -> dict[str, list[Piece]]:
    """The parts that differ, word by word. A candidate with no parent is compared with the baseline."""
    parent = candidates.get(candidate.parent or "") or next(iter(candidates.values()))
    before, after = parts(parent.strategy), parts(candidate.strategy)
    was, now = before["Settings"].splitlines(), after["Settings"].splitlines()
    before["Settings"], after["Settings"] = (
        "\n".join(line for line in lines if line not in others) for lines, others in ((was, now), (now, was))
    )
    return {part: word_diff(before[part], after[part]) for part in after if before[part] != after[part]}


def word_diff(before: str, after: str) -> list[Piece]:
    old, new = (findall(r"\w+ *|\W *", text) for text in (before, after))
    matcher = SequenceMatcher(None, old, new) if max(len(old), len(new)) <= _MOST_WORDS else None
    # Stray words that two different texts happen to share only make the diff hard to read.
    if matcher is None or matcher.ratio() < 0.4:
        pieces = [Piece("removed", before), Piece("added", after)]
    else:
        pieces = []
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            was, now = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
            pieces += [Piece("same", now)] if tag == "equal" else [Piece("removed", was), Piece("added", now)]
    return [piece for piece in pieces if piece.text]
