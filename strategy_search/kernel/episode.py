"""One strategy run on one item."""

from decimal import Decimal
from typing import Literal

from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.strategy import Turn

Outcome = Literal["scored", "failed", "errored"]


class Step(Turn):
    opening: bool = False
    cost_usd: Decimal = Decimal(0)


class Episode(Frozen):
    outcome: Outcome
    """`failed` is the strategy's or model's own doing and counts as wrong. `errored` is the infrastructure's."""
    steps: tuple[Step, ...] = ()
    reply: str = ""
    """The reasoner's last words, or the final state of the item's environment. The metric reads it."""
    problem: str = ""
    """Why it failed or errored."""
    opening_crashed: bool = False
    cost_usd: Decimal = Decimal(0)
    """The price of its calls, reused ones included: what this episode costs someone who runs the strategy."""
    seconds: float = 0
    """The time that its calls took when they were first made."""
    answer: str | None = None
    """What the metric read out of the reply; None when unparsed."""
    score: float | None = None
    """In the metric's own units. None before grading, and for an errored episode."""
    feedback: str = ""
    """The metric's words on the answer."""
