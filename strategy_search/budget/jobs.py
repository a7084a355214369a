"""A run's batch jobs, from reservation to settlement. Each step is stored first, so any process can take the next."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from strategy_search.budget.ledger import RunLedger
from strategy_search.executors import prices
from strategy_search.executors.calls import Fault, Model, Reply, Request, Role
from strategy_search.executors.gateway import Record, Ticket, billed
from strategy_search.kernel.errors import RunStopped
from strategy_search.spec import RunSpec
from strategy_search.storage import batches, calls, runs
from strategy_search.storage.batches import Unanswered
from strategy_search.storage.store import Store
from strategy_search.storage.tables import BatchRow, CallRow, RunRow, now

if TYPE_CHECKING:
    from strategy_search.executors.backends.batches import BatchApi, Job

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 1.0, 60.0
LISTED_WITHIN_SECONDS = 60.0
"""A job whose creation was not confirmed, and that the provider does not list after this long, was never made."""
_MOST_REFUSALS, _MOST_SPOILT_JOBS = 8, 3
_FEW = 0.1
"""When no more of a job's requests than this fail, another job for them is not worth its hours."""
_CUT_SHORT = "the run ended while the job was being submitted"
_REFUSED, _SPOILT = ("unsent", "crowded"), ("failed", "expired")


class Jobs:
    """The caller has claimed the run. What must stop it goes to `RunLedger.stop`, or is raised as `RunStopped`."""

    def __init__(self, store: Store, run: RunRow, ledger: RunLedger) -> None:
        self._store, self._run_id, self._ledger = store, run.id, ledger
        self._models = RunSpec.model_validate(run.spec).models(run.kind).values()
        self._apis: dict[tuple[Model, bool], BatchApi] = {}
        self.all = batches.of_run(store, run.id)
        self._keys = {job.tag: set(batches.unsettled(store, job)) for job in self.open}
        self._looked_for: set[str] = set()

    @property
    def open(self) -> list[BatchRow]:
        return [job for job in self.all if job.ended_at is None]

    @property
    def are_with_the_provider(self) -> bool:
        """Whether there are open jobs, and nothing to do for them but wait."""
        return bool(self._keys) and all(job.job_id or job.tag in self._looked_for for job in self.open)

    def has_open(self, key: str) -> bool:
        return any(key in keys for keys in self._keys.values())

    def has_given_up(self, request: Request) -> bool:
        return any(
            request.key in job.given_up or (job.is_last and job.model["model"] == request.model.model)
            for job in self.all
        )

    def room(self, model: Model) -> int | None:
        """How many more calls the provider's queue may take, where its last word was that it is full."""
        refused = self._refusals(model.model)
        if (full := next((job for job in refused if job.room), None)) is None:
            return None
        return max((full.room or 0) - self._open_calls(model.model), 0)

    def is_pausing(self, model: Model) -> bool:
        refused = self._refusals(model.model)
        pause = timedelta(seconds=min(FIRST_POLL_SECONDS * 2 ** min(len(refused) - 1, 16), LONGEST_POLL_SECONDS))
        return any(job.ended_at and now() < job.ended_at + pause for job in refused[:1])

    def api(self, model: Model, role: Role) -> "BatchApi":
        from strategy_search.executors.backends.batches import connect  # It imports an HTTP client.

        if (key := (model, role == "generator")) not in self._apis:
            self._apis[key] = connect(model, role)
        return self._apis[key]

    async def submit(
        self, tickets: Sequence[Ticket], route: str, line_of: Callable[[str], bytes], waiting: Collection[str]
    ) -> set[str] | Literal["after_a_job", "soon"]:
        """The keys of as many of the first calls as the money covers, or else when to ask again."""
        job = self._ledger.reserve_job(tickets, waiting)
        if isinstance(job, calls.Refusal):
            return "after_a_job" if job.batched else "soon"
        keys = [ticket.key for ticket in tickets[: job.calls]]
        self.all.append(job)
        self._keys[job.tag] = set(keys)
        api, lines = self._api_of(job), list(map(line_of, keys))
        try:
            batches.change(self._store, job, file=await api.upload(job.tag, lines))
            if self._ledger.stopped:
                await self._end(job, "interrupted", _CUT_SHORT, {}, Decimal(0))
            else:
                batches.change(self._store, job, sent_at=now())
                job_id = await api.create(job.tag, route, job.file, lines)
                batches.change(self._store, job, job_id=job_id, checked_at=now())
        except Fault as fault:
            if job.sent_at and fault.kind == "transient":
                # It may have been made all the same. The wait for it to be listed starts now.
                batches.change(self._store, job, sent_at=now(), problem=fault.message)
            else:
                await self._refuse(job, fault)
        return set(keys)

    async def collect(self, all_of_them: bool = False) -> bool:
        """Ask after the jobs that are due, and say whether one has ended."""
        before = self.open
        for job in before:
            if all_of_them or is_due(job):
                await self._check(job)
        return len(self.open) < len(before)

    async def withdraw(self, seconds: float = 0) -> None:
        """Keep what has finished, cancel the rest, and wait so long for what the provider hands back of it."""
        deadline = time.monotonic() + seconds
        while True:
            for job in self.open:
                # Only one that has just been seen running, as cancelling a finished job can erase its results.
                if await self._check(job, gives_up_lost=True) and job.job_id and not job.is_cancelling:
                    with suppress(Fault):
                        await self._api_of(job).cancel(job.job_id)
                        batches.change(self._store, job, is_cancelling=True)
                        await self._check(job)
            if not self.open or time.monotonic() >= deadline:
                return
            await asyncio.sleep(FIRST_POLL_SECONDS)

    async def close(self) -> None:
        for api in self._apis.values():
            await api.close()

    async def _check(self, job: BatchRow, gives_up_lost: bool = False) -> bool:
        """Whether the provider says that it is still running."""
        api = self._api_of(job)
        batches.change(self._store, job, checked_at=now())
        try:
            if not (job_id := job.job_id or await self._find(job)):
                return False
            status, lines = await api.fetch(job_id)
            if status.ending == "lost" and not gives_up_lost:
                if job.sent_at and now() - job.sent_at < timedelta(seconds=LISTED_WITHIN_SECONDS):
                    return False
                cure = "Use the key that it was submitted with, or cancel the run to write the job off, then resume"
                raise Fault("fatal", f"the provider does not have the batch job {job_id}. {cure}")
            if status.ending:
                await self._settle(job, status, lines)
            elif job.problem:
                batches.change(self._store, job, problem="")
            return status.ending is None
        except Fault as fault:
            batches.change(self._store, job, problem=fault.message)
            if fault.kind in ("fatal", "rejected"):
                self._ledger.stop(RunStopped(fault.message))
            return False

    async def _find(self, job: BatchRow) -> str | None:
        """The id of a job whose submission was cut short, if it came to be."""
        asked_at, found = now(), None
        if job.sent_at:
            found = await self._api_of(job).find(
                job.tag, self._keys[job.tag], job.sent_at, batches.known_ids(self._store)
            )
        if found and found.id:
            batches.change(self._store, job, job_id=found.id)
        elif found:
            self._looked_for.add(job.tag)
        elif job.sent_at and not job.problem:
            # The request may have been on its way until just now.
            batches.change(self._store, job, sent_at=now(), problem=_CUT_SHORT)
        elif not job.sent_at or asked_at - job.sent_at > timedelta(seconds=LISTED_WITHIN_SECONDS):
            problem = job.problem or _CUT_SHORT
            await self._end(job, "interrupted" if problem == _CUT_SHORT else "unsent", problem, {}, Decimal(0))
        return job.job_id

    async def _refuse(self, job: BatchRow, fault: Fault) -> None:
        """The provider never took the job, so it cost nothing."""
        ending = {"throttled": "crowded", "rejected": "failed"}.get(fault.kind, "unsent")
        await self._end(job, ending, fault.message, {}, Decimal(0))
        if fault.kind == "fatal":
            self._ledger.stop(RunStopped(fault.message))

    async def _settle(self, job: BatchRow, status: "Job", lines: Sequence[bytes]) -> None:
        api, waiting = self._api_of(job), batches.unsettled(self._store, job)
        faults: dict[str, Unanswered] = {}
        answered: set[str] = set()
        for line in lines:
            key, outcome = await api.read(line) or ("", None)
            if isinstance(outcome, Reply) or (outcome and outcome.billed is not False):
                answered.add(key)
            if outcome is None or not (call := waiting.pop(key, None)):
                continue
            # Prices need no more of a request than this, once its usage is known.
            request = Request(role=job.role, model=self._model_of(job), messages=(), tier="batch")
            if isinstance(outcome, Reply) and outcome.was_turned_away:
                # It would leave no record, and so be asked for by one job after another.
                outcome = Fault("rejected", outcome.text, False)
            if isinstance(outcome, Fault):
                faults[key] = Unanswered(outcome.message, billed(request, outcome), outcome.kind == "rejected")
                cost = faults[key].billed_usd
            else:
                cost = _cost(request, outcome, call)
                calls.complete(self._store, call.id, Record(reply=outcome, cost_usd=cost, seconds=0, tier="batch"))
            self._ledger.check_bill(call.role, call.model, call.bound_usd, cost or Decimal(0))
        assert status.ending
        # The requests that have no result are free only if all that the provider billed has been seen.
        rest_usd = Decimal(0) if status.billed is not None and len(answered) >= status.billed else None
        await self._end(job, status.ending, status.problem, faults, rest_usd)

    async def _end(
        self, job: BatchRow, ending: str, problem: str, faults: dict[str, Unanswered], rest_usd: Decimal | None
    ) -> None:
        # It holds the user's pictures, and once the job is closed nothing would come back for it.
        with suppress(Fault):
            await self._api_of(job).delete(job.tag, job.file)
        left, name = batches.unsettled(self._store, job), job.model["model"]
        rest = Unanswered(problem or f"its batch job ended without it ({ending})", rest_usd)
        unanswered = {call.id: faults.get(key, rest) for key, call in left.items()}
        problem = problem or next((fault.problem for fault in faults.values()), "")
        fields: dict[str, object] = {}
        if ending == "completed":
            before = batches.misses(self._store, self._run_id, ["completed"])
            are_few = len(left) <= _FEW * job.calls
            fields["given_up"] = [key for key in left if are_few or key in before or faults.get(key, rest).is_final]
        elif ending == "crowded":
            fields["room"] = max(self._open_calls(name) - job.calls, job.calls // 2, 1)
        elif ending in _SPOILT:
            before = batches.misses(self._store, self._run_id, _SPOILT)
            fields["is_last"] = any(before.get(key, 0) + 1 >= _MOST_SPOILT_JOBS for key in left)
        batches.change(self._store, job, unanswered, ended_at=now(), ending=ending, problem=problem, **fields)
        del self._keys[job.tag]
        self._ledger.job_ended()
        self._tell(job, unanswered.values())

    def _tell(self, job: BatchRow, unanswered: Collection[Unanswered]) -> None:
        name, why = job.model["model"], f": {job.problem.rstrip('.')}" if job.problem else ""
        if job.ending in _REFUSED:
            if len(self._refusals(name)) % _MOST_REFUSALS == 0:
                self._ledger.stop(RunStopped(f"{_MOST_REFUSALS} batch jobs in a row were not taken{why}"))
        elif unanswered and job.ending != "interrupted":
            note = f"A batch job of {name} ({job.ending}) left {len(unanswered)} of {job.calls} calls unanswered{why}."
            if any(call.billed_usd is None for call in unanswered):
                note += " The provider does not say what it billed, so their reservations count as spent."
            runs.add_note(self._store, self._run_id, note)
        if job.is_last:
            cure = "Resuming calls it directly from here on, without the batch discount"
            self._ledger.stop(RunStopped(f"batch jobs of {name} {job.ending} {_MOST_SPOILT_JOBS} times{why}. {cure}"))

    def _refusals(self, model: str) -> list[BatchRow]:
        """The model's jobs that were not taken since one last ran, the latest first."""
        ended = [job for job in self.all if job.ended_at and job.model["model"] == model]
        ended.sort(key=lambda job: job.ended_at or job.created_at, reverse=True)
        return list(takewhile(lambda job: job.ending in _REFUSED, ended))

    def _open_calls(self, model: str) -> int:
        return sum(job.calls for job in self.open if job.model["model"] == model)

    def _model_of(self, job: BatchRow) -> Model:
        """With the key and the price that the config has now."""
        stored = Model.model_validate(job.model)
        return next((model for model in self._models if model.settings == stored.settings), stored)

    def _api_of(self, job: BatchRow) -> "BatchApi":
        return self.api(self._model_of(job), job.role)


def is_due(job: BatchRow) -> bool:
    """A job is asked after less often as it ages."""
    pause = min(max((now() - job.created_at).total_seconds() / 10, FIRST_POLL_SECONDS), LONGEST_POLL_SECONDS)
    return job.checked_at is None or (now() - job.checked_at).total_seconds() >= pause


def _cost(request: Request, reply: Reply, call: CallRow) -> Decimal:
    return call.bound_usd if reply.usage is None else prices.cost(request, reply.usage, len(reply.pictures))
