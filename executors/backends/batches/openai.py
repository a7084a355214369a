"""OpenAI's Batch API, for responses and images."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, cast

from strategy_search.executors.backends.batches import BatchApi, Ending, Job, Line, json_line, named
from strategy_search.executors.backends.content import Json, data_url
from strategy_search.executors.backends.openai_images import Images
from strategy_search.executors.backends.openai_responses import Responses
from strategy_search.executors.calls import Reply, Request, Role

_ENDINGS: tuple[Ending, ...] = ("completed", "failed", "expired", "cancelled")
_TAG = "strategy_search_job"
_FILES_APPEAR_WITHIN_SECONDS = 3600
_INPUT_KEPT_SECONDS = 3 * 24 * 3600


class OpenAIBatches(BatchApi):
    def __init__(self, backend: Responses | Images, role: Role) -> None:
        super().__init__(backend, role)
        self._backend, self._sdk = backend, backend.sdk

    def line(self, request: Request) -> Line:
        route, body = "/v1/responses", self._backend.body(request)
        if request.role == "generator":
            route = "/v1/images/edits" if request.pictures else "/v1/images/generations"
            if request.pictures:
                body["images"] = [{"image_url": data_url(picture)} for picture in request.pictures]
        return Line(route, json_line({"custom_id": request.key, "method": "POST", "url": route, "body": body}))

    async def _upload(self, tag: str, lines: Sequence[bytes]) -> str:
        file = await self._sdk.files.create(
            file=(f"{tag}.jsonl", b"".join(lines)),
            purpose="batch",
            # For a run that is killed and never taken up again.
            expires_after={"anchor": "created_at", "seconds": _INPUT_KEPT_SECONDS},
        )
        return file.id

    async def _create(self, tag: str, route: str, file: str, lines: Sequence[bytes]) -> str:
        job = await self._sdk.batches.create(
            input_file_id=file, endpoint=cast(Any, route), completion_window="24h", metadata={_TAG: tag}
        )
        return named(job.id)

    async def _find(self, tag: str, keys: Collection[str], sent_at: datetime, known: Collection[str]) -> Job | None:
        async for job in self._sdk.batches.list(limit=100):
            if (job.metadata or {}).get(_TAG) == tag:
                return Job(id=job.id)
        return None

    async def _status(self, job_id: str) -> Job:
        job = await self._sdk.batches.retrieve(job_id)
        errors = (job.errors and job.errors.data) or []
        ending = next((ending for ending in _ENDINGS if ending == job.status), None)
        # One that fails does so in validation, before any request is run.
        answered = job.request_counts.completed if job.request_counts else 0 if ending == "failed" else None
        ended_at = job.completed_at or job.expired_at or job.cancelled_at or job.failed_at or job.created_at
        if answered != 0 and not job.output_file_id and time.time() < ended_at + _FILES_APPEAR_WITHIN_SECONDS:
            return Job(id=job_id)
        return Job(
            id=job_id,
            ending="crowded" if ending and any(error.code == "token_limit_exceeded" for error in errors) else ending,
            problem=self._backend.quote(errors[0].message) if errors else "",
            files=tuple(filter(None, (job.output_file_id, job.error_file_id))),
            billed=answered,
        )

    async def _download(self, file: str) -> bytes:
        return (await self._sdk.files.content(file)).content

    def _read(self, result: Json) -> Reply:
        response = result.get("response") or {}
        if response.get("status_code") != 200:
            error = result.get("error") or (response.get("body") or {}).get("error")
            raise self._unanswered(error, response.get("status_code") == 400)
        return self._backend.read(response["body"])

    async def _cancel(self, job_id: str) -> None:
        await self._sdk.batches.cancel(job_id)

    async def _uploads(self, tag: str) -> list[str]:
        return [file.id async for file in self._sdk.files.list(purpose="batch") if file.filename == f"{tag}.jsonl"]

    async def _delete(self, file: str) -> None:
        await self._sdk.files.delete(file)
