"""Gemini's Batch API. Requests go in a file, since the inline results of many pictures are too large to fetch."""

import io
import json
from collections.abc import Collection, Sequence
from datetime import datetime

from google.genai import types

from strategy_search.executors.backends.batches import BatchApi, Ending, Job, Line, json_line, named
from strategy_search.executors.backends.content import Json, given
from strategy_search.executors.backends.gemini import Gemini, config_of, content_of
from strategy_search.executors.calls import Reply, Request, Role

_ENDINGS: dict[str, Ending] = {
    "SUCCEEDED": "completed",
    "PARTIALLY_SUCCEEDED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "EXPIRED": "expired",
}
# As gRPC and HTTP number it.
_INVALID_ARGUMENT = (3, 400)
_GENERATION = {"max_output_tokens", "thinking_config", "media_resolution", "response_modalities", "image_config"}
_GENERATION |= {"response_mime_type", "response_json_schema"}


class GeminiBatches(BatchApi):
    key_field = "key"

    def __init__(self, backend: Gemini, role: Role) -> None:
        super().__init__(backend, role)
        self._gemini, self._sdk = backend, backend.client.aio

    def line(self, request: Request) -> Line:
        wire: Json = {"mode": "json", "by_alias": True, "exclude_none": True}
        body = given(
            contents=[content_of(message).model_dump(**wire) for message in request.messages],
            systemInstruction={"parts": [{"text": request.system}]} if request.system else None,
            generationConfig=config_of(request).model_dump(include=_GENERATION, **wire),
        )
        return Line("", json_line({"key": request.key, "request": body}))

    async def _upload(self, tag: str, lines: Sequence[bytes]) -> str:
        config = types.UploadFileConfig(mime_type="jsonl", display_name=tag)
        return named((await self._sdk.files.upload(file=io.BytesIO(b"".join(lines)), config=config)).name)

    async def _create(self, tag: str, route: str, file: str, lines: Sequence[bytes]) -> str:
        model = self._gemini.model.model.removeprefix("models/")
        return named((await self._sdk.batches.create(model=model, src=file, config={"display_name": tag})).name)

    async def _find(self, tag: str, keys: Collection[str], sent_at: datetime, known: Collection[str]) -> Job | None:
        async for job in await self._sdk.batches.list(config={"page_size": 100}):
            if job.display_name == tag:
                return Job(id=named(job.name))
        return None

    async def _status(self, job_id: str) -> Job:
        # The SDK drops the operation's error.
        operation = await self._gemini.fetch(job_id)
        job = operation["metadata"]
        ending = _ENDINGS.get(job.get("state", "").partition("_STATE_")[2])
        file = (job.get("output") or {}).get("responsesFile")
        return Job(
            id=job_id,
            ending=ending,
            problem=self._gemini.quote((operation.get("error") or {}).get("message", "")),
            files=(file,) if file else (),
            # Google does not say what it bills of a job that was cancelled or has expired.
            billed=0 if ending == "failed" else None,
        )

    async def _download(self, file: str) -> bytes:
        return await self._sdk.files.download(file=file)

    def _read(self, result: Json) -> Reply:
        if error := result.get("error") or result.get("status") or result["response"].get("error"):
            raise self._unanswered(error, isinstance(error, dict) and error.get("code") in _INVALID_ARGUMENT)
        response = types.GenerateContentResponse.model_validate_json(json.dumps(result["response"]), extra="ignore")
        return self._gemini.read(response, drawing=self._role == "generator")

    async def _cancel(self, job_id: str) -> None:
        await self._sdk.batches.cancel(name=job_id)

    async def _uploads(self, tag: str) -> list[str]:
        files = await self._sdk.files.list(config={"page_size": 100})
        return [named(file.name) async for file in files if file.display_name == tag]

    async def _delete(self, file: str) -> None:
        await self._sdk.files.delete(name=file)
