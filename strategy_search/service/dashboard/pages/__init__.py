"""One function for each page: it gathers what the template shows."""

from fastapi import APIRouter, Response

from strategy_search.service.dashboard.pages import overview, results, run, traces, trying
from strategy_search.service.dashboard.rendering import render

router = APIRouter()
for group in (overview, run, traces, results, trying):
    router.include_router(group.router)


@router.get("/docs")
def api_page() -> Response:
    return render("api")
