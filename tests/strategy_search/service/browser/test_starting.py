"""Signing in and out, and the form for a new search."""

import os
import shutil
from decimal import Decimal

import pytest

from strategy_search.service.settings import Settings
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from tests.support.service import TOKEN, zipped_with_accents

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def settings(configure):
    """With no place for a job, a run that is started stays queued."""
    return Settings({"scripted": configure(search={"rounds": 1})}, TOKEN, jobs=0, max_upload_bytes=2**20)


@pytest.fixture
def page(page):
    page.goto("/")
    page.select_option("[name=task]", "")
    return page


def choose(page, path):
    with page.expect_file_chooser() as chooser:
        page.click("[name=items]")
    chooser.value.set_files(path)


def write_sums(path, count=40, heading="question,answer"):
    path.write_text(f"{heading}\n" + "".join(f"What is {number} + 1?,{number + 1}\n" for number in range(count)))
    # A browser tells that a file has changed by this time.
    os.utime(path, (count + len(heading),) * 2)
    return path


def estimate(page):
    """The estimate, or the refusal."""
    page.get_by_role("button", name="Show the estimate").click()
    return page.locator(":is(.estimate, #new-search .error):visible").inner_text()


def start(page, service):
    page.get_by_role("button", name="Start").click()
    page.wait_for_url("**/runs/*")
    return runs.get(service.store, page.url.rpartition("/")[2])


def test_a_file_that_is_edited_is_never_paid_for_as_it_was(page, service, tmp_path):
    choose(page, items := write_sums(tmp_path / "items.csv", 20))
    assert "20 items" in estimate(page)
    before = runs.count(service.store)

    write_sums(items, 22)
    page.get_by_role("button", name="Start").click()
    page.get_by_text("items.csv has changed since it was chosen").wait_for()
    assert runs.count(service.store) == before

    choose(page, items)
    assert page.locator(".estimate").is_hidden()
    assert "22 items" in estimate(page)
    assert len(Journal(service.store, start(page, service).id).items()) == 22


def test_a_refusal_names_the_forms_own_fields_and_a_mended_file_is_read(page, tmp_path):
    choose(page, write_sums(tmp_path / "items.csv", 50_000))
    assert "limit of 1 MiB" in estimate(page)
    choose(page, items := write_sums(tmp_path / "items.csv", heading="Frage,answer"))
    assert "give it with “Question”" in estimate(page)
    write_sums(items, heading="question,answer\nWhat is missing?,")
    choose(page, items)
    assert "leave them out with “Skip bad rows”" in estimate(page)
    page.get_by_label("Skip bad rows").check()
    assert "1 round of 2 candidates" in estimate(page)


def test_only_the_start_button_starts_and_only_once(page, service, tmp_path):
    choose(page, write_sums(tmp_path / "sums.csv"))
    before, sent = runs.count(service.store), []
    page.on("request", lambda request: sent.append(request.url.rpartition("/")[2]))
    page.fill("[name=budget_usd]", "9")
    for _ in range(2):
        with page.expect_response("**/api/estimates"):
            page.keyboard.press("Enter")
        page.locator(".estimate").wait_for()
    page.get_by_role("button", name="Show the estimate").dblclick()
    page.locator(".estimate").wait_for()
    assert "runs" not in sent

    # The page stays, as it does while the next one is slow to load.
    page.route(f"{service.url}/runs/*", lambda route: route.fulfill(status=204))
    with page.expect_request(f"{service.url}/runs/*"):
        page.locator("[name=start]").evaluate("button => { button.click(); button.click() }")
    assert page.locator("[name=start]").is_disabled()
    assert sent.count("runs") == runs.count(service.store) - before == 1


def test_a_budget_that_buys_nothing_is_refused_and_a_huge_one_is_asked_about(page, service, tmp_path):
    choose(page, write_sums(tmp_path / "sums.csv"))
    for budget in ("0", "0.01"):
        page.fill("[name=budget_usd]", budget)
        assert "buys no result" in estimate(page) and page.locator("[name=start]").is_hidden()
    page.fill("[name=budget_usd]", "")
    assert "Yes, allow" not in estimate(page) and page.locator("[name=start]").is_enabled()
    page.fill("[name=budget_usd]", "1000000")
    estimate(page)
    assert page.locator("[name=start]").is_disabled()
    page.get_by_label("Yes, allow up to $1,000,000.00").check()
    assert start(page, service).budget_usd == 1_000_000


def test_a_cap_below_one_call_is_not_to_be_waited_out(page, caps, tmp_path):
    caps.append(Cap(Decimal("0.001"), "day"))
    choose(page, write_sums(tmp_path / "sums.csv"))
    refusal = estimate(page)
    assert "less than one call may cost" in refusal and "next day" not in refusal


def test_an_upload_shows_its_progress_may_hold_accents_and_outlives_its_hour(page, service, tmp_path):
    (archive := tmp_path / "größe.zip").write_bytes(zipped_with_accents())
    choose(page, archive)
    page.locator("#new-search .status").evaluate("""line => {
        window.said = [];
        new MutationObserver(() => said.push(line.textContent)).observe(line, { childList: true });
    }""")
    assert "40 items" in estimate(page)
    said = page.evaluate("said")
    assert said[0] == "Uploading größe.zip: 0%" and "pricing the plan" in said[-2] and not said[-1]

    for upload in (service.store.home / "uploads").iterdir():
        shutil.rmtree(upload)
    assert start(page, service).task == "größe"


def test_hints_a_question_and_the_proposer_reach_the_run(page, service, tmp_path):
    (archive := tmp_path / "dots.zip").write_bytes(zipped_with_accents(question=False))
    choose(page, archive)
    page.fill("[name=question]", "Which colour?")
    page.fill("[name=hints]", "The dot is tiny.\n\n  Crop first.")
    page.get_by_text("More settings").click()
    page.select_option("[name=proposer]", "external")
    estimate(page)
    run = start(page, service)
    proposer = run.spec["config"]["proposer"]
    assert (proposer["kind"], proposer["hints"]) == ("external", ["The dot is tiny.", "Crop first."])
    assert {row.item["question"] for row in Journal(service.store, run.id).items()} == {"Which colour?"}


def test_a_copy_of_the_cookie_is_signed_out_too(page):
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.context.add_cookies(cookies)
    assert page.goto("/").status == 401
