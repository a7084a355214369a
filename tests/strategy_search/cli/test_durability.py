import json
import random
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from PIL import Image

from tests.support import two_nodes
from tests.support.crashes import crash_and_resume, descendants, end_after, query, repeated_calls, survivors, wait_for
from tests.support.provider import Provider
from tests.support.scenario import SMALL, WINNER, Cli, is_proposer, respond, write_items

pytestmark = pytest.mark.slow


@pytest.fixture
def provider():
    with Provider(respond, latency=0.05) as provider:
        yield provider


@pytest.fixture
def cli(tmp_path, provider):
    return Cli(tmp_path, provider.env)


@pytest.fixture
def search(tmp_path, provider):
    config = provider.write_config(tmp_path / "config.toml", "openai", search=SMALL | {"test": 4, "concurrency": 4})
    return ["search", "--task", write_items(tmp_path / "dots"), "--config", config, "--budget", 50, "--json"]


def workers(process):
    """Ray renames a process at each call, so one look can miss it."""
    return [one for one in descendants(process) if one.info["name"].startswith("ray::Worker")]


def summary_of(process):
    stdout, stderr = process.communicate(timeout=200)
    assert process.returncode == 0, stderr
    return json.loads(stdout)


def test_kill_9_at_random_points_loses_nothing_and_pays_nothing_twice(cli, provider, search):
    moments = sorted(random.Random(0).sample(range(1, 70, 10), 3))
    summary, in_flight = crash_and_resume(cli, provider, search, moments, resumes_on_ray=False)
    assert (summary["status"], summary["winner"]["name"], summary["candidates"]) == ("finished", WINNER, 4)
    assert 0 < in_flight <= 3 * 4


def test_kill_9_while_the_proposer_experiments_pays_for_nothing_again(cli, provider, tmp_path):
    def experiments_twice(call):
        if not is_proposer(call) or len(call.messages) == 5:
            return respond(call)
        opening = f"import time; print(time.time_ns()); display(generate_image('Try {len(call.messages)}', image_1))"
        return json.dumps({"experiments": [{"opening": opening, "toolkits": ["generate"], "traces": [1]}]})

    def third_proposal():
        return next((call for call in provider.calls if is_proposer(call) and len(call.messages) == 5), None)

    provider.respond, provider.fault = experiments_twice, lambda call: "stall" if call is third_proposal() else None
    small = {"rounds": 1, "candidates": 1, "train": 2, "dev": 2, "test": 2}
    config = provider.write_config(tmp_path / "config.toml", "openai", search=small)
    items = write_items(tmp_path / "dots")
    process = cli.start("search", "--task", items, "--config", config, "--budget", 50, on_ray=False)
    wait_for(lambda: third_proposal() or process.poll() is not None)
    survivors(end_after(process, provider, 0), seconds=0)
    assert cli.json("resume", cli.json("runs")[0]["run"])["candidates"] == 1
    assert sum(call.wants_picture for call in provider.calls) == 2
    assert [len(call.messages) for call in provider.calls if is_proposer(call)] == [1, 3, 5, 5]


def test_signals_and_cancel_stop_in_good_order_and_one_driver_holds_a_run(cli, provider, search, tmp_path):
    process = cli.start(*search)
    assert survivors(end_after(process, provider, 10, signal.SIGINT)) == []
    stopped = json.loads(process.stdout.read())
    assert (process.returncode, stopped["status"], stopped["test"]) == (3, "stopped", None)
    assert Path(stopped["winner"]["file"]).is_file()
    run = stopped["run"]

    Image.new("RGB", (96, 96), "black").save(tmp_path / "dots" / "dot-0.png")
    process = cli.start("resume", run)
    assert survivors(end_after(process, provider, 5, signal.SIGTERM)) == []
    assert process.returncode == 3
    assert "has changed since this run began" in process.stderr.read()

    provider.latency, calls = 1, len(provider.calls)
    process = cli.start("resume", run, on_ray=False)
    wait_for(lambda: len(provider.calls) > calls)
    assert "already running" in cli("resume", run, code=2).stderr
    cancelled = cli.json("cancel", run)
    assert (cancelled["status"], process.wait(60)) == ("cancelled", 3)
    assert (cancelled["spent_usd"], cancelled["unconfirmed_usd"]) == (float(provider.spent), 0)
    assert repeated_calls(provider) == 0


def test_a_dead_worker_is_replaced_and_only_its_calls_in_flight_are_repeated(cli, provider, search):
    process, provider.fault = cli.start(*search), lambda call: "stall" if call.number == 30 else None
    wait_for(lambda: len(provider.calls) > 30 or process.poll() is not None)
    family = descendants(process)
    pids = {process.pid, *(one.pid for one in family)}
    listening = [link for link in psutil.net_connections() if link.pid in pids and link.status == psutil.CONN_LISTEN]
    assert {link.laddr.ip.removeprefix("::ffff:") for link in listening} == {"127.0.0.1"}
    (head,) = (one for one in family if one.info["name"] == "gcs_server")
    assert Path(head.environ()["HOME"], "ray_bootstrap_config.yaml").is_file()
    assert head.environ()["RAY_USAGE_STATS_ENABLED"] == "0"

    (worker,) = wait_for(lambda: workers(process))
    worker.kill()
    summary = summary_of(process)
    assert (summary["status"], summary["winner"]["name"], summary["episodes"]["errored"]) == ("finished", WINNER, 0)
    assert repeated_calls(provider) <= 4
    assert survivors(family) == []


def test_a_cluster_that_loses_a_node_finishes(cli, provider, search):
    cli.env |= {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, two_nodes.__file__], env=cli.env, **pipes) as cluster:
        address, second_node = cluster.stdout.readline().split()

        def is_from_the_second_node(call):
            its_own = {child.pid for child in psutil.Process(int(second_node)).children()}
            return any(link.pid in its_own and link.laddr.port == call.client_port for link in psutil.net_connections())

        provider.fault = lambda call: "stall" if call.number >= 30 and is_from_the_second_node(call) else None
        process = cli.start(*search, "--ray-address", address)
        wait_for(lambda: any(call.fault for call in provider.calls) or process.poll() is not None)
        wait_for(lambda: len({one.info["ppid"] for one in workers(cluster)}) == 2)
        family, provider.fault = descendants(cluster), None
        print(file=cluster.stdin, flush=True)
        summary = summary_of(process)
    survivors(family, seconds=0)
    assert (summary["status"], summary["winner"]["name"], summary["episodes"]["errored"]) == ("finished", WINNER, 0)
    ((lost,),) = query(cli.home, "select count(*) from calls where state = 'unknown'")
    assert 0 < repeated_calls(provider) <= lost <= 4
