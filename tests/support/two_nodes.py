"""A two-node Ray cluster on loopback. It prints its address, and loses its second node when it reads a line."""

import os
import sys

from strategy_search.executors.cluster import private_ray_home

if __name__ == "__main__":
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0", "Ray would listen on the LAN"
    with private_ray_home() as environment:
        os.environ.update(environment)
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "resources": {"TPU": 0}, "object_store_memory": 2**27}
        health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        cluster = Cluster(
            initialize_head=True, head_node_args=node | {"include_dashboard": False, "_system_config": health}
        )
        try:
            second = cluster.add_node(**node)
            print(cluster.address, flush=True)
            sys.stdin.readline()
            cluster.remove_node(second, allow_graceful=False)
            sys.stdin.read()
        finally:
            cluster.shutdown()
