"""Gives a user's item its pictures, among which may be a `scene` with its `camera`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from strategy_search.executors.methods.scenes import require_extra
from strategy_search.executors.methods.scenes.formats import count_gaussians
from strategy_search.executors.methods.scenes.viewing import with_view
from strategy_search.kernel.errors import BadInput, explain
from strategy_search.kernel.item import Item
from strategy_search.kernel.scene import Camera, SceneFile
from strategy_search.tasks.cells import PictureReader, json_of, parsed

# With the kinds that cannot be read, so that they are refused instead of passed over.
_SCENE_NAME = re.compile(r"\.(ply|spz|splat|ksplat|sog)[\s\"]{0,4}$", re.IGNORECASE)
_GOAL = re.compile(r'\s*\{\s*"(objects|regions)"')


def is_scene(cell: object) -> bool:
    """A column called `scene` may as well say "kitchen", so only the name of a scene's file counts.

    Where there are no columns, `{"scene": ..., "camera": ...}` stands in a list of pictures.
    """
    if isinstance(cell, Mapping):
        cell = cell.get("scene")
    return isinstance(cell, SceneFile) or (isinstance(cell, str | Path) and bool(_SCENE_NAME.search(str(cell)[-30:])))


def with_pictures(item: Item, shown: Sequence[object], camera: object, reader: PictureReader) -> Item:
    """With the pictures and the scene that these names or contents give. The scene's view is still to be added."""
    images = tuple(page for value in shown if not is_scene(value) for page in reader.pages(value))
    if not (scenes := list(filter(is_scene, shown))):
        return item.model_copy(update={"images": images})
    if len(scenes) > 1:
        raise BadInput(f"it names {len(scenes)} scenes, and an item can have one")
    if isinstance(scene := scenes[0], Mapping):
        scene, camera = scene["scene"], scene.get("camera")
    fitted = _camera(camera)
    if isinstance(scene, str | Path):
        count_gaussians(path := reader.path(scene))
        scene = SceneFile.from_file(path)
    return item.model_copy(update={"images": images, "scene": scene, "camera": fitted})


def staged(item: Item) -> Item:
    """With its view as its first picture. An answer that names objects and regions makes it a placement."""
    if item.scene and item.environment is None and _GOAL.match(item.answer):
        item = item.model_copy(update={"environment": "placement"})
    return with_view(item)


def check_staged(item: Item) -> None:
    """For an item that another machine staged. Its view is kept, since a render here may differ in the last bit."""
    if item.scene is None:
        if item.environment == "placement":
            raise BadInput("a placement needs a `scene`")
        return
    require_extra()
    if not (item.images and item.camera and item.camera.position and item.camera.look_at):
        raise BadInput("its scene lacks a view or a whole camera")
    if isinstance(path := item.scene.source, Path):
        count_gaussians(path)
        if SceneFile.from_file(path) != item.scene:
            raise BadInput(f"{item.scene.path} does not hold what its name says")


def _camera(cell: object) -> Camera | None:
    if isinstance(cell, Camera):
        return cell
    if not (fields := json_of(cell, "camera")):
        return None
    if not isinstance(fields := parsed(fields), dict):
        raise BadInput('`camera` should be a JSON object, such as {"position": [0, -1, -3], "look_at": [0, 0, 0]}')
    try:
        # Parquet gives every row the keys that any row has.
        return Camera.model_validate({key: value for key, value in fields.items() if value is not None})
    except ValidationError as error:
        raise BadInput(f"`camera` is not valid: {' '.join(explain(error).split())}") from error
