"""Print the tables of docs/selection.md and draw its plot."""

import argparse
import sys
from pathlib import Path

from benchmarks.selection.measure import measure
from benchmarks.selection.report import plot, tables
from benchmarks.selection.worlds import SETTINGS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.selection", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many searches a method and world")
    parser.add_argument(
        "--first-seed", type=int, default=0, help="tune on seeds from 10000, so the report's stay unseen"
    )
    parser.add_argument("--worlds", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    options = parser.parse_args()
    if options.seeds < 2 or options.first_seed < 0:
        parser.error("a standard error needs at least 2 seeds, and seeds start at 0")

    measurements = {}
    for name in options.worlds:
        print(f"Simulating {name}", file=sys.stderr)
        measurements[name] = measure(name, range(options.first_seed, options.first_seed + options.seeds))
    print(tables(measurements))
    if options.plot:
        plot(measurements, options.plot)


if __name__ == "__main__":
    main()
