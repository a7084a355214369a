"""The host's side of the `imagine` toolkit in a Gaussian scene. Rendering runs in threads, beside other episodes."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, ValidationError

from strategy_search.executors.calls import Message, Model, Request
from strategy_search.executors.methods.placement import Placement
from strategy_search.executors.methods.scenes.eye import Eye, vector
from strategy_search.executors.methods.scenes.lifting import START, Orbit
from strategy_search.executors.methods.scenes.stage import Stage
from strategy_search.executors.toolkits.colours import Mask
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError, only_picture, point_in
from strategy_search.kernel.errors import explain
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.scene import Camera, Vector

MAX_RENDERS = 100
_LARGEST_OBJECT = 0.6
_BACKGROUND = "the cursor is on the background: move it onto an object, or give focus a box"

_ORBITS_AT_ONCE = 3
"""An orbit of a large scene holds half a gigabyte while it waits for the tracker."""
_places: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

Arguments = dict[str, Any]


class _Look(Frozen):
    turn: float = Field(ge=-360, le=360)
    tilt: float | None = Field(ge=-90, le=90)
    zoom: float = Field(ge=0.2, le=20)
    position: Vector | None


def services(scope: Scope) -> Mapping[str, Service]:
    space = _Space(scope)

    def threaded(work: Callable[[Arguments], Answer]) -> Service:
        return lambda arguments, _: asyncio.to_thread(work, arguments)

    steps = (space.open, space.surface, space.remove, space.put_down, space.view, space.look)
    return {"scene_lift": space.lift} | {f"scene_{step.__name__}": threaded(step) for step in steps}


class _Space:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._renders = count(1)

    @cached_property
    def _stage(self) -> Stage:
        world = self._scope.environment
        return world.stage if isinstance(world, Placement) else Stage(self._scope.item)

    def open(self, _: Arguments) -> Answer:
        self._stage.start_afresh()
        return None, ()

    def surface(self, arguments: Arguments) -> Answer:
        found = self._stage.relief().surface_at(self._stage.pixel(point_in(arguments, "point")))
        return None, () if found is None else [_picture(found)]

    async def lift(self, arguments: Arguments, pictures: Sequence[Picture]) -> Answer:
        self._count_render()
        async with _places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_ORBITS_AT_ONCE)):
            return await self._lift(await asyncio.to_thread(self._orbit, arguments, pictures))

    async def _lift(self, orbit: Orbit) -> Answer:
        tracker = self._scope.specialists.tracker
        masks = await (self._tracked(tracker, orbit) if tracker else asyncio.to_thread(orbit.plain_masks))
        if masks[START].mean() > _LARGEST_OBJECT or not len(ids := await asyncio.to_thread(orbit.lifted, masks)):
            raise ToolError("no object was found in the box" if orbit.box else _BACKGROUND)
        return list(await asyncio.to_thread(self._stage.lift, ids)), ()

    def remove(self, _: Arguments) -> Answer:
        self._holding().remove()
        return None, ()

    def put_down(self, arguments: Arguments) -> Answer:
        self._holding().put_down(point_in(arguments, "point"))
        return None, ()

    def view(self, arguments: Arguments) -> Answer:
        return None, list(map(_picture, self._stage.view(point_in(arguments, "point"))))

    def look(self, arguments: Arguments) -> Answer:
        self._count_render()
        cursor = point_in(arguments, "cursor") if arguments.get("cursor") else None
        try:
            look = _Look.model_validate({name: arguments.get(name) for name in _Look.model_fields})
            return None, [_picture(self._stage.look(self._eye(look, point_in(arguments, "at")), cursor))]
        except ValidationError as error:
            raise ToolError(explain(error).strip()) from error

    def _eye(self, look: _Look, at: tuple[float, float]) -> Eye:
        eye, pixel = self._stage.eye, self._stage.pixel(at)
        if np.isnan(pivot := self._stage.relief().points[pixel[::-1]]).any():
            pivot = eye.position + eye.rays(pixel) * math.dist(eye.position, eye.look_at)
        camera = Camera(position=look.position or eye.position, look_at=vector(pivot))
        fov = 2 * math.degrees(math.atan(math.tan(math.radians(eye.fov_degrees) / 2) / look.zoom))
        eye = replace(eye, **camera.model_dump(include={"position", "look_at"}), fov_degrees=fov)
        tilt = math.degrees(math.asin(np.clip(-eye.axes[2] @ eye.upward, -1, 1)))
        return eye.orbited(pivot, look.turn, 0 if look.tilt is None else look.tilt - tilt)

    def _orbit(self, arguments: Arguments, pictures: Sequence[Picture]) -> Orbit:
        stage, relief = self._stage, self._stage.relief()
        if not pictures:
            if not relief.solid[(pixel := stage.pixel(point_in(arguments, "point")))[::-1]]:
                raise ToolError(_BACKGROUND)
            return stage.orbit(pixel, relief)
        boxed = _mask(only_picture(pictures), stage.eye)
        left, top, width, height = cv2.boundingRect(boxed.astype(np.uint8))
        standing = boxed & relief.solid & ~relief.surfaces
        if not len(pixels := np.argwhere(standing if standing.any() else boxed & relief.solid)[:, ::-1]):
            raise ToolError("there is nothing in the box")
        x, y = pixels[np.linalg.norm(pixels - (left + width / 2, top + height / 2), axis=1).argmin()].tolist()
        return stage.orbit((x, y), relief, (left, top, left + width, top + height))

    async def _tracked(self, tracker: str, orbit: Orbit) -> list[Mask]:
        """One recorded call, so that a resumed run does not wait for the model again."""
        points = np.reshape(orbit.box or np.add(orbit.pixel, 0.5), (-1, 2)) / (orbit.eye.width, orbit.eye.height)
        task = json.dumps({"task": "track", "start": START, "points": points.round(4).tolist()})
        frames = await asyncio.to_thread(lambda: [_picture(frame.pixels) for frame in orbit.frames])
        message, model = Message(role="user", parts=(task, *frames)), Model(provider="specialist", model=tracker)
        (reply,) = await self._scope.call(Request(role="specialist", model=model, messages=(message,)))
        if reply.finish == "refused":
            raise ToolError(f"the vision model cannot take this scene: {reply.text}")
        return await asyncio.to_thread(lambda: [_mask(picture, orbit.eye) for picture in reply.pictures])

    def _holding(self) -> Stage:
        if self._stage.layer is None:
            raise ToolError("nothing is in focus: call focus() first")
        return self._stage

    def _count_render(self) -> None:
        # They cost no money, so the episode's cap would never end a loop of them.
        if next(self._renders) > MAX_RENDERS:
            raise ToolError(f"one question allows {MAX_RENDERS} calls of focus and look in a 3D scene")


def _picture(pixels: NDArray[Any]) -> Picture:
    return Picture.from_image(Image.fromarray(pixels))


def _mask(picture: Picture, eye: Eye) -> Mask:
    return np.asarray(picture.open().resize((eye.width, eye.height), Image.Resampling.NEAREST))[..., 0] > 127
