"""Where work goes. test_durability.py has real workers that die, and a cluster that loses a node."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest
import ray

from strategy_search.config import load_config
from strategy_search.executors import pool
from strategy_search.executors.agent import Job
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.workbench import WorkerLost
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy


def node(name, cpus, alive=True):
    return {"NodeID": name, "Alive": alive, "Resources": {"CPU": cpus} if cpus else {}}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [([node("a", 0), node("b", 1), node("c", 1, alive=False), node("d", 1)], ["b", "d"]), ([node("a", 0)], ["a"])],
)
def test_a_node_without_processors_works_only_when_it_is_alone(monkeypatch, nodes, expected):
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    assert pool._working_nodes() == expected


def test_a_ray_with_no_living_node_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(pool, "ray", SimpleNamespace(nodes=lambda: [node("a", 1, alive=False)], cluster_resources=dict))
    with pytest.raises(WorkerLost, match="no Ray node is alive"):
        pool.Pool(ledger=None, sandbox=SandboxSettings(), keys={}, concurrency=4)


@pytest.mark.slow
def test_an_item_keeps_to_one_real_worker_and_a_dead_one_is_replaced(embedded_ray, monkeypatch):
    monkeypatch.setattr(pool, "usable_cores", lambda: 2)
    setup = load_config("local").setup()
    jobs = [Job(setup=setup, strategy=Strategy(name="s"), item=Item(id=id, question="?", answer="")) for id in "abcdef"]

    async def process_id(bench, job):
        return os.getpid()

    async def die(bench, job):
        os.kill(os.getpid(), signal.SIGKILL)

    async def scenario():
        ledger = SimpleNamespace(is_thrifty=False)
        workers = pool.Pool(ledger, SandboxSettings(), {}, concurrency=2 * pool.EPISODES_PER_WORKER)
        try:
            before, again = [[await workers.run(process_id, job) for job in jobs] for _ in range(2)]
            with pytest.raises(WorkerLost):
                await workers.run(die, jobs[0])
            return before, again, [await workers.run(process_id, job) for job in jobs]
        finally:
            await workers.close()

    before, again, after = asyncio.run(scenario())
    assert before == again and len(set(before)) == 2 and os.getpid() not in before
    assert [old == new for old, new in zip(before, after, strict=True)] == [old != before[0] for old in before]
