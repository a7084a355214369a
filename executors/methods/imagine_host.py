"""The host's side of the `imagine` toolkit: SAM, where there is one, and what kind of scene a picture shows."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from strategy_search.executors.methods.scenes import require_extra
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits.specialists_host import consult
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError, only_picture, point_in
from strategy_search.kernel.pictures import Picture

MAX_SEGMENTS = 200


def notes(specialists: Specialists) -> list[str]:
    advice = "`focus` goes by colour. For photos, install the `local` extra and set [specialists] segmenter."
    return [] if specialists.segmenter else [advice]


def services(scope: Scope) -> Mapping[str, Service]:
    calls = count(1)

    async def segment_at(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        """No picture comes back where OpenCV is to do it."""
        if not scope.specialists.segmenter:
            return None, ()
        if next(calls) > MAX_SEGMENTS:
            raise ToolError(f"one question allows {MAX_SEGMENTS} calls of the segmenter: give focus a box")
        x, y = point_in(arguments, "point")
        reply = await consult(scope, scope.specialists.segmenter, only_picture(pictures), task="segment_at", x=x, y=y)
        return None, reply.pictures

    async def is_environment(_: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        if scope.environment is None or scope.item.scene:
            return False, ()
        return only_picture(pictures).open() in (scope.item.images[0].open(), scope.environment.picture()), ()

    async def is_scene(_: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        return bool(scope.item.scene) and only_picture(pictures).open() == scope.item.images[0].open(), ()

    async def no_scene(_: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        raise ToolError("look needs a 3D scene, and this problem has only flat pictures")

    flat = {"segment_at": segment_at, "is_environment": is_environment, "is_scene": is_scene, "scene_look": no_scene}
    if scope.item.scene is None:
        return flat
    require_extra()
    from strategy_search.executors.methods import space_host

    return flat | dict(space_host.services(scope))
