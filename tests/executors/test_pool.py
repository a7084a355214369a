import itertools
from types import SimpleNamespace

import pytest

from strategy_search.executors import pool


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
def test_each_working_node_gets_a_worker_in_whatever_order_ray_lists_them(monkeypatch, nodes, expected):
    orders, places = itertools.cycle([nodes, nodes[::-1]]), []
    monkeypatch.setattr(pool, "ray", SimpleNamespace(nodes=orders.__next__, cluster_resources=lambda: {"CPU": 2}))
    monkeypatch.setattr(pool, "_Link", lambda *arguments: places.append(arguments[-1].node_id[0]))
    pool.Pool(ledger=None, sandbox=None, keys={}, concurrency=4)
    assert "".join(places) == expected
