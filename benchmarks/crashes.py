"""kill -9 a real search at 20 random points, resuming it each time: python -m benchmarks.crashes"""

import random
import tempfile
from pathlib import Path

from benchmarks.world import models, prepare
from tests.support.crashes import crash_and_resume, outcome_of, repeated_calls
from tests.support.provider import Provider

KILLS = 20


def main():
    outcomes = []
    for moments in ([], sorted(random.Random(0).sample(range(1, 1100, 20), KILLS))):
        with Provider(models("turn"), latency=0.05) as provider, tempfile.TemporaryDirectory() as folder:
            cli, arguments = prepare(Path(folder), provider, search={"concurrency": 8, "test": 50})
            run, in_flight = (
                crash_and_resume(cli, provider, arguments, moments) if moments else (cli.json(*arguments[:-1]), 0)
            )
        outcomes.append(outcome_of(run))
        print(
            f"{len(moments)} kills: {len(provider.calls)} calls, {in_flight} in flight at a kill, "
            f"{repeated_calls(provider)} sent again; meter ${provider.spent:.2f}, books ${run['spent_usd']:.2f}"
        )
    print("same leaderboard and test result:", outcomes[0] == outcomes[1])


if __name__ == "__main__":
    main()
