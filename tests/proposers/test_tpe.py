import asyncio
import inspect

import numpy as np
import pytest
from PIL import Image, ImageDraw

from strategy_search.executors.toolkits import edit
from strategy_search.kernel.pictures import flatten
from strategy_search.proposers.brief import Tried
from strategy_search.proposers.cues import cues
from strategy_search.proposers.recipe import MAX_STEPS, STEPS, Recipe
from strategy_search.proposers.tpe import propose
from strategy_search.proposers.traces import contrasting
from tests.support.odd_pictures import odd_pictures


def page(ink=0, paper=255, mark=None, grain=0):
    image = Image.new("RGB", (160, 160), (paper,) * 3)
    draw = ImageDraw.Draw(image)
    for top in (8, 60, 130):
        draw.rectangle((8, top, 150 - top // 4, top + 20), (ink,) * 3)
    if mark:
        draw.ellipse((90, 90, 110, 110), outline=mark, width=3)
    noise = np.random.default_rng(0).normal(0, grain, (160, 160, 1))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("pictures", "name"),
    [
        ([page(mark="green")] * 2, "crop-to-green"),
        ([page(mark=colour) for colour in ("red", "blue", "green")], "crop-to-vivid"),
        ([page(ink=225, paper=235)], "contrast"),
        ([page(ink=20, paper=230, grain=25)], "denoise"),
        ([page(ink=255, paper=0)], "invert"),
    ],
)
def test_the_first_cue_suits_the_pictures(pictures, name):
    assert cues(pictures)[0].recipe.strategy().name == name


def test_the_space_gives_each_step_its_parameters_in_order():
    for step, parameters in STEPS.items():
        assert list(inspect.signature(getattr(edit, step)).parameters)[1 : len(parameters) + 1] == list(parameters)


def test_four_rounds_give_twenty_candidates_that_all_change_the_picture_differently(brief_of):
    picture = page(mark="red")
    brief = brief_of([picture])
    assert asyncio.run(propose(None, brief)) == asyncio.run(propose(None, brief))
    for number in range(1, 5):
        proposal = asyncio.run(propose(None, brief.model_copy(update={"round": number})))
        merits = [0.9 if one.strategy.name == "crop-to-red" else 0.2 for one in proposal.candidates]
        tried = [
            Tried(**dict(candidate), merit=merit, low=0, high=1, episodes=9, cost_usd=0)
            for candidate, merit in zip(proposal.candidates, merits, strict=True)
        ]
        brief = brief.model_copy(update={"tried": sorted([*brief.tried, *tried], key=lambda one: -one.merit)})

    candidates = [one for one in brief.tried if one.parameters]
    seen = {(False, picture.tobytes()), (True, picture.tobytes())}
    for candidate in candidates:
        shown = []
        exec(candidate.strategy.opening, vars(edit) | {"images": [picture], "display": shown.append})
        assert shown == [Recipe.from_parameters(candidate.parameters).apply(picture)]
        assert candidate.parameters["steps"] <= MAX_STEPS
        seen.add((candidate.strategy.show_inputs, shown[0].tobytes()))
    assert len({one.strategy.name for one in candidates}) == len(candidates) == len(seen) - 2 == 20
    assert sum(one.parent == "crop-to-red" for one in candidates) >= 5


def test_items_without_pictures_get_no_candidates(brief_of):
    assert asyncio.run(propose(None, brief_of([]))).candidates == ()


def test_traces_are_balanced_and_prefer_items_that_were_read_before():
    merits = {("leader", str(number)): float(number < 4) for number in range(30)}
    chosen = contrasting(merits, {"3", "20"}, seed=0)
    assert list(chosen.values()) == [False, True] * 3
    assert list(chosen)[:2] == [("leader", "20"), ("leader", "3")]


def test_under_a_graded_metric_the_better_episodes_are_the_successes():
    assert contrasting({("a", "1"): 0.7, ("a", "2"): 0.85}, (), 0) == {("a", "1"): False, ("a", "2"): True}
    assert contrasting({("a", "1"): 0.0, ("a", "2"): 0.0}, (), 0) == {("a", "1"): False, ("a", "2"): False}


@pytest.mark.parametrize("kind", odd_pictures())
def test_no_picture_breaks_the_cues(kind):
    picture = flatten(odd_pictures()[kind])
    for cue in cues([picture]):
        assert cue.recipe.apply(picture).mode == "RGB"
