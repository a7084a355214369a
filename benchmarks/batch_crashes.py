"""kill -9 a batch search 20 times, in each step of its jobs: python -m benchmarks.batch_crashes [PROVIDER]"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.world import models, prepare
from tests.support.crashes import kill_in_batch_step, outcome_of, query, survivors
from tests.support.provider import Provider

KILLS = 20
SEARCH = {"batch": True, "rounds": 2, "train": 6, "dev": 10, "test": 12, "concurrency": 8}


def moments():
    """A step, how many jobs must exist by then, and how long after the provider's reply. None is before it."""
    rng = random.Random(0)
    for cycle in range(KILLS // 5):
        jobs = 2 * cycle
        yield from [("upload", jobs, None), ("create", jobs, None), ("status", jobs, None)]
        # While the results are being recorded, and while the episodes go on with them.
        yield from [("download", jobs, rng.uniform(0, 0.05)), ("status", jobs, rng.uniform(0.1, 1.5))]


def main(wire="gemini"):
    outcomes = []
    for kills in (list(moments()), []):
        with Provider(models("turn")) as provider, tempfile.TemporaryDirectory() as folder:
            cli, arguments = prepare(Path(folder), provider, 40, wire, search=SEARCH)
            for moment in kills:
                survivors(kill_in_batch_step(cli.start(*arguments), provider, *moment), seconds=0)
                arguments = ["resume", query(cli.home, "select id from runs")[0][0], "--json"]
            run = json.loads(cli.start(*arguments).communicate()[0])
            known = {job for (job,) in query(cli.home, "select replace(job_id, 'batches/', '') from batches")}
        jobs = provider.batches.jobs
        ways = Counter("batch" if call.job else "flex" if call.flex else "direct" for call in provider.calls)
        outcomes.append(outcome_of(run))
        print(
            f"{len(kills)} kills: {len(jobs)} jobs, {sum(job.id not in known for job in jobs)} lost, "
            f"{len(provider.batches.submitted_twice())} requests submitted twice; calls {dict(ways)}; meter "
            f"${provider.spent:.6f}, books ${run['spent_usd']:.6f}, of which unconfirmed ${run['unconfirmed_usd']:.6f}",
            flush=True,
        )
    print("same leaderboard and test result:", outcomes[0] == outcomes[1])


if __name__ == "__main__":
    main(*sys.argv[1:])
