import numpy as np
import pytest
from PIL import Image, ImageDraw

from strategy_search.executors.toolkits import edit


def sheet(ground="white"):
    image = Image.new("RGB", (300, 300), ground)
    return image, ImageDraw.Draw(image)


def grainy(image):
    pixels = np.asarray(image) * 0.7 + np.random.default_rng(0).normal(30, 10, (image.height, image.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("spoil", [Image.Image.copy, grainy])
@pytest.mark.parametrize("ground", ["white", "black"])
def test_components_are_described_from_left_to_right(ground, spoil):
    image, pen = sheet(ground)
    pen.circle((50, 200), 30, "red")
    pen.rectangle((100, 30, 159, 89), outline="blue", width=8)
    pen.polygon([(200, 100), (200, 130), (290, 115)], "green")
    found = edit.components(spoil(image))
    facts = [(piece["number"], piece["colour"], piece["shape"], piece["holes"]) for piece in found]
    assert facts == [(1, "red", "circle", 0), (2, "blue", "square", 1), (3, "green", "triangle", 0)]
    assert found[2]["angle"] == pytest.approx(90, abs=3)
    assert edit.crop(image, found[1]).size == pytest.approx((60, 60), abs=4)
    assert len(edit.components(spoil(image), "blue")) == 1
    assert list(edit.colour_shares(image)) == ["red", "blue", "green"]


@pytest.mark.parametrize("radius", [25, 60, 140])
@pytest.mark.parametrize("sides", range(3, 8))
def test_corners_are_counted_at_any_turn(sides, radius):
    for turn in range(0, 90, 13):
        image, pen = sheet()
        pen.regular_polygon((150, 150, radius), sides, turn, "black")
        assert [piece["corners"] for piece in edit.components(image)] == [sides]


@pytest.mark.parametrize("radius", [7, 12, 25, 140])
def test_a_circle_of_any_size_is_one(radius):
    image, pen = sheet()
    pen.circle((150, 150), radius, "black")
    assert [piece["shape"] for piece in edit.components(image)] == ["circle"]


def test_touching_discs_can_be_split_and_each_gets_a_mark():
    image, pen = sheet()
    for x in (60, 116, 172):
        pen.circle((x, 150), 30, "blue")
    assert [len(edit.components(image, split=split)) for split in (False, True)] == [1, 3]
    marked = edit.mark_components(image, split=True)
    assert len(edit.components(marked, "black")) == 3


@pytest.mark.parametrize("width", [1, 9])
def test_a_table_is_counted_whatever_its_cells_hold(width):
    image, pen = sheet()
    for row, column in np.ndindex(5, 3):
        pen.rectangle(
            (100 * column, 60 * row, min(100 * column + 100, 299), min(60 * row + 60, 299)), None, "black", width
        )
        pen.text((100 * column + 30, 60 * row + 22), "bored", "black")
    assert [edit.count_lines(image, way) for way in ("horizontal", "vertical")] == [6, 4]
    assert edit.count_regions(image) == 15
    assert edit.count_crossings(image) == edit.count_crossings(image, at=0.05) == 4


@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize(("heights", "contacts"), [((20, 100, 20), 0), ((20, 100, 280), 1), ((20, 280, 20), 2)])
def test_contacts_between_two_colours(heights, contacts, width):
    image, pen = sheet()
    pen.line([(0, 150), (300, 150)], "green", width)
    pen.line(list(zip((10, 150, 290), heights, strict=True)), "orange", width, "curve")
    assert edit.count_contacts(image, "green", "orange") == contacts


def test_a_blank_picture_measures_nothing():
    image, _ = sheet("beige")
    assert (edit.components(image), edit.colour_shares(image)) == ([], {})
    assert edit.count_regions(image) == edit.count_lines(image) == edit.count_crossings(image) == 0


@pytest.mark.parametrize("spoil", [Image.Image.copy, grainy])
@pytest.mark.parametrize(("ground", "kind", "other"), [("white", "dark", "bright"), ("black", "bright", "dark")])
def test_spots_are_found_though_they_touch_and_a_line_is_none(ground, kind, other, spoil):
    image, pen = sheet(ground)
    places = [(50, 50), (68, 50), (150, 200), (240, 90), (240, 108)]
    for place in places:
        pen.circle(place, 9, "grey")
    pen.line((0, 260, 300, 260), "grey", 14)
    for spots in (edit.find_spots(spoil(image)), edit.find_spots(spoil(image), 0.06, kind)):
        found = np.array([(300 * spot["x"], 300 * spot["y"]) for spot in spots if spot["strength"] > 0.6])
        assert len(found) == len(places)
        assert all(np.hypot(*(found - place).T).min() < 4 for place in places)
    assert edit.find_spots(sheet(ground)[0], kind=other) == []


@pytest.mark.parametrize("width", [2, 6])
def test_overlapping_rings_are_each_found_once(width):
    image, pen = sheet()
    for x, y in ((70, 130), (120, 170), (170, 130), (220, 170)):
        pen.circle((x, y), 45, outline="blue", width=width)
    pen.rectangle((20, 240, 70, 290), outline="blue", width=width)
    found = edit.find_circles(image)
    assert [300 * circle["x"] for circle in found] == pytest.approx([70, 120, 170, 220], abs=3)
    assert [300 * circle["radius"] for circle in found] == pytest.approx([43] * 4, abs=4)
