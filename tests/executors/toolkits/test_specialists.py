"""Tiny random models check the plumbing. The last tests use real weights, and skip where the hub has none."""

import json
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits import catalogue
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from tests.support import methods, tiny_specialists
from tests.support.methods import generated, in_turn, objects_in, play, turn

pytestmark = [pytest.mark.slow, tiny_specialists.INSTALLED]

teardown_module = methods.close_sandboxes


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_specialists.build(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def portrait():
    photo = Picture.from_file(Path(get_sample_data("grace_hopper.jpg", asfileobj=False)))
    return Item(id="portrait", question="Is the tie in the upper or the lower half?", answer="lower", images=(photo,))


def test_every_tool_runs_and_its_calls_are_reused(store, tiny, portrait):
    blocks = [
        "import json\nmarked, found = detect_objects(image_1, 'cats')\ndisplay(marked)\nprint(json.dumps(found))",
        "marked, found = segment_and_mark(image_1)\ndisplay(marked)\nprint(json.dumps(found))",
        "display(depth_map(image_1, grey=True), depth_map(image_1))",
        "windows, found = sliding_window(image_1, 'cat', 3)\ndisplay(windows)",
        "detect_phrase(image_1, ' ')",
    ]
    first = play(store, "sketchpad", portrait, in_turn(*blocks), specialists=tiny).episode
    detected, segmented, depth, windows, unknown, _ = first.steps
    for step in (detected, segmented):
        found = json.loads(step.observation)
        assert [each["number"] for each in found] == list(range(1, len(found) + 1)) and found
        assert all(0 <= edge <= 1 for each in found for edge in each["box"])
        assert step.images[0].open() != portrait.images[0].open()
    assert [(image.width, image.height) for image in depth.images] == [(512, 600)] * 2
    assert np.ptp(np.asarray(depth.images[0].open())) > 240
    assert [image.height for image in windows.images] == [768] * 4
    assert "the phrase must be text" in unknown.observation

    with patch("strategy_search.executors.backends.specialist.Specialist.send", side_effect=AssertionError):
        again = play(store, "sketchpad", portrait, in_turn(blocks[2]), specialists=tiny).episode
    assert again.steps[0].images == depth.images


def test_a_model_that_cannot_load_stops_the_run_and_names_the_setting(store, portrait, tmp_path):
    with pytest.raises(RunStopped, match=r"cannot load .*\[specialists\]"):
        play(store, "sketchpad", portrait, in_turn("depth_map(image_1)"), specialists=Specialists(depth=str(tmp_path)))


def test_without_the_extra_it_is_not_offered_and_names_the_command(monkeypatch):
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    assert catalogue.available_toolkits(False) == ["edit", "imagine", "draw"]
    with pytest.raises(BadInput, match=r"pip install '\.\[local\]'"):
        catalogue.require_toolkit("specialists", False)


def test_sketchpad_answers_from_the_real_detectors_box(store, portrait):
    tiny_specialists.require_weights(Specialists().detector)

    def read_the_box(call):
        if len(call.images) == 1:
            return turn("I will find it.", "display(detect_objects(image_1, 'tie')[0])")
        rows, _ = np.nonzero((np.asarray(call.images[-1]) == (230, 23, 23)).all(axis=2))
        return f"<answer>{'lower' if rows.min() > call.images[-1].height / 2 else 'upper'}</answer>"

    assert play(store, "sketchpad", portrait, read_the_box).score(portrait, "exact") == 1


def test_a_kind_that_the_detector_was_not_trained_on_is_found_by_its_name(store, portrait):
    tiny_specialists.require_weights(Specialists().detector)
    tiny_specialists.require_weights(Specialists().phrase_detector)
    blocks = in_turn("print(detect_objects(image_1, 'hat')[1][0]['box'])", "print(detect_phrase(image_1, 'a dog')[1])")
    hat, dog = play(store, "sketchpad", portrait, blocks).observations[:2]
    assert json.loads(hat) == pytest.approx([0.3, 0.03, 0.72, 0.3], abs=0.08)
    assert dog == "[]"


def test_the_real_sam_lifts_one_object_at_a_time(store):
    tiny_specialists.require_weights(Specialists().segmenter)
    item = min(generated("dense-count", 8), key=lambda item: int(item.answer))
    played = play(store, "imagination", item, methods.count_by_ignoring, specialists=Specialists())
    left = [len(objects_in(step.images[0].open())) for step in played.episode.steps if step.code == "ignore()"]
    assert left == list(reversed(range(int(item.answer))))
