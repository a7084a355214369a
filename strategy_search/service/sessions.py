"""Who may come in: a client with the token, or a browser that has traded it for a session."""

import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

SESSION_SECONDS = 14 * 24 * 3600


class Sessions:
    """A session is an empty file, so it outlasts a restart and ends for every copy of its cookie at once.

    The file is named by the cookie, signed with the token. A new token thus signs every browser out.
    """

    def __init__(self, home: Path, token: str) -> None:
        self._token, self._folder = token.encode(), home / "sessions"
        self._folder.mkdir(exist_ok=True)
        # Cookies ignore ports, so two services on one host need different names.
        self._cookie = f"strategy-search-{self._signed('cookie')[:8]}"

    def fits(self, token: str) -> bool:
        return hmac.compare_digest(token.strip().encode(errors="replace"), self._token)

    def has_token(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.fits(token)

    def has_session(self, request: Request) -> bool:
        return _is_live(self._file_of(request))

    def sign_in(self, request: Request, response: Response) -> None:
        for file in self._folder.iterdir():
            if not _is_live(file):
                file.unlink(missing_ok=True)
        session, secure = secrets.token_urlsafe(32), request.url.scheme == "https"
        (self._folder / self._signed(session)).touch()
        response.set_cookie(self._cookie, session, SESSION_SECONDS, httponly=True, samesite="lax", secure=secure)

    def sign_out(self, request: Request, response: Response) -> None:
        self._file_of(request).unlink(missing_ok=True)
        response.delete_cookie(self._cookie)

    def _file_of(self, request: Request) -> Path:
        return self._folder / self._signed(request.cookies.get(self._cookie, ""))

    def _signed(self, text: str) -> str:
        return hmac.new(self._token, text.encode(), "sha256").hexdigest()


def _is_live(file: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - file.stat().st_mtime < SESSION_SECONDS
    return False
