"""The gate in front of every route: the token, the browser's session, and the limits on a request."""

from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from strategy_search.service.messages import TOKEN_VARIABLE
from strategy_search.service.sessions import Sessions

MAX_REQUEST_BYTES = 8 * 2**20
MAX_PICTURES_BYTES = 64 * 2**20
_SIGN_IN_BYTES = 2**14
_OPEN = ("/healthz", "/sign-in", "/sign-in/style.css")
# Plotly fills an empty <style> element through the CSSOM; the hash is that of no text at all.
_EMPTY_STYLE = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Gate:
    """Closed unless a path is listed as open, so a new route cannot forget to ask for the token."""

    def __init__(
        self, app: ASGIApp, sessions: Sessions, max_upload_bytes: int, sign_in_page: Callable[[Request], Response]
    ) -> None:
        self._app, self._sessions, self._sign_in_page = app, sessions, sign_in_page
        self._limits = {
            "/api/uploads": max_upload_bytes,
            "/api/answers": MAX_PICTURES_BYTES,
            "/sign-in": _SIGN_IN_BYTES,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        limit = self._limits.get(scope["path"], MAX_REQUEST_BYTES)
        answer = self._refusal(Request(scope), limit) or RequestBodyLimitMiddleware(self._app, limit)
        await answer(scope, receive, send_guarded)

    def _refusal(self, request: Request, limit: int) -> Response | None:
        if not self._sessions.has_token(request):
            if request.scope["path"] not in _OPEN and not self._sessions.has_session(request):
                if wants_a_page(request):
                    return self._sign_in_page(request)
                detail = f"send the service's token ({TOKEN_VARIABLE}) as `Authorization: Bearer TOKEN`"
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
            if request.method not in ("GET", "HEAD") and _is_from_another_site(request):
                return JSONResponse({"detail": "a request from another site cannot use this browser's session"}, 403)
        if int(request.headers.get("content-length", 0)) > limit:
            return JSONResponse({"detail": f"the request is over the limit of {limit / 2**20:.4g} MiB"}, 413)
        return None


def wants_a_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/")


def _is_from_another_site(request: Request) -> bool:
    """Browsers send Sec-Fetch-Site only over HTTPS and to localhost, and Origin with every request that writes."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
