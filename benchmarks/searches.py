"""Keyless searches through the installed command, beside what a user would write instead.

python -m benchmarks.searches FOLDER TASK... [--accuracy 0.95] [--paid] [--release CHECKOUT]

FOLDER takes a home and an export for each task. Where a task marks its test items, two linear probes and SigLIP's
zero-shot answers are scored on them too, and the export is run on them by `predict` in a fresh home and by its skill.
With --paid, each search is run again with the same model behind the loopback provider, at $0.04 a call.
With --release, the search is that checkout's, and nothing else is run.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from strategy_search.config import load_config
from strategy_search.executors.backends.local import LocalReasoner
from strategy_search.executors.calls import Message, Request
from strategy_search.executors.learning.encoders import LocalEncoders, pinned
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits.learn import EDGE, squared
from strategy_search.kernel.pictures import Picture
from strategy_search.running.fitting import captions, label_of
from strategy_search.running.probe import kind_of_answers, probe
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.tasks import load_task
from tests.support.provider import Provider
from tests.support.provider_calls import Tariff

SKILL_ITEMS = 2
LOCAL = load_config("local").reasoner


def command(home, *arguments, config="local", release=None):
    started, environment = time.monotonic(), os.environ | {"STRATEGY_SEARCH_HOME": str(home)}
    environment |= {"PYTHONPATH": str(release)} if release else {}
    line = [sys.executable, "-m", "strategy_search", *map(str, arguments), "--config", str(config), "--json"]
    done = subprocess.run(line, env=environment, cwd=release, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout), time.monotonic() - started


def as_if_paid(folder, search, reasoner):
    """Hidden thinking makes up the price. The search's home still has what the encoders and the model have seen."""

    def parts(turn):
        return tuple(part if isinstance(part, str) else Picture.from_bytes(part) for part in turn.parts)

    async def respond(call):
        messages = tuple(Message(role=turn.role, parts=parts(turn)) for turn in call.messages)
        return (await reasoner.send(Request(role="reasoner", model=LOCAL, system=call.system, messages=messages))).text

    settings = {"price": {"input": 0, "output": 40}, "max_output_tokens": 1100, "writes_code": False, "image_edge": 512}
    search_settings = {"train": 40, "dev": 24, "free_first": True}
    with Provider(respond, thinking_tokens=1000, tariffs={"open-reasoner": Tariff("0", "40")}) as provider:
        os.environ.update(provider.env)
        config = provider.write_config(
            *(folder / "paid.toml", "openai-compatible"),
            reasoner=settings,
            generator=None,
            proposer={"kind": "optuna"},
            search=search_settings,
            specialists={"encoders": Specialists().encoders},
        )
        run, _ = command(folder / "home", *search, "--out", folder / "paid", "--budget", 52, config=config)
    return {"paid": run["spent_usd"], "metered": float(provider.spent), "conclusion": run["conclusion"]}


async def alternatives(known, tested):
    """The search's home has the features that it used, so most are not worked out again."""
    labels, truth = ([label_of(item, None)[0] for item in items] for items in (known, tested))
    kind, encoders, scores = kind_of_answers(known, None), LocalEncoders(), {}
    for name, model in Specialists().encoders.items():
        rows = []
        for item in (*known, *tested):
            (features,), _ = await encoders.see(
                pinned(model), [Picture.from_image(squared(item.images[0].open(), EDGE))]
            )
            rows.append(features.pooled[0].astype(np.float32))
        seen, new = np.array(rows[: len(known)]), np.array(rows[len(known) :])
        scores[f"{name} probe"] = np.mean(np.array(probe(seen, labels, new, kind)) == truth)
        classes = sorted(set(labels))
        names = await encoders.read(pinned(model), captions(classes))
        if names is not None and kind == "classes":
            guesses = (new @ (names / np.linalg.norm(names, axis=1, keepdims=True)).T).argmax(1)
            scores[f"{name} zero-shot"] = np.mean(np.array(classes)[guesses] == truth)
    return scores


def in_use(folder, run, tested):
    """How many of the tested answers come out again."""
    (pictures := folder / "tested").mkdir()
    for place, item in enumerate(tested):
        (pictures / f"{place:04}.{item.images[0].format}").write_bytes(item.images[0].data)
    _, seconds = command(folder / "fresh", "predict", folder / "recipe", pictures, "--out", folder / "answers.jsonl")
    rows = list(map(json.loads, (folder / "answers.jsonl").read_text().splitlines()))
    with closing(Store(folder / "home")) as store:
        episodes = Journal(store, run["run"]).episodes("test")
    scored = {trial.item: row.answer for trial, row in episodes.items() if trial.candidate == run["winner"]["name"]}
    same = sum(scored.get(item.id) in (row["answer"], row["choice"]) for item, row in zip(tested, rows, strict=True))
    (script,), by_skill = (folder / "recipe").glob("skills/*/scripts/run.py"), 0
    for picture, row in zip(sorted(pictures.iterdir())[:SKILL_ITEMS], rows, strict=False):
        done = subprocess.run([sys.executable, "-I", script, picture], capture_output=True, text=True, check=True)
        by_skill += json.loads(done.stdout).get("answer") == row["answer"]
    return {"predict": f"{same} of {len(tested)}", "predict seconds": seconds, "skill": f"{by_skill} of {SKILL_ITEMS}"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="+", type=Path)
    parser.add_argument("--accuracy")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--paid", action="store_true")
    options, reasoner = parser.parse_args(), LocalReasoner(LOCAL)
    for path in options.tasks:
        folder, wanted = options.folder / path.name, ["--accuracy", options.accuracy] if options.accuracy else []
        search = ["search", "--task", path, *wanted]
        run, seconds = command(folder / "home", *search, "--out", folder / "recipe", release=options.release)
        figures = {"task": path.name, "winner": run["winner"]["name"], "seconds": seconds, "test": run["test"]}
        print(json.dumps(figures | {"calls": run["calls"]}), flush=True)
        if options.release:
            continue
        task, os.environ["STRATEGY_SEARCH_HOME"] = load_task(str(path)), str(folder / "home")
        if options.paid:
            print(json.dumps(as_if_paid(folder, search, reasoner)), flush=True)
        if tested := task.load([entry.id for entry in task.entries if entry.split == "test"]):
            known = task.load([entry.id for entry in task.entries if entry.split != "test"])
            print(json.dumps(asyncio.run(alternatives(known, tested)) | in_use(folder, run, tested)), flush=True)


if __name__ == "__main__":
    main()
