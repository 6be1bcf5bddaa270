"""A Ray cluster for tests, which listens on the loopback address and contacts nothing else."""

import os
import secrets
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

from ray._private import node, ray_constants
from ray.cluster_utils import Cluster

# Ray would ask a cloud's metadata service about TPUs, unless it is told how many there are.
_ONE_CORE = {"num_cpus": 1, "num_gpus": 0, "resources": {"TPU": 0}}
_QUICK_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_failure_threshold": 5,
}


@contextmanager
def _loopback_only():
    """Ray swaps a loopback address for the one that leads to a public DNS server, unless clusters are off.

    Even with no dashboard and no statistics it starts the dashboard's process, which asks clouds' metadata services.
    """
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, variables),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        patch.object(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        yield


@contextmanager
def loopback_cluster():
    """Yield a cluster with one node, whose processes have TEST_NODE=head. Join it only from within this block."""
    # Ray's sockets lie deep in its folder, and a socket's path has 107 bytes at most.
    with tempfile.TemporaryDirectory(prefix="hde", dir="/tmp", ignore_cleanup_errors=True) as folder:
        variables = {
            "RAY_TMPDIR": folder,
            "TMPDIR": folder,
            "TEST_NODE": "head",
            "RAY_AUTH_TOKEN": secrets.token_hex(),  # so that none is left in the real home folder
            "RAY_worker_niceness": "0",  # so that trials do not starve beside other tests
        }
        with patch.dict(os.environ, variables), _loopback_only():
            cluster = Cluster()
            try:
                cluster.add_node(
                    include_dashboard=False, no_monitor=True, _system_config=_QUICK_HEALTH_CHECKS, **_ONE_CORE
                )
                yield cluster
            finally:
                cluster.shutdown()


def add_node(cluster, name):
    with patch.dict(os.environ, TEST_NODE=name):
        return cluster.add_node(**_ONE_CORE)
