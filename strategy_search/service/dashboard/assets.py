"""Scripts, styles and pictures. All come from this installation, so the pages work offline."""

import re
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi import Path as InPath
from fastapi.staticfiles import StaticFiles

from strategy_search.kernel.pictures import Picture
from strategy_search.service.operations import Service

router = APIRouter()

LONGEST_EDGE, _THUMBNAIL_EDGE = 1600, 96

_FILES = StaticFiles(
    packages=[(__package__, "static"), ("plotly", "package_data"), ("fastapi_offline", "static")], follow_symlink=True
)
_PLOTLY = Path(_FILES.lookup_path("plotly.min.js")[0])
PLOTLY_STYLES = re.findall(r'getElementById\("([0-9a-f]{64})"\)', _PLOTLY.read_text("utf-8"))
"""Plotly adds inline styles for its maps, which the content policy refuses, unless these ids are taken."""


@router.get("/static/{name}")
async def static(request: Request, name: str) -> Response:
    response = await _FILES.get_response(name, request.scope)
    # Browsers keep the file but ask whether it has changed, so an upgrade shows at once.
    response.headers["Cache-Control"] = "no-cache"
    return response


@router.get("/sign-in/style.css")
async def style_before_signing_in(request: Request) -> Response:
    return await static(request, "style.css")


@router.get("/pictures/{name}")
def picture(
    service: Service, name: Annotated[str, InPath(pattern=r"^[0-9a-f]{64}\.[a-z]{3,4}$")], small: bool = False
) -> Response:
    """As a model would be sent it: upright, in a format that every browser shows, and without its EXIF."""
    if not (path := service.store.home / "images" / name).is_file():
        raise HTTPException(404)
    shown = Picture.from_file(path).for_provider(_THUMBNAIL_EDGE if small else LONGEST_EDGE)
    return Response(shown.data, media_type=shown.mime, headers={"Cache-Control": "private, max-age=86400, immutable"})
