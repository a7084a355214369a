"""What held-out items show of the answers that a strategy accepts."""

from collections.abc import Sequence
from itertools import compress

from strategy_search.kernel.acceptance import Acceptance
from strategy_search.kernel.frozen import Frozen
from strategy_search.selection.sureness import Marked, at_least, items_needed, trade_off

_CURVE_POINTS = 100


class Accepted(Frozen):
    wanted: float
    items: int
    share: float
    accuracy: float | None
    """The share of the accepted items that are wholly right. None where none was accepted."""
    at_least: float
    """A one-sided 95% bound on that, which counts a group as one unit."""
    shown: bool
    """Whether the bound reaches `wanted`."""
    items_needed: int
    """How many accepted items, all right, would show it."""

    def in_words(self) -> str:
        wanted = f"{100 * self.wanted:g}%"
        if self.accuracy is None:
            return (
                f"It accepts no answer: the labelled items do not show that any is right {wanted} of the time. That "
                "takes more of them, a better recipe or a lower accuracy."
            )
        # Rounding up could make a bound that falls short read as if it did not.
        found = (
            f"It accepts {self.share:.0%} of the items. {self.accuracy:.1%} of those {self.items} were right, so at "
            f"least {int(1000 * self.at_least) / 10}% are (a one-sided 95% bound)"
        )
        if self.shown:
            return f"{found}, which shows the wanted {wanted}."
        cure = f": that takes {self.items_needed} accepted test items with no error, and more with some"
        return f"{found}. The wanted {wanted} is not shown{cure if self.accuracy >= self.wanted else ''}."


def accepted_of(acceptance: Acceptance | None, answers: Sequence[Marked], units: Sequence[str]) -> Accepted | None:
    if not (acceptance and (wanted := acceptance.wanted) and answers):
        return None
    taken = [acceptance.judge(one.raw, one.answered_by, one.answer).accepted for one in answers]
    right, units = [one.right for one in compress(answers, taken)], list(compress(units, taken))
    bound = at_least(right, units)
    return Accepted(
        wanted=wanted,
        items=len(right),
        share=len(right) / len(answers),
        accuracy=sum(right) / len(right) if right else None,
        at_least=bound,
        shown=bound >= wanted,
        items_needed=items_needed(wanted, units),
    )


def acceptance_curve(acceptance: Acceptance | None, answers: Sequence[Marked]) -> list[tuple[float, float]]:
    curve = trade_off(acceptance, answers) if acceptance else []
    return curve[:: -(len(curve) // _CURVE_POINTS + 1)][::-1]
