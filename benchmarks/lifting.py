"""How much of an object `focus` lifts in generated rooms, as the IoU of its Gaussians with the true ones.

    python -m benchmarks.lifting --rooms 20 --seed 1
    python -m benchmarks.lifting --rooms 2 --seed 1 --tracker facebook/sam2.1-hiera-tiny

Every object is focused once, at a random pixel of those that show it, at least two pixels inside its outline.
"""

import argparse
import asyncio
from collections import defaultdict

import numpy as np

from strategy_search.tasks.generated.placement import room_of
from tests.support.scenes import lifted_overlaps


async def main(rooms: int, seed: int, tracker: str) -> None:
    overlaps = defaultdict(list)
    async for thing, overlap in lifted_overlaps([room_of(seed, number) for number in range(rooms)], tracker):
        overlaps[thing.kind].append(overlap)
    print("| Object | Count | Mean IoU | Least |\n|---|---|---|---|")
    for kind, some in [*sorted(overlaps.items()), ("all", np.concatenate(list(overlaps.values())))]:
        print(f"| {kind} | {len(some)} | {np.mean(some):.2f} | {min(some):.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rooms", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tracker", default="")
    asyncio.run(main(**vars(parser.parse_args())))
