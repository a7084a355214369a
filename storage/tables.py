"""The schema. A change here needs a migration in migrations/versions."""

from datetime import UTC, date, datetime
from decimal import ROUND_CEILING, Decimal
from pathlib import PurePath
from typing import Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    String,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from strategy_search.kernel.errors import StopReason
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import Origin

Status = Literal["queued", "running", "finished", "stopped", "cancelled", "failed"]
Phase = Literal["search", "test", "experiment"]
CallState = Literal["reserved", "batched", "completed", "reused", "faulted", "unknown"]
SPENT = ("completed", "faulted", "unknown")
"""The states of calls that count as spent."""
Json = dict[str, Any]

_PLACES = 12


class Money(TypeDecorator[Decimal]):
    """Dollars as whole picodollars, so that SQLite's sums are exact."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> int | None:
        return None if value is None else int(Decimal(value).scaleb(_PLACES).to_integral_value(ROUND_CEILING))

    def process_result_value(self, value: int | None, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value) / 10**_PLACES


class Moment(TypeDecorator[datetime]):
    """SQLite keeps no time zone; every stored time is UTC."""

    impl = DateTime
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


def now() -> datetime:
    return datetime.now(UTC)


class Table(DeclarativeBase):
    type_annotation_map: ClassVar = {
        Decimal: Money,
        datetime: Moment,
        Json: JSON(none_as_null=True),
        list[str]: JSON,
        list[Any]: JSON,
        Literal: String,
    }


class RunRow(Table):
    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[Literal["search", "eval", "apply", "predict", "pruned"]]
    task: Mapped[str]
    status: Mapped[Status] = mapped_column(default="queued")
    stage: Mapped[str] = mapped_column(default="")
    message: Mapped[str] = mapped_column(default="")
    """Why it stopped or failed, in words. Programs read `stop_reason`."""
    stop_reason: Mapped[StopReason | None]
    notes: Mapped[list[str]] = mapped_column(default=list)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    ended_at: Mapped[datetime | None]
    budget_usd: Mapped[Decimal | None]
    spec: Mapped[Json]
    plan: Mapped[Json | None]
    winner: Mapped[str | None]
    """Set once, when the search ends and before the test begins."""
    result: Mapped[Json | None]
    export_path: Mapped[str | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    served: Mapped[bool] = mapped_column(default=False)
    """Whether the service's queue drives it."""
    profile: Mapped[str | None]
    """The service's profile that it was submitted or last resumed under."""
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    submission_hash: Mapped[str | None]
    """Tells a repeat from another submission with the same key."""


class ItemRow(Table):
    """A run keeps its own copy of the items that it sampled, so that it can resume and be read without them."""

    __tablename__ = "items"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    id: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int]
    split: Mapped[str]
    unit: Mapped[str]
    content_hash: Mapped[str] = mapped_column(index=True)
    item: Mapped[Json]
    ties: Mapped[Json] = mapped_column(default=dict, server_default="{}")
    """Hashes by which copies of its picture are known."""

    @property
    def bare(self) -> Item:
        """Without its files."""
        return Item(**self.item | {"images": (), "scene": None, "camera": None})

    @property
    def may_be_shown(self) -> bool:
        """To a proposer. An item marked as dev joins only the final fit, even if dev does not need it."""
        return self.split == "train" or (self.split == "learn" and self.item.get("split") != "dev")

    @property
    def files(self) -> list[str]:
        return [*self.item["images"], *filter(None, [self.item.get("scene")])]

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(PurePath(path).stem for path in self.item["images"])


class RoundRow(Table):
    __tablename__ = "rounds"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    evidence: Mapped[Json]
    """What the proposer is shown, kept before it is asked so that a resumed run asks the very same."""
    diagnosis: Mapped[str | None]
    """None until the proposer has answered."""
    read: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    """The train items that the proposer saw beyond the traces."""
    objections: Mapped[list[str]] = mapped_column(default=list, server_default="[]")
    """Why candidates were turned back."""


class WaveRow(Table):
    """What a search decided to do next, kept before it is done."""

    __tablename__ = "waves"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[Literal["traces", "proposal", "round", "final"]]
    round: Mapped[int]
    step: Mapped[int]
    trials: Mapped[list[Any]]


class CandidateRow(Table):
    __tablename__ = "candidates"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int]
    round: Mapped[int]
    origin: Mapped[Origin]
    parent: Mapped[str | None]
    rationale: Mapped[str]
    strategy: Mapped[Json]
    parameters: Mapped[Json | None]
    rank: Mapped[int | None]
    standing: Mapped[Json | None]


class EpisodeRow(Table):
    __tablename__ = "episodes"
    __table_args__ = (
        Index("episodes_by_trial", "run_id", "candidate", "item_id", "condition", "sample", unique=True),
        Index("episodes_by_outcome", "run_id", "phase", "outcome"),
        ForeignKeyConstraint(["run_id", "candidate"], ["candidates.run_id", "candidates.name"]),
        ForeignKeyConstraint(["run_id", "item_id"], ["items.run_id", "items.id"]),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    candidate: Mapped[str]
    item_id: Mapped[str]
    condition: Mapped[str] = mapped_column(server_default="")
    sample: Mapped[int]
    phase: Mapped[Phase]
    outcome: Mapped[str]
    score: Mapped[float | None]
    answer: Mapped[str | None]
    opening_crashed: Mapped[bool]
    cost_usd: Mapped[Decimal]
    seconds: Mapped[float]
    ended_at: Mapped[datetime] = mapped_column(default=now)
    problem: Mapped[str]
    reply: Mapped[str]
    feedback: Mapped[str] = mapped_column(server_default="")
    answered_by: Mapped[str] = mapped_column(server_default="model")
    is_final: Mapped[bool] = mapped_column(server_default="0")
    confidence: Mapped[float | None]


class StepRow(Table):
    __tablename__ = "steps"

    episode_id: Mapped[int] = mapped_column(ForeignKey("episodes.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    opening: Mapped[bool]
    cost_usd: Mapped[Decimal]
    thought: Mapped[str]
    code: Mapped[str]
    observation: Mapped[str]
    images: Mapped[list[str]]
    asked: Mapped[list[Any]] = mapped_column(server_default="[]")
    guesses: Mapped[list[Any]] = mapped_column(server_default="[]")


class CallRow(Table):
    """One attempt, written before it is sent, or one reuse of an earlier call."""

    __tablename__ = "calls"
    __table_args__ = (
        Index("calls_by_key", "key", "state"),
        Index("calls_by_run", "run_id", "state", "started_at", "cost_usd"),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"))
    purpose: Mapped[str]
    key: Mapped[str]
    role: Mapped[str]
    provider: Mapped[str]
    model: Mapped[str]
    state: Mapped[CallState]
    started_at: Mapped[datetime] = mapped_column(default=now)
    bound_usd: Mapped[Decimal]
    """The bound that prices give, before any raise."""
    cost_usd: Mapped[Decimal]
    """Reserved, batched or unknown: the reservation. Reused: what the original cost. Otherwise what was billed."""
    seconds: Mapped[float] = mapped_column(default=0)
    input_tokens: Mapped[int] = mapped_column(default=0)
    cached_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    problem: Mapped[str] = mapped_column(default="")
    reply: Mapped[Json | None]
    tier: Mapped[Literal["flex", "batch"] | None]
    batch: Mapped[str | None]
    """The tag of the job that it was sent in."""


class BatchRow(Table):
    """A job of a provider's batch API, written before it is submitted."""

    __tablename__ = "batches"

    tag: Mapped[str] = mapped_column(primary_key=True)
    """Our name for it, by which the provider's list shows whether it was made."""
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), index=True)
    role: Mapped[Literal["reasoner", "generator"]]
    model: Mapped[Json]
    calls: Mapped[int]
    reserved_usd: Mapped[Decimal]
    waiting: Mapped[list[str]]
    """The purposes of the episodes that were waiting then, for this job or another, unless an earlier job has them."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    file: Mapped[str] = mapped_column(default="")
    sent_at: Mapped[datetime | None]
    """Set before the provider is asked to make it. Without it there is certainly no job."""
    job_id: Mapped[str | None]
    checked_at: Mapped[datetime | None]
    is_cancelling: Mapped[bool] = mapped_column(default=False)
    ended_at: Mapped[datetime | None]
    ending: Mapped[str | None]
    problem: Mapped[str] = mapped_column(default="")
    given_up: Mapped[list[str]] = mapped_column(default=list)
    """The keys that it left unanswered, and that no other job is to take."""
    room: Mapped[int | None]
    """Where the provider's queue was full: how many calls to keep there at most."""
    is_last: Mapped[bool] = mapped_column(default=False)
    """Whether the run gave up batching for this model."""


class SpendRow(Table):
    """Running sums of `calls`, changed in the same transaction, so that no cap or page has to add them up."""

    __tablename__ = "spend"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id"), primary_key=True)
    day: Mapped[date] = mapped_column(primary_key=True, index=True)
    role: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[CallState] = mapped_column(primary_key=True)
    calls: Mapped[int]
    usd: Mapped[Decimal]
    input_tokens: Mapped[int]
    cached_tokens: Mapped[int]
    output_tokens: Mapped[int]
