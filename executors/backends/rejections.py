"""What a server's error means, whichever provider's words and shape it comes in."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from strategy_search.executors.calls import Fault

_LONGEST_ERROR_BYTES = 2**16
_CROWDED_SECONDS = 1


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Gemini's passing 429 also speaks of quota and billing, so neither word alone decides anything.
_NO_CREDIT = _any_of(
    "insufficient_quota",
    "billing_(not_active|hard_limit|disabled|error)",
    "credit_balance_exhausted",
    "credit balance is too low",
    "spend[ _]limit",
    "API usage limits",
    "credits are depleted",
    "spending cap",
)
_NO_QUOTA = _any_of(r"\blimit: 0\b", "request too large for")
_DAILY_QUOTA = _any_of("PerDay", r"\bper[ -]day\b")
_BAD_KEY = _any_of("API_KEY_INVALID", "invalid_api_key", "authentication_error", "API key (not valid|expired)")
_UNKNOWN_MODEL = _any_of("model_not_found", "DeploymentNotFound", "model .{0,100}(does not exist|not found)")
_BLOCKED = _any_of("moderation_blocked", "_policy_violation", "bio_policy", "content[ _]?filter", "invalid_prompt")
BAD_PICTURE = _any_of("invalid_(base64_)?image", "image_(file_)?too_", "image_parse", "(unsupported|empty)_image")
# Open servers, llama.cpp above all, send these three with a 500 as readily as with a 400.
_BLIND = _any_of("image input is not supported", "not a multimodal model", "missing data required for image input")
_CROWDED = _any_of("Context size has been exceeded", "failed to find a memory slot", "^failed to process image$")
_UNREADABLE = _any_of("Failed to load image")
_TOO_LARGE = _any_of(
    "context[ _](length|window|size|limit)",
    "maximum model length",
    "max[-_]model[-_]len",
    "max_tokens must be at least 1, got",
    "prompt is too long",
    "input token count.{0,40}exceeds",
    "payload size exceeds",
    "string_above_max_length",
    "too[ _]many[ _](input )?images",
    "too much media",
    "request_too_large",
    r"at most \d+ (input )?image",
    "maximum number of images",
    "array_above_max_length",
)
# Words that only a key of the config can have caused. A bare "size" or "quality" may be about one item's picture.
_SETTING = _any_of(
    "max_?(output_?|completion_)?tokens",
    r"effort\b",
    "thinking[ _]?level",
    "adaptive thinking",
    "service[ _]?tier",
    r"\bflex\b",
    "media[ _]?resolution",
    "image_?config",
    "(unsupported|unknown|unrecognized) (parameter|value|request argument)",
)
_SETTING_FIELD = _any_of(r'"param":\s*"(size|quality)"')
# For an error inside a 200 that gives no status of its own.
_STATUS_IN_WORDS = (
    (_any_of("rate[ _]?limit", "too many requests", "RESOURCE_EXHAUSTED"), 429),
    (_any_of("timed? ?out", "DEADLINE_EXCEEDED"), 504),
    *((words, 400) for words in (_NO_CREDIT, _BAD_KEY, _UNKNOWN_MODEL, _BLOCKED, _TOO_LARGE, BAD_PICTURE)),
    (_any_of("invalid_request", "INVALID_ARGUMENT"), 400),
)


class TurnedAway(Fault):
    """The request is too large for the model, or was blocked. For a call, that counts as the model's refusal."""


@dataclass(eq=False)
class Rejection(Exception):
    status: int
    response: httpx2.Response

    def fault(self, quote: Callable[[object], str] = str, key_cure: str = "") -> Fault:
        """`quote` makes the server's words fit for a message."""
        status, body = self.status, self.response.text
        words = _error_message(body)
        said = f"HTTP {status}: {quote(words or body)}".rstrip(".: ")
        if _BLIND.search(body):
            cure = "Serve a model that takes pictures, with its projector (for llama.cpp, --mmproj)"
            return Fault("fatal", f"{said}. {cure}", False)
        if _CROWDED.search(words or ""):
            cure = "Its calls share one context: enlarge that, or lower [search] concurrency"
            return Fault("throttled", f"{said}. {cure}", False, _CROWDED_SECONDS)
        if _UNREADABLE.search(body):
            return Fault("rejected", said, False)
        if (status >= 500 and "exceed_context_size_error" not in body) or status in (408, 499):
            # A gateway may have given up on a call that the provider went on to finish, and bill.
            free = status in (408, 529) or (status in (500, 503) and words is not None)
            return Fault("transient", said, False if free else None, _delay(self.response))
        if status == 401 or _BAD_KEY.search(body):
            # The provider's words are left out: they tend to show part of the key.
            return Fault("fatal", f"the API key was not accepted (HTTP {status}). {key_cure}", False)
        if status == 402 or _NO_CREDIT.search(body):
            cure = "Add credit or raise the spending limit in the provider's console"
        elif status == 429 and _NO_QUOTA.search(body):
            cure = "This account's tier does not allow the call: move to a higher tier, or choose another model"
        elif status == 429 and _DAILY_QUOTA.search(body):
            cure = "The daily quota is used up: wait until it resets, or raise it in the provider's console"
        elif status == 429:
            return Fault("throttled", said, False, _delay(self.response))
        elif status == 413 or _TOO_LARGE.search(body) or _BLOCKED.search(body):
            return TurnedAway("rejected", said, False)
        elif "anthropic-workspace-id" in body:
            cure = 'Set ANTHROPIC_WORKSPACE_ID, or workspace = "wrkspc_...", to the id that its console shows'
        elif "DeploymentNotFound" in body:
            cure = 'Set deployment = "..." to the name that this model has in your Azure resource'
        elif status == 404 or _UNKNOWN_MODEL.search(body):
            cure = "Set model to one that the provider serves today, and check base_url"
        elif status == 403:
            cure = f"The key or region may lack access to this model. {key_cure}"
        elif status < 400:
            cure = "Redirects are not followed: set base_url to the final address"
        elif _SETTING.search(said) or _SETTING_FIELD.search(body):
            cure = "Change the setting that the provider names in this model's section of the config"
        elif status in (400, 415, 422):
            return Fault("rejected", said, False)
        else:
            cure = "Check provider and base_url"
        return Fault("fatal", f"{said}. {cure}", False)


def rejection_in(error: Exception) -> Rejection | None:
    """Some SDKs wrap it in an error of their own."""
    return next((cause for cause in (error, error.__cause__) if isinstance(cause, Rejection)), None)


def may_object_to(error: Exception, option: str) -> bool:
    """Whether the request might pass without an option, which is given as a pattern of its names."""
    if (rejection := rejection_in(error)) is None:
        return False
    fault = rejection.fault()
    if re.search(option, rejection.response.text, re.IGNORECASE):
        return fault.billed is False and rejection.status != 429
    return rejection.status in (400, 422) and fault.kind == "rejected" and not isinstance(fault, TurnedAway)


async def raise_if_rejected(response: httpx2.Response) -> None:
    """Takes error responses before an SDK does, so that all providers' are read alike."""
    await response.aread()
    if status := _status_inside(response) if response.is_success else response.status_code:
        raise Rejection(status, response)


def _status_inside(response: httpx2.Response) -> int | None:
    """Gateways send the 200 early, to hold the connection open, and can then only put an error in the body."""
    if len(response.content) > _LONGEST_ERROR_BYTES:
        return None
    body = _json_object(response.text)
    if not (error := _error_in(body)) or _shows_work(body):
        return None
    for fields in (error, body) if isinstance(error, dict) else (body,):
        for name in ("code", "status", "status_code", "statusCode"):
            if re.fullmatch(r"[45][0-9][0-9]", status := str(fields.get(name))):
                return int(status)
    return next((status for words, status in _STATUS_IN_WORDS if words.search(str(error))), 500)


def _shows_work(body: dict[str, Any]) -> bool:
    """A call that failed part of the way through is billed, so its back end must read it."""
    usage, message = body.get("usage") or body.get("usageMetadata"), _first_choice(body).get("message")
    counted = isinstance(usage, dict) and any(count for count in usage.values() if not isinstance(count, dict))
    wrote = isinstance(message, dict) and message.get("content")
    return bool(counted or wrote or any(body.get(name) for name in ("output", "candidates", "data", "content")))


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        match json.loads(text):
            case (dict() as body) | [dict() as body]:
                return body
    return {}


def _first_choice(body: dict[str, Any]) -> dict[str, Any]:
    match body.get("choices"):
        case [dict() as choice, *_]:
            return choice
    return {}


def _error_in(body: dict[str, Any]) -> object:
    match body:
        case {"errors": [first, *_]}:
            return first
        case {"object": "error"} | {"message": str()} | {"detail": str()} if not body.get("error"):
            return None if body.get("choices") else body
    return body.get("error") or _first_choice(body).get("error")


def _error_message(text: str) -> str | None:
    """The message of a JSON error, in the shapes that Gemini, OpenAI, Anthropic, Ollama, vLLM and FastAPI give it."""
    if not (body := _json_object(text)):
        return None
    error = body.get("detail") or _error_in(body) or body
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
