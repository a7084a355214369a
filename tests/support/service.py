"""The service, as the real `serve` command or inside the test process, and a browser to look at it with."""

import asyncio
import re
import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress
from unicodedata import normalize

import httpx2
import psutil
import uvicorn

from strategy_search.kernel.pictures import Picture
from strategy_search.service.app import create_app
from strategy_search.service.archives import zipped
from strategy_search.service.jobs import working_the_queue
from strategy_search.storage import runs
from tests.support.scenario import QUESTION, dot_items, is_proposer, respond, write_items

TOKEN = "a-token-for-the-tests"
_PATIENCE_MS = 90_000
# Left alone, Chromium contacts its maker at every start.
_QUIET_CHROMIUM = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def wait_for(condition, seconds=280):
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, "it did not happen in time"
        # On a busy machine, asking often would take the processor from what is waited for.
        time.sleep(min(0.05 + waited / 20, 1))
    return value


class _Reachable:
    def connect(self, url):
        self.url = url
        self.http = httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=120)

    def run(self, run_id):
        return self.http.get(f"/api/runs/{run_id}").raise_for_status().json()

    def ended(self, run_id):
        return wait_for(lambda: (run := self.run(run_id))["status"] not in ("queued", "running") and run)


class Service(_Reachable):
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

        url, self.port = wait_for(address).groups()
        self.connect(url)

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


class _Here(_Reachable):
    def ended(self, run_id):
        """Asking for the whole report each time would slow the run down."""
        wait_for(lambda: runs.get(self.store, run_id).status not in ("queued", "running"))
        return super().ended(run_id)


@contextmanager
def served_here(store, settings):
    """The routes and the queue on a loopback port, in threads of this process."""
    service, stopping = _Here(), threading.Event()
    app = create_app(store, settings, stopping)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener, working_the_queue(store, settings, stopping):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        service.connect(f"http://127.0.0.1:{listener.getsockname()[1]}")
        service.store, service.operations = store, app.state.operations
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield service
        finally:
            service.http.close()
            server.should_exit = True
            thread.join()
            service.operations.close()


def holding_the_proposer(may_answer):
    """The scenario's models, but a search stands still in the middle until the event is set."""

    async def held(call):
        while is_proposer(call) and not may_answer.is_set():
            await asyncio.sleep(0.05)
        return respond(call)

    return held


def find_chromium():
    """The headless shell does these tests in half the time of a whole browser."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET_CHROMIUM)


@contextmanager
def signed_in_page(browser, service):
    """Fails on a script's error, a breach of the content policy, or a request to anything but the service."""
    with browser.new_context(base_url=service.url, viewport={"width": 1280, "height": 900}) as context:
        page, faults = context.new_page(), []
        context.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.message))

        def logged(message):
            # Chromium also logs each refusal by the API, which the pages show.
            is_refusal = "Failed to load resource" in message.text and "/static/" not in message.location["url"]
            if message.type == "error" and not is_refusal:
                faults.append(message.text)

        page.on("console", logged)
        page.on("request", lambda sent: sent.url.startswith((service.url, "data:")) or faults.append(sent.url))
        context.request.get(f"/sign-in?token={TOKEN}", max_redirects=0)
        yield page
        assert not faults


def upload(api, content, name="items.zip"):
    return api.post("/api/uploads", params={"name": name}, content=content)


def zipped_items(folder, inside="", **options):
    """The scenario's items, zipped as a user would."""
    write_items(folder, **options)
    return zipped({inside + path.name: path.read_bytes() for path in folder.iterdir()})


def zipped_with_accents(in_table="NFC", in_zip="NFD", question=True):
    """As `zip` and Finder write it: the names are UTF-8, but the flag that says so is not set."""
    name, stand_in = normalize(in_zip, "größe-点"), "#" * len(normalize(in_zip, "größe-点").encode())
    files, rows = {}, ["image,answer" + ",question" * question]
    for item in dot_items():
        files[f"{stand_in}{item['id']}.png"] = Picture.from_image(item["images"][0]).data
        rows.append(f"{normalize(in_table, name)}{item['id']}.png,{item['answer']}" + f",{QUESTION}" * question)
    return zipped(files | {"items.csv": "\n".join(rows).encode()}).replace(stand_in.encode(), name.encode())


def submit_dots(api, folder, budget=20, seed=0, **fields):
    """Items drawn with another seed share no recorded calls."""
    sent = upload(api, zipped_items(folder / f"dots-{seed}", seed=seed), "dots.zip").raise_for_status().json()
    return api.post("/api/runs", json=sent | {"budget_usd": budget} | fields).raise_for_status().json()["run"]
