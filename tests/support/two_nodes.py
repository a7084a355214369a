"""Two Ray nodes on loopback. It prints their address and the second's process id, and loses that at a line of input."""

import os
import sys

from strategy_search.executors.cluster import private_ray_home

if __name__ == "__main__":
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0", "Ray would listen on the LAN"
    with private_ray_home() as environment:
        os.environ.update(environment)
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "resources": {"TPU": 0}, "object_store_memory": 2**27, "include_log_monitor": False}
        health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
        head = {"include_dashboard": False, "no_monitor": True, "_system_config": health}
        cluster = Cluster(initialize_head=True, head_node_args=node | head)
        try:
            second = cluster.add_node(**node)
            print(cluster.address, second.all_processes["raylet"][0].process.pid, flush=True)
            sys.stdin.readline()
            cluster.remove_node(second, allow_graceful=False)
            sys.stdin.read()
        finally:
            cluster.shutdown()
