"""What the check of a task reports."""

from collections.abc import Sequence
from typing import Literal

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen

Need = Literal["table", "columns", "pictures", "encoding", "resplit", "labels"]


class TaskFinding(Frozen):
    """Something that was mended, or that is usable but may not be what the user meant."""

    kind: str
    message: str
    items: tuple[str, ...] = ()
    """The ids of the task's items that it is about. An item that was left out is named in the message instead."""


class TaskProblem(BadInput):
    """A refusal whose cure differs from one surface to the next. Its text ends with the command line's."""

    def __init__(self, cause: str, needs: Need, cure: str, findings: Sequence[TaskFinding] = ()) -> None:
        super().__init__(f"{cause}. {cure}")
        self.cause, self.needs, self.findings = f"{cause}.", needs, findings


def some_of(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
