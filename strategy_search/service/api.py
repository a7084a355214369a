"""The JSON API."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence
from datetime import date
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, File, Form, Header, Query, Request, Response, Security, UploadFile
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from starlette.concurrency import run_in_threadpool

from strategy_search.export import build_export
from strategy_search.export.provenance import without_places
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.spreadsheet import csv_bytes
from strategy_search.proposers.brief_text import brief_files
from strategy_search.reports.costs import Costs, costs
from strategy_search.reports.results import Results, Which, proposer_is_outside
from strategy_search.reports.side_by_side import SideBySide, side_by_side
from strategy_search.reports.summary import Report
from strategy_search.running.external import current_brief
from strategy_search.service import answering
from strategy_search.service.archives import zipped
from strategy_search.service.estimates import estimate_of
from strategy_search.service.messages import (
    MAX_PAGE,
    Attempt,
    CapUse,
    Estimate,
    Page,
    Problem,
    Profile,
    Resumption,
    RunToken,
    ServedAnswer,
    ServedBrief,
    ServedTryout,
    Submission,
    Upload,
    Uploaded,
    in_base64,
)
from strategy_search.service.operations import Conflict, Service
from strategy_search.service.redaction import for_clients, for_its_proposer
from strategy_search.service.waiting import goes_on_by_itself
from strategy_search.storage import runs
from strategy_search.storage.costs import Spend, run_labels, spend_by
from strategy_search.tasks import tables_in

_FOLLOW_SECONDS = 0.5
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_PROBLEMS = {
    400: "The body cannot be read",
    401: "No token, or a wrong one",
    403: "More than a run's own token allows",
    404: "No such run",
    409: "Not in the run's present state",
    413: "Over a size limit",
    422: "Bad input",
    503: "The service cannot do it for now, as when its disk is full",
}

Day = Annotated[date | None, Query(description="A UTC day, which is included.")]
Side = Annotated[str, Query(description="A run's id, or RUN:CANDIDATE for another strategy than its best.")]

router = APIRouter(
    prefix="/api",
    # The gate checks the token. This only tells the OpenAPI page to ask for it.
    dependencies=[Security(HTTPBearer(auto_error=False))],
    responses={status: {"model": Problem, "description": text} for status, text in _PROBLEMS.items()},
)


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/profiles", tags=["submitting"])
def list_profiles(service: Service) -> list[Profile]:
    """The configs that the operator offers. The first is the default."""
    return service.profiles()


@router.post(
    "/uploads",
    tags=["submitting"],
    status_code=201,
    openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": _BYTES}}},
)
async def upload(
    service: Service, request: Request, name: Annotated[str, Query(max_length=255)] = "items.zip"
) -> Uploaded:
    """The body is a zip of any folder that `--task` takes, or one file of items. `name` gives its format."""
    return Uploaded(upload=await service.uploads.receive(name, request.stream()))


@router.get("/uploads/{upload}/tables", tags=["submitting"])
def list_tables(service: Service, upload: Upload) -> dict[str, list[str]]:
    """The files in an upload that may list its items, each with its columns: for `table` and `columns`."""
    return tables_in(service.uploads.folder(upload))


@router.post("/estimates", tags=["submitting"])
def estimate(service: Service, submission: Submission) -> Estimate:
    """Check a submission and price its plan. Nothing is called or stored."""
    return estimate_of(service.preparing(submission)(budget=submission.budget_usd), service.caps())


@router.post(
    "/runs", tags=["runs"], status_code=201, responses={200: {"model": Report, "description": "Submitted before"}}
)
def submit(
    service: Service,
    submission: Submission,
    response: Response,
    idempotency_key: Annotated[str | None, Header(max_length=255)] = None,
) -> Report:
    """Queue a search. The same submission with the same `Idempotency-Key` is the same run, however often it is sent."""
    run_id, is_new = service.submit(submission, idempotency_key)
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"/api/runs/{run_id}"
    return service.report(run_id)


@router.get("/runs", tags=["runs"])
def list_runs(
    service: Service,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 50,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Page:
    """Newest first."""
    return service.page(limit, offset)


@router.get("/runs/{run}", tags=["runs"])
def inspect(service: Service, request: Request, run: str) -> Report:
    """What `strategy-search show --json` prints. A run's own token is told nothing about items."""
    return for_its_proposer(service.report(run)) if request.state.proposer_of else service.report(run)


@router.get("/runs/{run}/events", tags=["runs"], **_gives("text/event-stream"))
def follow(service: Service, run: str) -> Response:
    """Server-sent events: the run, each time that it changes, until it ends."""

    async def events(report: Report) -> AsyncIterator[str]:
        sent = None
        while True:
            # A comment keeps proxies from closing a quiet stream.
            yield ":\n\n" if report == sent else f"data: {report.model_dump_json()}\n\n"
            if not report.is_active or service.stopping.is_set():
                return
            await asyncio.sleep(_FOLLOW_SECONDS)
            sent, report = report, await run_in_threadpool(service.report, run)

    headers = {"X-Accel-Buffering": "no"}
    return StreamingResponse(events(service.report(run)), media_type="text/event-stream", headers=headers)


@router.post("/runs/{run}/cancel", tags=["runs"])
def cancel(service: Service, run: str) -> Report:
    """A running search ends once its calls in flight are recorded. It can be resumed."""
    state = service.report(run)
    waits = state.stop_reason == "awaiting_candidates" or goes_on_by_itself(runs.get(service.store, run))
    if state.is_active or state.batches or waits:
        service.stop_trying(run)
        runs.cancel(service.store, run)
    return service.report(run)


@router.post("/runs/{run}/resume", tags=["runs"])
def resume(service: Service, request: Request, run: str, resumption: Resumption | None = None) -> Report:
    """Queue a run that ended early, under its profile's present settings. No recorded call is paid for again."""
    service.resume(run, resumption or Resumption(), by_its_proposer=bool(request.state.proposer_of))
    return inspect(service, request, run)


@router.get("/runs/{run}/token", tags=["proposing"])
def run_token(service: Service, run: str) -> RunToken:
    """A token for the run's external proposer. It can only read this run's brief and state, try, and submit."""
    if not proposer_is_outside(runs.get(service.store, run)):
        raise Conflict(f"run {run} takes no candidates from an external proposer, so it has no token of its own")
    return RunToken(token=service.sessions.token_of_run(run))


@router.get("/runs/{run}/brief", tags=["proposing"])
def brief(service: Service, run: str) -> ServedBrief:
    """What a proposer needs to know, while the run waits for candidates. `resume` takes them."""
    files = brief_files(current := current_brief(service.store, service.report(run).run))
    text = files.pop("brief.md").decode()
    return ServedBrief(brief=text, round=current.round, wanted=current.wanted, pictures=in_base64(files))


@router.post("/runs/{run}/try", tags=["proposing"])
def try_strategy(service: Service, request: Request, run: str, attempt: Attempt) -> ServedTryout:
    """Run one strategy on train items, under the run's budget. Those items then rank no candidate.

    A try that is stopped part way gives what it has, and says why in `stopped`.
    """
    tryout = service.try_strategy(run, attempt, by_its_proposer=bool(request.state.proposer_of))
    if tryout.stop_reason and not (tryout.items or tryout.spent_usd):
        raise RunStopped(tryout.stopped, tryout.stop_reason)
    return tryout


@router.delete("/runs/{run}/try", tags=["proposing"], status_code=204)
def stop_trying(service: Service, run: str) -> None:
    """The try that is under way answers with what it has, once its calls in flight are recorded."""
    service.stop_trying(run)


@router.get("/runs/{run}/results", tags=["results"])
def results(
    service: Service, run: str, split: Which | None = None, candidate: str | None = None, condition: str = ""
) -> Results:
    """What `strategy-search results --json` prints. A picture `images/NAME` is served at `/pictures/NAME`."""
    return service.results(run, split, candidate, condition)


@router.get("/comparison", tags=["results"])
def compare(service: Service, first: Side, second: Side, split: Which | None = None) -> SideBySide:
    """Two runs on the items that they share, as `strategy-search compare --json` prints them."""
    named = (side.partition(":") for side in (first, second))
    return side_by_side(*(service.results(run, split, candidate or None) for run, _, candidate in named))


@router.post("/answers", tags=["results"])
def answer(
    service: Service,
    run: Annotated[str, Form()],
    pictures: Annotated[list[UploadFile], File()],
    candidate: Annotated[str | None, Form()] = None,
    question: Annotated[str, Form()] = "",
    choices: Annotated[tuple[str, ...], Form()] = (),
) -> ServedAnswer:
    """Ask a search's winner one question, by default its task's. The answer counts against the service's caps."""
    given = answering.answer(service, run, candidate, [picture.file.read() for picture in pictures], question, choices)
    shown = {picture.path: picture.data for step in given.steps for picture in step.pictures}
    return ServedAnswer(**dict(given), pictures=in_base64(shown))


@router.get("/runs/{run}/export", tags=["runs"], **_gives("application/zip"))
def export(service: Service, run: str, candidate: str | None = None) -> Response:
    """The export's folder as a zip. The header `Export-Warnings` holds a JSON list of what to know before using it."""
    built = build_export(service.store, run, candidate)
    headers = _attachment([built.provenance.task, run, built.name], "zip")
    headers["Export-Warnings"] = json.dumps(list(map(for_clients, built.warnings)))
    return Response(zipped(built.files), media_type="application/zip", headers=headers)


@router.get("/caps", tags=["money"])
def caps(service: Service) -> list[CapUse]:
    """Today's and this month's spend against the service's caps."""
    return service.caps()


@router.get("/costs", tags=["money"])
def spend(service: Service, run: str | None = None, since: Day = None, until: Day = None) -> Costs:
    """What `strategy-search costs --json` prints."""
    return costs(service.store, run, *_days(since, until))


@router.get("/costs.csv", tags=["money"], **_gives("text/csv"))
def spend_as_csv(service: Service, run: str | None = None, since: Day = None, until: Day = None) -> Response:
    """One row for each day, run, role and model."""
    store, (first, last) = service.store, _days(since, until)
    only = None if run is None else [runs.get(store, run, even_pruned=True).id]
    spends = spend_by(store, "day", "run", "role", "model", runs=only, since=first, until=last)
    labels = run_labels(store)
    rows = (
        [day, run_id, without_places(labels[run_id]["task"]), role, without_places(model), *dict(spend).values()]
        for (day, run_id, role, model), spend in spends.items()
    )
    sheet = csv_bytes([["day", "run", "task", "role", "model", *Spend.model_fields], *rows])
    days = [since] if since == until else [since, until and "to", until]
    return Response(sheet, media_type="text/csv", headers=_attachment(["costs", run, *days], "csv"))


def _days(since: date | None, until: date | None) -> tuple[date, date]:
    if since and until and since > until:
        raise BadInput(f"`since` is {since}, which is after `until`")
    return since or date.min, until or date.max


def _attachment(parts: Sequence[object], suffix: str) -> dict[str, str]:
    name = "-".join(re.sub(r"\W+", "-", str(part))[:40].strip("-") for part in parts if part)
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.{suffix}"}
