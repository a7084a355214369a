"""The batch jobs that a run is waiting for."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.storage.batches import open_jobs
from strategy_search.storage.store import Store


class OpenBatch(Frozen):
    id: str | None
    """The provider's. None until it has confirmed the job."""
    provider: str
    model: str
    role: str
    state: Literal["submitting", "open", "cancelling"]
    calls: int
    reserved_usd: Dollars
    submitted_at: datetime
    checked_at: datetime | None
    trouble: str
    """Why the last attempt to ask after it failed, if it did."""


def open_batches(store: Store, run_ids: Sequence[str]) -> defaultdict[str, list[OpenBatch]]:
    by_run = defaultdict(list)
    for job in open_jobs(store, *run_ids):
        by_run[job.run_id].append(
            OpenBatch(
                id=job.job_id,
                provider=job.model["provider"],
                model=job.model["model"],
                role=job.role,
                state="cancelling" if job.is_cancelling else "open" if job.job_id else "submitting",
                calls=job.calls,
                reserved_usd=job.reserved_usd,
                submitted_at=job.created_at,
                checked_at=job.checked_at,
                trouble=job.problem,
            )
        )
    return by_run
