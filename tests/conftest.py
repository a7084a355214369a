import asyncio
import gc
import os
import runpy
import signal
from pathlib import Path

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from strategy_search.executors.cluster import ray_running
from strategy_search.executors.sandbox.launcher import Launcher
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.storage.store import Store
from tests.support.in_process import SharedLauncher, stay_in_process

# Under xdist, a file's tests stay on one worker, and so do the files of a group, which share something slow to start.
# Groups go first and in this order, so that no worker is left with a long one at the end.
GROUPS = {
    "torch": (
        *("test_local", "test_cores", "test_eight_bits", "test_diffusion", "test_specialists", "test_operators"),
        *("test_learning", "test_learnt", "test_methods_end_to_end"),
    ),
    "chromium": ("browser",),
    "finished-search": ("export",),
    **{name: (f"test_{name}",) for name in ("durability", "served", "commands", "search", "install", "batches")},
}
SLOW_FIXTURES = {"embedded_ray", "shared_sandboxes"}
STARTUP = Path(__file__).parent / "support" / "startup"

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")
# Hypothesis would also draw the constants of whichever of our modules the earlier tests happen to have imported.
providers.is_local_module_file = lambda path: False


def pytest_configure(config):
    # A shell starts a background job with SIGINT ignored, which the commands under test would inherit in turn.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_path(STARTUP / "sitecustomize.py")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(STARTUP)]))
    # With huge pages, torch spends less of a real model's time on page faults.
    os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
    if config.getoption("numprocesses"):
        # The workers, which start after this, fill the cores. A library's own threads would only wait for each other.
        os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("real_processes"):
            item.add_marker(pytest.mark.slow)
        item.add_marker(pytest.mark.xdist_group(_group_of(item) or item.path.stem))
    items.sort(key=lambda item: [*GROUPS, None].index(_group_of(item)))


def _group_of(item):
    return next((group for group, names in GROUPS.items() if {item.path.stem, item.path.parent.name} & {*names}), None)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _in_process():
    """Its scope is the session's, so that it also holds for fixtures that several tests share."""
    launcher = SharedLauncher()
    with pytest.MonkeyPatch.context() as patch:
        stay_in_process(patch, launcher)
        yield patch, launcher
    asyncio.run(Launcher.close(launcher))


@pytest.fixture(autouse=True)
def _real_processes_if_marked(request, _in_process):
    patch, launcher = _in_process
    if is_marked := request.node.get_closest_marker("real_processes"):
        patch.undo()
    yield
    if is_marked:
        stay_in_process(patch, launcher)


@pytest.fixture(autouse=True)
def _never_the_users_home(tmp_path, monkeypatch):
    monkeypatch.setenv("STRATEGY_SEARCH_HOME", str(tmp_path / "home"))


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "home")
    yield store
    store.close()


@pytest.fixture
def embedded_ray():
    with ray_running():
        yield


@pytest.fixture(scope="session")
def shared_sandboxes(_in_process):
    return Sandboxes(SandboxSettings())
