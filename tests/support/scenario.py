"""A small task with scripted models for the loopback provider, and a way to run the real command line on them.

Each picture holds one tiny coloured dot. The reasoner can name its colour only from a picture that the dot mostly
fills, and otherwise guesses. The proposer finds such a picture in its second round, with the candidate `WINNER`.
"""

import json
import os
import random
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"red": (220, 20, 20), "green": (20, 170, 20), "blue": (20, 20, 220), "yellow": (230, 220, 20)}
QUESTION = "What colour is the dot?"
WINNER = "enlarge-the-dot"
SMALL = {"rounds": 2, "candidates": 2, "train": 6, "dev": 8, "test": 14, "free_first": False}
"""A [search] section that is just large enough to show the gain. A free idea would solve the task unasked."""
TINY = {"train": 2, "dev": 4, "test": 2}
"""Within it, the items that still find the winner, though they are too few to prove it."""


def dot_items(count=40, seed=0):
    rng = random.Random(seed)
    places = rng.sample([(x, y) for x in range(4, 88) for y in range(4, 88)], count)
    items = []
    for number, (x, y) in enumerate(places):
        colour = list(COLOURS)[number % len(COLOURS)]
        image = Image.new("RGB", (96, 96), "white")
        ImageDraw.Draw(image).rectangle((x, y, x + 5, y + 5), COLOURS[colour])
        items.append({"id": f"dot-{number}", "question": QUESTION, "answer": colour, "images": [image]})
    return items


def write_items(folder, count=40, seed=0):
    """Write the task as a user would, and return the path of its items.jsonl."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = []
    for item in dot_items(count, seed):
        item["images"][0].save(folder / f"{item['id']}.png")
        lines.append(json.dumps(item | {"images": [f"{item['id']}.png"]}))
    (folder / "items.jsonl").write_text("\n".join(lines))
    return folder / "items.jsonl"


def respond(call):
    """The generator, the proposer and the reasoner, told apart by what they are sent."""
    if call.wants_picture:
        return _draw(call)
    return _propose(call) if is_proposer(call) else _reason(call)


def is_proposer(call):
    return "You design strategies" in call.system


def _draw(call):
    image = call.images[0].convert("RGB")
    if "Enlarge" not in call.text:
        return image
    rows, columns = np.nonzero(np.ptp(np.asarray(image), axis=2) > 60)
    return image.crop((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)).resize((64, 64))


def _reason(call):
    latest = call.images[-1].convert("RGB")
    area = latest.width * latest.height
    counts, shades = map(np.array, zip(*latest.getcolors(area), strict=True))
    for name, rgb in COLOURS.items():
        if counts[np.abs(shades - rgb).max(axis=1) < 30].sum() > 0.3 * area:
            return f"It fills the picture. <answer>{name}</answer> TERMINATE"
    said = call.messages[-1].text
    if "display(picture)" in call.system and "Observation" not in said and "last turn" not in said:
        return "Let me look closer.\n```python\nprint(image_1.size)\ndisplay(flip(image_1))\n```"
    return f"Too small to tell. <answer>{list(COLOURS)[zlib.crc32(latest.tobytes()) % len(COLOURS)]}</answer> TERMINATE"


def _propose(call):
    number, wanted = map(int, re.search(r"round (\d+) of \d+\. Diagnose, then write (\d+)", call.text).groups())
    candidates = [
        {
            "name": f"look-harder-{number}-{place}",
            "guidance": f"Look harder, way {number}.{place}.",
            "parent": "baseline",
        }
        for place in range(wanted)
    ]
    if number == 2:
        step = "generate_image('Enlarge the dot.', image_1)"
        candidates[0] = {
            "name": WINNER,
            "parent": "look-harder-1-0",
            "rationale": "The dot is too small to see.",
            "guidance": "Name the colour of the enlarged dot.",
            "opening": f"display({step if 'generate_image' in call.system else 'trim(image_1)'})",
        }
    return json.dumps({"diagnosis": "The dot covers too few pixels.", "candidates": candidates})


class Cli:
    """The installed command, with a home of its own, run from `folder`."""

    def __init__(self, folder, env=None):
        self.folder, self.home = folder, folder / "home"
        inherited = {name: value for name, value in os.environ.items() if not name.endswith(("_API_KEY", "_BASE_URL"))}
        self.env = inherited | {"STRATEGY_SEARCH_HOME": str(self.home)} | (env or {})

    def start(self, *arguments, on_ray=True, **options):
        program = ["-m", "strategy_search"] if on_ray else ["-P", Path(__file__).with_name("without_ray.py")]
        command = [sys.executable, *program, *map(str, arguments)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes | options)

    def run(self, arguments):
        """Under pytest this is `in_process.run_command_here`, unless the test is marked `real_processes`."""
        process = self.start(*arguments)
        try:
            stdout, stderr = process.communicate(timeout=280)
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *arguments, code=0):
        done = self.run(list(map(str, arguments)))
        assert done.returncode == code, f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)


def always_right(answer, gold):
    return True, "Well seen."


def always_raising(answer, gold):
    raise KeyError(gold)
