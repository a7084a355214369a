"""The travelling salesman, given as coordinates, with the exact shortest tour."""

import math
import random
from collections.abc import Sequence

import numpy as np

from strategy_search.kernel.item import Item

_APART = 10


def make(rng: random.Random) -> Item:
    cities: list[tuple[int, int]] = []
    wanted = rng.randint(8, 12)
    while len(cities) < wanted:
        city = rng.randint(0, 100), rng.randint(0, 100)
        if all(math.dist(city, other) >= _APART for other in cities):
            cities.append(city)
    lines = [f"City {number}: {city}" for number, city in enumerate(cities, 1)]
    asked = "Find the shortest round trip that visits each of these cities once, going in straight lines."
    return Item(
        id="",
        question="\n".join([asked, *lines]),
        answer=", ".join(str(city + 1) for city in shortest_tour(cities)),
        details={"cities": [list(city) for city in cities]},
    )


def shortest_tour(cities: Sequence[tuple[int, int]]) -> list[int]:
    """Held and Karp's method. `best[visited, last]` is the shortest path from city 0 through a set of cities."""
    count = len(cities)
    distance = np.array([[math.dist(one, other) for other in cities] for one in cities])
    sets = np.arange(1, 1 << count, 2)
    best = np.full((1 << count, count), np.inf)
    best[1, 0] = 0
    for size in range(2, count + 1):
        of_size = sets[np.bitwise_count(sets) == size]
        for last in range(1, count):
            ending = of_size[of_size >> last & 1 == 1]
            best[ending, last] = (best[ending ^ 1 << last] + distance[last]).min(axis=1)
    tour, visited = [0], (1 << count) - 1
    while visited > 1:
        tour.append(int((best[visited] + distance[tour[-1]]).argmin()))
        visited ^= 1 << tour[-1]
    return tour
