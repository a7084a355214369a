"""One attempt over HTTP: the connection, the deadline, and what each way of failing means."""

import asyncio
import json
import re
import socket
import ssl
import urllib.request
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import urlsplit

import httpx2

from strategy_search.executors.backends import PROVIDERS, address, is_loopback
from strategy_search.executors.calls import Fault, Model, Reply, Request, Usage

_QUOTED_CHARACTERS = 400
# Anything shorter is a placeholder, and hiding it would garble ordinary words.
_SHORTEST_KEY = 6

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Gemini's passing 429 also speaks of quota and billing, so neither word alone decides anything.
_NO_CREDIT = _any_of(
    "insufficient_quota",
    "billing_not_active",
    "billing_hard_limit",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "credits are depleted",
    "spending cap",
)
_NO_QUOTA = _any_of(r"\blimit: 0\b", "request too large for")
_DAILY_QUOTA = _any_of("PerDay", r"\bper[ -]day\b")
_BAD_KEY = _any_of("API_KEY_INVALID", "invalid_api_key", "API key (not valid|expired)")
_UNKNOWN_MODEL = _any_of("model_not_found", "model .{0,100}(does not exist|not found)")
_BLOCKED = _any_of("moderation_blocked", "content_policy_violation", "content_filter", "invalid_prompt")
_TOO_LARGE = _any_of(
    "context[ _](length|window|size)",
    "maximum model length",
    "max[-_]model[-_]len",
    "prompt is too long",
    "input token count.{0,40}exceeds",
    "payload size exceeds",
    "string_above_max_length",
    "too[ _]many[ _](input )?images",
    r"at most \d+ (input )?image",
    "maximum number of images",
    "array_above_max_length",
)
# Words that only a key of the config can have caused. A bare "size" or "quality" may be about one item's picture.
_SETTING = _any_of(
    r"max_?(output_?|completion_)?tokens",
    r"effort\b",
    r"thinking[ _]?level",
    r"service[ _]?tier",
    r"\bflex\b",
    r"media[ _]?resolution",
    r"image_?config",
    r'"param":\s*"(size|quality)"',
    r"(unsupported|unknown|unrecognized) (parameter|value|request argument)",
)


class Hosted(ABC):
    """A back end behind a URL. Subclasses translate; whatever goes wrong on the way is classed here."""

    def __init__(self, model: Model, api_key: str | None) -> None:
        self.model = model
        self.url = address(model)
        self.http = _http_client(self.url)
        self._key = api_key

    @abstractmethod
    async def exchange(self, request: Request) -> Reply:
        """Call the SDK once and read its answer."""

    async def send(self, request: Request) -> Reply:
        try:
            # The SDKs' time-outs restart with every byte, so a trickling reply would outlast them.
            async with asyncio.timeout(request.model.timeout):
                return await self.exchange(request)
        except _Rejected as rejected:
            outcome = self._classify(rejected.response)
        except Fault as fault:
            outcome = fault
        except Exception as error:
            outcome = self._broken(error, request)
        if isinstance(outcome, Reply):
            return outcome
        # A fresh fault, raised outside the handlers: an SDK's exception holds the request, and so the key.
        message = f"{self.model.model} at {urlsplit(self.url).netloc}: {outcome.message}"
        raise Fault(outcome.kind, self._hide_key(message), outcome.billed, outcome.retry_after)

    async def close(self) -> None:
        await self.http.aclose()

    def quote(self, words: object) -> str:
        """A provider's own words, fit for a message."""
        return " ".join(self._hide_key(str(words)).split())[:_QUOTED_CHARACTERS]

    def _hide_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= _SHORTEST_KEY else text

    def _broken(self, error: Exception, request: Request) -> Fault | Reply:
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError | _Rejected) else error
        if isinstance(cause, _Rejected):
            return self._classify(cause.response)
        if isinstance(cause, _NEVER_SENT):
            return Fault("transient", f"cannot connect ({self.quote(cause)}). Check the network and base_url", False)
        if isinstance(cause, TimeoutError | httpx2.TimeoutException):
            return Fault("transient", f"no reply in {request.model.timeout:g} s. If calls are slow, raise timeout")
        if isinstance(cause, httpx2.RequestError | ssl.SSLError | ConnectionError):
            return Fault("transient", f"the connection broke ({self.quote(cause) or type(cause).__name__})")
        if isinstance(cause, _MALFORMED):
            return Fault("transient", f"the reply is malformed ({type(cause).__name__}: {self.quote(cause)})")
        raise error

    def _classify(self, response: httpx2.Response) -> Fault | Reply:
        status, body = response.status_code, response.text
        words = _error_message(body)
        said = f"HTTP {status}: {self.quote(words or body)}".rstrip(".: ")
        if status >= 500 or status in (408, 499):
            # A gateway may have given up on a call that the provider went on to finish, and bill.
            free = status == 408 or (status in (500, 503) and words is not None)
            return Fault("transient", said, False if free else None, _delay(response))
        if status == 401 or _BAD_KEY.search(body):
            # The provider's words are left out: they tend to show part of the key.
            return Fault("fatal", f"the API key was not accepted (HTTP {status}). {self._key_cure()}", False)
        if status == 402 or _NO_CREDIT.search(body):
            cure = "Add credit or raise the spending limit in the provider's console"
        elif status == 429 and _NO_QUOTA.search(body):
            cure = "This account's tier does not allow the call: move to a higher tier, or choose another model"
        elif status == 429 and _DAILY_QUOTA.search(body):
            cure = "The daily quota is used up: wait until it resets, or raise it in the provider's console"
        elif status == 429:
            return Fault("throttled", said, False, _delay(response))
        elif _TOO_LARGE.search(body) or _BLOCKED.search(body):
            return Reply(text=said, finish="refused", usage=Usage())
        elif status == 404 or _UNKNOWN_MODEL.search(body):
            cure = "Set model to one that the provider serves today, and check base_url"
        elif status == 403:
            cure = f"The key or region may lack access to this model. {self._key_cure()}"
        elif status < 400:
            cure = "Redirects are not followed: set base_url to the final address"
        elif _SETTING.search(body):
            cure = "Change the setting that the provider names in this model's section of the config"
        elif status in (400, 413, 415, 422):
            return Fault("rejected", said, False)
        else:
            cure = "Check provider and base_url"
        return Fault("fatal", f"{said}. {cure}", False)

    def _key_cure(self) -> str:
        variables = self.model.api_key_env or " or ".join(PROVIDERS[self.model.provider].key_variables)
        if variables:
            return f"Put a valid key in {variables}"
        return 'Put the key in an environment variable, and name that with api_key_env = "..."'


class _Rejected(Exception):
    def __init__(self, response: httpx2.Response) -> None:
        self.response = response


async def _raise_if_rejected(response: httpx2.Response) -> None:
    """Takes error responses before an SDK does, so that all providers' are read alike."""
    if not response.is_success:
        await response.aread()
        raise _Rejected(response)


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
    return httpx2.AsyncClient(transport=transport, event_hooks={"response": [_raise_if_rejected]})


def _error_message(body: str) -> str | None:
    """The message of a JSON error, in the shapes that Gemini, OpenAI, Ollama, vLLM and FastAPI give it."""
    try:
        fields = json.loads(body)
    except ValueError:
        return None
    if not isinstance(fields, dict):
        return None
    error = fields.get("error") or fields.get("detail") or fields
    return str(error.get("message", error) if isinstance(error, dict) else error)


def _delay(response: httpx2.Response) -> float | None:
    """The seconds that the provider asks us to wait."""
    number = r"\d+(?:\.\d+)?"
    if re.fullmatch(number, milliseconds := response.headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, after := response.headers.get("retry-after", "")):
        return float(after)
    if retry_info := re.search(rf'"retryDelay":\s*"({number})s"', response.text):
        return float(retry_info[1])
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(after) - datetime.now(UTC)).total_seconds())
    return None
