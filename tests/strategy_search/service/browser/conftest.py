"""The pages in Chromium. All the tests share one browser, and one service that runs in this process."""

from itertools import count

import pytest

from strategy_search.service.settings import Settings
from strategy_search.storage import browsing, runs
from strategy_search.storage.store import Store
from tests.support.provider import Provider
from tests.support.runs import config_for
from tests.support.scenario import respond
from tests.support.service import TOKEN, chromium, find_chromium, served_here, signed_in_page, submit_dots

_SEEDS = count(100)


@pytest.fixture(scope="package")
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture(scope="package")
def settings(provider, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:

        def configure(**sections):
            return config_for(provider, tmp_path_factory.mktemp("config"), patch, **sections)

        models = {"generator": {"model": "gemini-3-pro-image"}, "draft_generator": {"model": "gemini-nano-banana-2.1"}}
        preparing = configure(wire="gemini", search={"test": 4}, **models)
        second = preparing.reasoner.model_copy(update={"writes_code": False})
        profiles = {
            "scripted": configure(),
            "batched": configure(search={"batch": True}),
            "many": preparing.model_copy(update={"other_reasoners": (second,)}),
        }
        yield Settings(profiles, TOKEN, caps=[], max_upload_bytes=2**20)


@pytest.fixture(scope="package")
def service(settings, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("strategy_search.service.jobs.CHECK_SECONDS", 1)
        with served_here(store, settings) as service:
            yield service
    store.close()


@pytest.fixture(scope="package")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def submit(service, tmp_path_factory):
    """Each search gets items of its own, so that it reuses no other's calls."""
    return lambda **fields: submit_dots(service.http, tmp_path_factory.mktemp("items"), seed=next(_SEEDS), **fields)


@pytest.fixture
def caps(settings):
    """The service's own list, for a test to fill."""
    yield settings.caps
    settings.caps.clear()


@pytest.fixture
def runs_stay_queued(service, settings, monkeypatch):
    monkeypatch.setitem(vars(settings), "jobs", 0)
    yield
    for run_id in browsing.queued(service.store):
        runs.cancel(service.store, run_id)


@pytest.fixture
def page_with_charts(browser, service):
    with signed_in_page(browser, service) as page:
        yield page


@pytest.fixture
def page(page_with_charts):
    """Without Plotly, which takes longer to load than all the rest of a page."""
    stand_in = {"body": "window.Plotly = { react() {} }", "content_type": "text/javascript"}
    page_with_charts.context.route("**/plotly.min.js", lambda route: route.fulfill(**stand_in))
    return page_with_charts
