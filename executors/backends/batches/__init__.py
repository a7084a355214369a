"""The providers' batch APIs, in no provider's terms. Like a back end, each only translates."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Sequence
from datetime import datetime
from pkgutil import resolve_name
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

import httpx2

from strategy_search.executors import backends
from strategy_search.executors.backends.content import Json
from strategy_search.executors.backends.hosted import Hosted
from strategy_search.executors.backends.rejections import Rejection, rejection_in
from strategy_search.executors.calls import Fault, Model, Reply, Request, Role
from strategy_search.kernel.frozen import Frozen

T = TypeVar("T")
Ending = Literal["completed", "failed", "expired", "cancelled", "crowded", "lost"]
"""`crowded`: the account's queue had no room for it. `lost`: the provider has neither it nor its results."""

_ASKING_SECONDS, _TRANSFER_SECONDS = 60, 1800


class Line(NamedTuple):
    """One request, ready for a job's file. A job takes the lines of one route."""

    route: str
    data: bytes


class Job(Frozen):
    """What a provider says of a job."""

    id: str | None
    """None for one that may be the job that was looked for, where only its results will tell."""
    ending: Ending | None = None
    problem: str = ""
    files: tuple[str, ...] = ()
    billed: int | None = None
    """How many of its requests were answered, and so billed. None where the provider does not say."""


class BatchApi(ABC):
    """Each method makes one attempt, and raises `Fault`. A request goes by its key."""

    key_field = "custom_id"
    """Where a result names its request."""

    def __init__(self, backend: Hosted, role: Role) -> None:
        self._hosted, self._role = backend, role
        # These replies tell of other requests' errors, so only their own status counts. Downloads may be redirected.
        backend.http.event_hooks = {"request": [self._keep_the_key_at_home], "response": [_raise_if_failed]}
        backend.http.follow_redirects = True

    @abstractmethod
    def line(self, request: Request) -> Line: ...

    async def upload(self, tag: str, lines: Sequence[bytes]) -> str:
        """Free, and starts nothing. Returns the file's name."""
        return await self._hosted.attempt(self._upload(tag, lines), _TRANSFER_SECONDS)

    async def create(self, tag: str, route: str, file: str, lines: Sequence[bytes]) -> str:
        """Asking twice makes two jobs, so after a transient fault only `find` can tell whether there is one."""
        seconds = _ASKING_SECONDS if file else _TRANSFER_SECONDS
        return await self._hosted.attempt(self._create(tag, route, file, lines), seconds)

    async def find(self, tag: str, keys: Collection[str], sent_at: datetime, known: Collection[str]) -> Job | None:
        """The job whose creation was never confirmed. It is none of the `known`."""
        return await self._hosted.attempt(self._find(tag, keys, sent_at, known), _TRANSFER_SECONDS)

    async def fetch(self, job_id: str) -> tuple[Job, list[bytes]]:
        """The job, and once it has ended its lines for `read`, in any order."""
        try:
            job = await self._hosted.attempt(_unless_gone(self._status(job_id)), _ASKING_SECONDS)
            names = job.files if job.ending else ()
            files = [
                await self._hosted.attempt(_unless_gone(self._download(name)), _TRANSFER_SECONDS) for name in names
            ]
        except _Gone:
            return Job(id=job_id, ending="lost", problem="the provider does not have it"), []
        return job, [line for file in files for line in file.splitlines() if line.strip()]

    async def read(self, line: bytes) -> tuple[str, Reply | Fault] | None:
        """None for a line that names no request."""
        try:
            result = json.loads(line)
            key = str(result[self.key_field])
        except (ValueError, LookupError, TypeError):
            return None
        try:
            return key, await self._hosted.attempt(asyncio.to_thread(self._read, result), _ASKING_SECONDS)
        except Fault as fault:
            return key, fault

    async def cancel(self, job_id: str) -> None:
        await self._hosted.attempt(self._cancel(job_id), _ASKING_SECONDS)

    async def delete(self, tag: str, file: str) -> None:
        """A job's input. An upload that was never confirmed has left no file's name, and is looked for by its tag."""
        for name in [file] if file else await self._hosted.attempt(self._uploads(tag), _TRANSFER_SECONDS):
            await self._hosted.attempt(self._delete(name), _ASKING_SECONDS)

    async def close(self) -> None:
        await self._hosted.close()

    @abstractmethod
    async def _create(self, tag: str, route: str, file: str, lines: Sequence[bytes]) -> str: ...

    @abstractmethod
    async def _find(self, tag: str, keys: Collection[str], sent_at: datetime, known: Collection[str]) -> Job | None: ...

    @abstractmethod
    async def _status(self, job_id: str) -> Job: ...

    @abstractmethod
    async def _download(self, file: str) -> bytes: ...

    @abstractmethod
    def _read(self, result: Json) -> Reply: ...

    @abstractmethod
    async def _cancel(self, job_id: str) -> None: ...

    async def _upload(self, tag: str, lines: Sequence[bytes]) -> str:
        """This and the next two are for providers that take a job's requests as a file."""
        return ""

    async def _uploads(self, tag: str) -> list[str]:
        return []

    async def _delete(self, file: str) -> None:
        return None

    def _unanswered(self, error: object, is_invalid: bool) -> Fault:
        """A request that a job failed or never reached, which no provider bills."""
        words = error.get("message", error) if isinstance(error, dict) else error
        said = f"the batch gave no reply ({self._hosted.quote(words or 'no reason')})"
        return Fault("rejected" if is_invalid else "transient", said, False)

    async def _keep_the_key_at_home(self, request: httpx2.Request) -> None:
        if request.url.host != urlsplit(self._hosted.url).hostname:
            for header in ("authorization", "x-api-key", "x-goog-api-key"):
                request.headers.pop(header, None)


def connect(model: Model, role: Role) -> BatchApi:
    api: BatchApi = resolve_name(f"{__name__}.{backends.batch_api(model)}")(
        backends.connect(model, role, backends.api_key(model)), role
    )
    return api


def named(name: str | None) -> str:
    """The id in a reply, which the SDKs do not check for."""
    if not name:
        raise ValueError("it has no id")
    return name


def json_line(fields: Json) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


class _Gone(Exception):
    pass


async def _unless_gone(asking: Awaitable[T]) -> T:
    try:
        return await asking
    except Exception as error:
        if not (rejection := rejection_in(error)) or rejection.status != 404:
            raise
    raise _Gone


async def _raise_if_failed(response: httpx2.Response) -> None:
    if response.is_error or (response.is_redirect and response.request.method != "GET"):
        await response.aread()
        raise Rejection(response.status_code, response)
