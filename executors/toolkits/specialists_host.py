"""The host's side of the `specialists` toolkit: each tool is one recorded call of a vision model."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from strategy_search.executors.calls import Message, Model, Reply, Request
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError, only_picture
from strategy_search.kernel.pictures import Picture

MAX_CALLS = 60
MAX_PHRASE = 100
# The networks look at about this many pixels, whatever they are given.
_EDGE = 1024


def services(scope: Scope) -> Mapping[str, Service]:
    calls = count(1)

    async def serve(task: str, model: str, arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        # They cost no money, so the episode's cap would never end a loop of them.
        if next(calls) > MAX_CALLS:
            raise ToolError(f"one question allows {MAX_CALLS} calls of the vision models, and they are used up")
        if not model:
            raise ToolError("there is no model for that in the config's [specialists]")
        asked = {"phrase": _phrase_in(arguments)} if task == "detect_phrase" else {}
        reply = await consult(scope, model, only_picture(pictures), task=task, **asked)
        return json.loads(reply.text or "null"), reply.pictures

    models = scope.specialists
    tasks = {
        "detect": models.detector,
        "segment_all": models.segmenter,
        "depth": models.depth,
        "detect_phrase": models.phrase_detector,
    }
    return {task: partial(serve, task, model) for task, model in tasks.items()}


def _phrase_in(arguments: Mapping[str, Any]) -> str:
    phrase = arguments.get("phrase")
    if not isinstance(phrase, str) or not 0 < len(phrase.strip()) <= MAX_PHRASE:
        raise ToolError(f'the phrase must be text of up to {MAX_PHRASE} characters, such as "a red mug"')
    return phrase.strip()


async def consult(scope: Scope, model: str, picture: Picture, **arguments: str | float) -> Reply:
    message = Message(role="user", parts=(json.dumps(arguments), await asyncio.to_thread(picture.for_provider, _EDGE)))
    (reply,) = await scope.call(
        Request(role="specialist", model=Model(provider="specialist", model=model), messages=(message,))
    )
    if reply.finish == "refused":
        raise ToolError(f"the vision model cannot take this picture: {reply.text}")
    return reply
