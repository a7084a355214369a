"""Scripted reasoners for the stock strategies, and a way to run one episode of them without Ray.

They see only what a model would: the messages of one call. What they need to remember, they write in their thought.
They show that the tools are enough to solve a task, and nothing about any model's accuracy.
"""

import asyncio
import json
import math
import os
import re
from decimal import Decimal
from functools import cache
from itertools import islice
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.episode import Episode
from strategy_search.kernel.strategy import Strategy, load_strategy
from strategy_search.metrics import metric_named
from strategy_search.running.in_process import open_account
from strategy_search.tasks.registry import NAMED, Request
from tests.support.grading import grade_item
from tests.support.provider import Provider

NO_SAM = Specialists(segmenter="")


class Played(NamedTuple):
    episode: Episode
    calls: list
    """As the provider received them."""

    @property
    def observations(self):
        return [step.observation for step in self.episode.steps]

    def score(self, item, metric):
        return grade_item(metric_named(metric), item, self.episode.reply).score


def generated(name, count, seed=0):
    source = NAMED[name].source(Request(seed=seed))
    return [source.read(row.cells) for row in islice(source.rows(), count)]


def play(store, strategy, item, respond, *, specialists=NO_SAM, generator=False, cap="0.5"):
    """`strategy` is a stock name, or the fields of one."""
    strategy = load_strategy(strategy) if isinstance(strategy, str) else Strategy(name="test", **strategy)

    loop, sandboxes = _shared()

    async def run(setup):
        async with open_account(store, "test", sandboxes.settings, None) as account:
            bench = Workbench(account.bench.gateway, sandboxes.settings)
            bench.sandboxes = sandboxes
            return await run_episode(bench, Job(setup=setup, strategy=pin(strategy, setup), item=item))

    # The back end's check of the server's context asks for one token, and is no turn of the episode.
    with Provider(lambda call: "." if call.body.get("max_tokens") == 1 else respond(call)) as provider:
        sections = {role: provider.section("openai-compatible", role) for role in ("reasoner", "generator")}
        setup = Setup(
            reasoner=Model(**sections["reasoner"]),
            generator=Model(**sections["generator"]) if generator else None,
            specialists=specialists,
            max_episode_usd=Decimal(cap),
        )
        with patch.dict(os.environ, provider.env):
            return Played(
                loop.run_until_complete(run(setup)),
                [call for call in provider.calls if call.body.get("max_tokens") != 1],
            )


@cache
def _shared():
    """A fork server takes longer to start than most of these episodes take to run."""
    return asyncio.new_event_loop(), Sandboxes(SandboxSettings())


def close_sandboxes():
    """For the `teardown_module` of a module that uses `play`."""
    loop, sandboxes = _shared()
    loop.run_until_complete(sandboxes.close())
    loop.close()
    _shared.cache_clear()


def in_turn(*replies):
    """Gives these replies in order, whatever it is sent. One with no answer in it is a block of code."""
    waiting = iter([*replies, "<answer>done</answer>"])
    return lambda call: reply if "<answer>" in (reply := next(waiting)) else turn("Next.", reply)


def turn(thought, code):
    return f"{thought}\n```python\n{code}\n```"


def objects_in(image):
    """The centres of the coloured shapes, in pixels, leaving out the cursor's magenta."""
    pixels = np.asarray(image.convert("RGB"))
    labels, count = ndimage.label((np.ptp(pixels, axis=2) > 60) & ~_magenta(image))
    numbers = [number for number in range(1, count + 1) if (labels == number).sum() > 200]
    return [(x, y) for y, x in ndimage.center_of_mass(labels > 0, labels, numbers)]


def count_by_ignoring(call):
    scene, tally = call.images[-1], _notes(call).get("tally", 0)
    if _is_holding(scene):
        return turn(_noted(tally=tally + 1), "ignore()")
    if not (objects := objects_in(scene)):
        return f"None is left. <answer>{tally}</answer> TERMINATE"
    cursor = _cursor(scene)
    nearest = min(objects, key=lambda centre: math.dist(centre, cursor))
    return turn(_noted(tally=tally), _towards(call, nearest, within=9) or "focus()")


def place_by_moving(call):
    scene, notes = call.images[-1], _notes(call)
    if _is_holding(scene):
        return turn(_noted(**notes), _towards(call, notes["target"], within=14) or "release()")
    if not (match := _best_match(scene)):
        return "<answer>done</answer> TERMINATE"
    return turn(_noted(target=_centre(match[1])), f"focus({_fractions(match[0], scene)})")


def place_with_the_cursor(call):
    scene = call.images[-1]
    if not (match := _notes(call).get("match") or _best_match(scene)):
        return "<answer>done</answer> TERMINATE"
    if not _magenta(scene).any():
        return turn(_noted(match=match), "move('a')")
    if moves := _towards(call, _centre(match[1]), within=14):
        return turn(_noted(match=match), moves)
    return turn(_noted(), f"drag({_fractions(_centre(match[0]), scene)}, {_fractions(_cursor(scene), scene)})")


def place_by_tournament(call):
    scene, notes = call.images[-1], _notes(call)
    if "Placement 1" in call.messages[-1].text:
        width = notes["width"]
        pair = (scene.crop((left, 0, left + width, scene.height)) for left in (0, scene.width - width))
        first, second = (math.dist(_cursor(view), notes["target"]) for view in pair)
        return turn(_noted(**notes), f"prefer({1 if first < second else 2})")
    if _is_holding(scene):
        return turn(_noted(), "release()\nlimit_to(None)")
    if not (match := _best_match(scene)):
        return "<answer>done</answer> TERMINATE"
    piece, hole = match
    near = _fractions(np.add(hole, (-8, -8, 8, 8)), scene)
    code = f"focus({_fractions(piece, scene)})\nlimit_to({near})\nsample_places(8)"
    return turn(_noted(target=_centre(hole), width=scene.width), code)


def place_in_a_room(way):
    """Finds the object and the furniture by their colours. `way` is the stock strategy that it plays."""

    def respond(call):
        scene, notes, said = call.images[-1], _notes(call), call.messages[-1].text
        if not notes:
            notes = _plan_in_a_room(call.text, scene)
        if way == "no-tools":
            return "<answer>{} to {}</answer>".format(*(_fractions(notes[end], scene) for end in ("object", "place")))
        if notes.get("done"):
            return "<answer>done</answer> TERMINATE"
        holding = "the outlined object" in said
        if way == "cursor-only":
            if moves := _towards(call, notes["place" if "start" in notes else "object"], within=8):
                return turn(_noted(**notes), moves)
            if "start" not in notes:
                return turn(_noted(**notes, start=_printed_cursor(said)), "move('a')")
            return f"<answer>{notes['start']} to {_printed_cursor(said)}</answer>"
        if way == "sampling" and "Placement 1" in said:
            pair = (scene.crop((left, 0, left + 640, scene.height)) for left in (0, scene.width - 640))
            first, second = (math.dist(np.argwhere(_magenta(view)).mean(axis=0)[::-1], notes["place"]) for view in pair)
            return turn(_noted(**notes), f"prefer({1 if first < second else 2})")
        if way == "sampling" and not holding:
            near = _fractions(np.tile(notes["place"], 2) + np.array([-25, -12, 25, 12]), scene)
            return turn(
                _noted(**notes), f"focus({_fractions(notes['box'], scene)})\nlimit_to({near})\nsample_places(4)"
            )
        if way == "imagination" and (moves := _towards(call, notes["place" if holding else "object"], within=8)):
            return turn(_noted(**notes), moves)
        return turn(_noted(done=True), "release()") if holding else turn(_noted(**notes), "focus()")

    return respond


def _plan_in_a_room(question, scene):
    """It knows no shapes, so where no colour is named it takes the green of a plant, or else guesses."""
    from strategy_search.tasks.generated.placement import PLACES
    from strategy_search.tasks.generated.rooms import PAINTS, TOPS

    what, where = re.findall(rf"Put (.+?) ({'|'.join(PLACES)})\.", question)[-1]
    pixels = np.asarray(scene.convert("RGB"), float) + 1

    def patch(colour, lights):
        light = (pixels @ colour / np.dot(colour, colour)).clip(*lights)
        labels, count = ndimage.label(np.linalg.norm(pixels - light[..., None] * colour, axis=2) < 12)
        return labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax() if count else labels > 0

    def middle(mask):
        return np.unravel_index(ndimage.distance_transform_edt(mask).argmax(), mask.shape)[::-1]

    named = [colour for name, colour in PAINTS.items() if name in what.split()]
    colours = named or ([(50, 150, 60)] if "plant" in what or "water" in what else PAINTS.values())
    thing = max((patch(colour, (0.55, 1.1)) for colour in colours), key=np.sum)
    ((down, across),) = ndimage.find_objects(thing.astype(int))
    box = (across.start - 4, down.start - 4, across.stop + 4, down.stop + 4)
    ends = {"object": middle(thing), "place": middle(patch(TOPS[PLACES[where][0]], (0.97, 1.03))), "box": box}
    return {name: list(map(int, numbers)) for name, numbers in ends.items()}


def _printed_cursor(text):
    return [float(number) for number in re.findall(r"Cursor: \((.+?), (.+?)\)", text)[-1]]


def count_crossings(call):
    """Draws each shape in see-through ink, with a red dot for it in the margin, and counts the darker spots.

    Its first drawing leaves a shape out, for the check to catch. It also plays the describer and the checker.
    """
    if "Describe this drawing" in call.text:
        red, green, _ = np.moveaxis(np.asarray(call.images[0].convert("RGB"), int), 2, 0)
        return f"There are {ndimage.label(red - green > 150)[1]} shapes."
    shapes = [line for line in call.text.splitlines() if line.startswith("There is a ")]
    if "Someone drew" in call.text:
        return "MATCH" if f"There are {len(shapes)} shapes" in call.text else "A shape is missing. MISMATCH"
    said = call.messages[-1].text
    strokes = [_stroke(line, number) for number, line in enumerate(shapes)]
    if len(call.messages) == 1:
        plan = [{"draw": "two shapes", "think": "their crossings"}, {"draw": "the rest", "think": "all crossings"}]
        start = f"ax = plan_drawing('matplotlib', {plan}, limits=(-11, 11, -11, 12))"
        return turn("I plan two steps.", "\n".join([start, "ax.axis('off')", *strokes[:2], "end_step()"]))
    if "MISMATCH" in said:
        return turn("Again.", "\n".join(["ax = redraw()", "ax.axis('off')", *strokes[:2], "end_step()"]))
    if "Step 1 of 2" in said:
        return turn("The rest.", "\n".join([*strokes[2 : None if "MISMATCH" in call.text else -1], "end_step()"]))
    if "Step 2 of 2" in said:
        return turn("Is it right?", "check_drawing()")
    _, crossings = ndimage.label(np.asarray(call.images[-1].convert("RGB")).max(axis=2) < 110)
    return f"<answer>{crossings}</answer> TERMINATE"


def _stroke(line, number):
    numbers = [int(text) for text in re.findall(r"-?\d+", line)]
    if "circle" in line:
        x, y, radius = numbers
        xs, ys = (f"{at} + {radius} * np.{wave}(np.linspace(0, 6.29, 200))" for at, wave in ((x, "cos"), (y, "sin")))
    else:
        closed = numbers + numbers[:2] if "triangle" in line else numbers
        xs, ys = closed[::2], closed[1::2]
    return f"ax.plot({xs}, {ys}, 'k', alpha=0.45, lw=3); ax.plot({number - 10}, 11.5, 'ro')"


def _noted(**notes):
    return f"Notes: {json.dumps(notes)}"


def _notes(call):
    return json.loads("".join(re.findall(r"Notes: (.*)", call.text)[-1:]) or "{}")


def _magenta(image):
    return (np.asarray(image.convert("RGB")) == (255, 0, 255)).all(axis=2)


def _is_holding(scene):
    return _magenta(scene).sum() > 100


def _cursor(scene):
    """The cursor is the one solid magenta spot; outlines are thin."""
    labels, count = ndimage.label(_magenta(scene))
    y, x = np.argwhere(labels == min(range(1, count + 1), key=lambda number: (labels == number).sum())).mean(axis=0)
    return float(x), float(y)


def _towards(call, target, within):
    """The code that steers to a target in pixels, or None when the cursor is there."""
    scene = call.images[-1]
    place, step = (
        np.multiply(_printed_cursor(call.text), scene.size),
        float(re.findall(r"Next step: (\d\.\d+)", call.text)[-1]),
    )
    letters = ""
    while math.dist(place, target) > within and len(letters) < 20:
        landings = {
            letter: np.clip(place + step * np.multiply(way, scene.size), 0, scene.size)
            for letter, way in {"a": (0, -1), "b": (1, 0), "c": (0, 1), "d": (-1, 0)}.items()
        }
        letter = min(landings, key=lambda letter: math.dist(landings[letter], target))
        place, step, letters = landings[letter], max(0.8 * step, 0.015), letters + letter
    return f"move({letters!r})" if letters else None


def _best_match(scene):
    """The boxes of a loose piece and of the hole whose surroundings continue its edges."""
    pixels = np.asarray(scene.convert("RGB"), int)
    holes = _squares((pixels == 0x30).all(axis=2))
    pieces = _squares(ndimage.binary_opening(ndimage.binary_fill_holes(pixels.min(axis=2) < 255), np.ones((25, 25))))
    if not pieces:
        return None

    def misfit(piece, hole):
        inner = pixels[piece[1] : piece[3], piece[0] : piece[2]]
        around = pixels[hole[1] - 1 : hole[3] + 1, hole[0] - 1 : hole[2] + 1]
        ours = np.concatenate([inner[0], inner[-1], inner[:, 0], inner[:, -1]])
        theirs = np.concatenate([around[0, 1:-1], around[-1, 1:-1], around[1:-1, 0], around[1:-1, -1]])
        return (ours != theirs).any(axis=1)[theirs.min(axis=1) < 255].mean()

    _, chosen = linear_sum_assignment([[misfit(piece, hole) for hole in holes] for piece in pieces])
    return pieces[0], holes[chosen[0]]


def _squares(mask):
    labels, _ = ndimage.label(mask)
    boxes = [(across.start, down.start, across.stop, down.stop) for down, across in ndimage.find_objects(labels)]
    return [box for box in boxes if 40 < box[2] - box[0] == box[3] - box[1] < 80]


def _centre(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def _fractions(pixels, scene):
    return tuple(round(float(value / scene.size[place % 2]), 4) for place, value in enumerate(pixels))
