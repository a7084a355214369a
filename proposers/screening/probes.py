"""Tries the tools of other toolkits on train items. They run in the sandbox, since they may be the user's own code."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.workbench import Workbench, all_settled
from strategy_search.kernel.strategy import Strategy
from strategy_search.proposers.edit_space import Edit
from strategy_search.proposers.ideas import ENOUGH
from strategy_search.proposers.screening import printed
from strategy_search.proposers.screening.choosing import SURE, Measured, Readout, is_promising, readouts
from strategy_search.proposers.screening.measurements import Measurement
from strategy_search.proposers.screening.rules import Value
from strategy_search.proposers.screening.samples import Sample, are_photos, is_text

_STAGES = (4, 12, 24, 60)
"""The last is only for a tool that may leave little to gain, which saves all the later ideas."""
_AT_ONCE = 4
_MOST_TOOLS = 12
_OCR_EDGE = 1600
_COUNTED = r"(?:how many|number of|count the) (.+?)(?: (?:are|is|do|does|can|in|on)\b|[?.,]|$)"
_ABOUT_DEPTH = re.compile(r"\b(clos|near|far|furth|front|behind|depth|distan)", re.IGNORECASE)
_ABOUT_PLACE = re.compile(r"\b(where|left|right|above|below|is there|are there)\b", re.IGNORECASE)

# Little is known of a result's type, so this prints each plain value that can be taken from it, with the way to it.
_REPORT = """
import json
from strategy_search.executors.sandbox.host import is_picture
ways = ["result"]
if isinstance(result, dict):
    ways += [f"result[{key!r}]" for key in list(result)[:8]]
elif isinstance(result, list | tuple):
    ways += ["result[0]", '" ".join(result)', "result[-1]", "len(result)", "len(result[-1])"]
values, pictures, room = {}, [], 2400
for view, code in (views or {way: f"value = {way}" for way in ways}).items():
    try:
        exec(code)
    except Exception:
        continue
    value = value.item() if isinstance(value, np.generic) else value
    if is_picture(value):
        pictures.append(code)
    elif isinstance(value, str):
        values[view] = value[: room // 2]
        room -= len(values[view])
    elif isinstance(value, int | float) and abs(value) < 1e300:
        values[view] = value
print("\\n" + json.dumps([values, pictures], ensure_ascii=False))"""


class Probe(NamedTuple):
    name: str
    toolkit: str
    code: str
    """Sets `result`, from `image` and `question`."""
    views: Mapping[str, str] = {}
    """By name, code that sets `value` from `result`. With none, the plain ways to take a result apart are tried."""


class ProbeResult(NamedTuple):
    samples: Sequence[Sample]
    """Those that it was run on."""
    measured: Measured
    readouts: Sequence[Readout]
    picture: str | None
    """Code that sets `value` to a picture, if the result holds one."""


def own_probes(setup: Setup) -> Iterator[Probe]:
    """Each of the user's tools that needs only a picture, or a picture and the question."""
    for name, toolkit in setup.catalogue.items():
        if name in setup.own_toolkits:
            for tool in list(toolkit.tools.values())[:_MOST_TOOLS]:
                if len(tool.required) == 1 or tool.required[1:] == ("question",):
                    arguments = ", ".join(["image", *(f"{name}={name}" for name in tool.required[1:])])
                    yield Probe(tool.name.replace("_", "-"), name, f"result = {tool.name}({arguments})")


def barcode_probes(setup: Setup) -> Iterator[Probe]:
    if "read" in setup.catalogue:
        yield Probe("barcode", "read", "result = read_barcodes(image)")


def marked_probes(setup: Setup, samples: Sequence[Sample]) -> Iterator[Probe]:
    """On a photo, every colour would pass for a mark."""
    if "read" in setup.catalogue and not are_photos(samples):
        is_letter = all(len(one.gold) == 1 for one in samples)
        yield Probe("marked-text", "read", f"result = read_marked(image, letter={is_letter})")


def ocr_probes(setup: Setup, edits: Sequence[Edit]) -> Iterator[Probe]:
    """OCR of what each edit makes of the picture."""
    for edit in edits if "read" in setup.catalogue else ():
        code = "\n".join([*edit.lines(_OCR_EDGE if edit.steps else None), "result = find_text(image)"])
        yield Probe("+".join([*edit.labels, "ocr"]), "read", code, printed.VIEWS)


def specialist_probes(setup: Setup, samples: Sequence[Sample]) -> Iterator[Probe]:
    """They are slow and know only photos, so each needs a reason in the question."""

    def mostly(pattern: re.Pattern[str]) -> bool:
        return sum(bool(pattern.search(one.item.question)) for one in samples) > len(samples) / 2

    if "specialists" not in setup.catalogue or not are_photos(samples):
        return
    models = setup.specialists
    if mostly(re.compile(_COUNTED, re.IGNORECASE)) and _can_be_had(models.detector, models.phrase_detector):
        thing = f're.findall(r"{_COUNTED}", question.lower())[0]'
        views = {
            f"count-over-{least}": f'value = sum(found["score"] > {least} for found in result[1])'
            for least in (0.7, 0.9, 0.5, 0.3, 0.2, 0.15, 0.1)
        }
        yield Probe("detect", "specialists", f"result = detect_objects(image, {thing}, 0.3)", views)
    elif mostly(_ABOUT_PLACE) and _can_be_had(models.detector):
        yield Probe("detect", "specialists", "result = detect_objects(image)")
    if mostly(_ABOUT_DEPTH) and _can_be_had(models.depth):
        yield Probe("depth", "specialists", "result = depth_map(image)")


def _can_be_had(*models: str) -> bool:
    """A model that cannot be loaded stops the run, which an idea that the user never asked for must not do."""
    from huggingface_hub import hf_hub_download

    try:
        for model in models:
            if not (Path(model) / "config.json").is_file():
                hf_hub_download(model, "config.json")
    except Exception:
        return False
    return True


async def run_probe(bench: Workbench, setup: Setup, probe: Probe, samples: Sequence[Sample]) -> ProbeResult:
    """On more and more samples, for as long as the tool looks useful and is not yet sure to be."""
    opening = f"import re\nimage = image_1\n{probe.code}\nviews = {dict(probe.views)!r}{_REPORT}"
    strategy = pin(Strategy(name="probe", opening=opening, toolkits=("edit", probe.toolkit)), setup)
    places = asyncio.Semaphore(_AT_ONCE)

    async def report(sample: Sample) -> tuple[dict[str, Value], list[str]]:
        job = Job(setup=setup, strategy=strategy, item=sample.item, purpose=f"screen {probe.name}", opening_only=True)
        async with places:
            episode = await run_episode(bench, job)
        try:
            values, pictures = json.loads(episode.steps[0].observation.rstrip().rpartition("\n")[2])
            return dict(values), list(pictures)
        except (IndexError, TypeError, ValueError):
            return {}, []

    reports: list[tuple[dict[str, Value], list[str]]] = []
    found: list[Readout] = []
    for size in _STAGES:
        reports += await all_settled(*map(report, samples[len(reports) : size]))
        seen, measured = samples[:size], _by_measurement(probe, [values for values, _ in reports])
        if size == _STAGES[0] and not is_text(samples):
            # No rule can be fitted yet.
            goes_on = any(any(values) for values in measured.values())
        else:
            found = await asyncio.to_thread(readouts, measured, seen)
            best = max((readout.agreement for readout in found), default=0)
            is_open = best >= SURE if size >= _STAGES[2] else await asyncio.to_thread(is_promising, measured, seen)
            goes_on = is_open and (size == _STAGES[0] or best < ENOUGH)
        if not goes_on:
            break
    return ProbeResult(seen, measured, found, next((code for _, pictures in reports for code in pictures), None))


def _by_measurement(probe: Probe, rows: Sequence[Mapping[str, Value]]) -> Measured:
    def measurement(view: str, place: int) -> Measurement:
        name = f"{probe.name}-{view}" if view in probe.views else probe.name
        return Measurement(name, f"{probe.code}\n{probe.views.get(view, f'value = {view}')}", place, probe.toolkit)

    views = probe.views or dict.fromkeys(view for row in rows for view in row)
    return {measurement(view, place): [row.get(view) for row in rows] for place, view in enumerate(views, 1)}
