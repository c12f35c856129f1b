"""A job on a head and two nodes, each in a network namespace of its own, with its corpus in SeaweedFS.

`benchmarks/hosts.py` has the faults that take minutes to play out.
"""

import json
import re

import pytest

from tests.support.helpers import COMMAND, wait_for
from tests.support.hosts import ADDRESSES, DASHBOARD, Hosts, why_no_hosts

pytestmark = pytest.mark.ray


@pytest.fixture
def hosts():
    if reason := why_no_hosts():
        pytest.skip(reason)
    with Hosts() as made:
        yield made


@pytest.mark.slow
def test_a_job_crosses_a_network_outlives_a_node_and_contacts_nothing_else(hosts):
    corpus = hosts.start_store()
    hosts.start_head()
    flags = ["-t", "canary:error", "--focus", "concat", "--time", "10m", "--fail-on-new", "--address", DASHBOARD]
    waiting = hosts.start("desk", *COMMAND, "submit", "--wait", "--json", *flags, MISFUSE_CORPUS=corpus)
    for node in ("node-a", "node-b"):
        hosts.start_node(node, cpus=1, gpus=1)
    wait_for(lambda: '"stage": "shrunk"' in waiting.output.read_text(), 180)
    wait_for(lambda: [row["gpu"] for row in hosts.status(corpus, "--workers")] == ["0", "0"])

    hosts.end_processes("node-b")
    wait_for(lambda: re.search(r'misfuse_worker_up\{.*node="node-b .*\} 0', hosts.metrics()))
    [campaign] = hosts.status(corpus)
    assert hosts.misfuse("stop", campaign["job"], "--address", DASHBOARD).returncode == 0
    assert waiting.wait(180) == 1, waiting.errors.read_text()

    submitted, *findings, summary = map(json.loads, waiting.output.read_text().splitlines())
    assert (submitted["job"], summary["interrupted"], summary["buckets"]) == (campaign["job"], True, 1)
    assert hosts.misfuse("show", findings[0]["id"], MISFUSE_CORPUS=corpus).returncode == 0
    last = {row["node"].split()[0]: row for row in hosts.status(corpus, "--workers")}
    assert (last["node-a"]["state"], last["node-a"]["last_error"]) == ("ended", None)
    assert (last["node-b"]["state"], bool(last["node-b"]["last_error"])) == ("lost", True)

    assert {("node-a", ADDRESSES["head"]), ("head", ADDRESSES["store"])} <= hosts.addresses_used()
    assert hosts.strays() == set()
    stray = hosts.plant_stray()
    assert hosts.strays() == {stray}
