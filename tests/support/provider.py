"""A model provider on loopback, for tests and benchmarks. It speaks every wire format and keeps its own meter.

with Provider(lambda call: call.images[0] if call.wants_picture else "<answer>B</answer>") as provider:
    config = provider.write_config(tmp_path / "config.toml", "gemini", search={"rounds": 1})
    run_the_cli("--config", config, env=os.environ | provider.env)
    assert provider.spent <= budget
"""

import asyncio
import hashlib
import inspect
import io
import json
import math
import re
import threading
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from http.client import responses

from PIL import Image

from tests.support import provider_anthropic, provider_gemini, provider_openai
from tests.support.provider_batches import Batches
from tests.support.provider_calls import TARIFFS, Answer, Call, Rejection, Tariff, Tokens, Turn, require

__all__ = ["ALL_WIRES", "FAULTS", "KEY", "WIRES", "Call", "Provider", "Tariff"]

KEY = "sk-loopback-0123456789abcdef"
WIRES = ("gemini", "openai", "openai-compatible")
ALL_WIRES = (*WIRES, "anthropic", "vertex", "azure")

FATAL_FAULTS = ("bad_key", "unknown_model", "no_credit", "daily_quota", "no_projector")
PASSING_FAULTS = (
    *("throttle", "server_error", "unavailable", "overloaded", "bad_gateway", "shared_context"),  # free
    *("throttle_in_200", "server_error_in_200"),  # free, as gateways send them
    *("gateway_timeout", "stall", "disconnect", "cut_body", "malformed", "empty", "stumble"),  # billed
)
MODEL_FAULTS = (
    *("blocked", "refusal", "cut_off", "no_image", "reasoning_only"),
    *("overflow", "too_large", "too_much_media", "filtered"),  # errors, and so free
)
BILLING_FAULTS = ("overbill", "no_usage", "thinking_beside", "extra_pictures")
FAULTS = (*FATAL_FAULTS, *PASSING_FAULTS, "rejected", *MODEL_FAULTS, *BILLING_FAULTS)

_REJECTIONS = (*FATAL_FAULTS[:4], "throttle", "server_error", "unavailable", "overloaded", "overflow")
# In the words of llama.cpp and of Anthropic, on whichever wire.
_WORDED = {
    "no_projector": (
        500,
        "image input is not supported - hint: you may need to provide the mmproj",
    ),
    "shared_context": (500, "Context size has been exceeded."),
    "too_large": (413, "Request exceeds the maximum size"),
    "too_much_media": (400, "Too much media: 0 document pages + 601 images > 600"),
    "filtered": (400, "Output blocked by content filtering policy"),
}
_ROUTES = {
    "/v1/messages": "messages",
    "/v1/responses": "responses",
    "/v1/chat/completions": "chat",
    "/v1/images/edits": "images",
    "/v1/images/generations": "images",
}
_MODELS = {
    "gemini": ({"model": "gemini-4-hydrogen"}, {"model": "gemini-nano-banana-2.1"}),
    "openai": ({"model": "gpt-6.1-terra"}, {"model": "gpt-image-2.6-sunburst"}),
    "anthropic": ({"model": "claude-sonnet-5-6"}, None),
    "vertex": ({"model": "gemini-4-hydrogen"}, {"model": "gemini-nano-banana-2.1"}),
    "azure": (
        {"model": "gpt-6.1-terra", "deployment": "our-reasoner"},
        {"model": "gpt-image-2.5-sunburst", "deployment": "our-painter"},
    ),
    "openai-compatible": (
        {"model": "open-reasoner", "price": {"input": 2, "output": 12}},
        {"model": "open-painter", "price": {"image": 0.04}},
    ),
}
_DEPLOYMENTS = {section["deployment"]: section["model"] for section in _MODELS["azure"]}
_GEMINI_ROUTE = r"/v1(?:beta|beta1(?:/projects/[^/]+/locations/[^/]+)?/publishers/google)?/models/(.+):generateContent"
_FORMATS = {"gemini": provider_gemini, "messages": provider_anthropic}
_SHORTEST_CACHED_PREFIX = 1024
_SHORTEST_CACHED_BY_GEMINI = 4096


def echo(call):
    """The default model: it hands back the picture that it was given, and always answers A."""
    if call.wants_picture:
        return call.images[0] if call.images else Image.new("RGB", (64, 64), "white")
    return "<answer>A</answer>"


class Provider:
    """Runs in a thread while the `with` block lasts.

    respond(call): text or a Pillow image. It runs on the server's event loop, so to wait, make it `async`. What it
        raises is raised again when the block ends.
    latency: seconds, or a function of the call.
    hold(call): whether its reply has to wait. Where a latency only makes an order of events likely, this makes it sure.
    fault(call): a name from FAULTS, or None. `stall` lasts until the client gives up; `overbill` adds
        `overbill_tokens` of output, past any cap. `stumble` is Gemini's MALFORMED_FUNCTION_CALL, and elsewhere an
        empty reply. `reasoning_only` and `thinking_beside` change only Chat Completions, and `extra_pictures` only
        Pro Image. Claude bills a `refusal`, and not a call that is `blocked`.
    thinking_tokens: hidden output on every text or Gemini call.
    prefix_cache: whether a prompt's prefix that was seen before is billed at the cached rate.
    tariffs: more models, by name. Any model without a tariff is unknown.
    keep_bodies: False drops each call's content once it has ended, for long benchmarks.

    These may be set on it:

    confidence(call): the probability of the answer, for a Chat Completions call that asks for log-probabilities.
    lacks: the fields of a request that are answered with a 400 that does not say why.
    context: the tokens that Chat Completions has room for. Like Ollama, it drops the oldest parts and says nothing.
    workspace: the id that an Anthropic call has to name.
    today: the date whose prices apply.

    A call is billed when it arrives, whether or not the client stays for the reply. `batches` holds the batch jobs,
    and says how they go.
    """

    def __init__(
        self,
        respond=echo,
        *,
        latency=0,
        hold=lambda call: False,
        fault=None,
        retry_after=0.05,
        thinking_tokens=40,
        overbill_tokens=50_000,
        prefix_cache=False,
        tariffs=None,
        keep_bodies=True,
    ):
        self.respond, self.fault, self.retry_after = respond, fault, retry_after
        self.latency, self.hold = latency, hold
        self.thinking_tokens, self.overbill_tokens = thinking_tokens, overbill_tokens
        self.prefix_cache, self.keep_bodies = prefix_cache, keep_bodies
        self.tariffs = TARIFFS | (tariffs or {})
        self.confidence, self.lacks, self.context, self.workspace = lambda call: None, (), math.inf, None
        self.today = datetime.now(UTC).date()
        self.calls = []
        self.batches = Batches(self, KEY, _read_body)
        self.spent = Decimal(0)
        self.in_flight = self.peak_in_flight = self.connections = 0
        self._prefixes = set()
        self._crashes = []

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(ready)), daemon=True)
        self._thread.start()
        assert ready.wait(30), "the loopback provider did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self.batches.raise_crashes()
        if self._crashes:
            raise self._crashes[0]

    @property
    def env(self):
        """What a process needs to use this provider. With it, the hosted profiles come here too."""
        makers = ("LOOPBACK", "GEMINI", "GOOGLE", "OPENAI", "ANTHROPIC", "AZURE_OPENAI")
        urls = ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT")
        # The token outranks any Google credentials of the person who runs the tests.
        vertex = {"GOOGLE_OAUTH_ACCESS_TOKEN": KEY, "GOOGLE_CLOUD_PROJECT": "loopback", "GOOGLE_CLOUD_LOCATION": ""}
        keys = {f"{maker}_API_KEY": KEY for maker in makers}
        return keys | vertex | dict.fromkeys(urls, self.url) | {"OPENAI_BASE_URL": f"{self.url}/v1"}

    def section(self, wire, role="reasoner", **settings):
        """A model section that points here, for `Model(**...)` or a config. Its price matches the meter's."""
        if wire == "anthropic" and role == "generator":
            wire = "gemini"  # Claude draws nothing.
        url = f"{self.url}/v1" if wire.startswith("openai") else self.url
        key = {"api_key_env": "LOOPBACK_API_KEY"} if wire == "openai-compatible" else {}
        return {"provider": wire, "base_url": url, **key, **_MODELS[wire][role == "generator"], **settings}

    def write_config(self, path, wire="gemini", **sections):
        """Write a config and return its path. Keywords add to a section; `generator=None` leaves that one out."""
        tables = {role: self.section(wire, role) for role in ("reasoner", "generator")}
        # Free ideas would solve the scripted tasks before the scripted proposer is asked.
        tables |= {"proposer": {"kind": "reflect"}, "search": {"free_first": False}}
        tables["specialists"] = {"encoders": {}}
        for name, settings in sections.items():
            tables[name] = None if settings is None else tables.get(name, {}) | settings
        lines = []
        for name, table in tables.items():
            if table is not None:
                lines += [f"[{name}]", *_toml_pairs(table), ""]
        path.write_text("\n".join(lines), encoding="utf-8")
        return path

    async def run_in_batch(self, call, payload):
        call.number, call.started = len(self.calls), time.monotonic()
        self.calls.append(call)
        call.status, _, body = await self._handle(call, payload)
        call.ended, call.delivered = time.monotonic(), call.status == 200
        if not self.keep_bodies:
            call.body, call.messages, call.system, call.reply = {}, [], "", None
        return call.status, body

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, "127.0.0.1", 0, backlog=2048, limit=2**22)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await self._stop.wait()
        server.close()

    async def _converse(self, reader, writer):
        self.connections += 1
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
                while await self._exchange(reader, writer):
                    pass
        except Exception as crash:
            self._crashes.append(crash)
        finally:
            writer.close()

    async def _exchange(self, reader, writer):
        """Serve one request, and say whether the connection stays open."""
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        payload = await reader.readexactly(int(headers.get("content-length", 0)))
        method, path, _ = first.split()
        if path == "/token":
            writer.write(_response(*provider_gemini.grant_token(payload, KEY)))
            return True
        gemini, route = re.fullmatch(_GEMINI_ROUTE, path), _ROUTES.get(path.removeprefix("/openai"))
        if not gemini and not route:
            if (reply := await self.batches.serve(method, path, headers, payload)) is False:
                return False
            writer.write(_response(*reply or (404, {}, b'{"detail": "Not Found"}')))
            return True
        call = Call(route or "gemini", model=gemini[1] if gemini else "", path=path, headers=headers)
        call.client_port = writer.get_extra_info("peername")[1]
        call.number, call.started = len(self.calls), time.monotonic()
        self.calls.append(call)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            call.status, reply_headers, body = await self._handle(call, payload)
            while self.hold(call) and not reader.at_eof():
                await asyncio.sleep(0.01)
            if call.status == 200:
                await asyncio.sleep(self.latency(call) if callable(self.latency) else self.latency)
            if call.fault == "stall":
                await reader.read()
            if call.fault in ("stall", "disconnect") or reader.at_eof():
                return False
            response = _response(
                call.status, reply_headers, body[: len(body) // 2] if call.fault == "malformed" else body
            )
            if call.fault == "cut_body":
                writer.write(response[: -len(body) // 2])
                return False
            call.delivered = call.status == 200 and call.fault != "malformed" and not str(call.fault).endswith("_200")
            writer.write(response)
            return True
        finally:
            call.ended = time.monotonic()
            self.in_flight -= 1
            if not self.keep_bodies:
                call.body, call.messages, call.system, call.reply = {}, [], "", None

    async def _handle(self, call, payload):
        wire = _FORMATS.get(call.wire, provider_openai)
        try:
            self._admit(call, wire, payload)
            call.fault = self.fault(call) if self.fault else None
            assert call.fault in (None, *FAULTS), f"no fault is called {call.fault!r}"
            if (kind := str(call.fault).removesuffix("_in_200")) in _REJECTIONS:
                raise Rejection(kind)
            require(call.fault != "rejected", "The image's aspect ratio must be smaller than 200.")
            if call.fault in _WORDED:
                status, message = _WORDED[call.fault]
                return status, {}, json.dumps({"error": {"code": status, "message": message}}).encode()
            if call.fault == "bad_gateway":
                return 502, {"content-type": "text/html"}, b"<html>502 Bad Gateway</html>"
            answer = await self._answer(call, wire)
            body = wire.render(call, answer)
        except Rejection as rejection:
            status, headers, body = wire.error(call, rejection, self.retry_after)
            return 200 if str(call.fault).endswith("_in_200") else status, headers, json.dumps(body).encode()
        call.billed = self._bill(call, answer)
        self.spent += call.billed
        if call.fault == "gateway_timeout":
            return 504, {"content-type": "text/html"}, b"<html>504 Gateway Time-out</html>"
        return 200, {}, json.dumps(body).encode()

    def _bill(self, call, answer):
        tokens, tariff = call.tokens, self.tariffs[call.model]
        if (call.wire, call.fault) == ("messages", "blocked"):
            return Decimal(0)
        is_vertex = "/publishers/google/" in call.path
        if is_vertex and call.model.startswith("gemini-4") and call.prefixes and self.today >= date(2027, 1, 12):
            tokens = replace(tokens, cache_write=tokens.input - tokens.cached)
            tariff = replace(tariff, cache_write=Decimal(tariff.input) * Decimal("1.25"))
        usd = tokens.price(tariff, flex=call.flex or bool(call.job), pictures=bool(answer.picture))
        return usd * Decimal("1.1") if "/locations/" in call.path and "/locations/global/" not in call.path else usd

    def _admit(self, call, wire, payload):
        try:
            call.body = _read_body(call.headers.get("content-type", ""), payload)
            call.model = call.model or call.body["model"]
            if call.is_azure:
                call.model = _DEPLOYMENTS.get(call.model, call.model)
            # The Qwen models stand for a server of the user's own, which asks for no key.
            require(wire.key(call.headers) == KEY or call.model.startswith("Qwen/"), "", "bad_key")
            require(call.model in self.tariffs, "", "unknown_model")
            names_it = call.wire != "messages" or self.workspace in (None, call.headers.get("anthropic-workspace-id"))
            require(names_it, "anthropic-workspace-id is required when authenticating with an identity-linked API key")
            require(not call.body.keys() & set(self.lacks), "Bad request.")
            wire.parse(call)
            require(not call.flex or self.tariffs[call.model].flex, "Flex is not available for this model.")
            require(not (call.flex and call.job), "A batch takes no service tier.")
            require(all(image.width for image in call.images), "Unable to process input image.")
        except (ValueError, LookupError, TypeError, OSError) as error:
            raise Rejection("invalid", f"The request cannot be read: {error!r}") from error
        self._count_input(call, wire)
        while call.wire == "chat" and call.tokens.input > self.context and sum(len(t.parts) for t in call.messages) > 1:
            oldest, *rest = call.messages
            call.messages = [Turn(oldest.role, oldest.parts[1:]), *rest] if oldest.parts[1:] else rest
            call.tokens, call.prefixes = Tokens(), []
            self._count_input(call, wire)

    def _count_input(self, call, wire):
        running, tokens = hashlib.sha256(call.model.encode()), call.tokens
        for turn in [Turn("system", [call.system], breakpoint=call.system_breakpoint), *call.messages]:
            seen = sum(wire.tokens_seen(call, image) for image in turn.images)
            tokens.image_in += seen
            tokens.input += 4 + _text_tokens(turn.text) + seen + turn.signed * self.thinking_tokens
            for part in (turn.role, *turn.parts):
                running.update(b"\0" + (part if isinstance(part, bytes) else part.encode()))
            call.digest = running.hexdigest()
            # Anthropic keeps a prefix only at a breakpoint, OpenAI also at the end, and the others keep every one.
            unmarked = {"messages": False, "responses": turn is call.messages[-1]}.get(call.wire, True)
            kept = turn.breakpoint or unmarked
            if tokens.input >= (_SHORTEST_CACHED_BY_GEMINI if call.wire == "gemini" else _SHORTEST_CACHED_PREFIX):
                call.prefixes.append((call.digest, tokens.input, kept))

    async def _answer(self, call, wire):
        tokens, tariff = call.tokens, self.tariffs[call.model]
        if self.prefix_cache and tariff.cached and call.prefixes:
            reach = max((count for _, count, kept in call.prefixes if kept), default=0)
            known = (count for digest, count, _ in call.prefixes if digest in self._prefixes and count <= reach)
            tokens.cached = max(known, default=0)
            tokens.cache_write = reach - tokens.cached if tariff.cache_write else 0
            self._prefixes.update(digest for digest, _, kept in call.prefixes if kept)
        answer = Answer(tokens=None if call.fault == "no_usage" else tokens)
        if call.fault == "stumble":
            answer.finish = "stumble" if call.wire == "gemini" else "empty"
            return answer
        if call.fault in ("empty", "blocked", "refusal") or (call.fault == "no_image" and call.wants_picture):
            answer.finish = call.fault
            return answer

        call.reply = self.respond(call)
        if inspect.isawaitable(call.reply):
            call.reply = await call.reply
        if isinstance(call.reply, str):
            answer.text, answer.confidence = _held_to(call.schema, call.reply), self.confidence(call)
        else:
            assert call.wants_picture, "respond returned a picture where text was wanted"
            answer.copies = 10 if call.fault == "extra_pictures" and "pro-image" in call.model else 1
            answer.picture, tokens.image_out = _png(call.reply), answer.copies * wire.tokens_drawn(call)
        if call.wire != "images":
            cap = call.max_output_tokens or math.inf
            tokens.thinking = min(self.thinking_tokens, cap)
            room = _text_tokens(answer.text) // 2 if call.fault == "cut_off" else cap - tokens.thinking
            if call.fault == "cut_off" or _text_tokens(answer.text) > room:
                answer.text, answer.finish = answer.text.encode()[: 4 * room].decode(errors="ignore"), "cut_off"
                answer.picture, tokens.image_out = None, 0
            tokens.output = tokens.thinking + _text_tokens(answer.text)
        tokens.output += tokens.image_out + (self.overbill_tokens if call.fault == "overbill" else 0)
        return answer


def _held_to(schema, text):
    """A scripted model names its choice as it would in words, and the server makes that fit the schema."""
    choices = (schema or {}).get("properties", {}).get("answer", {}).get("enum", ())
    choice = text.rpartition("<answer>")[2].partition("</answer>")[0]
    return json.dumps({"answer": choice}) if choice in choices else text


def _text_tokens(text):
    return math.ceil(len(text.encode(errors="replace")) / 4)


def _png(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _read_body(content_type, payload):
    """JSON, or a form: its text fields as str, its files as lists of (MIME type, bytes)."""
    if not content_type.startswith("multipart/form-data"):
        return json.loads(payload)
    fields = {}
    for part in payload.split(b"--" + content_type.partition("boundary=")[2].encode())[1:-1]:
        head, _, data = part.removesuffix(b"\r\n").partition(b"\r\n\r\n")
        name = re.search(r' name="(.*?)"', head.decode())[1]
        if mime := re.search(r"filename=.*Content-Type: (\S+)", head.decode(), re.DOTALL):
            fields.setdefault(name, []).append((mime[1], data))
        else:
            fields[name] = data.decode()
    return fields


def _response(status, headers, body):
    headers = {"content-type": "application/json", "content-length": len(body), **headers}
    lines = [
        f"HTTP/1.1 {status} {responses.get(status, 'Overloaded')}",
        *(f"{name}: {value}" for name, value in headers.items()),
    ]
    return "\r\n".join([*lines, "", ""]).encode() + body


def _toml_pairs(table):
    for key, value in table.items():
        if isinstance(value, dict):
            yield f"{key} = {{ {', '.join(_toml_pairs(value))} }}"
        elif value is not None:
            yield f"{key} = {json.dumps(value, default=float)}"
