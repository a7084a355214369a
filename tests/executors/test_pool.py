from types import SimpleNamespace

import pytest

from strategy_search.executors import pool
from strategy_search.executors.sandbox import SandboxSettings
from strategy_search.executors.workbench import WorkerLost


def node(name, cpus, alive=True):
    return {"NodeID": name * 56, "Alive": alive, "Resources": {"CPU": cpus} if cpus else {}}


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node("a", 1), node("b", 1)], "ab"),
        ([node("a", 0), node("b", 1), node("c", 1, alive=False), node("d", 1)], "bd"),
        ([node("a", 0)], "a"),
    ],
)
def test_a_worker_is_pinned_to_each_working_node(monkeypatch, nodes, expected):
    places = []
    monkeypatch.setattr(pool, "ray", SimpleNamespace(nodes=lambda: nodes, cluster_resources=lambda: {"CPU": 2}))
    monkeypatch.setattr(pool, "_Link", lambda *arguments: places.append(arguments[-1]))
    pool.Pool(ledger=None, sandbox=SandboxSettings(), keys={}, concurrency=4)
    assert [(place.node_id[0], place.soft) for place in places] == [(name, False) for name in expected]


def test_a_ray_with_no_living_node_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(pool, "ray", SimpleNamespace(nodes=lambda: [node("a", 1, alive=False)], cluster_resources=dict))
    with pytest.raises(WorkerLost, match="no Ray node is alive"):
        pool.Pool(ledger=None, sandbox=SandboxSettings(), keys={}, concurrency=4)
