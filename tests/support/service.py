"""The real `serve` command as a child process, and a browser to look at it with."""

import re
import shutil
import time
from contextlib import contextmanager, suppress

import httpx2
import psutil

from strategy_search.service.archives import zipped
from tests.support.scenario import write_items

TOKEN = "a-token-for-the-tests"
# Left alone, Chromium contacts its maker at every start.
_QUIET_CHROMIUM = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def wait_for(condition, seconds=280):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return value


class Service:
    """`cli` is a `scenario.Cli`. A restart takes the same port."""

    def __init__(self, cli, *arguments):
        self.cli, self.arguments, self.port = cli, arguments, 0
        self.log = cli.folder / "service.log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("w") as log:
            self.process = self.cli.start("serve", "--port", self.port, *self.arguments, stdout=log, stderr=log)

        def address():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Serving on (http://127\.0\.0\.1:(\d+))", self.log.read_text())

        self.url, self.port = wait_for(address).groups()
        self.http = httpx2.Client(base_url=self.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120)

    def stop(self):
        self.http.close()
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """`kill -9`, and then the Ray processes that it started, some of which would linger for a minute."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        self.http.close()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def run(self, run_id):
        return self.http.get(f"/api/runs/{run_id}").raise_for_status().json()

    def ended(self, run_id):
        return wait_for(lambda: (run := self.run(run_id))["status"] not in ("queued", "running") and run)


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET_CHROMIUM)


def upload(api, content, name="items.zip"):
    return api.post("/api/uploads", params={"name": name}, content=content)


def zipped_items(folder, inside="", **options):
    """The scenario's items, zipped as a user would."""
    write_items(folder, **options)
    return zipped({inside + path.name: path.read_bytes() for path in folder.iterdir()})


def submit_dots(api, folder, budget=20, seed=0):
    """Items drawn with another seed share no recorded calls."""
    sent = upload(api, zipped_items(folder / f"dots-{seed}", seed=seed), "dots.zip").raise_for_status().json()
    return api.post("/api/runs", json=sent | {"budget_usd": budget}).raise_for_status().json()["run"]
