"""Chat Completions, as vLLM, SGLang, llama.cpp, Ollama and OpenRouter speak it."""

import asyncio
import re

from strategy_search.executors.backends import answers, tokens
from strategy_search.executors.backends.content import Json, chat_messages, given
from strategy_search.executors.backends.openai_client import OpenAIClient, read_usage
from strategy_search.executors.backends.rejections import may_object_to, rejection_in
from strategy_search.executors.calls import Fault, Model, Reply, Request, Usage

# A server with no reasoning parser leaves the thinking in the text, where its draft code and answers would count.
_THINKING = re.compile(r"\A(?:.*?</think>\s*|\s*<think>.*)", re.DOTALL)
_SMALLEST_CONTEXT = 2048
_PADDING_TOKENS = 256
# A count looks wrong below this share of what was likely, and above this share of a usual size of context.
_TOO_FEW, _NEARLY_FULL = 0.85, 0.97


class Chat(OpenAIClient):
    def __init__(self, model: Model, api_key: str | None) -> None:
        super().__init__(model, api_key)
        self._takes_logprobs: bool | None = None
        # What checks have shown: how many tokens the server reads whole, and how cheaply its model counts pictures.
        self._room, self._picture_share = _TOO_FEW * _SMALLEST_CONTEXT, 1.0
        self._checking = asyncio.Lock()

    async def exchange(self, request: Request) -> Reply:
        reply = self._read(await self._with_logprobs_if_taken(request))
        if reply.usage is None or reply.finish == "refused":
            return reply
        return reply.model_copy(update={"usage": await self._unless_cut(request, reply.usage)})

    async def _complete(self, request: Request, **options: object) -> Json:
        model, schema = request.model, answers.schema_of(request)
        usual = given(
            model=model.model,
            messages=chat_messages(request.system, request.messages),
            # Ollama silently ignores the newer max_completion_tokens.
            max_tokens=tokens.most_written(request),
            reasoning_effort=model.effort,
            service_tier=model.service_tier,
            response_format=schema and {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
        )
        return await self.post("/chat/completions", usual | given(**options))

    async def _with_logprobs_if_taken(self, request: Request) -> Json:
        """Servers word their objections in too many ways, so the first ones are tested by asking without."""
        if request.role != "reasoner" or self._takes_logprobs is False:
            return await self._complete(request)
        try:
            # Without top_logprobs, llama.cpp works out twenty alternatives for every token.
            body = await self._complete(request, logprobs=True, top_logprobs=1)
            self._takes_logprobs = True
        except Exception as error:
            if self._takes_logprobs or not may_object_to(error, "logprobs"):
                raise
            body = await self._complete(request)
            self._takes_logprobs = False
        return body

    async def _unless_cut(self, request: Request, usage: Usage) -> Usage:
        """Ollama and others drop the start of a prompt that does not fit, and answer all the same.

        Models count pictures too differently for the reported tokens to prove it. So where those look wrong, the
        prompt is sent once more with padding at its start: a server that reads it all counts the padding too.
        """
        counted, (text, pictures) = usage.input_tokens, tokens.likely_in(request)
        # Both calls must fit within what was reserved for one.
        if not self._looks_cut(counted, text, pictures) or 2 * (counted + _PADDING_TOKENS) > tokens.most_in(request):
            return usage
        async with self._checking:
            if not self._looks_cut(counted, text, pictures) or not (again := await self._count_with_padding(request)):
                return usage
            both = Usage(**{name: count + getattr(again, name) for name, count in usage})
            # A server that claims more than the one token that it was allowed does not really count.
            if again.input_tokens < counted + _PADDING_TOKENS / 2 and again.output_tokens <= 1:
                cure = "Give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH=32768), or lower image_edge"
                raise Fault("fatal", f"the server drops what does not fit: it read only {counted} tokens. {cure}", both)
            if pictures:
                self._picture_share = min(self._picture_share, max(counted - text, 0) / pictures)
            self._room = max(self._room, max(counted, text + self._picture_share * pictures) + _PADDING_TOKENS)
            return both

    def _looks_cut(self, counted: int, text: int, pictures: int) -> bool:
        """Losing much shows as too few tokens, and losing little as a prompt that fills a context of a usual size."""
        likely = max(counted, text + self._picture_share * pictures)
        context = 1 << (counted - 1).bit_length()
        return likely > self._room and (counted < _TOO_FEW * likely or likely > _NEARLY_FULL * context)

    async def _count_with_padding(self, request: Request) -> Usage | None:
        first, *rest = request.messages
        padded = first.model_copy(update={"parts": ("a " * _PADDING_TOKENS, *first.parts)})
        try:
            body = await self._complete(request.model_copy(update={"messages": (padded, *rest)}), max_tokens=1)
        except Exception as error:
            if (rejection := rejection_in(error)) and rejection.fault().billed is False:
                return None
            raise Fault("transient", f"the check of its context failed ({self.quote(error)})") from None
        return read_usage(body, "prompt_tokens", "completion_tokens")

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
            return Reply(text=text, finish="cut_off", usage=usage, confidence=_confidence(choice))
        # A reasoning parser that never sees the thinking end takes the whole reply for thinking.
        thought = message.get("reasoning_content") or message.get("reasoning")
        if thought and not text.strip():
            return Reply(text=thought, usage=usage)
        if not (content or has_thought):
            raise Fault("transient", "the reply is empty and gives no reason", usage)
        return Reply(text=text, usage=usage, confidence=_confidence(choice))


def _confidence(choice: Json) -> float | None:
    """Log-probabilities in an odd form must not spoil a reply that has been paid for."""
    try:
        entries = choice["logprobs"]["content"]
        return answers.probability([entry["token"] for entry in entries], [entry["logprob"] for entry in entries])
    except (LookupError, TypeError):
        return None
