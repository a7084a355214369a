"""The errors that reach a user as a message instead of a traceback."""

from pydantic import ValidationError


class BadInput(Exception):
    """Something that the user gave cannot be used. The message names the cause and, where it can, the cure."""


class RunStopped(Exception):
    """The run cannot go on for now. Nothing is lost, and the message says what would let it resume."""


def explain(error: ValidationError) -> str:
    """One line for each wrong field, named as the user wrote it."""
    lines = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        cause = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        lines.append(f"  {field}: {cause}" if field else f"  {cause}")
    return "\n".join(lines)
