"""Generated golds are checked against the pixels, not against the code that drew them."""

import random
from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from strategy_search.tasks import load_task
from strategy_search.tasks.generated import font, path_tracing
from strategy_search.tasks.registry import NAMED, Request


def first_items(name, count, seed=0):
    source = NAMED[name].source(Request(seed=seed))
    return [source.read(row.cells) for row in islice(source.rows(), count)]


@pytest.mark.parametrize("name", ["circled-letter", "occluded-count", "path-tracing"])
def test_the_seed_decides_the_items(name):
    assert first_items(name, 3) == first_items(name, 3) != first_items(name, 3, seed=1)


def test_circled_letter_fills_the_default_splits_with_varied_items():
    task = load_task("circled-letter")
    assert len({entry.images for entry in task.entries}) == 300
    assert len({entry.answer for entry in task.entries}) >= 24
    assert task.load([task.entries[7].id])[0].images[0].digest == task.entries[7].images[0]


def test_the_ring_is_whole_and_has_a_letter_at_its_centre():
    for item in first_items("circled-letter", 30):
        pixels = np.asarray(item.images[0].open(), int)
        ring = np.ptp(pixels, axis=2) > 100
        inside = ndimage.binary_fill_holes(ring) & ~ring
        assert (pixels[ndimage.binary_erosion(inside, iterations=3)].max(axis=1) < 100).sum() > 10


def test_occluded_count_is_the_visible_shapes_plus_the_hidden_ones():
    for item in first_items("occluded-count", 30):
        _, visible = ndimage.label(np.ptp(np.asarray(item.images[0].open()), axis=2) > 60)
        assert item.details["hidden"] >= 2 and visible + item.details["hidden"] == int(item.answer)


def test_routes_nearly_touch_but_never_meet():
    for seed in range(30):
        rng = random.Random(seed)
        curves = path_tracing._curves(path_tracing._routes(rng), rng)
        dashes = [path_tracing._dashes(curve).reshape(-1, 2) for curve in curves]
        gaps = [np.linalg.norm(a[:, None] - b, axis=2).min() for n, a in enumerate(dashes) for b in dashes[:n]]
        assert 12 < min(gaps) < 20


def test_following_the_ink_gives_the_gold():
    def label_at(ink, centre):
        y, x = map(round, centre)
        return ink[y - 9 : y + 10, x - 9 : x + 10]

    glyphs = {}
    for label in "1234ABCD":
        tile = Image.new("L", (80, 80), 255)
        ImageDraw.Draw(tile).text((40, 40), label, fill=0, font=font("DejaVuSans-Bold", 38), anchor="mm")
        glyphs[label] = label_at(np.asarray(tile.reduce(2)) < 128, (20, 20))

    for item in first_items("path-tracing", 10):
        ink = np.asarray(item.images[0].open().convert("L")) < 128
        routes, count = ndimage.label(ndimage.distance_transform_edt(~ink) < 5)
        badges, _ = ndimage.label(ndimage.binary_erosion(ndimage.binary_fill_holes(ink), iterations=6))
        route_of = {}
        for centre in ndimage.center_of_mass(badges > 0, badges, range(1, 9)):
            label = min(glyphs, key=lambda label: (glyphs[label] != label_at(ink, centre)).sum())
            route_of[label] = routes[round(centre[0]) - 14, round(centre[1])]
        assert count == 4
        assert [route_of[number] for number in "1234"] == [route_of[letter] for letter in item.answer]
