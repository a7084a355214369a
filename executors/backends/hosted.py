"""One attempt over HTTP: the connection, the deadline, and what each way of failing means."""

import asyncio
import socket
import ssl
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from functools import cache
from typing import TypeVar
from urllib.parse import urlsplit

import httpx2

from strategy_search.executors.backends import PROVIDERS, address, is_loopback
from strategy_search.executors.backends.answers import schema_of
from strategy_search.executors.backends.rejections import TurnedAway, may_object_to, raise_if_rejected, rejection_in
from strategy_search.executors.calls import Fault, Model, Reply, Request, Usage
from strategy_search.kernel.frozen import fingerprint

T = TypeVar("T")

_QUOTED_CHARACTERS = 400
# Anything shorter is a placeholder, and hiding it would garble ordinary words.
_SHORTEST_KEY = 6

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Hosted(ABC):
    """A back end behind a URL. Subclasses translate; whatever goes wrong on the way is classed here."""

    def __init__(self, model: Model, api_key: str | None) -> None:
        self.model = model
        self.url = address(model)
        self.http = _http_client(self.url)
        self._key = api_key and api_key.removeprefix("Bearer ")
        self._schemas_turned_down: set[str] = set()

    @abstractmethod
    async def exchange(self, request: Request) -> Reply:
        """Call the SDK once and read its answer."""

    async def send(self, request: Request) -> Reply:
        try:
            return await self.attempt(self._with_schema_if_taken(request), request.model.timeout)
        except TurnedAway as refusal:
            return Reply(text=refusal.message, finish="refused", usage=Usage())

    async def attempt(self, work: Awaitable[T], seconds: float) -> T:
        """Any business with the provider. Raises `Fault`."""
        try:
            # The SDKs' time-outs restart with every byte, so a trickling reply would outlast them.
            async with asyncio.timeout(seconds):
                return await work
        except Exception as error:
            fault = error if isinstance(error, Fault) else self._broken(error, seconds)
        if isinstance(fault, TurnedAway):
            raise fault
        # A fresh fault, raised outside the handler: an SDK's exception holds the request, and so the key.
        message = f"{self.model.model} at {urlsplit(self.url).netloc}: {fault.message}"
        raise Fault(fault.kind, self._hide_key(message), fault.billed, fault.retry_after)

    async def _with_schema_if_taken(self, request: Request) -> Reply:
        """An objection is free, and the prompt says what the schema does."""
        if not (schema := schema_of(request)):
            return await self.exchange(request)
        if fingerprint(schema) not in self._schemas_turned_down:
            try:
                return await self.exchange(request)
            except Exception as error:
                if not may_object_to(error, "response_format|schema|grammar"):
                    raise
        reply = await self.exchange(request.model_copy(update={"choices": (), "json_schema": None}))
        self._schemas_turned_down.add(fingerprint(schema))
        return reply

    async def close(self) -> None:
        await self.http.aclose()

    def quote(self, words: object) -> str:
        """A provider's own words, fit for a message."""
        return " ".join(self._hide_key(str(words)).split())[:_QUOTED_CHARACTERS]

    def _hide_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= _SHORTEST_KEY else text

    def _broken(self, error: Exception, seconds: float) -> Fault:
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        if rejection := rejection_in(error):
            return rejection.fault(self.quote, self.key_cure())
        if isinstance(cause, _NEVER_SENT):
            return Fault("transient", f"cannot connect ({self.quote(cause)}). Check the network and base_url", False)
        if isinstance(cause, TimeoutError | httpx2.TimeoutException):
            return Fault("transient", f"no reply in {seconds:g} s. If calls are slow, raise timeout")
        if isinstance(cause, httpx2.RequestError | ssl.SSLError | ConnectionError):
            return Fault("transient", f"the connection broke ({self.quote(cause) or type(cause).__name__})")
        if isinstance(cause, _MALFORMED):
            return Fault("transient", f"the reply is malformed ({type(cause).__name__}: {self.quote(cause)})")
        raise error

    def key_cure(self) -> str:
        variables = self.model.api_key_env or " or ".join(PROVIDERS[self.model.provider].key_variables)
        if variables:
            return f"Put a valid key in {variables}"
        return 'Put the key in an environment variable, and name that with api_key_env = "..."'


@cache
def tls_context() -> ssl.SSLContext:
    """Shared, since loading the certificates holds up every episode in the process for a tenth of a second."""
    return httpx2.create_ssl_context()


def _http_client(url: str) -> httpx2.AsyncClient:
    # NAT gateways drop a connection that stays silent while a model thinks.
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, name):
            options.append((socket.IPPROTO_TCP, getattr(socket, name), 30))
    # With a transport of our own, httpx2 no longer reads the proxy variables.
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    direct = is_loopback(url) or urllib.request.proxy_bypass(parts.netloc)
    transport = httpx2.AsyncHTTPTransport(
        verify=tls_context(),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        socket_options=options,
        proxy=None if direct else proxies.get(parts.scheme, proxies.get("all")),
    )
    return httpx2.AsyncClient(transport=transport, event_hooks={"response": [raise_if_rejected]})
