"""Whether a job on several hosts keeps every finding, and keeps it once, while its network and its nodes fail.

The hosts are network namespaces, so this needs root, iproute2, strace and SeaweedFS. Ray gives a node up in 25 seconds.
The last step builds a wheel and installs it, so that step needs a package index.

Usage: python benchmarks/hosts.py
"""

import json
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil

from oracles.verdicts import REPORTED
from tests.support.helpers import COMMAND, ROOT, is_alive, json_lines, wait_for
from tests.support.hosts import DASHBOARD, Hosts, why_no_hosts

# Each of these faults needs its own kind of op, so their first findings come at different times.
MODES = "error,slice_fusion,kept_axis,widened,clobber,wrong_gradient,imprecise"
FOCUS = "concat,sum,matmul,tanh,sqrt"
SEED = 1
PATIENCE_SECONDS = 400
STARTED = time.monotonic()
# This reads the raw rows, as a query of the user's own would. misfuse's readers would hide a row that stands twice.
READ_ROWS = """
import json, sys, pyarrow.dataset, pyarrow.fs
system, path = pyarrow.fs.FileSystem.from_uri(sys.argv[1])
for table, columns in (("findings", ["id", "stage"]), ("hits", ["count"])):
    print(json.dumps(pyarrow.dataset.dataset(f"{path}/{table}", filesystem=system).to_table(columns).to_pylist()))
"""


def tell(text):
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", flush=True)


def wait_until(condition):
    """Looks seldom, since most conditions here start a process."""
    wait_for(lambda: condition() or time.sleep(4), PATIENCE_SECONDS)


class Job:
    def __init__(self, hosts, corpus):
        self.hosts, self.corpus = hosts, corpus
        flags = ["-t", f"canary:{MODES}", "--seed", SEED, "--focus", FOCUS, "--time", "1h", "--fail-on-new"]
        flags += ["--address", DASHBOARD]
        self.waiting = hosts.start("desk", *COMMAND, "submit", "--wait", "--json", *flags, MISFUSE_CORPUS=corpus)

    def lines(self):
        return [json.loads(line) for line in self.waiting.output.read_text().split("\n")[:-1]]

    def findings(self):
        return [(line["id"], line["stage"]) for line in self.lines() if line.get("event") == "finding"]

    def has_said(self, words):
        return words in self.waiting.errors.read_text()

    def workers(self, node):
        return [row for row in self.hosts.status(self.corpus, "--workers") if row["node"].startswith(node)]

    def runs(self, node):
        return sum(row["runs"] for row in self.workers(node))

    def wait_for_work_from(self, node):
        before = self.runs(node)
        wait_until(lambda: self.runs(node) > before)

    def wait_for_loss_of(self, node):
        wait_until(lambda: all(row["state"] == "lost" for row in self.workers(node)))


def cut_off_the_store(hosts, job):
    """Workers join only once the store is out of reach, so that their first findings must wait."""
    wait_until(lambda: job.has_said("Starting workers"))
    wait_until(lambda: [row["state"] for row in hosts.status(job.corpus)] == ["starting"])
    hosts.partition("store")
    for node in ("node-a", "node-b"):
        hosts.start_node(node, cpus=1, gpus=1)
    wait_until(lambda: len(job.findings()) >= 3 and job.has_said("The corpus cannot be written"))
    unsent = hosts.folder / "head" / "cache" / "unsent"
    waiting = job.findings()
    on_disk = {path.stem for path in unsent.glob("*/findings/*.parquet")}
    assert {"-".join(finding) for finding in waiting} <= on_disk, (waiting, on_disk)
    tell(f"The store is cut off. All {len(waiting)} rows of findings that wait for it are on the head's disk.")
    hosts.heal("store")
    wait_until(lambda: job.has_said("The corpus answers again"))
    assert not list(unsent.iterdir())
    tell("The store is back and has those rows, and the copy on disk is gone.")


def partition_a_node(hosts, job):
    hosts.partition("node-b")
    tell("node-b is cut off.")
    job.wait_for_loss_of("node-b")
    job.wait_for_work_from("node-a")
    tell(f"node-b is given up, and node-a goes on: {job.workers('node-b')[0]['last_error']}")
    hosts.heal("node-b")
    wait_until(lambda: not hosts.pids("node-b"))
    tell("Every process on node-b has ended by itself.")


def kill_a_node_and_add_another(hosts, job):
    hosts.kill("node-a")
    tell("node-a has lost its power, so no worker is left.")
    job.wait_for_loss_of("node-a")
    hosts.start_node("node-c", cpus=1, gpus=1)
    job.wait_for_work_from("node-c")
    tell("node-c has joined, and works.")


def stall_a_worker(hosts, job):
    processes = []
    for pid in hosts.pids("node-c"):
        with suppress(psutil.Error):
            processes += [process for process in [psutil.Process(pid)] if "ray::Actor" in process.cmdline()[0]]
    [worker] = processes
    family = [worker, *worker.children(recursive=True)]
    worker.send_signal(signal.SIGSTOP)
    tell("The worker on node-c is suspended.")
    wait_until(lambda: job.workers("node-c")[0]["restarts"] == 1)
    job.wait_for_work_from("node-c")
    wait_until(lambda: not any(map(is_alive, family)))
    tell(f"It is replaced, and its processes are gone: {job.workers('node-c')[0]['last_error']}")
    wait_until(lambda: re.search(r'misfuse_worker_restarts\{.*node="node-c .*\} 1', hosts.metrics()))


def slow_the_links(hosts, job):
    for host in ("node-c", "store"):
        hosts.slow(host, "256kbit")
    tell("The links of node-c and the store carry 256 kbit/s.")
    time.sleep(20)
    job.wait_for_work_from("node-c")
    assert job.workers("node-c")[0]["restarts"] == 1
    tell("node-c still works, and was not taken for stalled.")


def stop_and_count(hosts, job):
    print(hosts.misfuse("status", "--workers", MISFUSE_CORPUS=job.corpus).stdout, end="")
    assert hosts.misfuse("stop", job.lines()[0]["job"], "--address", DASHBOARD).returncode == 0
    assert job.waiting.wait(PATIENCE_SECONDS) == 1, job.waiting.errors.read_text()
    hosts.slow("store", "10gbit")
    print(hosts.misfuse("status", MISFUSE_CORPUS=job.corpus).stdout, end="")
    summary = job.lines()[-1]
    rows, hits = json_lines(hosts.run("desk", sys.executable, "-c", READ_ROWS, job.corpus))
    stored, announced = Counter((row["id"], row["stage"]) for row in rows), Counter(job.findings())
    lost, doubled = announced - stored, stored - Counter(set(announced))
    findings, repeats = len({id_ for id_, _ in stored}), sum(row["count"] for row in hits)
    failures = sum(verdicts.get(verdict, 0) for verdicts in summary["verdicts"].values() for verdict in REPORTED)
    tell(f"{summary['graphs']:,} graphs gave {announced.total()} rows: {lost.total()} lost, {doubled.total()} doubled.")
    tell(f"Workers counted {failures} failures. The corpus has {findings} findings and {repeats} hits.")
    return summary, not lost and not doubled and findings + repeats == failures


def open_from_another_install(hosts, job, summary):
    folder, uv = hosts.folder / "other", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", folder / "venv", *folder.glob("*.whl")], check=True)

    def other(*arguments):
        variables = {"MISFUSE_CORPUS": job.corpus, "MISFUSE_CACHE": str(folder / "cache")}
        return hosts.run("desk", folder / "venv" / "bin" / "misfuse", *arguments, **variables)

    listed = other("list", "--json")
    assert (listed.returncode, "cannot be read" in listed.stderr) == (0, False), listed.stderr
    buckets = json_lines(listed)
    assert len(buckets) == summary["buckets"]
    assert [other("replay", bucket["id"]).returncode for bucket in buckets] == [1] * len(buckets)
    tell(f"A wheel in a new environment lists all {len(buckets)} buckets, and each fails again when it is replayed.")


def main():
    if reason := why_no_hosts():
        sys.exit(f"This cannot run here: {reason}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the namespaces are removed then too
    with Hosts(RAY_health_check_timeout_ms="4000", RAY_metrics_report_interval_ms="10000") as hosts:
        corpus = hosts.start_store()
        hosts.start_head()
        job = Job(hosts, corpus)
        try:
            for fault in (cut_off_the_store, partition_a_node, kill_a_node_and_add_another, stall_a_worker):
                fault(hosts, job)
            slow_the_links(hosts, job)
            summary, is_whole = stop_and_count(hosts, job)
            open_from_another_install(hosts, job, summary)
        except BaseException:
            print(job.waiting.errors.read_text(), file=sys.stderr)
            raise
        tell(f"Addresses used: {' '.join(sorted({address for _, address in hosts.addresses_used()}))}")
        assert not hosts.strays(), hosts.strays()
        assert {hosts.plant_stray()} == hosts.strays()
        tell("All are the hosts' own, and a planted connection to another host was caught.")
        assert is_whole, "a finding was lost or doubled"


if __name__ == "__main__":
    main()
