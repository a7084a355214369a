"""What lets a stopped run go on, from its stop reason, in the words of each surface."""

from typing import Literal, TypeVar

from strategy_search.kernel.errors import StopReason
from strategy_search.reports.summary import Summary

S = TypeVar("S", bound=Summary)
Surface = Literal["command", "python", "service"]

_EVERYWHERE: dict[StopReason, str] = {
    "daily_cap": "it can go on in the next day (UTC)",
    "monthly_cap": "it can go on in the next month (UTC)",
}
_CURES: dict[Surface, dict[StopReason, str]] = {
    "command": {
        "budget": "raise it with --budget",
        "proposer": "resume with a --config that has another [proposer], or with another --proposer",
    },
    "python": {
        "budget": "resume with a higher `budget`",
        "proposer": "resume with a mended `proposer` or `config`",
        "awaiting_candidates": "resume with `proposer`, `strategies` or `finish`",
    },
    "service": {
        "budget": "resume it with a higher budget",
        "daily_cap": "it goes on by itself in the next day (UTC)",
        "monthly_cap": "it goes on by itself in the next month (UTC)",
        "proposer": "resume it under another profile",
        "awaiting_candidates": "submit some, or finish the search",
    },
}


def with_cure(run: S, surface: Surface) -> S:
    cure = run.stop_reason and (_EVERYWHERE | _CURES[surface]).get(run.stop_reason)
    return run.model_copy(update={"message": f"{run.message.rstrip('.')}: {cure}"}) if cure else run
