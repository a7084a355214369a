"""A search that waits for a person's candidates."""

import json
import re
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from strategy_search.budget.money import usd
from strategy_search.running.preparing import prepare_search
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.runs import hold_until_a_run_stops
from tests.support.scenario import COLOURS, QUESTION, dot_items
from tests.support.service import wait_for

pytestmark = pytest.mark.slow

MARKUP = "<img src=x> ![x](/x.png) [link](/x)"
ENLARGE = {"name": "enlarge", "opening": "display(trim(image_1))"}


def press(page, button, strategies):
    page.fill("[name=strategies]", strategies if isinstance(strategies, str) else json.dumps(strategies))
    page.get_by_role("button", name=button).click()


@pytest.fixture(scope="module")
def waiting(service, settings):
    """A search of multiple-choice items, for the tests that leave it waiting."""
    task = task_from_items([item | {"choices": list(COLOURS)} for item in dot_items(seed=50)])
    prepared = prepare_search(task, settings.profile(None).with_options("external"), budget=Decimal(20))
    return service.ended(prepared.save(service.store, served=True, profile="scripted"))["run"]


def test_a_person_reads_the_brief_tries_and_submits(page, service, submit):
    run_id = submit(proposer="external", hints=[MARKUP])
    service.ended(run_id)
    page.goto("/")
    assert page.locator(f"#run-{run_id} .badge").inner_text() == "Needs candidates"
    page.goto(f"/runs/{run_id}")
    page.get_by_role("link", name="Read the brief").click()
    brief = page.get_by_label("The brief", exact=True)
    assert MARKUP in brief.inner_text() and not brief.locator("a, img:not([src^='data:'])").count()
    assert brief.locator("img").first.evaluate("img => img.decode().then(() => img.naturalWidth)") == 96

    press(page, "Run the opening", "{")
    page.get_by_text("That is not valid JSON").wait_for()
    press(page, "Run the opening", typo := {"name": "typo", "opening": "dispaly(image_1)"})
    page.locator(".tryouts .failed", has_text="NameError").first.wait_for()
    press(page, "Submit", typo)
    page.get_by_role("alert").get_by_text("dispaly").wait_for()
    press(page, "Try with the model", ENLARGE)
    page.get_by_text("3 train items, for $").wait_for()
    assert page.get_by_alt_text("What the opening showed").count() == page.locator(".tryouts .better").count() == 3

    stale = page.context.new_page()
    stale.goto(page.url)
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("Round 2 of 2 is waiting").wait_for()
    press(stale, "Submit", ENLARGE | {"name": "late", "guidance": "Look."})
    stale.get_by_text("meant for round 1, but round 2 is waiting").wait_for()
    assert "late" not in Journal(service.store, run_id).candidates()
    stale.close()

    journal = Journal(service.store, run_id)
    dev = {row.id for row in journal.items() if row.split == "dev"}
    ranking = next(row for row in journal.episodes("search").values() if row.item_id in dev)
    assert page.request.get(f"/runs/{run_id}/episodes/{ranking.id}").status == 404
    assert not page.get_by_role("link", name="Download").count()
    for path in ("candidates/0", "results?split=dev"):
        page.goto(f"/runs/{run_id}/{path}")
        assert dev.isdisjoint(shown := page.locator(".row-link").all_inner_texts()) and shown
    page.goto(f"/compare?first={run_id}:baseline&second={run_id}&split=dev&show=all")
    assert dev.isdisjoint(shown := page.locator("#items .pictured").all_inner_texts()) and shown

    page.goto(f"/runs/{run_id}/brief")
    page.once("dialog", lambda question: question.accept())
    press(page, "Finish", "")
    page.get_by_role("heading", name="The winner is better").wait_for()
    assert "Saved by racing" not in page.inner_text("#tiles")


def test_a_try_shows_the_question_the_input_and_answers_in_one_spelling(page, waiting):
    page.goto(f"/runs/{waiting}/brief")
    press(page, "Try with the model", [ENLARGE, {"name": "told", "extends": "enlarge", "guidance": "Name it."}])
    tried = page.locator(".tryouts section", has_text="told").locator("li").first
    gold, answer = (tried.locator("dd").nth(place).inner_text().split()[0] for place in (0, 1))
    assert gold == answer and gold in COLOURS and QUESTION in tried.inner_text()
    tried.get_by_alt_text("Input picture").click()
    assert page.locator("dialog img").bounding_box()["height"] > 600
    page.keyboard.press("Escape")
    assert page.locator("dialog").is_hidden()


def test_nothing_is_not_submitted_and_a_draft_reaches_a_new_tab(page, service, waiting):
    page.goto(f"/runs/{waiting}/brief")
    for button in ("Submit", "Run the opening"):
        press(page, button, "[]")
        expect(page.get_by_role("alert")).to_have_text("Write at least one strategy.")
    page.fill("[name=strategies]", "half a thought")
    assert page.get_by_role("alert").is_hidden()
    other = page.context.new_page()
    other.goto(page.url)
    assert other.input_value("[name=strategies]") == "half a thought"


def test_the_run_page_gives_the_token_for_an_agent(page, service, waiting):
    page.goto(f"/runs/{waiting}")
    page.get_by_text("Let an agent do it").click()
    token = service.http.get(f"/api/runs/{waiting}/token").json()["token"]
    assert f"={token}\nstrategy-search brief {waiting} --server {service.url}" in page.inner_text("#for-an-agent pre")


def test_a_try_can_be_stopped(page, service, provider, waiting, monkeypatch):
    hold_until_a_run_stops(provider, monkeypatch)
    page.goto(f"/runs/{waiting}/brief")
    slow = {"name": "slow", "opening": "display(generate_image('Enlarge the dot slowly.', image_1))"}
    press(page, "Try with the model", [slow, ENLARGE])
    wait_for(lambda: page.wait_for_timeout(10) or provider.in_flight)
    page.get_by_role("button", name="Stop trying").click()
    page.get_by_text("It stopped early").wait_for()
    page.get_by_role("button", name="Stop trying").wait_for(state="hidden")
    run = service.run(waiting)
    assert page.locator(".tryouts section").count() == 1
    assert (run["stop_reason"], run["unconfirmed_usd"]) == ("awaiting_candidates", 0)


def test_tries_that_use_up_the_budget_show_what_they_bought_and_it_can_be_raised(page, service, submit):
    run = service.ended(submit(proposer="external"))
    quick = ENLARGE | {"toolkits": ["edit"], "max_turns": 1}
    runs.change(service.store, run["run"], budget_usd=Decimal(str(run["spent_usd"])))
    refused = service.http.post(f"/api/runs/{run['run']}/try", json={"strategy": quick}).json()["detail"]
    # There is room for a call's upper bound until a call or two have been billed.
    room = Decimal(re.search(r"up to \$([\d.]+)", refused)[1]) + Decimal("0.001")
    budget = Decimal(str(run["spent_usd"])) + room
    runs.change(service.store, run["run"], budget_usd=budget)
    page.goto(f"/runs/{run['run']}/brief")
    assert page.inner_text("#left") == usd(room)
    page.fill("[name=items]", "6")
    press(page, "Try with the model", quick)
    page.get_by_text("cannot cover another call").wait_for()
    spent = Decimal(str(service.run(run["run"])["spent_usd"]))
    assert 0 < page.locator(".tryouts li").count() < 6 and page.inner_text("#left") == usd(budget - spent)
    assert f"for {usd(spent - Decimal(str(run['spent_usd'])))}" in page.inner_text(".tryouts h2")

    page.get_by_role("link", name="change it").click()
    page.fill("[name=budget_usd]", "9")
    page.get_by_role("button", name="Change the budget").click()
    expect(page.locator("#tiles")).to_contain_text("of $9.00")
    assert service.ended(run["run"])["stop_reason"] == "awaiting_candidates"
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("heading", name="Cancelled early").wait_for()
