"""Starts an embedded Ray that keeps to this machine, or joins a cluster. Nothing else may call `ray.init`."""

import logging
import os
import secrets
import site
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from strategy_search.kernel.errors import RunStopped

# Ray reads some of these at import, so they are set first.
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Under `uv run`, Ray would copy the working folder, any .env included, to every worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Ray would answer SIGTERM with a crash report, where a run stops in good order.
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",
}
_OBJECT_STORE_BYTES = 2**29
# Ray keeps the first token that a process reads, so every embedded Ray of this process shares it.
_TOKEN = secrets.token_hex(32)
REAL_HOME = "STRATEGY_SEARCH_REAL_HOME"

_lock = threading.Lock()
_users = 0
_connection = ExitStack()
# Ray's processes die with the thread that started them, so that thread has to outlast every run.
_keeper = ThreadPoolExecutor(1, "ray-keeper")


@contextmanager
def ray_running(address: str | None = None) -> Iterator[None]:
    """Runs in one process share one Ray, which ends with the last of them. A Ray that the caller started is kept."""
    global _users
    with _lock:
        if not _users:
            _keeper.submit(_connection.enter_context, _connected(address)).result()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _connection.close()


def ray_is_alive() -> bool:
    """Whether this process is on a Ray that still has a node to run anything."""
    import ray

    # Asking for the nodes would otherwise start a Ray, with none of our settings.
    return ray.is_initialized() and any(node["Alive"] for node in ray.nodes())


@contextmanager
def private_ray_home() -> Iterator[dict[str, str]]:
    """The environment in which a Ray head contacts nothing of its own accord.

    A starting head asks the cloud metadata services where it is. No flag turns that off, but it is skipped when the
    home folder has a bootstrap file, so the head gets a home of its own.
    """
    # Ray's socket paths must stay short, which rules out the per-user temporary folder of macOS.
    with tempfile.TemporaryDirectory(prefix="ss-", dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        kept = {REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
        yield {**_ALWAYS, **kept, "HOME": home, "RAY_TMPDIR": home}


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    os.environ.update(_ALWAYS)
    with ExitStack() as stack:
        if address is None:
            # Otherwise a route lookup makes Ray listen on the LAN address.
            stack.enter_context(_environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}))
        import ray

        if not ray.is_initialized():
            if address is None:
                _embed(stack)
            else:
                stack.callback(ray.shutdown)
                _join(address)
        yield


def _embed(stack: ExitStack) -> None:
    import ray
    from ray._private import ray_constants

    # The caller may have imported Ray before the variable was set.
    ray_constants.ENABLE_RAY_CLUSTER = False
    private = stack.enter_context(private_ray_home())
    # At Ray's usual low priority, any other busy program would starve a local model.
    private["RAY_worker_niceness"] = "0"
    stack.enter_context(_environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}))
    stack.callback(ray.shutdown)
    with _environment(private):
        ray.init(
            address="local",
            num_cpus=1,
            resources={"TPU": 0},
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise RunStopped(f"cannot join the Ray cluster at {address}: {error}", "cluster") from error


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
