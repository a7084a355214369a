"""Scripted models with no ceiling, for benchmarks of whole searches against the loopback provider.

As in the selection benchmark, a candidate is right with chance logistic(ability - difficulty + interaction).
"""

import json
import math
import random
import re

from tests.support.scenario import Cli, is_proposer, write_items

DRAFT_MODEL = "gemini-nano-banana-2.1"
REFINEMENTS = 2
"""Of each round's five candidates after the first, so many keep the leader's picture and change only the guidance."""


def models(picture=None, sandboxed_turns=0):
    """`picture` is how a candidate gets its generated picture: in its "opening", in a "turn", or None."""

    def respond(call):
        if call.wants_picture:
            # A draft has to differ from the real picture, or the reasoner's call on it would be reused.
            return call.images[0].rotate(90) if call.model == DRAFT_MODEL else call.images[0]
        return _propose(call, picture) if is_proposer(call) else _reason(call, sandboxed_turns)

    return respond


def prepare(folder, provider, items=300, wire="gemini", **sections):
    """A command line with a fresh home, and the arguments of a search."""
    path = write_items(folder / "items", items)
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    rows = [row | {"question": f"Is {row['id']} so?", "answer": _answer(row["id"], is_right=True)} for row in rows]
    path.write_text("\n".join(map(json.dumps, rows)))
    config = provider.write_config(folder / "config.toml", wire, **sections)
    return Cli(folder, provider.env), ["search", "--task", path, "--config", config, "--budget", 10_000, "--json"]


def _propose(call, picture):
    number = int(re.search(r"round (\d+) of", call.text)[1])
    leaders = re.findall(r"Drawing \d+\.\d+", call.text.partition("# Tried so far")[2])
    candidates = []
    for place in range(5):
        drawing = leaders[0] if leaders and place < REFINEMENTS else f"Drawing {number}.{place}"
        code = f"display(generate_image('{drawing}', image_1))"
        candidate = {"name": f"way-{number}-{place}", "guidance": f"Follow way {number}.{place}."}
        if picture == "opening":
            candidate["opening"] = code
        elif picture == "turn":
            candidate["guidance"] += f" First run: {code}"
        candidates.append(candidate)
    return json.dumps({"candidates": candidates})


def _reason(call, sandboxed_turns):
    turn = len(call.messages) // 2
    if (told := re.search(r"First run: (.*)", call.system)) and not turn:
        return f"```python\n{told[1]}\n```"
    if call.system and turn < sandboxed_turns:
        return f"```python\ndisplay(zoom(image_1, {turn + 2}))\n```"
    item = re.search(r"dot-\d+", call.messages[0].text)[0]
    way = re.search(r"way \d+\.\d+", call.system)
    ability = random.Random(way[0]).gauss(0.25, 0.5) if way else 0
    luck = random.Random(f"{way and way[0]} {item}")
    logit = ability - random.Random(item).gauss(0, 1.6) + luck.gauss(0, 0.7)
    return f"<answer>{_answer(item, luck.random() < 1 / (1 + math.exp(-logit)))}</answer> TERMINATE"


def _answer(item, is_right):
    """A task whose items all have one answer is refused."""
    return "yes" if int(item[-1]) % 2 == is_right else "no"
