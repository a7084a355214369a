"""The user's own Python function as the proposer."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.proposers.brief import Brief, Proposal
from strategy_search.proposers.written import Written, read_candidate

ProposerFunction = Callable[[Brief], Any]
"""Returns strategies, mappings of their fields or paths. Returning none ends the rounds."""


async def ask_function(function: ProposerFunction, brief: Brief) -> Proposal:
    # In a thread, since it may take hours, and calls in flight must still be recorded.
    given = await asyncio.to_thread(function, brief)
    given = await given if inspect.isawaitable(given) else given
    given = [given] if isinstance(given, Strategy | Mapping | str | Path) else list(given or ())
    candidates: list[Candidate] = []
    problems = []
    for number, one in enumerate(given, 1):
        try:
            candidates.append(read_candidate(Written.of(one), brief, tuple(candidates)))
        except BadInput as error:
            problems.append(f"Candidate {number}: {error}")
    return Proposal(candidates=tuple(candidates), problems=tuple(problems), finish=not given)
