"""The rates of `predict` and `Runtime` as ratios to a plain loop over the same client, and their memory.

python -m benchmarks.using [--latency SECONDS] [--opening] INPUTS...
python -m benchmarks.using --own-time
python -m benchmarks.using --code EXPORT PICTURES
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
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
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


def plain_reading(_, paths):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    (read := RapidOCR(params={"Global.log_level": "critical"}))(paths[0])
    return timed(read, paths[1:])


def plain_learning(export, paths):
    """What a user would write with the same encoders. Its classifier is fitted on noise, as only its time counts."""
    import numpy as np
    import torch
    from sklearn.linear_model import LogisticRegression
    from transformers import AutoImageProcessor, AutoModel

    heads = json.loads((export / "strategy.json").read_text())["learnt"]["heads"]
    names = sorted({encoder["model"] for head in heads for encoder in head["encoders"].values()})
    encoders = [(AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name)) for name in names]

    @torch.inference_mode()
    def features(path):
        image = Image.open(path).convert("RGB")
        seen = [getattr(model, "vision_model", model)(**scale(image, return_tensors="pt")) for scale, model in encoders]
        return torch.cat([one.pooler_output for one in seen], 1).numpy()

    classes = max(len(heads[0]["answers"]), 2)
    noise = np.random.default_rng(0).normal(size=(classes * 4, features(paths[0]).shape[1]))
    classifier = LogisticRegression().fit(noise, np.arange(len(noise)) % classes)
    return timed(lambda path: classifier.predict_proba(features(path)), paths[1:])


def one_at_a_time(export, paths):
    import strategy_search as ss

    with ss.Runtime(export, "local") as runtime:
        runtime.answer(paths[0], QUESTION)
        return timed(lambda path: runtime.answer(path, QUESTION).answer or sys.exit(f"{path} has no answer"), paths[1:])


def all_at_once(export, paths):
    """From the first answer to the last, since the others' rates leave out their loading too."""
    import strategy_search as ss
    from strategy_search.storage.journal import Journal
    from strategy_search.storage.store import Store

    out = Path(os.environ["STRATEGY_SEARCH_HOME"], "answers.csv")
    run = ss.predict(export, paths, question=QUESTION, out=out, config="local")
    assert run.prediction.answered == len(paths)
    ends = sorted(row.ended_at for row in Journal(Store(), run.run).episodes().values())
    return (len(ends) - 1) / (ends[-1] - ends[0]).total_seconds()


def timed(answer, paths):
    started = time.monotonic()
    for path in paths:
        answer(path)
    return len(paths) / (time.monotonic() - started)


def beside_a_plain_script(export, folder):
    """Each way has a process and a home of its own, so that none finds a picture already encoded."""
    paths, plain = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".png")), None
    reads = "read" in json.loads((export / "strategy.json").read_text())["toolkits"]
    plain_script = plain_reading if reads else plain_learning
    for name, way in {"plain script": plain_script, "Runtime": one_at_a_time, "predict": all_at_once}.items():
        with tempfile.TemporaryDirectory() as home:
            os.environ["STRATEGY_SEARCH_HOME"], started = home, time.monotonic()
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rate = process.submit(way, export, paths).result()
        plain = plain or rate
        print(
            f"{len(paths)} pictures, {name}: {rate:.2f} a second, {rate / plain:.2f} of the plain script's, "
            f"{time.monotonic() - started:.0f} s with start-up",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--latency", type=float, default=4)
    parser.add_argument("--opening", action="store_const", const=CROP, default="")
    parser.add_argument("--own-time", action="store_true")
    parser.add_argument("--code", type=Path, nargs=2, metavar=("EXPORT", "PICTURES"))
    parser.add_argument("--as", dest="way", choices=["plain", "runtime"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way:
        asyncio.run(plain_loop() if options.way == "plain" else runtime_loop())
    elif options.code:
        beside_a_plain_script(*options.code)
    elif options.own_time:
        own_time()
    else:
        for count in options.inputs:
            rates(count, options.latency, options.opening)
