"""Idle time, memory and scaling of real searches against the loopback provider.

python -m benchmarks.throughput [busy] [photos] [crowd] [scaling] [help]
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

import numpy as np
import psutil
from PIL import Image

from benchmarks.world import models, prepare
from tests.support.provider import Provider


def search(latency, sandboxed_turns, items=300, watch_memory=False, photos=False, **settings):
    provider = Provider(models(sandboxed_turns=sandboxed_turns), latency=latency, keep_bodies=False)
    with provider, tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        cli, arguments = prepare(Path(folder), provider, items, generator=None, search={"test": 50} | settings)
        if photos:
            enlarge(Path(folder, "items"))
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
        calls=len(provider.calls),
        first_call=provider.calls[0].started - started,
        in_flight=sum(call.ended - call.started for call in provider.calls) / calling,
        peak_in_flight=provider.peak_in_flight,
        gib=peak / 2**30,
    )


def enlarge(folder):
    """Each picture becomes a 12-megapixel JPEG with detail at several scales, about as large as a phone's."""
    rng = np.random.default_rng(0)
    layers = [Image.fromarray(rng.integers(0, 256, (3 * n, 4 * n, 3), dtype=np.uint8)) for n in (10, 100, 500)]
    coarse, middle, fine = (layer.resize((4000, 3000), Image.Resampling.BICUBIC) for layer in layers)
    photo = Image.blend(coarse, Image.blend(middle, fine, 0.5), 0.3)
    for path in folder.glob("*.png"):
        photo.paste(Image.open(path).resize((960, 960)))
        photo.save(path, "JPEG", quality=90)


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


def photos():
    drawings, large = (search(0, 0, 150, photos=photos, concurrency=64) for photos in (False, True))
    for name, run in (("96-pixel drawings", drawings), ("12-megapixel photos", large)):
        print(f"150 {name}: first call after {run.first_call:.0f} s, then {run.calls / run.calling:.1f} calls a second")
    print(f"photos take {large.seconds / drawings.seconds:.1f} x the time")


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
    parts = {"busy": busy, "photos": photos, "crowd": crowd, "scaling": scaling, "help": help_time}
    for name in sys.argv[1:] or parts:
        parts[name]()
