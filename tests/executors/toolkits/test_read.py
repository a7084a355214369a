"""The real readers, confined, on pictures that are made here."""

import asyncio
import json
import multiprocessing
import time
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.toolkits import read_host
from strategy_search.executors.toolkits.catalogue import TOOLKITS
from strategy_search.executors.toolkits.phrases import lines_of, phrases
from strategy_search.kernel.pictures import Picture

zxingcpp = pytest.importorskip("zxingcpp")


@pytest.fixture
def result(shared_sandboxes):
    async def evaluate(expression, image):
        toolkit = TOOLKITS["read"]
        services = toolkit.services(result.scope)
        async with shared_sandboxes.session(modules=[toolkit.module], images=[image], services=services) as session:
            return (await session.run(f"import json\nprint(json.dumps({expression}))")).text

    def result(expression, image):
        return json.loads(asyncio.run(evaluate(expression, Picture.from_image(image))))

    result.scope = SimpleNamespace(seconds=0)
    return result


def test_text_is_read_line_by_line_and_placed(result):
    page = Image.new("RGB", (600, 300), "ivory")
    for place, words in [((400, 36), "12.50"), ((20, 40), "Coffee"), ((20, 200), "Thank you")]:
        ImageDraw.Draw(page).text(place, words, "navy", ImageFont.load_default(36))
    text, found = result("[read_text(image_1), find_text(image_1)]", page)
    assert text == "Coffee 12.50\nThank you"
    (price,) = (piece["box"] for piece in found if piece["text"] == "12.50")
    assert price == pytest.approx([0.66, 0.14, 0.83, 0.26], abs=0.04)


@pytest.mark.parametrize(
    ("kind", "printed"),
    [
        ("UPCE", "01234565"),
        ("UPCA", "036000291452"),
        ("EAN13", "4006381333931"),
        ("Code128", "0036000291452"),
        ("QRCode", "naïve 七"),
    ],
)
def test_a_code_reads_as_it_is_printed(result, kind, printed):
    code = zxingcpp.create_barcode(printed, getattr(zxingcpp.BarcodeFormat, kind)).to_image(scale=2)
    page = Image.new("RGB", (800, 400), "white")
    page.paste(Image.fromarray(np.asarray(code)), (400, 200))
    texts, (found,) = result("[read_barcodes(image_1), find_barcodes(image_1)]", page)
    assert texts == [printed]
    assert min(found["box"]) >= 0.5


@pytest.mark.parametrize("size", [(1, 1), (16000, 3), (2, 900), (64, 64)])
def test_a_blank_picture_of_any_shape_holds_nothing(result, size):
    assert result("[read_text(image_1), read_barcodes(image_1)]", Image.new("RGB", size, "tan")) == ["", []]


def test_a_picture_is_read_once_and_its_time_still_counts(result, monkeypatch):
    page = Image.new("RGB", (600, 400), "white")
    ImageDraw.Draw(page).text((20, 40), "Coffee", "navy", ImageFont.load_default(36))
    assert result("read_text(image_1)", page) == "Coffee"
    first = result.scope.seconds
    monkeypatch.setattr(read_host, "_pieces", lambda *_: [])
    assert result("read_text(image_1)", page) == "Coffee"
    assert result.scope.seconds == 2 * first > 0
    page.putpixel((0, 0), (0, 0, 0))
    assert result("read_text(image_1)", page) == ""


def test_an_unsure_code_is_read_again_from_a_crop(result, monkeypatch):
    def pieces(engine, image, unit):
        return [piece("AB12 CDE" if image.height < 300 else "AB12 CD", 0.4, 0.5, score=0.8)]

    monkeypatch.setattr(read_host, "_pieces", pieces)
    found = result("find_phrases(image_1, ['AA99AAA'])", Image.new("RGB", (400, 400), "grey"))
    assert [(one["text"], one["box"]) for one in found if one.get("again")] == [("AB12CDE", [0.4, 0.5, 0.54, 0.53])]


def piece(text, left, top, score=1, slope=0):
    width = 0.02 * len(text)
    return {"text": text, "score": score, "slope": slope, "box": [left, top, left + width, top + 0.03 + slope * width]}


@pytest.mark.parametrize(
    ("texts", "form", "formed"),
    [
        (["A8I2-CDE"], "AA99AAA", {"AB12CDE": 3}),
        (["GBAB12 CDE"], "AA99AAA", {"AB12CDE": 1}),
        (["AB12", "C0E"], "AA99 AAA", {"AB12 COE": 1}),
        (["Total:12,5O"], "99.99", {"12.50": 2}),
        (["RM12.50 for 112.75"], "99.99", {"12.50": 0, "12.75": 2}),
        (["Loss of 12"], "99.99", {}),
    ],
)
def test_text_is_repaired_to_a_form_that_it_nearly_has(texts, form, formed):
    lines = lines_of([piece(text, 0.1, 0.1 * row) for row, text in enumerate(texts)], 1)
    assert {one["text"]: one["repairs"] for one in phrases(lines, [form], 3) if "repairs" in one} == formed


def test_a_phrase_knows_its_label_on_a_tilted_page_and_may_run_over_lines():
    rows = [("Sub total", "11.00"), ("Amount due", "12.50"), ("4 Elm Road", ""), ("Old Town", "")]
    pieces = [
        piece(text, left, 0.04 * row + 0.06 * left, slope=0.06)
        for row, texts in enumerate(rows)
        for text, left in zip(texts, (0.1, 0.8), strict=True)
        if text
    ]
    found = {one["text"]: one for one in phrases(lines_of(pieces, 1), [], 5)}
    assert (found["12.50"]["before"], found["12.50"]["above"]) == ("Amount due", "Sub total 11.00")
    assert found["4 Elm Road Old Town"]["lines"] == 2


@pytest.mark.parametrize("mark", ["ring", "highlight", "underline", None])
def test_the_words_under_a_mark_are_read(result, mark):
    pen, font = ImageDraw.Draw(page := Image.new("RGB", (640, 260), "white")), ImageFont.load_default(36)
    left, right = (30 + font.getlength(text) for text in ("Paid by ", "Paid by credit card"))
    if mark == "highlight":
        pen.rectangle((left - 4, 104, right + 4, 146), "yellow")
    for row, line in enumerate(["Order number 5512 of May", "Paid by credit card today", "Thank you for your visit"]):
        pen.text((30, 40 + 62 * row), line, "black", font)
    if mark == "ring":
        pen.rounded_rectangle((left - 6, 96, right + 6, 154), 16, outline="red", width=3)
    if mark == "underline":
        pen.line((left, 146, right, 146), "blue", 3)
    assert result("read_marked(image_1)", page) == ("credit card" if mark else "")


def test_a_ring_round_one_character_gives_it_alone(result):
    pen, font = ImageDraw.Draw(page := Image.new("RGB", (400, 120), "white")), ImageFont.load_default(48)
    pen.text((30, 30), "A  B  C  D", "black", font)
    pen.circle((30 + font.getlength("A  B  C") - 16, 60), 30, outline="green", width=3)
    assert result("read_marked(image_1, 'green', letter=True)", page) == "C"


def test_a_process_that_has_read_can_still_fork(result):
    result("read_text(image_1)", Image.new("RGB", (64, 64), "tan"))
    time.sleep(2)  # Until the networks' threads have stopped spinning, and sleep.
    (child := multiprocessing.get_context("fork").Process(target=int)).start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
