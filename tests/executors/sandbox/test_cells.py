"""What code in a sandbox can use, and what comes back."""

import asyncio
import io
from pathlib import Path

import pytest
from PIL import Image

from strategy_search.executors.sandbox import wire
from strategy_search.executors.sandbox.installation import libraries
from strategy_search.executors.sandbox.launcher import SandboxUnavailable
from strategy_search.executors.toolkits.toolkit import ToolError
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture

RED = Picture.from_image(Image.new("RGB", (30, 20), "red"))
ASK = "from strategy_search.executors.sandbox.host import ask_host\n"
PLT = "import matplotlib.pyplot as plt\n"


def test_inputs_tools_and_variables(run):
    first, second = run(
        "half = crop(image_2, 0, 0, 0.5, 1)\nprint(image_1.mode)",
        "display(half)\nhalf.size",
        images=[RED, RED],
        modules=["strategy_search.executors.toolkits.edit"],
    )
    assert (first.text, first.pictures, first.raised) == ("RGB", (), False)
    assert second.text == "(15, 20)"
    assert second.pictures[0].open().getpixel((0, 0)) == (255, 0, 0)


def test_the_libraries_that_models_import_work(run):
    (output,) = run(
        "import asyncio, collections, decimal, hashlib, multiprocessing, sqlite3, statistics, uuid\n"
        "import cv2, dataclasses, scipy.ndimage, scipy.spatial\n"
        "from PIL import ImageDraw, ImageFont\n"
        "@dataclasses.dataclass\nclass Point:\n    x: 'int'\n"
        "ImageDraw.Draw(image_1).text((0, 0), 'a', font=ImageFont.load_default(12))\n"
        "assert cv2.GaussianBlur(np.eye(900), (9, 9), 0).any() and np.linalg.inv(np.eye(300)).trace() == 300\n"
        "Point(len(scipy.spatial.ConvexHull([(0, 0), (0, 1), (1, 0)]).vertices))",
        images=[RED],
    )
    assert output.text == "Point(x=3)"


@pytest.mark.parametrize(
    ("code", "sizes"),
    [
        ("image_1", [(30, 20)]),
        ("image_1;", []),
        ("image_1.show()", [(30, 20)]),
        ("display([image_1, image_1])", [(30, 20)] * 2),
        ("display(image_1)\nimage_1", [(30, 20)]),
        ("Image.open('image_1.png')", [(30, 20)]),
        ("from pathlib import Path\nImage.open(Path('/mnt/data/image_1.jpg')).convert('L')", [(30, 20)]),
        ("import cv2\ncv2.imshow('grey', cv2.imread('image_1.png', 0)); cv2.waitKey(0);", [(30, 20)]),
        ("from IPython.display import Image, display\ndisplay(Image(filename='image_1.png'))", [(30, 20)]),
        ("from IPython.display import HTML, Markdown, clear_output\nclear_output(wait=True); image_1", [(30, 20)]),
        ("from IPython.core.display import display\ndisplay(Image.open(fp='image_1.png'), width=9)", [(30, 20)]),
        ("import cv2\ndisplay(cv2.imread(filename='image_1.png', flags=0))", [(30, 20)]),
        (PLT + "import IPython\nplt.imshow(plt.imread('image_1.png'))", [(640, 480)]),
        ("display(np.ones((4, 6), bool), np.zeros((4, 6, 1)), np.full((4, 6, 4), np.nan))", [(6, 4)] * 3),
        ("display(Image.new('L', (2 * 2048, 1)))", [(2048, 1)]),
        (PLT + "plt.plot([1, 2]); plt.title('$x^2$'); plt.show()", [(640, 480)]),
        (PLT + "plt.plot([1, 2])", [(640, 480)]),
        (PLT + "figure, _ = plt.subplots(figsize=(2, 1)); display(figure); plt.show()", [(200, 100)]),
    ],
)
def test_ways_to_show_a_picture(run, code, sizes):
    (output,) = run(code, images=[RED])
    assert output.text == ""
    assert [(picture.width, picture.height) for picture in output.pictures] == sizes


@pytest.mark.parametrize(
    ("values", "expected"),
    [("[False, True]", [0, 255]), ("[0.0, 0.2]", [0, 51]), ("[3, 200]", [3, 200]), ("[-5, 900]", [0, 255])],
)
def test_arrays_are_scaled_as_they_were_meant(run, values, expected):
    (output,) = run(f"display(np.array([{values}]))")
    assert list(output.pictures[0].open().convert("L").tobytes()) == expected


@pytest.mark.parametrize("code", ["display(({}, [1, 2]))", "{}, [1, 2]"])
@pytest.mark.parametrize("shown", ["image_1", "[image_1]"])
def test_a_tools_picture_is_shown_and_its_findings_printed(run, code, shown):
    (output,) = run(code.format(shown), images=[RED])
    assert (output.text, output.pictures) == ("[1, 2]", (RED,))


def test_an_input_opened_as_a_file_is_the_original_and_other_files_stay_missing(run):
    code = "import cv2\nimage_1.paste('blue', (0, 0, 30, 20))\ncv2.imread('image_1.png')[0, 0].tolist()"
    original, missing = run(code, "Image.open('image_2.png')", images=[RED])
    assert original.text == "[0, 0, 255]"
    assert "FileNotFoundError" in missing.text


@pytest.mark.parametrize(("count", "kind"), [(2, "uint8"), (4, "int32"), (4, "float64"), (50, "uint8"), (200, "int32")])
def test_labels_are_shown_in_colours_of_their_own(run, count, kind):
    (output,) = run(f"display(np.arange({count}, dtype={kind!r}).repeat(4)[None])")
    background, *regions = sorted(colour for _, colour in output.pictures[0].open().getcolors())
    assert (background, len(regions), min(map(max, regions))) == ((0, 0, 0), count - 1, 255)


@pytest.mark.parametrize("values", ["np.arange(60, dtype='uint8')", "np.arange(256).repeat(4)"])
def test_a_dark_or_flat_grey_picture_is_not_taken_for_labels(run, values):
    (picture,) = run(f"display({values}[None])")[0].pictures
    assert all(red == green == blue for _, (red, green, blue) in picture.open().getcolors())


def test_the_libraries_that_a_proposer_is_told_of_can_be_imported(run):
    assert {"numpy", "cv2", "PIL"} <= set(libraries())
    assert run(f"import {', '.join(libraries())}\n'all there'")[0].text == "'all there'"


def test_a_displayed_picture_is_a_snapshot(run):
    (output,) = run("display(image_1); image_1.paste('blue', (0, 0, 30, 20))", images=[RED])
    assert output.pictures == (RED,)


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("print('a')\n1 / 0", "a\nLine 2: 1 / 0\nZeroDivisionError: division by zero"),
        ("x = (", "Line 1: x = (\nSyntaxError: '(' was never closed"),
        ("import json\njson.loads('')", "Line 2: json.loads('')\nJSONDecodeError: Expecting value: line 1 column 1"),
        ("def f(): f()\nf()", "Line 2: f()\nLine 1: def f(): f()\nRecursionError"),
        ("input()", "Line 1: input()\nEOFError"),
        ("exit(2)", "Line 1: exit(2)\nSystemExit: 2"),
        ("raise ValueError(chr(0xD800))", "Line 1: raise ValueError(chr(0xD800))\nValueError: ?"),
        ("display(np.zeros((0, 3)))", "Line 1: display(np.zeros((0, 3)))\nValueError: the picture is empty"),
    ],
)
def test_a_mistake_is_an_observation(run, code, text):
    _, mistake, after = run("kept = 1", code, "kept")
    assert mistake.raised
    assert mistake.text.startswith(text)
    assert after.text == "1"


def test_output_depends_on_code_and_seed_alone(run):
    code = (
        "import cv2, random\n"
        "print(random.random(), np.random.rand(), np.random.default_rng().random(), cv2.randu(np.zeros(1), 0, 1))\n"
        "print(set('abcdefgh'), object(), image_1, np, display.__code__)"
    )
    first, again, other = (run(code, images=[RED], seed=seed)[0].text for seed in (1, 1, 2))
    assert first == again
    assert all(a != b for a, b in zip(first.split()[:4], other.split()[:4], strict=True))
    assert "<object object at 0x...>" in first
    assert "'.../numpy/__init__.py'" in first
    assert '".../executors/sandbox/host.py"' in first


def test_a_service_gets_and_returns_values_and_pictures(run):
    async def echo(arguments, pictures):
        return arguments, [*pictures, RED]

    code = ASK + "value, images = ask_host('echo', image_1, name=[np.int64(3)])\ndisplay(*images)\nvalue"
    (output,) = run(code, images=[RED], services={"echo": echo})
    assert (output.text, output.pictures) == ("{'name': [3]}", (RED, RED))


def test_a_tool_error_reaches_the_code(run):
    async def refuse(arguments, pictures):
        raise ToolError("no picture came back")

    refused, unknown = run(ASK + "ask_host('refuse')", "ask_host('other')", services={"refuse": refuse})
    assert refused.text.endswith("ToolError: no picture came back")
    assert unknown.text.endswith("other is not available in this episode")


@pytest.mark.parametrize("error", [RuntimeError("budget"), EOFError(), ConnectionError()])
def test_any_other_error_of_a_service_passes_through_the_code(run, error):
    async def stop(arguments, pictures):
        raise error

    with pytest.raises(type(error)) as caught:
        run(ASK + "try: ask_host('stop')\nexcept BaseException: pass", services={"stop": stop})
    assert caught.value is error


def test_host_calls_are_counted_by_the_cell(run):
    calls = []

    async def count(arguments, pictures):
        calls.append(arguments)
        return None, []

    endless, after = run(ASK + "while True: ask_host('count')", "ask_host('count')", services={"count": count})
    assert f"{wire.MAX_HOST_CALLS} such calls at most" in endless.text
    assert not after.raised
    assert len(calls) == wire.MAX_HOST_CALLS + 1


def test_sessions_run_side_by_side_and_share_nothing(sandboxes):
    async def episode(number):
        async with sandboxes.session() as session:
            await session.run(f"np.mine = {number}")
            return (await session.run("np.mine")).text

    async def episodes():
        return await asyncio.gather(*map(episode, range(12)))

    assert asyncio.run(episodes()) == [str(number) for number in range(12)]


def test_formats_whose_decoders_like_threads_open_confined(run):
    RED.open().resize((900, 600)).save(avif := io.BytesIO(), "AVIF")
    heic = Path(__file__).parents[2] / "strategy_search/kernel/on-its-side.heic"
    photos = [Picture.from_bytes(avif.getvalue()), Picture.from_file(heic)]
    (output,) = run("display(images)", images=photos)
    assert [picture.open() for picture in output.pictures] == [photo.open() for photo in photos]


def test_a_damaged_input_is_bad_input(run):
    with pytest.raises(BadInput, match="image_2: the picture is damaged"):
        run("1", images=[RED, Picture.from_bytes(RED.data[:45])])


def test_a_missing_toolkit_is_not_the_codes_fault(run):
    with pytest.raises(SandboxUnavailable, match="no_such_toolkit"):
        run("1", modules=["no_such_toolkit"])
