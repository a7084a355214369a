import asyncio
from contextlib import nullcontext

import pytest

from strategy_search.executors.cluster import ray_running
from strategy_search.executors.sandbox import Sandboxes, SandboxSettings
from strategy_search.storage.store import Store
from tests.support.runs import PoolInProcess

LONGEST_FILES = ("durability", "commands", "served", "search", "external", "specialists", "methods_end_to_end", "api")
SLOW_FIXTURES = {"shared_ray", "shared_sandboxes"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The longest files start first, so that no worker is left with one of them at the end.
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in LONGEST_FILES)


@pytest.fixture(autouse=True)
def _never_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("STRATEGY_SEARCH_HOME", str(tmp_path / "home"))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "home")
    yield store
    store.close()


@pytest.fixture(scope="session")
def shared_ray():
    """Keeps one embedded Ray up, so that runs driven inside the test process do not each start their own."""
    with ray_running():
        yield


@pytest.fixture(scope="session")
def shared_sandboxes():
    """A fork server takes longer to start than most scripted searches take to run."""
    sandboxes = Sandboxes(SandboxSettings())
    yield sandboxes
    asyncio.run(sandboxes.close())


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("strategy_search.executors.gateway.FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setattr("strategy_search.running.scorer.RETRY_SECONDS", (0.01, 0.01))


@pytest.fixture
def without_ray(monkeypatch, quick_retries, shared_sandboxes):
    """Runs that are driven inside the test process also run their episodes there."""
    monkeypatch.setattr("strategy_search.running.driver.ray_running", nullcontext)
    monkeypatch.setattr("strategy_search.executors.pool.Pool", lambda *args: PoolInProcess(*args, shared_sandboxes))
