import pytest

from strategy_search.executors.cluster import ray_running
from strategy_search.storage.store import Store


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
