"""The commands' client for the runs on a service. Files are read here and uploaded, so it never sees a path."""

import json
import tempfile
import time
import uuid
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer
from pydantic import BaseModel, ValidationError

from strategy_search.cli.launching import Launch, ask_for_budget, chosen_task, conclude
from strategy_search.cli.output import note, say, tell
from strategy_search.cli.views import plan_text, print_dry_run
from strategy_search.cli.watching import REFRESH_SECONDS, live_view
from strategy_search.config import SearchSettings, overruled
from strategy_search.export import Export, check_destination, default_folder, write_files
from strategy_search.export.files import STRATEGY
from strategy_search.export.provenance import Provenance
from strategy_search.kernel.errors import BadInput, RunStopped, explain
from strategy_search.kernel.strategy import Strategy, load_strategy, strategy_from
from strategy_search.proposers.written import Written
from strategy_search.reports.results import Results, Which
from strategy_search.reports.side_by_side import SideBySide
from strategy_search.reports.summary import Report, Summary
from strategy_search.running.external import TryOptions, Tryout
from strategy_search.service import messages, packed_task
from strategy_search.service.archives import unzipped
from strategy_search.service.connection import Connection
from strategy_search.tasks import Task, TaskSettings, is_named

_MAX_EXPORT_BYTES = 2**31


class RemoteClient(Connection):
    @property
    def pictures(self) -> str:
        return f"{self.url}/pictures"

    def search(
        self, how: Launch, task: list[str], data: Path | None, config: str | None, starts: list[str], **given: Any
    ) -> None:
        packed_task.check_metric(given["metric"])
        profile, strategies, items = self._profile(config), list(map(load_strategy, starts)), None
        if data or len(task) > 1 or not is_named(task[0]):
            of_task = {name: value for name, value in given.items() if name in TaskSettings.model_fields}
            items = chosen_task(task, data, overruled(profile.task, **of_task), given["seed"])
        search = overruled(profile.search, accuracy=given["accuracy"])
        given |= {"task": None if items else task[0], "upload": self._upload(strategies, items, search, given["seed"])}
        given |= {"profile": profile.name, "strategies": [one.model_dump(mode="json") for one in strategies]}
        submission = _body(messages.Submission, budget_usd=how.budget, **given)
        if how.out and not how.dry_run:
            check_destination(how.out, None, how.force)
        if how.dry_run or how.budget is None:
            plan = self.ask(messages.Estimate, "POST", "estimates", json=submission)
            if how.dry_run:
                print_dry_run(plan, "search", how.as_json)
                return
            if plan.is_paid:
                submission = _body(messages.Submission, budget_usd=ask_for_budget(plan.estimated_usd), **given)
        run = self.ask(Report, "POST", "runs", json=submission, headers={"Idempotency-Key": uuid.uuid4().hex})
        say(plan_text(run.plan))
        self._carry_out(how, run)

    def resume(self, how: Launch, run_id: str, config: str | None, candidates: Sequence[Written], **given: Any) -> None:
        if how.out:
            check_destination(how.out, run_id, how.force)
        given["round"], (strategies, upload) = given.pop("for_round"), self._pictures_of(candidates)
        asked = _body(
            messages.Resumption, budget_usd=how.budget, profile=config, strategies=strategies, upload=upload, **given
        )
        self._carry_out(how, self.ask(Report, "POST", _path(run_id, "/resume"), json=asked))

    def follow(self, run: Report) -> Report:
        """Only watches: a run that has stopped, or that someone cancels, stays so."""
        try:
            with live_view(run) as show:
                # The service takes up a run that waits for batches by itself.
                while run.is_active or run.stop_reason == "awaiting_batch":
                    show(run)
                    time.sleep(REFRESH_SECONDS)
                    run = self.report(run.run)
        except KeyboardInterrupt:
            again = f"strategy-search show {run.run} --server {self.url} --follow"
            say(f"The run goes on. `{again}` follows it again, `export` fetches it and `cancel` stops it.", "yellow")
            raise typer.Exit(3) from None
        return run

    def runs(self) -> list[Summary]:
        found: dict[str, Summary] = {}
        offset: int | None = 0
        while offset is not None:
            page = self.ask(messages.Page, "GET", "runs", params={"limit": messages.MAX_PAGE, "offset": offset})
            found |= {run.run: run for run in page.runs}
            offset = page.next_offset
        return list(found.values())

    def report(self, run_id: str) -> Report:
        return self.ask(Report, "GET", _path(run_id))

    def cancel(self, run_id: str) -> Report:
        run = self.ask(Report, "POST", _path(run_id, "/cancel"))
        while run.is_active:
            time.sleep(0.2)
            run = self.report(run_id)
        return run

    def token_of(self, run_id: str) -> str:
        return self.ask(messages.RunToken, "GET", _path(run_id, "/token")).token

    def brief(self, run_id: str) -> tuple[messages.ServedBrief, dict[str, bytes]]:
        served = self.ask(messages.ServedBrief, "GET", _path(run_id, "/brief"))
        text = f"{served.brief}\nThis run is on a service, so add `--server {self.url}` to each command.\n"
        return served, _from_base64(served.pictures) | {"brief.md": text.encode()}

    def try_strategy(self, run_id: str, written: Written, options: TryOptions) -> tuple[Tryout, dict[str, bytes]]:
        (fields,), upload = self._pictures_of([written])
        asked = _body(messages.Attempt, strategy=fields, upload=upload, **dict(options))
        served = self.ask(messages.ServedTryout, "POST", _path(run_id, "/try"), json=asked)
        return Tryout(**served.model_dump(exclude={"pictures"})), _from_base64(served.pictures)

    def results(self, run_id: str, split: Which | None, candidate: str | None, condition: str) -> Results:
        wanted = _given(split=split, candidate=candidate, condition=condition)
        return self.ask(Results, "GET", _path(run_id, "/results"), params=wanted)

    def side_by_side(self, first: str, second: str, split: Which | None) -> SideBySide:
        return self.ask(SideBySide, "GET", "comparison", params=_given(first=first, second=second, split=split))

    def export(self, run_id: str, candidate: str | None = None) -> Export:
        response = self.send("GET", _path(run_id, "/export"), params=_given(candidate=candidate))
        files, warnings = unzipped(response.content, _MAX_EXPORT_BYTES), json.loads(response.headers["Export-Warnings"])
        strategy = json.loads(files[STRATEGY])
        provenance = Provenance.model_validate(strategy["provenance"], extra="ignore")
        return Export(files, warnings, strategy["name"], provenance)

    def _carry_out(self, how: Launch, run: Report) -> None:
        say(f"Run {run.run} on {run.task}: {self.url}/runs/{run.run}")
        note(*run.notes)
        if how.detach:
            tell(run.run, run, how.as_json)
            return
        run = self.follow(run)
        if self.is_a_runs_proposer:
            conclude(run, how.as_json, self.url)
        if run.stop_reason == "awaiting_candidates":
            say(f"Give an agent only this run's own token: strategy-search token {run.run} --server {self.url}")
        elif run.winner:
            folder = how.out or default_folder(run.task, run.run)
            try:
                export = self.export(run.run)
                write_files(export.files, folder, run.run, how.force)
            except (BadInput, RunStopped) as error:
                cure = f"strategy-search export {run.run} --server {self.url} --out DIR"
                raise type(error)(f"{error}. The run is safe: `{cure}`") from error
            winner = run.winner.model_copy(update={"file": str(folder.absolute() / STRATEGY)})
            conclude(run.model_copy(update={"winner": winner}), how.as_json, self.url, export.warnings)
        conclude(run, how.as_json, self.url)

    def _profile(self, name: str | None) -> messages.Profile:
        profiles = {profile.name: profile for profile in self.ask(list[messages.Profile], "GET", "profiles")}
        if name is None:
            say(f"No --config was given, so the profile is {(name := next(iter(profiles)))}.")
        if name not in profiles:
            raise BadInput(f"with --server, --config names one of the service's profiles: {', '.join(profiles)}")
        return profiles[name]

    def _upload(self, strategies: list[Strategy], task: Task | None, search: SearchSettings, seed: int) -> str | None:
        """None where there is nothing to send."""
        if not (task or any(one.files for one in strategies)):
            return None
        with tempfile.TemporaryFile() as archive:
            packed_task.pack(archive, task, search, seed, strategies)
            return self.ask(messages.Uploaded, "POST", "uploads", file=archive).upload

    def _pictures_of(self, candidates: Sequence[Written]) -> tuple[list[Any], str | None]:
        """The candidates' fields, and the upload that holds the pictures of their worked examples."""
        sent, holders = [], []
        for fields, source, folder in candidates:
            if isinstance(fields, dict) and fields.get("examples"):
                examples = {"name": "examples", "examples": fields["examples"]}
                holders.append(strategy_from(examples, folder, f"{source} is not a valid strategy"))
                fields = fields | holders[-1].model_dump(mode="json", include={"examples"})
            sent.append(fields)
        return sent, self._upload(holders, None, SearchSettings(), 0)


def _body(kind: type[BaseModel], **fields: object) -> object:
    """Without defaults, which an older service may not know."""
    try:
        return kind(**fields).model_dump(mode="json", exclude_defaults=True)
    except ValidationError as error:
        raise BadInput(f"a service cannot take this:\n{explain(error)}") from error


def _given(**parameters: str | None) -> dict[str, str]:
    return {name: value for name, value in parameters.items() if value}


def _from_base64(pictures: dict[str, str]) -> dict[str, bytes]:
    return {path: b64decode(content) for path, content in pictures.items()}


def _path(run_id: str, part: str = "") -> str:
    return f"runs/{quote(run_id, safe='')}{part}"
