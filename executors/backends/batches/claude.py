"""Anthropic's Message Batches. A job takes its requests inline, and carries no tag."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from strategy_search.executors.backends.batches import BatchApi, Job, Line, json_line, named
from strategy_search.executors.backends.claude import Claude
from strategy_search.executors.backends.content import Json
from strategy_search.executors.calls import Reply, Request, Role

_CLOCKS_DIFFER = timedelta(hours=1)


class ClaudeBatches(BatchApi):
    def __init__(self, backend: Claude, role: Role) -> None:
        super().__init__(backend, role)
        self._claude, self._jobs = backend, backend.sdk.messages.batches

    def line(self, request: Request) -> Line:
        return Line("", json_line({"custom_id": request.key, "params": self._claude.body(request)}))

    async def _create(self, tag: str, route: str, file: str, lines: Sequence[bytes]) -> str:
        return named((await self._jobs.create(requests=[json.loads(line) for line in lines])).id)

    async def _find(self, tag: str, keys: Collection[str], sent_at: datetime, known: Collection[str]) -> Job | None:
        """A job of the right size and age is ours if its results name our requests."""
        found = None
        async for job in self._jobs.list(limit=100):
            counts = job.request_counts
            size = counts.processing + counts.succeeded + counts.errored + counts.canceled + counts.expired
            if job.created_at < sent_at - _CLOCKS_DIFFER:
                break
            if job.id in known or size != len(keys):
                continue
            if job.processing_status != "ended":
                found = Job(id=None)
            elif {result.custom_id async for result in await self._jobs.results(job.id)} == set(keys):
                return Job(id=job.id)
        return found

    async def _status(self, job_id: str) -> Job:
        job = await self._jobs.retrieve(job_id)
        if job.processing_status != "ended":
            return Job(id=job_id)
        counts = job.request_counts
        ending = "cancelled" if counts.canceled else "expired" if counts.expired else "completed"
        return Job(id=job_id, ending=ending, files=(job_id,), billed=counts.succeeded)

    async def _download(self, file: str) -> bytes:
        return b"".join([json_line(result.to_dict(mode="json")) async for result in await self._jobs.results(file)])

    def _read(self, result: Json) -> Reply:
        if (outcome := result["result"])["type"] != "succeeded":
            error = (outcome.get("error") or {}).get("error") or {}
            raise self._unanswered(error or outcome["type"], error.get("type") == "invalid_request_error")
        return self._claude.read(outcome["message"])

    async def _cancel(self, job_id: str) -> None:
        await self._jobs.cancel(job_id)
