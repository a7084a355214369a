"""The host's side of `ask` and `ask_each`."""

import asyncio
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from strategy_search.executors.calls import Message, Request
from strategy_search.executors.toolkits.toolkit import Answer, Scope, Service, ToolError
from strategy_search.kernel.episode import Asked
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Framing

MAX_QUESTIONS = 512
MAX_PROMPT_CHARACTERS = 20_000
MAX_CHOICES = 500
_BARE = "Give only the answer, with no other words."


def services(scope: Scope) -> Mapping[str, Service]:
    draws = Counter[Message]()

    async def ask(arguments: dict[str, Any], pictures: Sequence[Picture]) -> Answer:
        prompt, choices = _checked(arguments)
        groups = [[picture] for picture in pictures] if arguments.get("each") else [pictures]
        # With a model that costs nothing, the episode's cap would never end a loop of them.
        if len(scope.asked) + len(groups) > MAX_QUESTIONS:
            raise ToolError(f"one episode may ask {MAX_QUESTIONS} questions at most")
        messages = await asyncio.to_thread(lambda: [question(scope.framing, prompt, one, choices) for one in groups])
        # Given one reply again, a vote would always be unanimous. Tiles that happen to be alike may share theirs.
        is_vote = len(set(messages)) == 1
        samples = [draws[one] + at * is_vote for at, one in enumerate(messages)]
        draws.update(messages if is_vote else set(messages))
        requests = [
            Request(role="reasoner", model=scope.reasoner, messages=(one,), choices=choices, sample=n, is_last=True)
            for one, n in zip(messages, samples, strict=True)
        ]
        asked = []
        for message, reply in zip(messages, await scope.call(*requests), strict=True):
            if reply.finish == "refused":
                raise ToolError(f"the reasoner refused: {reply.text}")
            if reply.finish == "cut_off" and "</answer>" not in reply.text:
                raise ToolError("the reasoner's reply reached max_output_tokens before an answer")
            shown = tuple(part for part in message.parts if isinstance(part, Picture))
            answer = answer_in(reply.text, choices)
            asked.append(Asked(prompt=prompt, images=shown, answer=answer, confidence=reply.confidence))
        scope.asked.extend(asked)
        return [[one.answer, one.confidence] for one in asked], ()

    return {"ask": ask}


def question(framing: Framing, prompt: str, pictures: Sequence[Picture], choices: Sequence[str]) -> Message:
    wording = f"Answer with one of these, and no other words: {', '.join(choices)}" if choices else _BARE
    return Message(role="user", parts=(*map(framing.as_sent, pictures), f"{prompt}\n{wording}"))


def answer_in(reply: str, choices: Sequence[str]) -> str:
    """Bare, so that code can use it. A server that cannot insist on a choice may give one inside a sentence."""
    text = reply.rpartition("<answer>")[2].partition("</answer>")[0].strip()
    if text in choices:
        return text
    text = text.strip("*`").removesuffix(".").strip("*`")
    named = [one for one in choices if re.search(rf"(?<!\w){re.escape(one)}(?!\w)", text, re.IGNORECASE)]
    longest = [one for one in named if not any(one != other and one in other for other in named)]
    return longest[0] if len(longest) == 1 else text


def _checked(arguments: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
    prompt, choices = arguments.get("prompt"), arguments.get("choices")
    if not isinstance(prompt, str) or not 0 < len(prompt.strip()) <= MAX_PROMPT_CHARACTERS:
        raise ToolError(f"the first argument must be a question of up to {MAX_PROMPT_CHARACTERS:,} characters")
    if not isinstance(choices, list) or len(choices) > MAX_CHOICES or {*map(type, choices)} - {str} or not all(choices):
        raise ToolError(f"`choices` must be a list of up to {MAX_CHOICES} texts, none of them empty")
    return prompt, tuple(dict.fromkeys(choices))
