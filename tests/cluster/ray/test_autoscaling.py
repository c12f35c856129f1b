"""A campaign on a cluster without workers, which Ray's autoscaler grows with fake nodes on loopback."""

import json
import subprocess

import pytest

from tests.support.helpers import COMMAND, json_lines, misfuse, wait_for
from tests.support.loopback import STORE_BYTES, Cluster

pytestmark = pytest.mark.ray


def autoscaling_config(folder):
    node = {"node_config": {}, "min_workers": 0}
    config = {
        "cluster_name": "fake",
        "max_workers": 3,
        "provider": {
            "type": "fake_multinode",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "head",
        "available_node_types": {
            "head": {**node, "resources": {"CPU": 0}, "max_workers": 0},
            "worker": {**node, "resources": {"CPU": 1, "object_store_memory": STORE_BYTES}, "max_workers": 3},
        },
        "auth": {},
        "idle_timeout_minutes": 5,
    }
    (path := folder / "autoscaling.yaml").write_text(json.dumps(config))
    return path


def test_workers_asks_the_autoscaler_for_nodes(tmp_path):
    flags = [f"--autoscaling-config={autoscaling_config(tmp_path)}"]
    with Cluster(more_flags=flags, RAY_FAKE_CLUSTER="1", AUTOSCALER_UPDATE_INTERVAL_S="1") as cluster:
        command = [*COMMAND, "run", "-t", "canary:clean", "--workers", "2", "--address", cluster.address]

        def status():
            return (json_lines(misfuse("status", "--json", cwd=tmp_path)) or [{}])[-1]

        with subprocess.Popen(command, env=cluster.environment, cwd=tmp_path) as campaign:
            try:
                wait_for(lambda: status().get("workers") == 2 and status()["graphs"], 180)
                assert len(cluster.processes("raylet/raylet")) == 3
            finally:
                campaign.terminate()
