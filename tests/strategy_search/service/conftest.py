import pytest
from fastapi.testclient import TestClient

from strategy_search.service.app import create_app
from strategy_search.service.settings import Settings
from tests.support.provider import Provider
from tests.support.runs import config_for
from tests.support.scenario import respond
from tests.support.service import TOKEN


@pytest.fixture
def provider():
    with Provider(respond) as provider:
        yield provider


@pytest.fixture
def settings(provider, tmp_path, monkeypatch):
    return Settings({"scripted": config_for(provider, tmp_path, monkeypatch)}, TOKEN, max_upload_bytes=2**20)


@pytest.fixture
def api(store, settings):
    """The routes with nobody working the queue, so a submitted run stays queued."""
    return TestClient(create_app(store, settings), headers={"Authorization": f"Bearer {TOKEN}"})
