"""Items that have a Gaussian scene, through every way in, and the placement metric."""

import csv
import io
import json
import shutil
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from strategy_search.config import SearchSettings, load_config
from strategy_search.executors.methods import scenes
from strategy_search.executors.methods.placement import Placement
from strategy_search.executors.methods.scenes.formats import encode_splat
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.scene import Camera
from strategy_search.kernel.strategy import Strategy
from strategy_search.metrics import metric_named
from strategy_search.running.home_check import check_pictures
from strategy_search.service import packed_task
from strategy_search.storage.journal import Journal
from strategy_search.tasks import TaskSettings, load_task, task_from_items
from strategy_search.tasks.inputs import Inputs
from strategy_search.using.recipe import Recipe
from tests.support import methods, runs, scenario
from tests.support.grading import grade_item
from tests.support.provider import Provider
from tests.support.scenes import blobs

# A red ball at the left of the picture, and a blue one at the right.
BALLS = encode_splat(blobs(((-1, 0, 4), 0.3, 1, (1, 0, 0)), ((1, 0, 4), 0.3, 1, (0, 0, 1))))
CAMERA = {"position": [0, 0, 0], "look_at": [0, 0, 4], "fov_degrees": 53.13, "width": 64, "height": 64}
GOAL = {"objects": [[-1.5, -0.5, 3.5, -0.5, 0.5, 4.5]], "regions": [[0.0, 0.0, 1.0, 0.3]]}
ROW = {"question": "Lift the red ball.", "answer": GOAL, "scene": "balls.splat", "camera": CAMERA}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "task").mkdir()
    (folder / "balls.splat").write_bytes(BALLS)
    monkeypatch.chdir(folder)
    return folder


def table(folder, *rows, kind="jsonl"):
    path = folder / f"items.{kind}"
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif kind == "csv":
        with path.open("w", newline="") as file:
            texts = ([cell if isinstance(cell, str) else json.dumps(cell) for cell in row.values()] for row in rows)
            csv.writer(file).writerows([map(str.title, rows[0]), *texts])
    else:
        path.write_text("\n".join(map(json.dumps, rows)))
    return str(path)


def items_of(task):
    return task.load([entry.id for entry in task.entries])


def from_many_places(count):
    """A search refuses items that all have one answer."""
    answers = [ROW["answer"], ROW["answer"] | {"regions": [[0, 0, 1, 0.31]]}]
    cameras = [CAMERA | {"position": [0, 0, -number / 20]} for number in range(count)]
    return [ROW | {"camera": camera, "answer": answers[number % 2]} for number, camera in enumerate(cameras)]


def assert_shows_the_balls(item):
    view = item.images[0].open()
    (red, _, _), (_, _, blue) = view.getpixel((16, 32)), view.getpixel((47, 32))
    assert (view.size, view.getpixel((0, 0)), red, blue) == ((64, 64), (255, 255, 255), 255, 255)
    assert view.getpixel((16, 32))[2] < 20 and item.scene.data == BALLS


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet"])
def test_a_table_gives_a_scene_its_view_and_a_goal_its_metric(folder, kind, monkeypatch):
    monkeypatch.chdir(folder.parent)
    task = load_task(table(folder, ROW, ROW | {"camera": {"width": 80, "height": 40}}, kind=kind))
    item, framed = items_of(task)
    assert_shows_the_balls(item)
    assert (task.metric.name, item.environment, task.warnings) == ("placement", "placement", ())
    assert framed.camera.position and framed.images[0].width == 80


def test_python_takes_items_and_mappings(folder):
    given = Item(id="a", question="Which is red?", answer="left", scene=folder / "balls.splat", camera=CAMERA)
    row = ROW | {"answer": "left", "camera": Camera(**CAMERA), "image": Image.new("RGB", (5, 5))}
    first, second = items_of(task_from_items([given, row]))
    for item in (first, second, *items_of(task_from_items([first]))):
        assert_shows_the_balls(item)
    assert (len(first.images), second.images[1].width, first.environment) == (1, 5, None)
    assert items_of(task_from_items([second])) == [second]


def test_the_columns_can_be_mapped(folder):
    row = {"question": "?", "answer": "a", "capture": "balls.splat", "view": CAMERA}
    settings = TaskSettings(columns={"scene": "capture", "camera": "view"})
    assert_shows_the_balls(*items_of(load_task(table(folder, row), settings=settings)))


def test_columns_that_only_share_the_names_stay_columns(folder):
    (item,) = items_of(load_task(table(folder, ROW | {"answer": "a", "scene": "kitchen", "camera": "front"})))
    assert (item.scene, item.details["columns"]) == (None, {"scene": "kitchen", "camera": "front"})


def test_a_scene_may_stand_where_a_picture_does(folder):
    asked = (
        Recipe(Strategy(name="any"), load_config("local"))
        .question([Image.new("RGB", (5, 5)), folder / "balls.splat"], "Which is red?")
        .item
    )
    assert [picture.width for picture in asked.images] == [640, 5]
    settings = TaskSettings(question="Which is red?")
    (loose,) = Inputs(paths=[str(folder)], settings=settings).read()
    (listed,) = Inputs(paths=[str(table(folder, {"scene": "balls.splat", "camera": CAMERA}))], settings=settings).read()
    assert (loose.item.images, listed.images) == (asked.images[:1], ("balls.splat",))
    assert_shows_the_balls(listed.item)


@pytest.mark.slow
def test_apply_takes_a_scene_and_a_camera(folder):
    with Provider(lambda call: "<answer>{} by {}</answer>".format(*call.images[0].size)) as provider:
        options = ["--question", "Size?", "--config", provider.write_config(folder / "config.toml"), "--budget", 1]
        cli = scenario.Cli(folder, provider.env)
        assert (
            cli.json("apply", "no-tools", "balls.splat", "--camera", '{"width": 96}', *options)["answer"] == "96 by 480"
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scene": "lost.ply"}, "lost.ply: no such file"),
        ({"scene": "balls.ksplat"}, "should be a .ply, .spz or .splat"),
        ({"image": "balls.splat"}, "2 scenes"),
        ({"camera": "front"}, "`camera` should be a JSON object"),
        ({"camera": {"fov": 40}}, "`camera` is not valid.*fov"),
        ({"camera": CAMERA | {"width": 100_000}}, "`camera` is not valid.*width"),
        ({"camera": CAMERA | {"look_at": [0, 0, 0]}}, "the same point"),
        ({"answer": GOAL | {"regions": [[10, 10, 50, 50]]}}, "not pixels"),
        ({"answer": {"objects": GOAL["objects"]}}, "regions"),
        ({"scene": None}, "needs an item with a `scene`"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(folder, change, cause):
    with pytest.raises(BadInput, match=f"line 2: .*{cause}"):
        load_task(table(folder, ROW, ROW | change))


def test_an_upload_cannot_name_a_scene_outside_itself(folder):
    shutil.copy(folder / "balls.splat", folder.parent)
    with pytest.raises(BadInput, match="outside the task's own folder"):
        load_task(table(folder, ROW | {"scene": "../balls.splat"}), confine_to=folder)


def test_a_missing_extra_is_named(folder, monkeypatch):
    monkeypatch.setattr(scenes, "find_spec", lambda name: None)
    for task in ("placement", table(folder, ROW | {"camera": {"width": 17}})):
        with pytest.raises(BadInput, match=r"pip install '\.\[scenes\]'"):
            load_task(task)


def test_a_packed_task_carries_a_scene_once_and_is_checked(folder, tmp_path):
    task = load_task(table(folder, *from_many_places(30)))
    packed_task.pack(packed := io.BytesIO(), task, SearchSettings(train=4, dev=4, test=4), 0, [])
    zipfile.ZipFile(packed).extractall(sent := tmp_path / "sent")
    (scene,) = sent.glob("images/*.splat")
    ids = list(json.loads((sent / packed_task.MANIFEST).read_text())["sampled"])
    assert packed_task.unpack(sent, TaskSettings()).load(ids) == task.load(ids)
    scene.write_bytes(BALLS * 2)
    with pytest.raises(BadInput, match="does not hold what its name says"):
        packed_task.unpack(sent, TaskSettings()).load(ids)


@pytest.mark.slow
def test_a_search_stores_a_scene_once_and_tells_the_proposer_of_look(folder, store, monkeypatch):
    def respond(call):
        if scenario.is_proposer(call):
            turning = {"name": "turning", "toolkits": ["imagine"], "opening": "display(look(turn=60))"}
            return json.dumps(
                {
                    "candidates": [turning]
                    if "look(turn" in call.system and "one view of a 3D scene" in call.messages[0].text
                    else []
                }
            )
        return "<answer>(0.26, 0.5) to (0.3, 0.1)</answer>" if len(call.images) == 2 else "<answer>done</answer>"

    with Provider(respond) as provider:
        config = runs.config_for(provider, folder, monkeypatch, search={"rounds": 1, "test": 8})
        run = runs.search(store, config, task=load_task(table(folder, *from_many_places(30))))
    assert run.winner.name == "turning"
    (stored,) = store.home.glob("images/*.splat")
    stored.unlink()
    check_pictures(store, run.run)
    (folder / "balls.splat").unlink()
    assert store.revive(Item, Journal(store, run.run).items()[0].item).scene.data == BALLS


@pytest.mark.parametrize(
    ("answer", "located", "placed"),
    [
        ("(0.26, 0.5) to (0.3, 0.1)", 1, 1),
        ("In image_1, from x=.26, y=0.5 -> [0.3, 0.1]", 1, 1),
        ("(0.26, 0.5) to (0.3, 0.9)", 1, 0),
        ("(0.74, 0.5) to (0.3, 0.1)", 0, 0),
        ("(0.02, 0.02) to (0.3, 0.1)", 0, 0),
        ("(16, 32) to (20, 6)", 0, 0),
        ("done", 0, 0),
    ],
)
def test_an_object_that_is_not_located_is_not_placed(folder, answer, located, placed):
    (item,) = items_of(task_from_items([ROW]))
    (world := Placement(item, False)).act(answer)
    assert [grade_item(metric_named(name), item, world.state()).score for name in ("located", "placement")] == [
        located,
        placed,
    ]


def test_generated_rooms_repeat_and_ask_in_every_way():
    items = methods.generated("placement", 15)
    assert items[:5] == methods.generated("placement", 5) != methods.generated("placement", 5, seed=1)
    assert {item.category for item in items} == {"plain", "abstract", "plain, several", "abstract, several"}
    assert len({(item.group, item.scene) for item in items}) == 3
