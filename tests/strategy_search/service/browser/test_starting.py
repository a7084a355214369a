"""Signing in and out, and the form for a new search."""

import os
import shutil
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from strategy_search.kernel.pictures import Picture
from strategy_search.service.archives import unzip, zipped
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.journal import Journal
from strategy_search.tasks import TaskSettings, load_task
from tests.support.scenario import QUESTION, dot_items
from tests.support.service import TOKEN, zipped_with_accents

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("runs_stay_queued")]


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


def choose_zip(page, folder, files):
    (archive := folder / "parts.zip").write_bytes(zipped(files))
    choose(page, archive)


def dots(path="{answer}/{id}.png"):
    return {path.format(**item): Picture.from_image(item["images"][0]).data for item in dot_items()}


def labels(heading="image,answer", path="{id}.png"):
    return "\n".join([heading, *(f"{path.format(**item)},{item['answer']}" for item in dot_items())])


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
    assert "2 rounds of 2 candidates" in estimate(page)


def test_only_the_start_button_starts_and_only_once(page, service, tmp_path):
    choose(page, write_sums(tmp_path / "sums.csv"))
    before, sent = runs.count(service.store), []
    page.on("request", lambda request: sent.append(request.url.rpartition("/")[2]))
    page.fill("[name=budget_usd]", "9")
    for _ in range(2):
        with page.expect_response("**/estimate"):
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


def test_hints_a_question_an_accuracy_and_the_proposer_reach_the_run(page, service, tmp_path):
    (archive := tmp_path / "dots.zip").write_bytes(zipped_with_accents(question=False))
    choose(page, archive)
    page.fill("[name=question]", "Which colour?")
    page.fill("[name=hints]", "The dot is tiny.\n\n  Crop first.")
    page.fill("[name=accuracy]", "97.1")
    page.get_by_text("More settings").click()
    page.select_option("[name=proposer]", "external")
    estimate(page)
    run = start(page, service)
    assert run.spec["config"]["search"]["accuracy"] == 0.971
    proposer = run.spec["config"]["proposer"]
    assert (proposer["kind"], proposer["hints"]) == ("external", ["The dot is tiny.", "Crop first."])
    assert {row.item["question"] for row in Journal(service.store, run.id).items()} == {"Which colour?"}


@pytest.mark.parametrize(
    "files",
    [
        dots() | dict.fromkeys(["LICENSE.txt", "README.txt", "classes.txt"], "Some\nlines\n"),
        dots() | {"dataset-metadata.json": '{"title": "Dots", "id": "someone/dots"}'},
        dots("{id}.png") | {"labels.csv": labels(), "._labels.csv": b"\0\5\26\7"},
        dots("images/{id}.png") | {"annotations/labels.csv": labels(path="images/{id}.png")},
    ],
    ids=["texts", "metadata", "hidden", "annotations"],
)
def test_an_upload_is_read_as_its_folder_would_be(page, service, tmp_path, files):
    choose_zip(page, tmp_path, files)
    page.fill("[name=question]", QUESTION)
    assert "40 items" in estimate(page)
    unzip(tmp_path / "parts.zip", tmp_path / "parts", 2**20)
    local = load_task(str(tmp_path / "parts"), settings=TaskSettings(question=QUESTION))
    assert start(page, service).spec["task_fingerprint"] == local.fingerprint


def test_one_of_several_tables_is_chosen_and_its_columns_are_matched(page, service, tmp_path):
    tables = {f"notes/{name}.csv": labels("Foto,Klasse", "images/{id}.png") for name in ("labels", "older")}
    choose_zip(page, tmp_path, dots("images/{id}.png") | tables)
    page.fill("[name=question]", QUESTION)
    refusal = estimate(page)
    assert "notes/labels.csv" in refusal and refusal.endswith("Choose one with “Table”.")
    page.select_option("[name=table]", "notes/labels.csv")
    refusal = estimate(page)
    assert refusal.endswith("“Match columns”.") and "config" not in refusal and str(service.store.home) not in refusal
    page.get_by_label("The column of the picture").select_option(index=1)
    page.get_by_label("The column of the right answer").select_option(index=2)
    assert "40 items" in estimate(page)
    assert Journal(service.store, start(page, service).id).items()[0].item["images"]


def test_a_table_without_its_pictures_is_told_so_in_view_until_it_is_mended(page, tmp_path):
    page.set_viewport_size({"width": 390, "height": 600})
    (table := tmp_path / "labels.csv").write_text(labels())
    choose(page, table)
    page.fill("[name=question]", QUESTION)
    page.keyboard.press("Enter")
    expect(error := page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert "Zip it together with its pictures" in error.inner_text() and "\n" not in error.inner_text()
    choose_zip(page, tmp_path, dots())
    assert error.is_hidden()


def test_the_estimate_shows_findings_with_their_pictures(page, tmp_path):
    pictures = dots()
    choose_zip(
        page, tmp_path, pictures | {"pink/only.png": Picture.from_image(dot_items(1, seed=9)[0]["images"][0]).data}
    )
    page.fill("[name=question]", QUESTION)
    estimate(page)
    picture = page.locator(".finding img").first
    picture.scroll_into_view_if_needed()
    assert picture.evaluate("img => img.decode().then(() => img.naturalWidth)") == 96
    assert page.locator(".finding figcaption").first.inner_text().endswith(".png")


def test_an_empty_seed_is_the_default_and_a_wrong_one_is_pointed_at(page, tmp_path):
    choose(page, write_sums(tmp_path / "sums.csv"))
    for seed in ("-1", ""):
        page.get_by_text("More settings").click()
        page.fill("[name=seed]", seed)
        page.get_by_text("More settings").click()
        page.get_by_role("button", name="Show the estimate").click()
        if seed:
            expect(page.locator("[name=seed]")).to_be_focused()
            page.get_by_text("More settings").click()
    page.locator(".estimate").wait_for()


def test_choosing_other_days_leaves_the_form_as_it_is(page, tmp_path):
    choose(page, write_sums(tmp_path / "sums.csv"))
    page.fill("[name=hints]", "Add up.")
    page.get_by_role("link", name="Today", exact=True).click()
    page.wait_for_url("**period=today*")
    page.get_by_role("button", name="Show", exact=True).click()
    page.wait_for_url("**since=*")
    page.go_back()
    expect(page.locator("#days [aria-current]")).to_have_text("Today")
    assert page.input_value("[name=hints]") == "Add up." and "40 items" in estimate(page)


def test_a_second_tab_that_is_signed_out_is_led_to_sign_in(page):
    other = page.context.new_page()
    other.goto("/compare")
    page.goto("/?period=week")
    # It must not notice by itself.
    page.route("**/?period=week", lambda route: route.abort())
    other.get_by_role("button", name="Sign out").click()
    other.wait_for_url("**/sign-in")
    page.get_by_role("link", name="Costs as CSV").click()
    page.unroute("**/?period=week")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    page.wait_for_url("**/?period=week")

    other.goto("/compare")
    for tab in (page, other):
        tab.get_by_role("button", name="Sign out").click()
        tab.wait_for_url("**/sign-in")
    other.get_by_label("Token").fill(TOKEN)
    other.keyboard.press("Enter")
    other.get_by_role("heading", name="Overview").wait_for()


def test_a_copy_of_the_cookie_is_signed_out_too(page):
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.context.add_cookies(cookies)
    assert page.goto("/").status == 401
