"""What each release stored opens whole, and its stopped runs go on without paying again.

Each zip in fixtures/ was written by that release (0.1.0 is commit a001551), against the loopback provider and the
scripted scenario. It holds a home, the finished search's export, and the JSON that each command printed.
"""

import csv
import json
import zipfile
from decimal import Decimal
from pathlib import Path

import pytest
from sqlalchemy import select

import strategy_search as ss
from strategy_search.executors import backends
from strategy_search.export import build_export
from strategy_search.export.provenance import departures
from strategy_search.kernel.strategy import load_strategy
from strategy_search.reports.costs import costs
from strategy_search.reports.cures import with_cure
from strategy_search.reports.summary import report
from strategy_search.running.driver import drive
from strategy_search.running.preparing import prepare_evaluation
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store
from strategy_search.storage.tables import CallRow
from strategy_search.tasks import task_from_items
from tests.support.provider import Provider
from tests.support.runs import resume
from tests.support.scenario import WINNER, respond

FIRST, SECOND = "0.1.0", "0.1.0-d07cea9"


@pytest.fixture(params=[FIRST, SECOND])
def release(request):
    return request.param


@pytest.fixture
def printed(release, tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("fixtures") / release / "stored.zip") as stored:
        stored.extractall(tmp_path)
    return json.loads((tmp_path / "reports.json").read_text())


@pytest.fixture
def home(printed, tmp_path):
    store = Store(tmp_path / "home")
    yield store
    store.close()


@pytest.fixture
def provider(monkeypatch):
    """Answers at another port than the one that the runs remember, which is part of their calls' keys."""
    # These runs name the default encoder, and where its weights are at hand their test would spend 20 s on a probe.
    monkeypatch.setattr("strategy_search.running.probe.revision_of", lambda model: None)
    connect = backends.connect
    with Provider(respond) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        moved = {"base_url": f"{provider.url}/v1"}
        monkeypatch.setattr(backends, "connect", lambda model, *rest: connect(model.model_copy(update=moved), *rest))
        yield provider


def differences(then, now, path=""):
    if isinstance(then, dict):
        return [found for key in then for found in differences(then[key], now[key], f"{path}.{key}")]
    if isinstance(then, list) and len(then) == len(now):
        return [found for pair in zip(then, now, strict=True) for found in differences(*pair, path)]
    return [] if then == now else [path]


def test_every_run_shows_as_it_did(home, printed):
    for then in printed.values():
        now = with_cure(report(home, then["run"]), "command").model_dump(mode="json")
        assert set(differences(then, now)) <= {".winner.file", ".report_page"}
    reasons = {"budget": "budget", "provider": "provider", "stopped prediction": "provider"}
    assert all(report(home, run["run"]).stop_reason == reasons.get(name) for name, run in printed.items())
    assert float(costs(home).spent_usd) == pytest.approx(sum(run["spent_usd"] for run in printed.values()))


def test_the_searches_export_and_the_winner_is_the_one_that_was_exported(release, home, printed, tmp_path):
    then = load_strategy(tmp_path / "export")
    now = build_export(home, printed["finished"]["run"])
    assert (now.name, now.provenance.fingerprint) == (WINNER, then.provenance["fingerprint"])
    assert now.provenance.seen
    said = list(departures(then, RunSpec.model_validate(runs.get(home, now.provenance.run).spec).config))
    assert ["earlier release's tools" in text and "eval" in text for text in said] == [True] * (release == FIRST)
    assert build_export(home, printed["provider"]["run"]).provenance.standing == "best so far"


def test_the_export_scores_as_it_did(release, home, printed, provider, tmp_path):
    searched = printed["finished"]["run"]
    journal, config = Journal(home, searched), RunSpec.model_validate(runs.get(home, searched).spec).config
    items = [journal.item(item.id) for item in journal.items_of("test")]
    rows = [{"question": item.question, "answer": item.answer, "images": [item.images[0].data]} for item in items]
    recipe = load_strategy(tmp_path / "export")
    run_id = prepare_evaluation(task_from_items(rows), config, [recipe], budget=Decimal(1), which="all").save(home)
    drive(home, run_id)
    assert report(home, run_id).evaluation.strategies[0].score == 1
    # The second release's loop and tools are today's, so the requests are those on record.
    assert release == FIRST or provider.calls == []


@pytest.mark.parametrize(("release", "which"), [(FIRST, "budget"), (FIRST, "provider"), (SECOND, "provider")])
def test_a_stopped_run_resumes_without_paying_again(release, home, printed, provider, which):
    stopped = report(home, printed[which]["run"])
    journal = Journal(home, stopped.run)
    episodes = {trial: row.id for trial, row in journal.episodes().items()}
    run = resume(home, stopped, budget=30)
    assert (run.status, run.test.items) == ("finished", run.plan.test)
    assert run.winner.name == (WINNER if which == "provider" else stopped.winner.name)
    assert any("earlier release's tools" in note for note in run.notes) == (release == FIRST)
    assert run.spent_usd - stopped.spent_usd == provider.spent
    assert episodes.items() <= {trial: row.id for trial, row in journal.episodes().items()}.items()
    keys = [key for (key,) in home.rows(select(CallRow.key).where(CallRow.state == "completed"))]
    assert len(keys) == len(set(keys))


@pytest.mark.parametrize("release", [SECOND])
def test_a_prediction_is_written_again_and_a_stopped_one_pays_only_for_the_rest(
    home, printed, provider, tmp_path, monkeypatch
):
    def answers(name):
        with (tmp_path / name).open() as file:
            return [(row["id"], row["answer"], row["problem"]) for row in csv.DictReader(file)]

    monkeypatch.chdir(tmp_path)
    ss.resume(printed["prediction"]["run"], out="again.csv")
    assert answers("again.csv") == answers("answers.csv")
    stopped = printed["stopped prediction"]
    run = ss.resume(stopped["run"], force=True)
    assert (run.status, run.prediction.answered, run.prediction.score) == ("finished", 12, 1)
    assert 0 < len(provider.calls) <= 2 * (12 - stopped["prediction"]["answered"])
