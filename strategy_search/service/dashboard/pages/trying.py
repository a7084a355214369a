"""Where a reader tries things: candidates for a round that is waiting, and a recipe on pictures of their own."""

import json
from base64 import b64decode
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, File, Form, Response, UploadFile
from fastapi.responses import RedirectResponse
from markdown_it import MarkdownIt
from markupsafe import Markup

from strategy_search.executors.calls import Part
from strategy_search.export.folder import recipe_of, searched
from strategy_search.kernel.pictures import Picture
from strategy_search.proposers.brief_text import as_sent, evidence, instructions
from strategy_search.running.external import current_brief
from strategy_search.service import answering
from strategy_search.service.access import MAX_PICTURES_BYTES
from strategy_search.service.dashboard.rendering import render
from strategy_search.service.messages import Attempt
from strategy_search.service.operations import Service
from strategy_search.storage.journal import Journal
from strategy_search.tasks.cells import PictureReader
from strategy_search.using.recipe import Recipe

router = APIRouter()

# A brief quotes users and models, whose text must not become tags, links or pictures.
_MARKDOWN = MarkdownIt("zero", {"breaks": True})
_MARKDOWN.enable(["heading", "list", "fence", "code", "backticks", "table", "newline"])


@router.get("/runs/{run_id}/brief")
def brief_page(service: Service, run_id: str) -> Response:
    if (run := service.report(run_id)).stop_reason != "awaiting_candidates":
        return RedirectResponse(f"/runs/{run.run}", 303)
    brief = current_brief(service.store, run_id)
    start = {"name": f"idea-{brief.round}", "rationale": "", "guidance": "", "opening": "display(image_1)"}
    shown, method = list(map(_as_html, evidence(brief))), _as_html(instructions("method.md.jinja", brief))
    return render("brief", run=run, brief=brief, evidence=shown, method=method, start=json.dumps([start], indent=2))


@router.post("/runs/{run_id}/try")
def tryout(service: Service, run_id: str, attempt: Attempt) -> Response:
    """A part of the brief's page."""
    tried = service.try_strategy(run_id, attempt)
    pictures = {path: Picture.from_bytes(b64decode(data)) for path, data in tried.pictures.items()}
    name = attempt.strategy.get("name")
    return render("tryout", run=service.report(run_id), name=name, tryout=tried, pictures=pictures)


@router.get("/runs/{run_id}/answer")
def answer_page(service: Service, run_id: str, candidate: str | None = None) -> Response:
    strategy, _ = recipe_of(Journal(service.store, run_id), searched(service.store, run_id), candidate or None)
    recipe = Recipe(strategy, service.present_config(run_id))
    return render(
        "answer",
        run=service.report(run_id),
        strategy=recipe.strategy,
        remembered=recipe.remembered,
        cost=recipe.cost(),
        most_bytes=MAX_PICTURES_BYTES,
        most=recipe.config.search.max_episode_usd,
    )


@router.post("/runs/{run_id}/answer")
def answered(
    service: Service,
    run_id: str,
    pictures: Annotated[list[UploadFile], File()],
    candidate: Annotated[str, Form()],
    question: Annotated[str, Form()] = "",
    choices: Annotated[str, Form()] = "",
) -> Response:
    """A part of that page."""
    sent = [picture.file.read() for picture in pictures]
    options = list(filter(None, map(str.strip, choices.splitlines())))
    answer = answering.answer(service, run_id, candidate, sent, question, options)
    inputs = [picture for data in sent for picture in PictureReader(Path()).pictures(data)]
    return render("answered", answer=answer, inputs=inputs)


def _as_html(part: Part) -> Markup | Picture:
    return Markup(_MARKDOWN.render(shown)) if isinstance(shown := as_sent(part), str) else shown
