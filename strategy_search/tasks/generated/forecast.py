"""The next value of a series that is a straight trend plus a repeating wave, with no noise."""

import math
import random

from strategy_search.kernel.item import Item


def make(rng: random.Random) -> Item:
    period, level, slope = rng.randint(5, 12), rng.randint(200, 300), rng.choice((-3, -2, -1, 1, 2, 3))
    waves = [(rng.uniform(15, 40), 1, rng.uniform(0, math.tau)), (rng.uniform(4, 14), 2, rng.uniform(0, math.tau))]
    season = [
        round(sum(height * math.sin(math.tau * cycles * step / period + phase) for height, cycles, phase in waves))
        for step in range(period)
    ]
    *seen, following = (level + slope * step + season[step % period] for step in range(rng.randint(37, 49)))
    return Item(
        id="",
        question=f"These values were measured at equal intervals. What is the next one?\n{', '.join(map(str, seen))}",
        answer=str(following),
        details={"worst_error": max(*seen, following) - min(*seen, following)},
    )
