"""The host's side of the `imagine` toolkit: SAM, where there is one, and whether the scene is an environment's."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from strategy_search.executors.toolkits.specialists_host import consult
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, only_picture, point_in
from strategy_search.kernel.pictures import Picture

MAX_SEGMENTS = 200


def services(scope: Scope) -> Mapping[str, Service]:
    calls = 0

    async def segment_at(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        """No picture comes back where OpenCV is to do it."""
        nonlocal calls
        calls += 1
        if not scope.specialists.segmenter or find_spec("transformers") is None or calls > MAX_SEGMENTS:
            return None, ()
        x, y = point_in(arguments, "point")
        reply = await consult(scope, scope.specialists.segmenter, only_picture(pictures), task="segment_at", x=x, y=y)
        return None, reply.pictures

    async def is_environment(_: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        if scope.environment is None:
            return False, ()
        return only_picture(pictures).open() in (scope.item.images[0].open(), scope.environment.picture()), ()

    return {"segment_at": segment_at, "is_environment": is_environment}
