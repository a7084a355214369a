"""The rates of `predict` and `Runtime` as ratios to a plain loop over the same client, and their memory.

python -m benchmarks.using [--latency SECONDS] [--opening] INPUTS...
python -m benchmarks.using --own-time
"""

import argparse
import asyncio
import base64
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image, ImageDraw

from tests.support.provider import Provider

CONCURRENCY = 64
QUESTION = "Which number is written?"
CROP = "display(crop(image_1, 0, 0, 0.5, 0.5))"


def picture(number, size):
    image = Image.linear_gradient("L").resize(size).convert("RGB")
    ImageDraw.Draw(image).text((8, 8), str(number), "red", font_size=24)
    return image


async def in_parallel(ask):
    waiting = iter(sorted(Path("photos").iterdir()))

    async def work():
        for path in waiting:
            assert await ask(path)

    await asyncio.gather(*(work() for _ in range(CONCURRENCY)))


async def plain_loop():
    """What a user would write: the same crop, unconfined, and no budget, record or retry."""
    from openai import AsyncOpenAI

    client, crops = AsyncOpenAI(), json.loads(Path("strategy.json").read_text())["opening"]

    async def ask(path):
        kind, data = "jpeg", path.read_bytes()
        if crops:
            image = Image.open(path)
            image.crop((0, 0, image.width // 2, image.height // 2)).save(cut := io.BytesIO(), "PNG", compress_level=3)
            kind, data = "png", cut.getvalue()
        url = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
        content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
        reply = await client.chat.completions.create(
            model="open-reasoner", messages=[{"role": "user", "content": content}]
        )
        return reply.choices[0].message.content

    await in_parallel(ask)


async def runtime_loop():
    import strategy_search as ss

    async with ss.Runtime("strategy.json", "config.toml", 10_000) as runtime:

        async def ask(path):
            return (await runtime.answer_async(path, QUESTION)).answer

        await in_parallel(ask)


def prepare(folder, provider, opening):
    strategy = {
        "name": "measured",
        "opening": opening,
        "show_inputs": not opening,
        "toolkits": ["edit"] * bool(opening),
    }
    (folder / "strategy.json").write_text(json.dumps(strategy))
    sections = {"generator": None, "reasoner": {"writes_code": False}, "search": {"concurrency": CONCURRENCY}}
    provider.write_config(folder / "config.toml", "openai-compatible", **sections)
    return provider.env | {"OPENAI_BASE_URL": provider.section("openai-compatible", "reasoner")["base_url"]}


def measure(arguments, folder, latency, opening, inputs):
    """The rate runs from the first call to the last. The peak is of the main process, without its sandboxes."""
    with Provider(latency=latency, keep_bodies=False) as provider, tempfile.TemporaryDirectory() as home:
        env = os.environ | prepare(folder, provider, opening) | {"STRATEGY_SEARCH_HOME": home}
        env["PYTHONPATH"] = str(Path(__file__).parents[1])
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process, peak = subprocess.Popen([sys.executable, "-m", *arguments], cwd=folder, env=env, **quiet), 0
        watched = psutil.Process(process.pid)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, watched.memory_info().rss)
            time.sleep(0.2)
    assert ended[1] == 0 and len(provider.calls) == inputs, (arguments, ended[1], len(provider.calls))
    rate = inputs / (max(call.ended for call in provider.calls) - provider.calls[0].started)
    return rate, peak / 2**20, ended[2].ru_utime + ended[2].ru_stime


def rates(inputs, latency, opening):
    predict = ["predict", "strategy.json", "photos", "--question", QUESTION, "--out", "answers.csv"]
    ways = {
        "plain loop": ["benchmarks.using", "--as", "plain"],
        "predict": ["strategy_search", *predict, "--config", "config.toml", "--budget", "10000"],
        "Runtime": ["benchmarks.using", "--as", "runtime"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for number in range(inputs):
            picture(number, (320, 240)).save(photos / f"{number}.jpg")
        plain = None
        for name, arguments in ways.items():
            rate, mib, seconds = measure(arguments, Path(scratch), latency, opening, inputs)
            plain = plain or rate
            print(
                f"{inputs} inputs, {name}: {rate:.1f} a second, {rate / plain:.2f} of the plain loop's, {mib:.0f} MiB, "
                f"{seconds:.1f} processor-seconds with start-up",
                flush=True,
            )


def processor_seconds():
    """Of this process and its sandboxes' fork server, with the sandboxes that have ended."""
    return sum(sum(one.cpu_times()[:4]) for one in (psutil.Process(), *psutil.Process().children()))


def own_time(answers=30):
    """One question at a time, to a provider that answers at once. Its own work is counted too."""
    import strategy_search as ss

    with Provider(keep_bodies=False) as provider, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.update(prepare(folder, provider, CROP), STRATEGY_SEARCH_HOME=str(folder / "home"))
        with ss.Runtime(folder / "strategy.json", folder / "config.toml", 100) as runtime:
            for size in ((640, 480), (1280, 960), (4000, 3000)):
                paths, seconds = [folder / f"{number}.jpg" for number in range(answers + 1)], []
                for number, path in enumerate(paths):
                    picture(number, size).save(path)
                runtime.answer(paths.pop(), QUESTION)
                before = processor_seconds()
                for path in paths:
                    started = time.monotonic()
                    assert runtime.answer(path, QUESTION).spent_usd
                    seconds.append(time.monotonic() - started)
                spent = (processor_seconds() - before) / answers
                print(f"{size}: median {statistics.median(seconds) * 1000:.0f} ms, {spent * 1000:.0f} ms of processor")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--latency", type=float, default=4)
    parser.add_argument("--opening", action="store_const", const=CROP, default="")
    parser.add_argument("--own-time", action="store_true")
    parser.add_argument("--as", dest="way", choices=["plain", "runtime"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way:
        asyncio.run(plain_loop() if options.way == "plain" else runtime_loop())
    elif options.own_time:
        own_time()
    else:
        for count in options.inputs:
            rates(count, options.latency, options.opening)
