"""Trades the token for a browser session."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from strategy_search.service.dashboard.rendering import render
from strategy_search.service.desk import AtDesk

router = APIRouter()

_OWN_PAGE = re.compile(r"/(?:\w[\w/-]*)?(?:\?[\w=&%+.-]*)?", re.ASCII)


def sign_in_page(request: Request) -> Response:
    """Stands in for any page until the browser has signed in, and then leads back to it."""
    query = request.scope["query_string"].decode("latin-1")
    return render("sign_in", 401, refused=False, then=request.scope["path"] + (f"?{query}" if query else ""))


@router.get("/sign-in")
def sign_in_by_link(desk: AtDesk, request: Request, token: str | None = None) -> Response:
    return render("sign_in", refused=False, then="/") if token is None else sign_in(desk, request, token)


@router.post("/sign-in")
def sign_in(
    desk: AtDesk, request: Request, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
) -> Response:
    if not desk.sessions.fits(token):
        return render("sign_in", 401, refused=True, then=then)
    desk.sessions.sign_in(request, response := RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303))
    return response


@router.post("/sign-out")
def sign_out(desk: AtDesk, request: Request) -> Response:
    desk.sessions.sign_out(request, response := RedirectResponse("/sign-in", 303))
    return response
