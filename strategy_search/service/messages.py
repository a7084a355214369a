"""What the service and its clients say to each other. A run is a `reports.summary.Report`."""

import json
import os
from base64 import b64encode
from collections.abc import Mapping
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from strategy_search.budget.money import MAX_BUDGET_USD
from strategy_search.budget.plan import Plan
from strategy_search.config import SearchSettings
from strategy_search.kernel.errors import BadInput, StopReason
from strategy_search.kernel.frozen import Dollars, Frozen, fingerprint
from strategy_search.proposers import ProposerKind
from strategy_search.reports.summary import Summary
from strategy_search.running.external import TryOptions, Tryout
from strategy_search.tasks.findings import Need, TaskFinding
from strategy_search.tasks.task import TaskSettings
from strategy_search.using.answer import Answer

TOKEN_VARIABLE = "STRATEGY_SEARCH_TOKEN"
RUN_TOKEN_PREFIX = "run."
MAX_PAGE = 200

Upload = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Budget = Annotated[Decimal, Field(ge=0, le=MAX_BUDGET_USD)]


def _whole_characters(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """JSON can spell half of a surrogate pair, which nothing later could encode."""
    json.dumps(fields, ensure_ascii=False).encode()
    return fields


StrategyFields = Annotated[dict[str, JsonValue], AfterValidator(_whole_characters)]


def given_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise BadInput(f"{TOKEN_VARIABLE} travels in an HTTP header, so it must be printable ASCII")
    return token


def in_base64(files: Mapping[str, bytes]) -> dict[str, str]:
    return {path: b64encode(content).decode() for path, content in files.items()}


class Submission(Frozen):
    """A search. Models, addresses and keys come from the operator's profile and cannot be given here."""

    task: str | None = Field(None, pattern=r"^[a-z0-9-]{1,40}(:[A-Za-z0-9_-]{1,60})?$", examples=["circled-letter"])
    """A named task. Leave it out to search on the items in `upload`. With it, `upload` may hold only pictures."""
    upload: Upload | None = Field(None, examples=[None])
    """What `POST /api/uploads` returned."""
    table: str | None = Field(None, examples=[None])
    """The path in `upload` of the file that lists the items, where it holds several."""
    profile: str | None = Field(None, examples=[None])
    """Left out: the service's default."""
    budget_usd: Budget | None = Field(None, examples=[25])
    """A hard cap on the run. A profile that costs money needs one."""
    metric: str | None = Field(None, examples=[None])
    """A built-in metric. Left out: the profile's, else the task's."""
    tolerance: float | None = Field(None, ge=0, examples=[None])
    columns: dict[str, str] = Field({}, examples=[{}])
    """The uploaded file's own name for each of our fields."""
    question: str | None = Field(None, examples=[None])
    """For items that have none."""
    skip_bad_rows: bool = False
    encoding: str | None = Field(None, max_length=40, examples=[None])
    """Of a text file that is not UTF-8, such as cp1252."""
    resplit: bool = False
    """Draw the splits anew, whatever the items are marked as."""
    proposer: ProposerKind | None = Field(None, examples=[None])
    """Left out: the profile's. With `external`, the run stops for your candidates in each round."""
    hints: list[str] = Field([], examples=[[]])
    max_item_usd: float | None = Field(None, gt=0, allow_inf_nan=False, examples=[None])
    """The most that the winner may cost an item. Left out: the profile's cap, if it has one."""
    accuracy: float | None = Field(None, ge=0.5, lt=1, examples=[None])
    """Look for the recipe that accepts the most items with at least this share of them right."""
    seed: int = Field(0, ge=0, le=2**31)
    strategies: list[StrategyFields] = Field([], max_length=20, examples=[[]])
    """Starting points, each as in a strategy file. Their pictures are paths inside `upload`."""

    @property
    def digest(self) -> str:
        """It is stored, so it leaves defaults out: a new field must not change it. 5 and 5.0 are one budget."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        if self.budget_usd is not None:
            fields["budget_usd"] = abs(float(self.budget_usd))
        return fingerprint(fields)


class Resumption(Frozen):
    budget_usd: Budget | None = None
    """A new cap for the whole run, spent part included."""
    profile: str | None = None
    """Left out: the run's own. Its present settings apply, but models that have answered must stay the same."""
    strategies: list[StrategyFields] = Field([], max_length=50, examples=[[]])
    """The candidates of the round that is waiting. If one is turned back, the run stays as it was."""
    upload: Upload | None = Field(None, examples=[None])
    """Holds the pictures of their worked examples."""
    round: int | None = Field(None, ge=1, examples=[None])
    """The round whose brief you read. If that is no longer the one that waits, nothing changes."""
    finish: bool = False
    """No more rounds: decide the winner and test it."""
    proposer: ProposerKind | None = Field(None, examples=[None])
    hints: list[str] = Field([], examples=[[]])


class Attempt(TryOptions):
    """One strategy, to run on train items."""

    strategy: StrategyFields
    upload: Upload | None = Field(None, examples=[None])
    earlier: list[StrategyFields] = Field([], max_length=50, examples=[[]])
    """Those before it in a list that is yet to be submitted, which it may extend."""


class ServedTryout(Tryout):
    pictures: dict[str, str]
    """In base64, by the paths in `images`."""


class ServedAnswer(Answer):
    pictures: dict[str, str]
    """In base64, by the paths in the steps' `images`."""


class ServedBrief(Frozen):
    brief: str
    """Markdown."""
    round: int
    wanted: int
    pictures: dict[str, str]
    """In base64, by the paths that the brief links to."""


class RunToken(Frozen):
    token: str


class Uploaded(Frozen):
    upload: str


class DryRun(Plan):
    task: str
    items: int
    metric: str
    models: dict[str, str]


class Estimate(DryRun):
    """The plan of a search that has not been started."""

    is_paid: bool
    findings: list[TaskFinding] = []
    """From the check of the task. `notes` holds their messages too."""
    obstacle: str = ""
    """Why the search could not reach a result, if its budget or a cap is too small for that."""


class Profile(Frozen):
    name: str
    models: dict[str, str]
    is_paid: bool
    train: int
    dev: int
    test: int
    """The most items that a run takes for each split."""
    task: TaskSettings
    search: SearchSettings = SearchSettings()


class Page(Frozen):
    runs: list[Summary]
    total: int
    next_offset: int | None


class CapUse(Frozen):
    """Spend over all runs since the start of the UTC day or month."""

    period: str
    cap_usd: Dollars | None
    spent_usd: Dollars
    reserved_usd: Dollars
    unconfirmed_usd: Dollars = Decimal(0)
    """The part of `spent_usd` that is the reservations of calls whose fate is unknown."""


class Problem(Frozen):
    detail: str
    reason: StopReason | Literal["upload_gone"] | None = None
    """For programs: what stopped the work (503), or that an upload has to be sent again."""
    needs: Need | None = None
    """What a task that was refused lacks."""
