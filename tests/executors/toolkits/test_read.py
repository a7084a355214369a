"""The real readers, confined, on pictures that are made here."""

import asyncio
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.toolkits.catalogue import TOOLKITS
from strategy_search.kernel.pictures import Picture

zxingcpp = pytest.importorskip("zxingcpp")


@pytest.fixture
def result(shared_sandboxes):
    async def evaluate(expression, image):
        async with shared_sandboxes.session(modules=[TOOLKITS["read"].module], images=[image]) as session:
            return (await session.run(f"import json\nprint(json.dumps({expression}))")).text

    return lambda expression, image: json.loads(asyncio.run(evaluate(expression, Picture.from_image(image))))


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
