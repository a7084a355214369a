import re
import stat
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from strategy_search.kernel.errors import BadInput
from strategy_search.service import sessions
from strategy_search.service.app import create_app
from strategy_search.service.settings import load_profiles, token_for
from tests.support.service import TOKEN

pytestmark = pytest.mark.slow

PAGE = {"Accept": "text/html"}


@pytest.fixture
def stranger(api):
    return TestClient(api.app, follow_redirects=False)


@pytest.fixture
def browser(stranger):
    assert stranger.get("/sign-in", params={"token": TOKEN}).status_code == 303
    return stranger


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x"])
def test_only_health_and_the_sign_in_are_open(api, stranger, authorization):
    documented = api.get("/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"{\w+}", "r1", path)) for path in documented for method in documented[path]]
    pages = ["/", "/docs", "/openapi.json", "/runs/r1", "/static/page.js", f"/pictures/{'0' * 64}.png", "/sign-in/x"]
    statuses = {
        path: stranger.request(method, path, headers={"Authorization": authorization}).status_code
        for method, path in [*routes, *(("get", page) for page in pages)]
    }
    assert statuses.pop("/healthz") == stranger.get("/sign-in").status_code == 200
    assert set(statuses.values()) == {401}


def test_a_page_asks_for_the_token_and_leads_back(stranger):
    asked = stranger.get("/runs/r1/compare?show=fixed", headers=PAGE)
    assert asked.status_code == 401
    assert 'name="then" value="/runs/r1/compare?show=fixed"' in asked.text
    assert "not this service" in stranger.post("/sign-in", data={"token": "wröng"}).text
    answer = stranger.post("/sign-in", data={"token": TOKEN, "then": "/runs/r1/compare?show=fixed"})
    assert answer.headers["location"] == "/runs/r1/compare?show=fixed"
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie


@pytest.mark.parametrize("then", ["//other.test", "/\\other.test", "https://other.test", "/\t/other.test"])
def test_signing_in_never_leads_to_another_site(stranger, then):
    assert stranger.post("/sign-in", data={"token": TOKEN, "then": then}).headers["location"] == "/"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "http://testserver"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://testserver:81"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_session_serves_only_its_own_pages(browser, headers, status):
    assert browser.post("/api/profiles", headers=headers).status_code == (405 if status == 200 else status)
    assert browser.get("/api/profiles", headers=headers).status_code == 200


def test_a_session_ends(browser, monkeypatch):
    ((name, session),) = browser.cookies.items()
    assert browser.get("/").status_code == 200
    browser.post("/sign-out")
    assert browser.get("/").status_code == 401
    assert browser.get("/", headers={"Cookie": f"{name}={session}"}).status_code == 401
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    expired = browser.get("/sign-in", params={"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    assert browser.get("/", headers={"Cookie": expired}).status_code == 401


def test_a_session_outlasts_a_restart_and_anothers_sign_out_but_not_a_new_token(browser, api, store, settings):
    other = TestClient(api.app)
    other.get("/sign-in", params={"token": TOKEN})
    other.post("/sign-out")
    ((name, session),) = browser.cookies.items()
    assert TestClient(create_app(store, settings), cookies={name: session}).get("/").status_code == 200
    renewed = TestClient(create_app(store, replace(settings, token="new")))
    renewed.get("/sign-in", params={"token": "new"})
    (name,) = renewed.cookies
    assert TestClient(renewed.app, cookies={name: session}).get("/").status_code == 401


def test_every_answer_forbids_inline_and_foreign_code(api, stranger):
    for answer in (api.get("/"), api.get("/docs"), api.get("/nowhere", headers=PAGE), stranger.get("/", headers=PAGE)):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "http" not in answer.text


def test_a_made_token_is_private_and_kept(tmp_path, monkeypatch):
    monkeypatch.delenv("STRATEGY_SEARCH_TOKEN", raising=False)
    token = token_for(tmp_path)
    assert len(token) > 40 and token_for(tmp_path) == token
    assert stat.S_IMODE((tmp_path / "token").stat().st_mode) == 0o600
    monkeypatch.setenv("STRATEGY_SEARCH_TOKEN", "given\n")
    assert token_for(tmp_path) == "given"


def test_a_profile_without_its_key_is_refused_at_the_start(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(BadInput, match="OPENAI_API_KEY"):
        load_profiles(["openai"])
