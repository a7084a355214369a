"""The service's state, and its rules on what a client may run. The API and the dashboard both come here."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.exc import IntegrityError

from strategy_search import launch
from strategy_search.config import Config, SearchSettings
from strategy_search.executors import prices
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import fingerprint
from strategy_search.kernel.strategy import strategy_from
from strategy_search.metrics import is_builtin
from strategy_search.proposers.written import Written
from strategy_search.reports import summary
from strategy_search.reports.results import Results, Which, results
from strategy_search.running import external
from strategy_search.running.preparing import PreparedRun, prepare_search
from strategy_search.running.proposing import EXTERNAL_NOTE
from strategy_search.running.resuming import requeue
from strategy_search.service import packed_task
from strategy_search.service.estimates import model_names
from strategy_search.service.messages import (
    Attempt,
    CapUse,
    Page,
    Profile,
    Resumption,
    ServedTryout,
    Submission,
    in_base64,
)
from strategy_search.service.redaction import for_clients, public, public_results
from strategy_search.service.sessions import Sessions
from strategy_search.service.settings import Settings
from strategy_search.service.uploads import Uploads
from strategy_search.spec import RunSpec
from strategy_search.storage import browsing, runs
from strategy_search.storage.calls import period_start
from strategy_search.storage.costs import total_spend
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.tasks import Task, TaskSettings, is_named, load_task, tables_in
from strategy_search.using.runtime import Runtime

_RECIPES_KEPT = 2


class Conflict(BadInput):
    """The request is sound, but not in the state that things are in."""


class Forbidden(BadInput):
    """More than a run's own token allows."""


class Operations:
    def __init__(self, store: Store, settings: Settings, stopping: threading.Event) -> None:
        self.store, self.settings, self.stopping = store, settings, stopping
        self.uploads = Uploads(store.home, settings.max_upload_bytes)
        self.sessions = Sessions(store.home, settings.token)
        self._tries: dict[str, threading.Event] = {}
        """By run, what stops the try that is under way."""
        self._runtimes: dict[object, Runtime] = {}
        self._loading = threading.Lock()

    def close(self) -> None:
        for runtime in self._runtimes.values():
            runtime.close()
        for run_id in list(self._tries):
            self.stop_trying(run_id)

    def profiles(self) -> list[Profile]:
        return [_profile(name, config) for name, config in self.settings.profiles.items()]

    def caps(self) -> list[CapUse]:
        limits = {cap.period: cap.usd for cap in self.settings.caps}
        return [
            CapUse(period=period, cap_usd=limits.get(period), **used.model_dump(include=set(CapUse.model_fields)))
            for period in ("day", "month")
            for used in [total_spend(self.store, since=period_start(period))]
        ]

    def report(self, run_id: str) -> summary.Report:
        return public(summary.report(self.store, run_id))

    def page(self, limit: int, offset: int) -> Page:
        found, total = summary.newest(self.store, limit, offset), runs.count(self.store)
        following = offset + limit if offset + limit < total else None
        return Page(runs=list(map(public, found)), total=total, next_offset=following)

    def results(
        self, run_id: str, split: Which | None = None, candidate: str | None = None, condition: str = ""
    ) -> Results:
        return public_results(results(self.store, run_id, split, candidate, condition))

    def preparing(self, submission: Submission) -> Callable[..., PreparedRun]:
        """Reads the task once. What it returns takes the `budget`."""
        packed_task.check_metric(submission.metric)
        options = {"proposer", "hints", *TaskSettings.model_fields, *SearchSettings.model_fields}
        config = self.settings.profile(submission.profile)
        config = config.with_options(**submission.model_dump(include=options, exclude_defaults=True))
        # A hint can tell the proposer what code to write.
        if submission.strategies or submission.hints or submission.proposer == "external":
            _check_confined(config)
        folder = self.uploads.folder(submission.upload) if submission.upload else None
        starts = [strategy_from(fields, folder, "a starting strategy is not valid") for fields in submission.strategies]
        if submission.task and folder and (_holds_items(folder) or not any(start.files for start in starts)):
            raise BadInput("give a named `task` or an `upload` of your own items, not both")
        task = _task(submission, config.task, folder)
        return partial(prepare_search, task, config, seed=submission.seed, strategies=starts)

    def submit(self, submission: Submission, key: str | None) -> tuple[str, bool]:
        """The run's id, and whether it is new."""
        key, digest = fingerprint(key) if key else None, submission.digest
        if earlier := self._submitted_before(key, digest):
            return earlier, False
        profile = submission.profile or self.settings.default_profile
        try:
            prepared = self.preparing(submission)(budget=submission.budget_usd)
            launch.check(prepared, "`budget_usd`")
            run_id = prepared.save(
                self.store, served=True, profile=profile, idempotency_key=key, submission_hash=digest
            )
            return run_id, True
        except IntegrityError:
            if earlier := self._submitted_before(key, digest):
                return earlier, False
            raise

    def resume(self, run_id: str, asked: Resumption, by_its_proposer: bool = False) -> None:
        run = self.report(run_id)
        if by_its_proposer:
            if asked.budget_usd is not None or asked.profile or asked.proposer or asked.hints:
                raise Forbidden("this token submits candidates, and cannot change a budget, profile, proposer or hint")
            if asked == Resumption():
                return
            _check_waits(run)
        if run.cancelling:
            raise Conflict(f"run {run_id} is being cancelled: resume it once its calls in flight are recorded")
        if run.status in ("running", "finished"):
            if asked == Resumption():
                return
            if asked.strategies or asked.finish:
                raise Conflict(f"run {run_id} is {run.status}, so it takes no more candidates and waits for none")
            if run.status == "running":
                raise Conflict(f"run {run_id} is running: cancel it first to change its budget or profile")
            raise Conflict(f"run {run_id} has finished: start a new search to use another budget or profile")
        profile = asked.profile if asked.profile is not None else self._own_profile(run_id)
        config = None if profile is None else self.settings.profile(profile)
        adds_code = asked.strategies or asked.hints or (config and asked.proposer == "external")
        if adds_code or (config and self._takes_clients_code(run_id)):
            _check_confined(config or self._stored_config(run_id))
        requeue(
            self.store,
            run_id,
            budget=asked.budget_usd,
            config=config,
            candidates=[self._written(fields, asked.upload) for fields in asked.strategies],
            proposer=asked.proposer,
            hints=asked.hints,
            finish=asked.finish,
            for_round=asked.round,
            served=True,
            driving=self.settings.driving(self.stopping),
        )
        runs.change(self.store, run_id, profile=profile)

    def try_strategy(self, run_id: str, attempt: Attempt, by_its_proposer: bool = False) -> ServedTryout:
        if by_its_proposer:
            _check_waits(self.report(run_id))
        _check_confined(self._stored_config(run_id))
        with self._stoppable(run_id) as stop:
            *earlier, written = (self._written(one, attempt.upload) for one in (*attempt.earlier, attempt.strategy))
            driving = self.settings.driving(stop)
            tryout, files = external.try_strategy(self.store, run_id, written, attempt, driving, earlier)
        items = [one.model_copy(update={"error": one.error and for_clients(one.error)}) for one in tryout.items]
        told = {"items": items, "stopped": for_clients(tryout.stopped)}
        return ServedTryout(**dict(tryout) | told, pictures=in_base64(files))

    def stop_trying(self, run_id: str) -> None:
        if stop := self._tries.get(run_id):
            stop.set()

    def loaded(self, key: object, start: Callable[[], Runtime]) -> Runtime:
        """The latest recipes are kept, so that their models stay loaded and their answers share an account."""
        with self._loading:
            runtime = self._runtimes.pop(key, None) or start()
            # One that is dropped closes itself, once its last question is answered.
            self._runtimes = dict([*self._runtimes.items(), (key, runtime)][-_RECIPES_KEPT:])
        return runtime

    def present_config(self, run_id: str) -> Config:
        """For running a run's strategies anew."""
        if (profile := self._own_profile(run_id)) is None:
            return self._stored_config(run_id)
        if self._takes_clients_code(run_id):
            _check_confined(self.settings.profile(profile))
        return self.settings.profile(profile)

    @contextmanager
    def _stoppable(self, run_id: str) -> Iterator[threading.Event]:
        if self._tries.setdefault(run_id, stop := threading.Event()) is not stop:
            raise Conflict(f"run {run_id} is busy with another try")
        try:
            yield stop
        finally:
            del self._tries[run_id]
            # A cancel that came meanwhile found the run busy, and could only ask.
            if runs.get(self.store, run_id).cancel_requested:
                runs.cancel(self.store, run_id)

    def _own_profile(self, run_id: str) -> str | None:
        """A run that the command line began has none, and keeps the config that it was given there."""
        profile = runs.get(self.store, run_id).profile
        if profile is not None and profile not in self.settings.profiles:
            raise Conflict(self.settings.withdrawal(profile))
        return profile

    def _stored_config(self, run_id: str) -> Config:
        return RunSpec.model_validate(runs.get(self.store, self.report(run_id).run).spec).config

    def _takes_clients_code(self, run_id: str) -> bool:
        proposer, notes = self._stored_config(run_id).proposer, runs.get(self.store, run_id).notes
        has_starts = any(row.origin == "user" for row in Journal(self.store, run_id).candidates().values())
        return has_starts or proposer.kind == "external" or EXTERNAL_NOTE in notes or bool(proposer.hints)

    def _written(self, fields: Mapping[str, object], upload: str | None) -> Written:
        return Written.of(fields)._replace(folder=self.uploads.folder(upload) if upload else None)

    def _submitted_before(self, key: str | None, digest: str) -> str | None:
        earlier = browsing.keyed(self.store, key) if key else None
        if earlier and earlier.submission_hash != digest:
            raise Conflict("this Idempotency-Key was used for a different submission")
        return earlier.id if earlier else None


def _check_waits(run: summary.Report) -> None:
    """A proposer must not set going a run that its owner has cancelled, or that has stopped for money."""
    if run.stop_reason != "awaiting_candidates":
        raise Conflict(f"run {run.run} is not waiting for candidates: it is {run.status}")


def _check_confined(config: Config) -> None:
    if config.sandbox.unconfined:
        raise BadInput("this profile runs code unconfined, so it takes no strategies or hints from clients")


def _holds_items(folder: Path) -> bool:
    return (folder / packed_task.MANIFEST).is_file() or bool(tables_in(folder))


def _task(submission: Submission, settings: TaskSettings, folder: Path | None) -> Task:
    if submission.task is not None:
        if not is_named(submission.task):
            raise BadInput(f"{submission.task!r} is not a named task; send your own items as an upload")
        return load_task(submission.task, settings=settings, seed=submission.seed)
    if folder is None:
        raise BadInput("give a named `task`, or an `upload` of your own items")
    if (folder / packed_task.MANIFEST).is_file():
        return packed_task.unpack(folder, settings)
    if submission.table is not None and submission.table not in tables_in(folder):
        raise BadInput(f"the upload holds no table called {submission.table!r}")
    inside = list(folder.iterdir())
    path = inside[0] if len(inside) == 1 and inside[0].is_file() else folder / (submission.table or "")
    return load_task(str(path), settings=settings, seed=submission.seed, confine_to=folder)


def _profile(name: str, config: Config) -> Profile:
    search, metric = config.search, config.task.metric
    return Profile(
        name=name,
        models=model_names(config.all_models(judging=False)),
        is_paid=not all(map(prices.is_free, config.all_models().values())),
        train=search.train,
        dev=search.dev,
        test=search.most_test_items,
        task=config.task.model_copy(update={"metric": metric if metric and is_builtin(metric) else None}),
        search=search,
    )


async def _service(request: Request) -> Operations:
    service: Operations = request.app.state.operations
    return service


Service = Annotated[Operations, Depends(_service)]
