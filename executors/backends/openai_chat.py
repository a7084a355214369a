"""Chat Completions, as vLLM, SGLang, llama.cpp, Ollama and OpenRouter speak it."""

import re

from strategy_search.executors.backends.content import Json, chat_messages, given
from strategy_search.executors.backends.openai_client import OpenAIClient, read_usage
from strategy_search.executors.calls import Fault, Reply, Request

# A server with no reasoning parser leaves the thinking in the text, where its draft code and answers would count.
_THINKING = re.compile(r"\A(?:.*?</think>\s*|\s*<think>.*)", re.DOTALL)


class Chat(OpenAIClient):
    async def exchange(self, request: Request) -> Reply:
        model = request.model
        options = given(
            model=model.model,
            messages=chat_messages(request.system, request.messages),
            # Ollama silently ignores the newer max_completion_tokens.
            max_tokens=model.max_output_tokens,
            reasoning_effort=model.effort,
            service_tier=model.service_tier,
        )
        response = await self.sdk.chat.completions.with_raw_response.create(**options)
        return self._read(response.http_response.json())

    def _read(self, body: Json) -> Reply:
        usage = read_usage(body, "prompt_tokens", "completion_tokens")
        choice = (body.get("choices") or [{}])[0]
        message, reason = choice.get("message") or {}, choice.get("finish_reason")
        if (error := body.get("error") or choice.get("error")) or reason in ("error", "abort"):
            raise Fault("transient", f"the reply failed: {self.quote(error or reason)}", usage)
        if message.get("refusal") or reason == "content_filter":
            why = message.get("refusal") or "The reply was stopped by a content filter"
            return Reply(text=self.quote(why), finish="refused", usage=usage)
        content = message.get("content") or ""
        has_thought = bool(message.get("reasoning_details"))
        if isinstance(content, list):
            has_thought |= any(part["type"] in ("thinking", "reasoning") for part in content)
            content = "".join(part["text"] for part in content if part["type"] == "text")
        text = _THINKING.sub("", content)
        if reason == "length":
            return Reply(text=text, finish="cut_off", usage=usage)
        # A reasoning parser that never sees the thinking end takes the whole reply for thinking.
        thought = message.get("reasoning_content") or message.get("reasoning")
        if thought and not text.strip():
            return Reply(text=thought, usage=usage)
        if not (content or has_thought):
            raise Fault("transient", "the reply is empty and gives no reason", usage)
        return Reply(text=text, usage=usage)
