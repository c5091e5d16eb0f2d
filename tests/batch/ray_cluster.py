#!/usr/bin/env python3
"""Runs a Ray cluster of two nodes on loopback. Prints its address, and ends when its input does."""

import sys

from ray._private.node import Node  # type: ignore[import-not-found,unused-ignore]
from ray.cluster_utils import Cluster  # type: ignore[import-not-found,unused-ignore]

# Even with the dashboard and statistics off, this process would ask which cloud it is in, and tell
# Ray's makers that statistics are off.
assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *_, **__: None

cluster = Cluster()
try:
    for _ in range(2):
        cluster.add_node(
            num_cpus=1,
            num_gpus=0,
            resources={"TPU": 0},
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            no_monitor=True,
            object_store_memory=80 << 20,
        )
    print(cluster.address, flush=True)
    sys.stdin.read()
finally:
    cluster.shutdown()
