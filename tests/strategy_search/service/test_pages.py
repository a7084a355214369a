import csv
import html
import io
import json
import re
import zipfile
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from urllib.parse import urljoin

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import strategy_search
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.summary import EpisodeCounts, report
from strategy_search.running.driver import drive
from strategy_search.running.preparing import prepare_evaluation
from strategy_search.running.pruning import prune
from strategy_search.service.app import create_app
from strategy_search.service.dashboard import projections
from strategy_search.service.dashboard.lineage import word_diff
from strategy_search.storage import runs
from strategy_search.storage.store import Store
from strategy_search.storage.tables import now
from strategy_search.tasks import task_from_items
from tests.support import scenario
from tests.support.runs import search
from tests.support.service import TOKEN, submit_dots

MARKUP = "<img src=x onerror='alert(1)'>\"</pre>{{ 7 * 7 }}"
PAGE = {"Accept": "text/html"}


def crawl(api, start="/", traces=True):
    """Every page and file that links lead to, by its address."""
    waiting, found = [start], {}
    # Exports are slow to build, and the results' filters would be visited in every combination.
    skipped = r"export\?|results\?.*&|small=|among=" + ("" if traces else r"|/episodes/\d\d|/pictures/|at=")
    while waiting:
        if (url := waiting.pop()) not in found:
            found[url] = answer = api.get(url, headers=PAGE)
            assert answer.status_code == 200, (url, answer.text)
            if "text/html" in answer.headers["content-type"]:
                links = map(html.unescape, re.findall(r'(?:href|src)="([^"#]+)', answer.text))
                waiting += [urljoin(url, link) for link in links if not re.search(skipped, urljoin(url, link))]
    return {url: answer.text for url, answer in found.items() if "text/html" in answer.headers["content-type"]}


@pytest.mark.slow
def test_a_finished_search(api, store, settings, provider):
    def respond(call):
        reply = scenario.respond(call)
        if scenario.is_proposer(call):
            return re.sub("Look harder|The dot|look-harder-2", lambda _: json.dumps(MARKUP)[1:-1], reply)
        return reply if call.wants_picture else f"{MARKUP}\n{reply}"

    provider.respond = respond
    items = [item | {"id": MARKUP + item["id"], "question": MARKUP} for item in scenario.dot_items()]
    run = search(store, settings.profile(None).with_options(dev=4, test=10), task=task_from_items(items))
    assert run.status == "finished"

    pages = crawl(api)
    assert sum("/episodes/" in url for url in pages) == run.episodes.search + run.episodes.test - run.test.items
    assert not [url for url, page in pages.items() if "<img src=x" in page]
    assert all("&lt;img src=x" in page for url, page in pages.items() if "/episodes/" in url)
    page = pages[f"/runs/{run.run}"]
    assert "The winner is better" in page and "<ins>display(generate_image" in page

    assert projections.racing(run).episodes == max(run.plan.paper_episodes - run.episodes.search, 0)

    figures = [one for family in text_string_to_metric_families(api.get("/metrics").text) for one in family.samples]
    spent = sum(one.value for one in figures if one.name == "strategy_search_spent_usd_total")
    episodes = sum(one.value for one in figures if one.name == "strategy_search_episodes")
    assert (spent, episodes) == (pytest.approx(float(provider.spent)), run.episodes.search + run.episodes.test)

    runs.change(store, run.run, task="=1+1")
    rows = list(csv.DictReader(io.StringIO(api.get("/api/costs.csv").content.decode("utf-8-sig"))))
    assert sum(Decimal(row["spent_usd"]) for row in rows) == provider.spent
    assert {row["task"] for row in rows} == {"'=1+1"}


@pytest.mark.slow
def test_an_evaluation_before_and_after(api, store, settings):
    strategies = [Strategy(name="first"), Strategy(name="second", guidance="Look.")]
    task = task_from_items(scenario.dot_items())
    run_id = prepare_evaluation(task, settings.profile(None), strategies, budget=Decimal(9), limit=6).save(store)
    assert "scored at the end" in crawl(api)[f"/runs/{run_id}"]
    drive(store, run_id)
    assert "unproven" in crawl(api)[f"/runs/{run_id}"]


@pytest.mark.slow
def test_a_prediction_shows_no_server_path_and_offers_no_resume(api, store, settings, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for item in scenario.dot_items(3):
        item["images"][0].save(photos / f"{item['id']}.png")
    (photos / "torn.png").write_bytes(b"not a picture")
    options = {"question": "Colour?", "config": tmp_path / "config.toml", "budget": 1}
    run_id = strategy_search.predict("no-tools", photos, out=tmp_path / "answers.csv", **options).run
    pages = crawl(api)
    assert "3 of 4 inputs answered" in pages[f"/runs/{run_id}"] and "dot-2.png" in pages[f"/runs/{run_id}/results"]
    answers = [api.get(path).text for path in ("/api/costs", f"/api/runs/{run_id}", f"/api/runs/{run_id}/results")]
    assert not any(str(tmp_path) in text for text in [*pages.values(), *answers])
    runs.end(store, run_id, "stopped", "the budget is spent", "budget")
    assert "Resume</button>" not in api.get(f"/runs/{run_id}").text


@pytest.mark.slow
def test_what_the_last_release_stored_and_what_was_pruned(settings, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[2] / "fixtures" / "0.1.0" / "stored.zip") as stored:
        stored.extractall(tmp_path / "released")
    ids = {name: run["run"] for name, run in json.loads((tmp_path / "released" / "reports.json").read_text()).items()}
    with closing(Store(tmp_path / "released" / "home")) as store:
        api = TestClient(create_app(store, settings), headers={"Authorization": f"Bearer {TOKEN}"})
        pages = crawl(api, traces=False)
        assert "The winner is better" in pages[f"/runs/{ids['finished']}"]
        assert "Out of budget" in pages[f"/runs/{ids['budget']}"]
        assert not [url for url, page in pages.items() if "127.0.0.1" in page or "--budget" in page]
        sides = {"first": f"{ids['finished']}:baseline", "second": ids["finished"]}
        assert "The second is better" in api.get("/compare", params=sides).text

        total, all_time = api.get("/api/costs").json()["spent_usd"], "/?since=2000-01-01&until=2999-01-01"
        prune(store, [ids["finished"]])
        assert "pruned" in crawl(api, all_time, traces=False)[all_time]
        gone = api.get(f"/runs/{ids['finished']}", headers=PAGE)
        assert gone.status_code == 404 and "was pruned" in gone.text
        assert api.get("/api/costs").json()["spent_usd"] == total


def test_empty_and_stopped_states_say_what_to_do_and_name_no_server_path(api, store, tmp_path):
    assert "No runs yet" in crawl(api)["/"]
    run_id = submit_dots(api, tmp_path)
    assert "Waiting for a free place" in crawl(api)[f"/runs/{run_id}"]
    assert "once a search has tested" in api.get(f"/runs/{run_id}/compare").text

    runs.end(store, run_id, "stopped", f"the disk that holds {store.home} is full")
    runs.change(store, run_id, export_path=str(tmp_path / "out"), notes=[f"{tmp_path}/items.csv has changed"])
    pages = crawl(api)
    assert "Resume</button>" in pages[f"/runs/{run_id}"]
    answers = [api.get(path).text for path in ("/api/runs", f"/api/runs/{run_id}", f"/api/runs/{run_id}/events")]
    assert not any(str(tmp_path) in text for text in [*pages.values(), *answers])

    for path in ("/runs/nothing", f"/runs/{run_id}/episodes/1", f"/runs/{run_id}/candidates/99", "/static/.."):
        assert api.get(path.replace("..", "%2e%2e"), headers=PAGE).status_code == 404


def test_the_projection_follows_the_forecast_and_stops_at_the_budget(api, store, tmp_path):
    run, moment = report(store, submit_dots(api, tmp_path)), now()
    plan, cent, ends = run.plan, Decimal("0.01"), [moment - timedelta(seconds=2 * ago) for ago in range(10, -1, -1)]

    def project(spent):
        so_far = {"status": "running", "episodes": EpisodeCounts(search=11, test=0, errored=0), "spent_usd": spent}
        return projections.project(store, run.model_copy(update=so_far), ends, moment)

    assert project(cent).usd == pytest.approx(cent + plan.estimated_usd - 11 * plan.forecast.episode)
    assert project(cent).time_left.total_seconds() == 2 * (plan.search_episodes + plan.test_episodes - 11)
    assert project(Decimal("19.9")).usd == 20
    assert projections.project(store, run, ends, moment) is None


@pytest.mark.parametrize(
    ("before", "after", "pieces"),
    [
        ("crop(a, 10)", "crop(a, 20)", [("same", "crop(a, "), ("removed", "10"), ("added", "20"), ("same", ")")]),
        ("", "Look.", [("added", "Look.")]),
        (
            "Count the red dots",
            "Trace the long line",
            [("removed", "Count the red dots"), ("added", "Trace the long line")],
        ),
    ],
)
def test_a_diff_goes_word_by_word(before, after, pieces):
    assert word_diff(before, after) == pieces
