import json

import httpx2
import pytest
import typer

from strategy_search.cli.launching import conclude
from strategy_search.cli.remote import RemoteClient
from strategy_search.kernel.errors import RunStopped
from tests.support.scenario import Cli, write_items
from tests.support.service import TOKEN, submit_dots


def client_given(monkeypatch, *answers):
    """The client, and the methods of the requests that it sends."""
    client, waiting, sent = RemoteClient("http://127.0.0.1:8000", TOKEN), iter(answers), []
    monkeypatch.setattr(client._http, "request", lambda method, *_, **__: sent.append(method) or next(waiting))
    return client, sent


def test_following_outwaits_a_proxy_and_leaves_a_cancelled_run_cancelled(api, tmp_path, monkeypatch, capsys):
    run_id = submit_dots(api, tmp_path)
    queued, cancelled = api.get(f"/api/runs/{run_id}"), api.post(f"/api/runs/{run_id}/cancel")
    client, sent = client_given(monkeypatch, queued, httpx2.Response(503, text="no healthy upstream"), cancelled)
    with pytest.raises(typer.Exit) as ended:
        conclude(client.follow(client.report(run_id)), as_json=True, server=client.url)
    assert (ended.value.exit_code, json.loads(capsys.readouterr().out)["status"], sent) == (3, "cancelled", ["GET"] * 3)


def test_an_upload_holds_the_larger_test_that_an_accuracy_takes(api, settings, tmp_path, monkeypatch):
    settings.profiles["scripted"] = settings.profile(None).with_options(train=4, dev=4, test="auto", learn=8)
    monkeypatch.setattr("strategy_search.service.connection.httpx2.Client", lambda **_: api)
    command, task = Cli(tmp_path, {"STRATEGY_SEARCH_TOKEN": TOKEN}), write_items(tmp_path / "dots", 420)
    options = ("--task", task, "--server", "http://127.0.0.1:8000", "--accuracy", 0.99, "--budget", 900, "--dry-run")
    assert command.json("search", *options)["test"] == 210


def test_the_services_own_503_is_passed_on_at_once(monkeypatch):
    client, _ = client_given(monkeypatch, httpx2.Response(503, json={"detail": "the disk is full"}))
    with pytest.raises(RunStopped, match="the disk is full"):
        client.report("r1")
