"""A search that learns from ever more labelled pictures, and one whose labels are shuffled and whose photos are copied.

python -m benchmarks.many_labels shuffled 1000 5000

The reasoner is scripted. The encoder has random weights and 16 patches, so that it costs next to nothing while its
features are as wide as SigLIP's: a real one adds a fixed time for each picture.
"""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import transformers
from PIL import Image

from tests.support.provider import Provider
from tests.support.scenario import COLOURS, Cli

RECIPES = {"head": "final_answer(recognise(image_1))", "nearest": "final_answer(similar(image_1, 1)[0].answer)"}


def write_task(folder, count, is_shuffled):
    draw = np.random.default_rng(0)
    for number in range(count):
        colour = list(COLOURS)[number % len(COLOURS)]
        pixels = (draw.normal(0, 50, (8, 8, 3)) + COLOURS[colour]).clip(0, 255).astype(np.uint8)
        photo = Image.fromarray(pixels).resize((320, 320), Image.Resampling.BICUBIC)
        (label := folder / (draw.choice(list(COLOURS)) if is_shuffled else colour)).mkdir(parents=True, exist_ok=True)
        for edge, quality in [(320, 90), (240, 80), (320, 50)][: 3 if is_shuffled else 1]:
            photo.resize((edge, edge)).save(label / f"{draw.integers(10**12)}.jpg", quality=quality)


def search(folder, encoder, count, is_shuffled=False):
    write_task(folder / "task", count, is_shuffled)
    starts = []
    for name in list(RECIPES)[: 2 if is_shuffled else 1]:
        (folder / f"{name}.json").write_text(
            json.dumps({"name": name, "opening": RECIPES[name], "toolkits": ["learn"]})
        )
        starts += ["--strategy", f"{name}.json"]
    with Provider(
        lambda call: '{"candidates": []}' if "You design" in call.system else "<answer>red</answer>"
    ) as provider:
        settings = {"search": {"rounds": 1, "learn": 3 * count}, "specialists": {"encoders": {"wide": str(encoder)}}}
        config = provider.write_config(folder / "config.toml", "openai", **settings)
        options = ["--task", "task", "--question", "Which?", "--config", config, "--budget", 50, "--json", *starts]
        started, peak = time.monotonic(), 0
        with (folder / "report.json").open("w") as out:
            process = Cli(folder, provider.env).start("search", *options, stdout=out, stderr=None)
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [(parent := psutil.Process(process.pid)), *parent.children(recursive=True)]
                    peak = max(peak, sum(one.memory_full_info().pss for one in family))
                time.sleep(1)
    run = json.loads((folder / "report.json").read_text())
    figures = {
        "photos": count,
        "shuffled": is_shuffled,
        "seconds": round(time.monotonic() - started),
        "MiB": peak >> 20,
    }
    print(json.dumps(figures | {name: run[name] for name in ("conclusion", "leaderboard")}), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shape = transformers.Dinov2Config(num_hidden_layers=3, mlp_ratio=1, patch_size=56)
        transformers.set_seed(0)
        transformers.Dinov2Model(shape).save_pretrained(encoder := Path(scratch, "encoder"))
        (encoder / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5], "image_std": [1, 1, 1]}')
        for name in sys.argv[1:]:
            search(Path(scratch, name), encoder, 200 if name == "shuffled" else int(name), name == "shuffled")
