"""The real `serve` command, with its Ray, used from the command line and from Chromium. The tests share one."""

import asyncio
import json
import threading
from collections import Counter
from zipfile import ZipFile

import pytest

from strategy_search.kernel.strategy import load_strategy
from tests.support import scenario
from tests.support.provider import Provider
from tests.support.scenario import SMALL, WINNER, Cli, write_items
from tests.support.service import TOKEN, Service, chromium, find_chromium, signed_in_page, wait_for, zipped_items

pytestmark = pytest.mark.slow
needs_chromium = pytest.mark.skipif(not find_chromium(), reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def _proposer_may_answer():
    return threading.Event()


@pytest.fixture
def proposer_may_answer(_proposer_may_answer):
    """Clear it to hold a search still in the middle."""
    _proposer_may_answer.set()
    yield _proposer_may_answer
    _proposer_may_answer.set()


@pytest.fixture(scope="module")
def provider(_proposer_may_answer):
    async def respond(call):
        while scenario.is_proposer(call) and not _proposer_may_answer.is_set():
            await asyncio.sleep(0.05)
        return scenario.respond(call)

    _proposer_may_answer.set()
    with Provider(respond) as provider:
        yield provider


@pytest.fixture(scope="module")
def service(provider, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    config = provider.write_config(folder / "scripted.toml", "openai", search=SMALL)
    cli = Cli(folder, provider.env | {"STRATEGY_SEARCH_TOKEN": TOKEN, "HF_HUB_OFFLINE": "1"})
    with Service(cli, "--config", config, "--daily-cap", "100") as service:
        yield service
        assert service.stop() == 0, "SIGTERM is the ordinary way to end it"


@pytest.fixture
def cli(tmp_path):
    """A client with no provider's key and another home."""
    return Cli(tmp_path, {"STRATEGY_SEARCH_TOKEN": TOKEN})


@pytest.fixture
def page(service):
    with chromium() as browser, signed_in_page(browser, service) as page:
        yield page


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
    assert not cli.home.exists()


def test_the_command_line_detaches_cancels_and_resumes(service, cli, tmp_path, proposer_may_answer):
    proposer_may_answer.clear()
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


@needs_chromium
def test_a_browser_submits_watches_reads_a_trace_and_downloads(service, page, tmp_path, proposer_may_answer):
    proposer_may_answer.clear()
    (archive := tmp_path / "dots.zip").write_bytes(zipped_items(tmp_path / "dots", seed=3))
    page.goto("/")
    page.select_option("[name=task]", "")
    page.set_input_files("[name=items]", archive)
    page.fill("[name=budget_usd]", "20")
    page.keyboard.press("Enter")
    page.locator(".estimate").wait_for()
    page.get_by_role("button", name="Start, spending at most $20.00").click()

    page.locator("#time-chart .scatterlayer .trace").first.wait_for()
    page.get_by_text("Round 1 of 2: proposing").wait_for()
    page.evaluate("window.notReloaded = true")
    midway = float(page.inner_text("#spent")[1:])
    proposer_may_answer.set()
    page.get_by_role("heading", name="The winner is better").wait_for()
    assert 0 < midway < float(page.inner_text("#spent")[1:]) and page.evaluate("window.notReloaded")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download export").click()
    assert json.loads(ZipFile(download.value.path()).read("strategy.json"))["name"] == WINNER

    page.get_by_role("link", name="fixed").click()
    page.wait_for_url("**/compare?show=fixed")
    page.keyboard.press("ArrowRight")
    page.wait_for_url("**at=1")
    assert page.locator(".trace .badge").all_inner_texts() == ["Wrong", "Right"]
    page.get_by_role("link", name=f"Winner: {WINNER}").click()
    page.get_by_role("heading", name="What the model did").wait_for()
    assert "generate_image" in page.inner_text(".steps .code")


def test_a_killed_service_carries_on_its_jobs(service, provider, cli, tmp_path, proposer_may_answer):
    proposer_may_answer.clear()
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
