"""A real Ray cluster of several nodes on loopback. The example script starts its head."""

import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from cluster.ray.embedded import quiet_environment
from tests.support.helpers import ROOT, survivors, wait_for

START_NODE = ROOT / "examples" / "cluster" / "start-node.sh"
STORE_BYTES = 100_000_000
# Ray would offer what is free as a node starts, and the number of workers would then depend on the other tests.
NODE_BYTES = 64 * 2**30
# `ray start` will not join a cluster that is held to loopback, so a node is added as ray.cluster_utils adds one.
JOIN = f"""
import signal, sys
from ray._private import node, parameter
address, cpus, gpus, folder, metrics = sys.argv[1:]
ports = dict(node_manager_port=0, min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=None)
sizes = dict(num_cpus=int(cpus), num_gpus=int(gpus), memory={NODE_BYTES}, object_store_memory={STORE_BYTES})
where = dict(gcs_address=address, temp_dir=folder, metrics_export_port=int(metrics))
node.Node(parameter.RayParams(**where, **ports, **sizes), head=False)
print("Ray runtime started")
signal.pause()
"""

# Ray would take 15 seconds to notice a lost node and 10 to show a metric, and would start workers that nothing uses.
IMPATIENT = {
    "RAY_health_check_period_ms": "1000",
    "RAY_metrics_report_interval_ms": "1000",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
FAKE_PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
FAKE_HEAD = "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
FAKE_AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD,
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Cluster:
    def __init__(self, *, jobs=False, node_types=None, **variables):
        self.home = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        self.mark = secrets.token_hex(8)  # every process that it or its campaigns start inherits this
        self.environment = {
            **os.environ,
            **quiet_environment(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **IMPATIENT,
            "TMPDIR": str(self.home),
            "MISFUSE_TEST_MARK": self.mark,
            **variables,
        }
        port, dashboard = free_port(), free_port()
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        flags = [f"--port={port}", f"--temp-dir={self.home}", f"--include-dashboard={jobs}"]
        flags += [f"--dashboard-port={dashboard}"] * jobs
        self.metrics_ports = [free_port()]
        flags += [
            "--num-cpus=0",
            f"--metrics-export-port={self.metrics_ports[0]}",
            f"--object-store-memory={STORE_BYTES}",
        ]
        # Several clusters may share this machine, so each takes whatever ports are free.
        flags += ["--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={free_port()}"]
        flags += [f"--autoscaling-config={self._autoscaling_config(node_types)}"] if node_types else []
        self.head = self._start([START_NODE, "head", "127.0.0.1", *flags], **(FAKE_AUTOSCALER if node_types else {}))

    def _autoscaling_config(self, node_types):
        """For Ray's fake provider, whose nodes are processes on this machine."""
        # Under its own type it needs a file of defaults that Ray's wheel lacks.
        provider = {"type": "external", "module": FAKE_PROVIDER, "gcs_address": self.address, "head_node_id": FAKE_HEAD}
        provider |= dict.fromkeys(
            ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check", "launch_multiple"), True
        )
        types = {"ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0}}
        for name, resources in node_types.items():
            types[name] = {"resources": {**resources, "object_store_memory": STORE_BYTES}, "max_workers": 3}
        config = {
            "cluster_name": "fake",
            "max_workers": 6,
            "provider": provider,
            "head_node_type": "ray.head.default",
            "available_node_types": {name: {"node_config": {}, **fields} for name, fields in types.items()},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{kind}setup_commands": [] for kind in ("", "head_", "worker_")},
        }
        (path := self.home / "autoscaling.yaml").write_text(json.dumps(config))
        return path

    def add_node(self, cpus, gpus=0, **variables):
        folder = tempfile.mkdtemp(prefix="", dir=self.home)  # nodes that shared one would replace each other's code
        self.metrics_ports.append(free_port())
        arguments = map(str, (self.address, cpus, gpus, folder, self.metrics_ports[-1]))
        return self._start([sys.executable, "-c", JOIN, *arguments], **variables)

    def _start(self, command, **variables):
        log = self.home / f"{secrets.token_hex(4)}.log"
        with log.open("w") as output:
            node = subprocess.Popen(
                command,
                env={**self.environment, "PYTHONUNBUFFERED": "1", **variables},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_for(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node

    def kill_node(self, node):
        """As when its machine is taken away."""
        for process in psutil.Process(node.pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        node.kill()
        node.wait()

    def processes(self, *words):
        """Its own and its campaigns', or those of them with one of these words in their command."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                command = " ".join(process.cmdline())
                # An actor's title takes the place of its environment.
                family = [process, *process.parents()] if command.startswith("ray::") else [process]
                if (not words or any(word in command for word in words)) and any(map(self._is_marked, family)):
                    found.append(process)
        return found

    def stays_on_loopback(self):
        found = set()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                found |= {end.ip for one in process.net_connections() for end in (one.laddr, one.raddr) if end}
        return found and all(ipaddress.ip_address(one.removeprefix("::ffff:")).is_loopback for one in found)

    def _is_marked(self, process):
        with suppress(psutil.Error):
            return process.environ().get("MISFUSE_TEST_MARK") == self.mark
        return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self.head.wait()
        survivors(processes)
        shutil.rmtree(self.home, ignore_errors=True)
