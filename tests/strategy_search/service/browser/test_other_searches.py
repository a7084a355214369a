"""Searches that wait for a person or a batch, or that have more models than usual."""

import json

import pytest

from strategy_search.budget.money import usd
from strategy_search.service.settings import Settings
from strategy_search.storage.journal import Journal
from tests.support.service import TOKEN, submit_dots, wait_for

pytestmark = pytest.mark.slow

MARKUP = "<img src=x> ![x](/x.png) [link](/x)"


@pytest.fixture(scope="module")
def settings(configure):
    models = {"generator": {"model": "gemini-3-pro-image"}, "draft_generator": {"model": "gemini-nano-banana-2.1"}}
    drafting = configure(wire="gemini", **models)
    second = drafting.reasoner.model_copy(update={"writes_code": False})
    profiles = {
        "scripted": configure(),
        "batched": configure(search={"batch": True}),
        "many": drafting.model_copy(update={"other_reasoners": (second,)}),
    }
    return Settings(profiles, TOKEN)


def test_a_person_reads_the_brief_tries_and_submits(page, service, tmp_path):
    run_id = submit_dots(service.http, tmp_path, proposer="external", hints=[MARKUP])
    service.ended(run_id)
    page.goto("/")
    assert page.locator(f"#run-{run_id} .badge").inner_text() == "Needs candidates"
    page.goto(f"/runs/{run_id}")
    page.get_by_role("link", name="Read the brief").click()
    brief = page.get_by_label("The brief", exact=True)
    assert MARKUP in brief.inner_text() and not brief.locator("a, img:not([src^='data:'])").count()
    assert brief.locator("img").first.evaluate("img => img.naturalWidth") == 96

    def press(button, strategies):
        page.fill("[name=strategies]", strategies if isinstance(strategies, str) else json.dumps(strategies))
        page.get_by_role("button", name=button).click()

    press("Run the opening", "{")
    page.get_by_text("That is not valid JSON").wait_for()
    press("Run the opening", typo := {"name": "typo", "opening": "dispaly(image_1)"})
    page.locator(".tryouts [data-field=error]", has_text="NameError").first.wait_for()
    press("Submit", typo)
    page.get_by_role("alert").get_by_text("dispaly").wait_for()
    press("Try with the model", enlarge := {"name": "enlarge", "opening": "display(trim(image_1))"})
    page.get_by_text("3 train items, for $").wait_for()
    assert page.locator(".tryouts img").count() == page.get_by_text("(score 1)").count() == 3

    page.reload()
    assert json.loads(page.input_value("[name=strategies]")) == enlarge
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("Round 2 of 2 is waiting").wait_for()

    journal = Journal(service.store, run_id)
    dev = {row.id for row in journal.items() if row.split == "dev"}
    ranking = next(row for row in journal.episodes("search").values() if row.item_id in dev)
    assert page.request.get(f"/runs/{run_id}/episodes/{ranking.id}").status == 404
    assert not page.get_by_role("link", name="Download").count()
    for path in ("candidates/0", "results?split=dev"):
        page.goto(f"/runs/{run_id}/{path}")
        assert dev.isdisjoint(shown := page.locator(".row-link").all_inner_texts()) and shown

    page.goto(f"/runs/{run_id}/brief")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Finish").click()
    page.get_by_role("heading", name="The winner is better").wait_for()
    assert "Saved by racing" not in page.inner_text("#tiles")


def test_a_run_that_awaits_a_batch_goes_on_by_itself_or_is_cancelled(page, service, provider, tmp_path, monkeypatch):
    monkeypatch.setattr("strategy_search.budget.jobs.FIRST_POLL_SECONDS", 0.05)
    monkeypatch.setattr("strategy_search.budget.jobs.LONGEST_POLL_SECONDS", 0.05)
    monkeypatch.setattr(provider.batches, "is_ready", lambda job: False)
    kept, cancelled = ids = [
        submit_dots(service.http, tmp_path, seed=seed, profile="batched", proposer="external") for seed in (1, 2)
    ]
    assert [service.ended(run_id)["stop_reason"] for run_id in ids] == ["awaiting_batch"] * 2
    page.goto("/")
    assert page.locator(f"#run-{kept} .badge").inner_text() == "Waiting: batch"

    page.goto(f"/runs/{cancelled}")
    (batch,) = service.run(cancelled)["batches"]
    assert f"{batch['calls']}\t{usd(batch['reserved_usd'])}" in page.inner_text("#batches")
    page.get_by_role("button", name="Cancel run").click()
    page.get_by_role("heading", name="Cancelled early").wait_for()
    wait_for(lambda: not service.run(cancelled)["batches"])

    provider.batches.is_ready = lambda job: True
    wait_for(lambda: service.run(kept)["stop_reason"] == "awaiting_candidates")
    assert (service.run(cancelled)["status"], service.run(cancelled)["reserved_usd"]) == ("cancelled", 0)


def test_draft_against_real_spend_and_each_reasoners_result(page, service, tmp_path):
    run = service.ended(submit_dots(service.http, tmp_path, budget=50, seed=3, profile="many"))
    page.goto(f"/runs/{run['run']}")
    drafts, (other,) = run["drafts"], run["transfer"]
    spent = page.locator("#drafts td:last-child").all_inner_texts()
    assert spent == [usd(drafts["spent_usd"]), usd(drafts["real_spent_usd"])] and drafts["episodes"]
    for row, result in zip(page.locator("#reasoners tbody tr").all(), (run["test"], other), strict=True):
        assert f"{result['baseline']:.1%}\t{result['winner']:.1%}" in row.inner_text()
    assert other["model"] in page.inner_text("#reasoners")
    assert f"the {run['test']['items']} held-out items" in page.inner_text("#covered")

    page.locator("#leaderboard .leader .row-link").click()
    assert {"draft pictures", "reasoner 2"} <= set(page.locator("#episodes small").all_inner_texts())
