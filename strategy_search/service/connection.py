"""Talks to a service. Every request can safely be sent twice, so a restart of the service is waited out."""

import time
from typing import IO, Any, TypeVar

import httpx2
from pydantic import TypeAdapter, ValidationError

from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.service.messages import (
    RUN_TOKEN_PREFIX,
    TOKEN_VARIABLE,
    given_token,
)

T = TypeVar("T")

PATIENCE_SECONDS = 120
# The first search on a published benchmark waits for the service to download it.
_TIMEOUT = httpx2.Timeout(1800, connect=10)


class Connection:
    def __init__(self, url: str, token: str | None = None) -> None:
        if not (token := token or given_token()):
            raise BadInput(f"set {TOKEN_VARIABLE} to the service's token")
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL as error:
            raise BadInput(f"--server {url} is not a URL: {error}") from error
        if address.scheme not in ("http", "https") or not address.host or address.query:
            raise BadInput("--server takes the service's address alone, such as http://127.0.0.1:8000")
        self.url = url.rstrip("/")
        self._http = httpx2.Client(base_url=self.url, headers={"Authorization": f"Bearer {token}"}, timeout=_TIMEOUT)
        self._has_answered = False
        self.is_a_runs_proposer = token.startswith(RUN_TOKEN_PREFIX)

    def ask(self, kind: type[T], method: str, path: str, **request: Any) -> T:
        try:
            # A newer service may send more fields.
            return TypeAdapter(kind).validate_json(self.send(method, path, **request).content, extra="ignore")
        except ValidationError as error:
            raise BadInput(f"{self.url} does not answer like this release of `strategy-search serve`") from error

    def send(self, method: str, path: str, file: IO[bytes] | None = None, **request: Any) -> httpx2.Response:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            if file:
                file.seek(0)
            try:
                response = self._http.request(method, f"/api/{path}", content=file, **request)
                if not _is_proxy_trouble(response):
                    self._has_answered = True
                    return self._checked(response)
                trouble = response.reason_phrase
            except httpx2.TransportError as error:
                trouble = str(error) or type(error).__name__
            if not self._has_answered:
                raise BadInput(f"no service answers at {self.url}: {trouble}")
            if time.monotonic() > deadline:
                raise RunStopped(f"the service at {self.url} stopped answering ({trouble}); it keeps its runs")
            time.sleep(1)

    def _checked(self, response: httpx2.Response) -> httpx2.Response:
        if response.is_success:
            return response
        if response.status_code == 401:
            raise BadInput(f"{self.url} refused the token in {TOKEN_VARIABLE}")
        problem = _problem(response)
        detail = problem.get("detail") or f"{self.url} answered {response.status_code} {response.reason_phrase}"
        raise RunStopped(detail, problem.get("reason")) if response.is_server_error else BadInput(detail)


def _is_proxy_trouble(response: httpx2.Response) -> bool:
    """The service's own 503 says why."""
    return response.status_code in (502, 504) or (response.status_code == 503 and not _problem(response))


def _problem(response: httpx2.Response) -> dict[str, Any]:
    """Empty unless the service itself wrote it."""
    try:
        return dict(response.json()) | {"detail": str(response.json()["detail"])}
    except (ValueError, LookupError, TypeError):
        return {}
