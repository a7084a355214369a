"""Idle time, memory and scaling of real searches against the loopback provider.

python -m benchmarks.throughput [busy] [crowd] [scaling] [help]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from benchmarks.world import models, prepare
from tests.support.provider import Provider


def search(latency, sandboxed_turns, items=300, watch_memory=False, **settings):
    provider = Provider(models(sandboxed_turns=sandboxed_turns), latency=latency, keep_bodies=False)
    with provider, tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        cli, arguments = prepare(Path(folder), provider, items, generator=None, search={"test": 50} | settings)
        started, peak = time.monotonic(), 0
        process = cli.start(*arguments, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            time.sleep(2 if watch_memory else 0.1)
            peak = max(peak, memory(process.pid) if watch_memory else 0)
        output.seek(0)
        run = json.load(output)
    assert run["status"] == "finished" and not run["episodes"]["errored"], run
    calling = max(call.ended for call in provider.calls) - provider.calls[0].started
    return SimpleNamespace(
        episodes=run["episodes"]["search"] + run["episodes"]["test"],
        seconds=time.monotonic() - started,
        calling=calling,
        in_flight=sum(call.ended - call.started for call in provider.calls) / calling,
        peak_in_flight=provider.peak_in_flight,
        gib=peak / 2**30,
    )


def memory(pid):
    """The proportional set size of the driver, Ray and the sandboxes together."""
    total = 0
    with suppress(psutil.Error):
        for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def busy():
    for turns in (0, 1):
        for selection in ("paper", "race"):
            run = search(2, turns, selection=selection, concurrency=64)
            print(
                f"{selection}, {turns + 1} calls an episode: {run.episodes} episodes, {run.calling:.0f} s from first "
                f"call to last ({run.seconds:.0f} s in all), provider {run.in_flight / 64:.0%} busy"
            )


def crowd():
    run = search(10, 2, 500, True, selection="paper", rounds=1, dev=100, concurrency=256)
    print(f"{run.peak_in_flight} three-turn sandboxed episodes in flight: {run.gib:.2f} GiB at the peak")


def scaling():
    small, large = (search(0, 0, 6 * size, True, train=size, dev=size, test=size, concurrency=64) for size in (50, 500))
    for run in (small, large):
        print(f"{run.episodes} episodes: {run.seconds:.0f} s, {run.gib:.2f} GiB")
    print(
        f"ten times the items: {large.seconds / small.seconds:.1f} x the time, {large.gib / small.gib:.2f} x the memory"
    )


def help_time():
    def seconds():
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "strategy_search", "--help"], capture_output=True, check=True)
        return time.monotonic() - started

    print(f"--help: {statistics.median(seconds() for _ in range(9)):.2f} s")


if __name__ == "__main__":
    parts = {"busy": busy, "crowd": crowd, "scaling": scaling, "help": help_time}
    for name in sys.argv[1:] or parts:
        parts[name]()
