"""Kills runners, actors, nodes and the driver of a cluster campaign at random, and checks that nothing is lost.

Usage: python benchmarks/faults.py [KILLS]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.dataset

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.helpers import COMMAND, json_lines, misfuse, survivors, wait_for
from tests.support.loopback import Cluster

TARGET = "canary:slice_fusion,crash,error,kept_axis,widened,clobber,wrong_gradient,imprecise"
# In each twenty kills.
VICTIMS = ["runner"] * 10 + ["fork server"] * 2 + ["actor"] * 5 + ["node"] + ["driver"] * 2


class FaultRun:
    def __init__(self, cluster, folder):
        self.cluster, self.corpus, self.output = cluster, folder / "corpus", folder / "events"
        self.nodes = [cluster.add_node(1), cluster.add_node(1)]
        self.driver = self.start("-t", TARGET, "--time", "1h", "--seed", "1", "--address", cluster.address)
        self.seen = set()

    def start(self, *arguments):
        with self.output.open("a") as output:
            command = [*COMMAND, "run", *arguments, "--corpus", self.corpus, "--json"]
            return subprocess.Popen(command, env=self.cluster.environment, stdout=output, stderr=subprocess.DEVNULL)

    def candidates(self, kind):
        assert self.driver.poll() is None, "the driver ended by itself"
        found = []
        for process in self.cluster.processes("ray::Actor" if kind == "actor" else "child/start.py"):
            with suppress(psutil.Error):
                self.seen.add(process)
                is_runner = "child/start.py" in " ".join(process.parent().cmdline())
                if kind == "actor" or is_runner == (kind == "runner"):
                    found.append(process)
        return found

    def kill(self, kind, rng):
        runners = wait_for(lambda: self.candidates("runner"), 180)  # so that each kill meets work in progress
        if kind == "driver":
            self.driver.kill()
            self.driver.wait()
            assert not survivors(runners)
            self.driver = self.start("--resume")
        elif kind == "node":
            self.cluster.kill_node(self.nodes.pop(rng.randrange(len(self.nodes))))
            self.nodes.append(self.cluster.add_node(1))
        else:
            wait_for(lambda: self.kill_one(self.candidates(kind), rng))

    def kill_one(self, processes, rng):
        with suppress(psutil.Error, IndexError):
            rng.choice(processes).kill()
            return True
        return False

    def finish(self):
        wait_for(lambda: self.candidates("runner"), 180)
        self.driver.terminate()
        assert self.driver.wait() == 0
        return survivors([*self.seen, *self.cluster.processes("ray::Actor", "child/start.py")])


def main():
    kills, rng = int(sys.argv[1]) if sys.argv[1:] else 60, random.Random(0)
    victims = (VICTIMS * kills)[:kills]
    rng.shuffle(victims)
    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        run = FaultRun(cluster, Path(folder))
        for kind in victims:
            time.sleep(rng.uniform(0, 3))
            run.kill(kind, rng)
        left = run.finish()
        events = [json.loads(line) for line in run.output.read_text().splitlines()]
        reported = Counter((event["id"], event["stage"]) for event in events if event["event"] == "finding")
        table = pyarrow.dataset.dataset(run.corpus / "findings").to_table(columns=["id", "stage", "minimal"])
        stored = Counter((row["id"], row["stage"]) for row in table.to_pylist())
        buckets = json_lines(misfuse("list", "--json", "--corpus", run.corpus))
        listed = Counter(one for bucket in buckets for one in bucket["findings"])
    problems = {
        "lost": sum(key not in stored or key[0] not in listed for key in reported),
        "twice": sum(count > 1 for counts in (reported, stored, listed) for count in counts.values()),
        "processes left": len(left),
    }
    print(f"kills: {dict(Counter(victims))}\nreported: {len(reported)} stages of {len(listed)} findings\n{problems}")
    sys.exit(any(problems.values()) or not reported)


if __name__ == "__main__":
    main()
