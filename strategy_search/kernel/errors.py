"""The errors that reach a user as a message instead of a traceback."""

from typing import Literal

from pydantic import ValidationError

StopReason = Literal[
    "budget",
    "daily_cap",
    "monthly_cap",
    "provider",
    "proposer",
    "metric",
    "disk",
    "cluster",
    "input",
    "interrupted",
    "awaiting_candidates",
    "awaiting_batch",
    "crash",
]


class BadInput(Exception):
    """Something that the user gave cannot be used. The message names the cause and, where it can, the cure."""


class RunStopped(Exception):
    """The run cannot go on for now, and nothing is lost. The message names the cause."""

    reason: StopReason = "provider"

    def __init__(self, message: str = "", reason: StopReason | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.reason


def explain(error: ValidationError) -> str:
    """One line for each wrong field, named as the user wrote it."""
    lines = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"  {field}: {cause}" if field else f"  {cause}")
    return "\n".join(lines)
