"""The command line as a client, and the real `serve` command with its Ray."""

import json
import threading
from collections import Counter

import pytest

from strategy_search.kernel.strategy import load_strategy
from tests.support import scenario
from tests.support.scenario import SMALL, TINY, WINNER, Cli, write_items
from tests.support.service import TOKEN, Service, holding_the_proposer, served_here, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def proposer_may_answer(provider):
    provider.respond = holding_the_proposer(event := threading.Event())
    yield event
    event.set()


@pytest.fixture
def service(store, settings):
    with served_here(store, settings) as service:
        yield service


@pytest.fixture
def cli(provider, tmp_path):
    """A client with another home. In this process, its environment is the service's too."""
    client = Cli(tmp_path, provider.env | {"STRATEGY_SEARCH_TOKEN": TOKEN})
    client.env["STRATEGY_SEARCH_HOME"] = str(tmp_path / "client")
    return client


@pytest.fixture
def real_service(provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    config = provider.write_config(folder / "scripted.toml", "openai", search=SMALL | TINY)
    cli = Cli(folder, provider.env | {"STRATEGY_SEARCH_TOKEN": TOKEN, "HF_HUB_OFFLINE": "1"})
    with Service(cli, "--config", config, "--daily-cap", "100") as service:
        yield service
        assert service.stop() == 0, "SIGTERM is the ordinary way to end it"


def test_the_command_line_uploads_follows_and_fetches(service, provider, cli, tmp_path):
    items, billed = write_items(tmp_path / "dots", seed=1), provider.spent
    (start := tmp_path / "mine.json").write_text('{"name": "mine", "guidance": "Squint."}')
    server = ("--server", service.url)
    run = cli.json("search", "--task", items, "--strategy", start, "--budget", 20, "--out", "out", *server)
    assert (run["status"], run["test"]["verdict"]) == ("finished", "better")
    assert run["spent_usd"] == pytest.approx(float(provider.spent - billed))
    assert "mine" in [line["name"] for line in run["leaderboard"]]
    assert run["winner"]["file"] == str(tmp_path / "out" / "strategy.json")
    assert load_strategy(run["winner"]["file"]).name == WINNER

    assert cli.json("runs", *server)[0]["run"] == run["run"]
    cli("export", run["run"], "--candidate", "mine", "--out", "other", *server)
    assert load_strategy(tmp_path / "other").guidance == "Squint."
    assert not (tmp_path / "client").exists()


def test_the_command_line_detaches_cancels_and_resumes(service, cli, tmp_path, proposer_may_answer):
    items, server = write_items(tmp_path / "dots", seed=2), ("--server", service.url)
    run_id = cli("search", "--task", items, "--budget", 20, "--detach", *server).stdout.strip()
    wait_for(lambda: "proposing" in service.run(run_id)["stage"])
    assert service.http.post(f"/api/runs/{run_id}/resume", json={"budget_usd": 30}).status_code == 409
    with service.http.stream("GET", f"/api/runs/{run_id}/events") as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert next(events)["status"] == "running"
        service.http.post(f"/api/runs/{run_id}/cancel")
        threading.Timer(1, proposer_may_answer.set).start()
        assert cli.json("cancel", run_id, *server)["status"] == list(events)[-1]["status"] == "cancelled"
    assert cli.json("show", run_id, "--follow", *server, code=3)["status"] == "cancelled"
    run = cli.json("resume", run_id, "--budget", 30, *server)
    assert (run["status"], run["budget_usd"]) == ("finished", 30)
    assert (tmp_path / "strategies" / f"dots-{run_id}" / "strategy.json").exists()


def test_a_wrong_token_is_bad_input(service, tmp_path):
    stranger = Cli(tmp_path, {"STRATEGY_SEARCH_TOKEN": "wrong"})
    assert "refused the token" in stranger("show", "r1", "--server", service.url, code=2).stderr


@pytest.mark.real_processes
def test_a_killed_service_carries_on_its_jobs(real_service, provider, tmp_path, proposer_may_answer):
    """Its client has no provider's key."""
    service, cli = real_service, Cli(tmp_path, {"STRATEGY_SEARCH_TOKEN": TOKEN})
    first_call, billed, items = len(provider.calls), provider.spent, write_items(tmp_path / "dots", seed=5)
    follower = cli.start("search", "--task", items, "--budget", 20, "--server", service.url, "--json")
    try:
        wait_for(lambda: any(map(scenario.is_proposer, provider.calls[first_call:])) and provider.in_flight == 1)
        service.kill()
        proposer_may_answer.set()
        service.start()
        run = json.loads(follower.communicate(timeout=200)[0])
    finally:
        follower.kill()
    assert (run["status"], run["winner"]["name"]) == ("finished", WINNER)
    # The proposer's call was in flight, so it counts at its upper bound and is made again.
    assert 0 < run["spent_usd"] - run["unconfirmed_usd"] <= provider.spent - billed <= run["spent_usd"] <= 20
    drawn = Counter(call.digest for call in provider.calls[first_call:] if call.wants_picture)
    assert set(drawn.values()) == {1}
