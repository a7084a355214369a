"""What the three OpenAI wire formats share.

Replies are read as plain JSON: the SDK's models validate nothing, and reasoning items must go back as they came.
"""

import os

import httpx2
import openai

from strategy_search.executors.backends.content import Json
from strategy_search.executors.backends.hosted import Hosted
from strategy_search.executors.calls import Model, Usage


class OpenAIClient(Hosted):
    def __init__(self, model: Model, api_key: str | None) -> None:
        super().__init__(model, api_key)
        # Given no key, the SDK would send OPENAI_API_KEY to whichever server this is.
        key = api_key or "none"
        self.sdk = openai.AsyncOpenAI(
            api_key=key,
            base_url=self.url,
            max_retries=0,
            timeout=None,
            http_client=self.http,
            default_headers=None if model.provider == "openai" else _without_the_openai_account(key),
        )

    async def post(self, path: str, body: Json) -> Json:
        """The SDK's typed methods would first walk through every message, which takes longer than sending them."""
        options: openai.RequestOptions = {"security": {"bearer_auth": True}}
        response = await self.sdk.post(path, body=body, cast_to=httpx2.Response, options=options)
        return dict(response.json())


def _without_the_openai_account(key: str) -> Json:
    """Cancels the headers that the SDK takes from the environment, which are meant for OpenAI alone."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    names = [name for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name.lower() != "authorization"]
    return {**dict.fromkeys(filter(None, names), openai.omit), "Authorization": f"Bearer {key}"}


def read_usage(body: Json, inputs: str = "input_tokens", outputs: str = "output_tokens") -> Usage | None:
    reported = body.get("usage") or {}
    # Servers that do not count send 0 or -1.
    if reported.get(outputs) is None or (reported.get(inputs) or 0) <= 0 or reported[outputs] < 0:
        return None
    read, written = reported.get(f"{inputs}_details") or {}, reported.get(f"{outputs}_details") or {}
    thinking = written.get("reasoning_tokens") or reported.get("reasoning_tokens") or 0
    # Some servers count thinking beside the completion. The total shows it, or else a part larger than its whole.
    by_total = (reported.get("total_tokens") or 0) - reported[inputs] - reported[outputs]
    beside = max(by_total, thinking if thinking > reported[outputs] else 0)
    return Usage(
        input_tokens=reported[inputs],
        cached_tokens=read.get("cached_tokens") or 0,
        cache_write_tokens=read.get("cache_write_tokens") or 0,
        input_image_tokens=read.get("image_tokens") or 0,
        output_tokens=reported[outputs] + beside,
        thinking_tokens=max(thinking, beside),
        output_image_tokens=written.get("image_tokens") or 0,
    )
