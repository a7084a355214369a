"""Print the simulated tables of docs/benchmarks.md and draw their plot."""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

# The matrices are tiny, so threads would only spin. This has to come before NumPy is imported.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from benchmarks.selection.measure import Runs, measure, methods_in
from benchmarks.selection.report import Measurements, plot, tables
from benchmarks.selection.worlds import SETTINGS
from strategy_search.selection.scoreboard import Floats

SEEDS_A_JOB = 50


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.selection", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many searches a method and world")
    parser.add_argument(
        "--first-seed", type=int, default=0, help="tune on seeds from 10000, so the report's stay unseen"
    )
    parser.add_argument("--worlds", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder of finished jobs, from which a stopped run goes on")
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    options = parser.parse_args()
    if options.seeds < 2 or options.first_seed < 0 or options.processes < 1:
        parser.error("a standard error needs at least 2 seeds, seeds start at 0, and the work needs a process")

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    parts = [seeds[start : start + SEEDS_A_JOB] for start in range(0, len(seeds), SEEDS_A_JOB)]
    measurements: Measurements = {world: {} for world in options.worlds}
    with ProcessPoolExecutor(options.processes) as pool:
        for world in options.worlds:
            for method in methods_in(world):
                print(f"Simulating {method} in {world}", file=sys.stderr)
                figures = pool.map(partial(_job, options.keep, world, method), parts)
                measurements[world][method] = Runs(*np.hstack(list(figures)))
    print(tables(measurements))
    if options.plot:
        plot(measurements, options.plot)


def _job(folder: Path | None, world: str, method: str, seeds: range) -> Floats:
    if folder is None:
        return measure(world, method, seeds)
    if not (path := folder / f"{world}, {method}, {seeds.start} to {seeds.stop}.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.save(path, measure(world, method, seeds))
    return np.asarray(np.load(path))


if __name__ == "__main__":
    main()
