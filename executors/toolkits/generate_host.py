"""The host's side of `generate_image`: draw the samples, and keep the one closest to the instruction."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from strategy_search.executors.calls import Message, Part, Request
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError
from strategy_search.kernel.pictures import Picture

MAX_CALLS = 12
MAX_INPUTS = 14
MAX_PROMPT_CHARACTERS = 8000


def services(scope: Scope) -> Mapping[str, Service]:
    draws: Counter[Message] = Counter()

    async def generate_image(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        prompt = arguments.get("prompt")
        if not isinstance(prompt, str) or not 0 < len(prompt.strip()) <= MAX_PROMPT_CHARACTERS:
            raise ToolError(f"the first argument must be a prompt of up to {MAX_PROMPT_CHARACTERS} characters")
        if len(pictures) > MAX_INPUTS:
            raise ToolError(f"the image model takes at most {MAX_INPUTS} pictures")
        if scope.generator is None:
            raise ToolError("there is no image model")
        samples = scope.strategy.image_samples
        if draws.total() >= MAX_CALLS * samples:
            raise ToolError(f"one question allows {MAX_CALLS} calls of generate_image, and they are used up")

        inputs = list(map(scope.framing.as_sent, pictures))
        message = Message(role="user", parts=(prompt, *inputs))
        # Asking again for the same picture means wanting another draw.
        numbers = range(draws[message], draws[message] + samples)
        draws[message] += samples
        replies = await scope.call(
            *(Request(role="generator", model=scope.generator, messages=(message,), sample=n) for n in numbers)
        )
        drawn = list(dict.fromkeys(reply.pictures[-1] for reply in replies if reply.pictures))
        if not drawn:
            raise ToolError(f"the image model returned no picture. {replies[0].text[:300]}".strip())
        return None, [await _closest(scope, prompt, inputs, drawn) if len(drawn) > 1 else drawn[0]]

    return {"generate_image": generate_image}


async def _closest(scope: Scope, prompt: str, inputs: Sequence[Picture], drawn: Sequence[Picture]) -> Picture:
    parts: list[Part] = [scope.framing.phrases["judge_samples"], f"Instruction: {prompt}"]
    for number, picture in enumerate(inputs, 1):
        parts += [f"Original {number}:", picture]
    for number, picture in enumerate(drawn, 1):
        parts += [f"Sample {number}:", scope.framing.as_sent(picture)]
    (reply,) = await scope.call(
        Request(role="judge", model=scope.reasoner, messages=(Message(role="user", parts=tuple(parts)),))
    )
    named = (int(number) for number in reversed(re.findall(r"\b\d{1,2}\b", reply.text.rpartition("<answer>")[2])))
    return drawn[next((number for number in named if 1 <= number <= len(drawn)), 1) - 1]
