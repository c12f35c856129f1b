"""A campaign on a cluster without workers, which Ray's autoscaler grows with fake nodes on loopback."""

import subprocess

import pytest

from tests.support.helpers import COMMAND, ROOT, json_lines, misfuse, plugin_site, wait_for
from tests.support.loopback import Cluster

pytestmark = pytest.mark.ray


@pytest.mark.slow
def test_workers_asks_the_autoscaler_for_nodes_with_gpus(tmp_path):
    site = plugin_site(tmp_path, {"probe": "probe_plugin:FRAMEWORK"}, ROOT / "tests" / "support" / "probe_plugin.py")
    node_types = {"plain": {"CPU": 1}, "with_gpu": {"CPU": 1, "GPU": 1}}

    def status():
        return (json_lines(misfuse("status", "--json", cwd=tmp_path)) or [{}])[-1]

    with Cluster(node_types=node_types, **site, PROBE_LOG=str(tmp_path / "log"), PROBE_NODE="any") as cluster:
        command = [*COMMAND, "run", "-t", "probe", "--device", "cuda", "--workers", "2", "--address", cluster.address]
        with subprocess.Popen(command, env=cluster.environment, cwd=tmp_path) as campaign:
            try:
                wait_for(
                    lambda: campaign.poll() is not None or (status().get("workers") == 2 and status()["graphs"]), 180
                )
                assert campaign.poll() is None
                assert len(cluster.processes("raylet/raylet")) == 3  # with the head's
                assert cluster.stays_on_loopback()
            finally:
                campaign.terminate()
    assert " cuda " in (tmp_path / "log").read_text()
