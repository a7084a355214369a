"""Stored waves, stop reasons, batch jobs, the condition of an episode, and what a proposer read."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# The first schema kept only a message. Each phrase overrides those above it.
_REASONS = {
    "": "provider",
    "the proposer ": "proposer",
    "Ray ": "cluster",
    "the process that drove it ended": "crash",
    "interrupted": "interrupted",
    "free some ": "disk",
    "the metric ": "metric",
    " a day over all runs": "daily_cap",
    " a month over all runs": "monthly_cap",
    "raise it with --budget": "budget",
}
_ROUND_IS_OVER = 99


def upgrade() -> None:
    op.add_column("runs", sa.Column("stop_reason", sa.String()))
    op.add_column("rounds", sa.Column("read", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("rounds", sa.Column("objections", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("episodes", sa.Column("condition", sa.String(), nullable=False, server_default=""))
    op.add_column("episodes", sa.Column("feedback", sa.String(), nullable=False, server_default=""))
    op.drop_index("episodes_by_trial", "episodes")
    op.create_index(
        "episodes_by_trial", "episodes", ["run_id", "candidate", "item_id", "condition", "sample"], unique=True
    )
    waves = op.create_table(
        "waves",
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("trials", sa.JSON(), nullable=False),
    )
    op.add_column("calls", sa.Column("tier", sa.String()))
    op.add_column("calls", sa.Column("batch", sa.String()))
    op.create_table(
        "batches",
        sa.Column("tag", sa.String(), primary_key=True),
        sa.Column("run_id", sa.String(), sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("model", sa.JSON(), nullable=False),
        sa.Column("calls", sa.Integer(), nullable=False),
        sa.Column("reserved_usd", sa.BigInteger(), nullable=False),
        sa.Column("waiting", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("file", sa.String(), nullable=False),
        sa.Column("sent_at", sa.DateTime()),
        sa.Column("job_id", sa.String()),
        sa.Column("checked_at", sa.DateTime()),
        sa.Column("is_cancelling", sa.Boolean(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.Column("ending", sa.String()),
        sa.Column("problem", sa.String(), nullable=False),
        sa.Column("given_up", sa.JSON(), nullable=False),
        sa.Column("room", sa.Integer()),
        sa.Column("is_last", sa.Boolean(), nullable=False),
    )

    op.execute(
        "UPDATE episodes SET condition = 'noop' WHERE (run_id, candidate) IN "
        "(SELECT run_id, name FROM candidates WHERE origin = 'noop')"
    )
    op.execute("UPDATE runs SET stop_reason = 'crash' WHERE status = 'failed'")
    for phrase, reason in _REASONS.items():
        statement = "UPDATE runs SET stop_reason = :reason WHERE status = 'stopped' AND message LIKE :like"
        op.execute(sa.text(statement).bindparams(reason=reason, like=f"%{phrase}%"))
    op.execute("UPDATE runs SET message = replace(message, ': raise it with --budget', '')")
    for (run_id,) in _rows("SELECT id FROM runs WHERE kind = 'search' AND winner IS NULL"):
        rows = [{"run_id": run_id, "number": number, **wave} for number, wave in enumerate(_waves_so_far(run_id))]
        op.bulk_insert(waves, rows)


def _waves_so_far(run_id: str) -> Iterator[dict[str, Any]]:
    """Waves that bring an unfinished search back to where it was: its rounds, and every episode that it has."""
    rounds = _rows("SELECT number, evidence, diagnosis FROM rounds WHERE run_id = :run ORDER BY number", run=run_id)
    proposed = sum(diagnosis is not None for _, _, diagnosis in rounds)
    played = _rows("SELECT candidate, item_id FROM episodes WHERE run_id = :run AND score IS NOT NULL", run=run_id)
    for number, stored, _ in rounds:
        evidence = json.loads(stored)
        traces = [[evidence["traces"][0][0], item] for item in evidence.get("offered", ())]
        yield {"kind": "traces", "round": number, "step": 0, "trials": traces}
        yield {"kind": "proposal", "round": number, "step": 0, "trials": []}
        if number == proposed:
            step = _ROUND_IS_OVER if len(rounds) > proposed else 0
            yield {"kind": "round", "round": number, "step": step, "trials": list(map(list, played))}


def _rows(query: str, **values: object) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query), values))
