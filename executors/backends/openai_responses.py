"""OpenAI's Responses API."""

import re
from typing import Literal

from strategy_search.executors.backends.answers import schema_of
from strategy_search.executors.backends.content import Json, data_url, given, parts_of, text_of
from strategy_search.executors.backends.openai_client import OpenAIClient, read_usage
from strategy_search.executors.backends.rejections import BAD_PICTURE
from strategy_search.executors.calls import Fault, Part, Reply, Request
from strategy_search.kernel.frozen import fingerprint

_FIRST_WITH_BREAKPOINTS = (5, 6)
_BLOCKED = re.compile(r"invalid_prompt|context_length_exceeded|bio_policy|\w+_policy_violation")


class Responses(OpenAIClient):
    def body(self, request: Request) -> Json:
        model, schema = request.model, schema_of(request)
        return given(
            model=model.served_as,
            input=_input(request),
            max_output_tokens=model.max_output_tokens,
            reasoning={"effort": model.effort} if model.effort else None,
            text=schema and {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}},
            service_tier=request.service_tier,
            store=False,
            include=["reasoning.encrypted_content"],
            # Routes a strategy's episodes to the machine that has its prefix.
            prompt_cache_key=fingerprint(request.system)[:32],
        )

    async def exchange(self, request: Request) -> Reply:
        # Left unsaid, the tier is the project's own setting, which may be a dearer one than the price table's.
        tier: Json = {"service_tier": "default"} if request.model.provider == "openai" else {}
        return self.read(await self.post("/responses", tier | self.body(request)))

    def read(self, body: Json) -> Reply:
        usage = read_usage(body)
        if error := body.get("error"):
            if _BLOCKED.fullmatch(code := str(error.get("code"))):
                return Reply(text=self.quote(error.get("message")), finish="refused", usage=usage)
            kind: Literal["rejected", "transient"] = "rejected" if BAD_PICTURE.search(code) else "transient"
            raise Fault(kind, f"the response failed: {self.quote(error.get('message'))}", usage)
        output = body.get("output") or []
        parts = [part for item in output if item["type"] == "message" for part in item["content"]]
        if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            return Reply(text=self.quote(" ".join(refusals)), finish="refused", usage=usage)
        reason = (body.get("incomplete_details") or {}).get("reason")
        if reason == "content_filter":
            return Reply(text="The reply was stopped by a content filter", finish="refused", usage=usage)
        text = "\n\n".join(part["text"] for part in parts if part["type"] == "output_text" and part["text"])
        if body.get("status") == "incomplete":
            # No replay: reasoning that no finished message follows is refused when it is sent back.
            return Reply(text=text, finish="cut_off", usage=usage)
        if not text and any(item["type"] == "reasoning" for item in output):
            return Reply(usage=usage)
        if not text:
            raise Fault("transient", "the reply is empty and gives no reason", usage)
        return Reply(text=text, usage=usage, replay=output)


def _input(request: Request) -> list[Json]:
    items: list[Json] = [{"role": "developer", "content": [_part(request.system)]}] if request.system else []
    shared = len(items)
    for message in request.messages:
        if isinstance(message.replay, list):
            items += [item for item in message.replay if isinstance(item, dict)]
        elif message.role == "assistant":
            # The model's own turns have a replay, so this one belongs to a worked example.
            shared = len(items)
            items.append({"role": "assistant", "content": text_of(message)})
        else:
            items.append({"role": "user", "content": [_part(part) for part in parts_of(message)]})
    # Not every kind of Azure deployment takes breakpoints.
    if request.model.provider == "openai" and _takes_breakpoints(request.model.model):
        # The implicit breakpoint falls after the question, where only this episode's next turn can use it.
        prefix = [item for item in items[:shared] if item.get("role") in ("developer", "user")]
        for item in prefix[:1] + prefix[-1:]:
            item["content"][-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return items


def _part(part: Part) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    # `high` caps a picture's tokens; the default does not.
    return {"type": "input_image", "image_url": data_url(part), "detail": "high"}


def _takes_breakpoints(name: str) -> bool:
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", name)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS
