"""Whether 32 workers on real Ray do 32 times the graphs of one, and what they cost the driver.

The canary sleeps through each compile, so that many workers fit on a few cores. For the same reason the graphs are
small. Nodes join one after another over the length of a job. Otherwise all workers would make their graphs in
the same moment, and queue for this machine's cores as they never would on their own nodes.

Usage: python benchmarks/many_workers.py [WORKERS...]
"""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from cluster.schedule import GRAPHS_IN_JOB
from corpus.store.corpus import Corpus
from tests.support.helpers import COMMAND, wait_for
from tests.support.loopback import Cluster

COMPILE_SECONDS, WORKERS_ON_NODE, MEASURED_SECONDS = 3, 8, 180
SETTINGS = f"""
targets = ["canary:slow"]
seed = 1
pack = 1
limits.max_ops = 1
modes.slow = {{ framework = "canary", base = "clean", options.compile_seconds = {COMPILE_SECONDS} }}
"""
# These are Ray's defaults, which the tests shorten.
PATIENT = {"RAY_health_check_period_ms": "3000", "RAY_metrics_report_interval_ms": "10000"}


def cpu_seconds(processes):
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def sample(cluster, corpus, driver):
    """Waits for the next checkpoint. Gives it, with the CPU seconds of the driver, the head's server and everything."""
    before = corpus.checkpoints()
    wait_for(lambda: corpus.checkpoints() != before)
    groups = ([driver], cluster.processes("gcs_server --"), cluster.processes())
    return corpus.checkpoints()[-1], [cpu_seconds(group) for group in groups]


def measure(workers):
    """Gives the graphs in a second."""
    with Cluster(**PATIENT) as cluster:
        (settings := cluster.home / "slow.toml").write_text(SETTINGS)
        corpus = Corpus.for_writing(cluster.home / "corpus")
        flags = ["--config", settings, "--corpus", corpus.location, "--address", cluster.address, "--time", "1h"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        driver = psutil.Popen([*COMMAND, "run", *flags], env=cluster.environment, **quiet)
        started = time.monotonic()
        for joined in range(0, workers, WORKERS_ON_NODE):
            time.sleep(max(started + joined / workers * GRAPHS_IN_JOB * COMPILE_SECONDS - time.monotonic(), 0))
            cluster.add_node(min(WORKERS_ON_NODE, workers - joined))
        wait_for(lambda: sum(worker.runs > 0 for worker in corpus.workers()) == workers, 300)
        first, cpu_before = sample(cluster, corpus, driver)
        time.sleep(MEASURED_SECONDS)
        last, cpu_after = sample(cluster, corpus, driver)
        driver.send_signal(signal.SIGINT)
        driver.wait()
    graphs, seconds = last.graphs - first.graphs, last.seconds - first.seconds
    in_driver, in_head, in_all = (after - before for before, after in zip(cpu_before, cpu_after, strict=True))
    print(f"{workers} workers: {graphs} graphs in {seconds:.0f} s, or {graphs / seconds:.3f} a second")
    print(f"  troubles: {last.troubles}")
    for name, used in (("the driver", in_driver), ("Ray's head server", in_head), ("all processes", in_all)):
        print(f"  CPU of {name}: {used / seconds:.1%} of a core, or {1000 * used / graphs:.1f} ms a graph", flush=True)
    return graphs / seconds


if __name__ == "__main__":
    rates = {workers: measure(workers) for workers in map(int, sys.argv[1:] or (1, 32))}
    for workers in rates.keys() - {1} if 1 in rates else ():
        print(f"{workers} workers do {rates[workers] / workers / rates[1]:.1%} of {workers} times one worker's graphs.")
