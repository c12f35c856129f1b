"""Whether the coordinator keeps up with 1,000 synthetic workers, and how `list` grows with the corpus.

Usage: python benchmarks/scale.py [workers | list]
"""

import heapq
import pickle
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cluster.coordinator import Coordinator
from cluster.jobs import FuzzJob, TargetModes
from cluster.journal import Journal
from cluster.messages import BatchStats, Done, Ready
from cluster.progress import Progress
from cluster.settings.model import Settings
from cluster.worker.tally import SEND_EVERY_SECONDS
from corpus.store.corpus import Corpus
from corpus.triage.bucket_index import BucketIndex

FIXTURE = Path(__file__).parents[1] / "tests" / "corpora" / "v1"
WORKERS, SECONDS = 1000, 60
# Each is busier than a real one: a job takes it 4 seconds, and it has a new finding every 100.
JOB_SECONDS, FINDING_EVERY_SECONDS = 4, 100
BUCKETS = 2000


class SyntheticPool:
    """Sends each message when it is due, through pickle as Ray does, and notes how late it was taken."""

    size = WORKERS

    def __init__(self, ready):
        where = {"framework": "torch", "target": "torch", "mode": "inductor"}
        self.stages, self.rng = [replace(one, **where) for one in Corpus(FIXTURE).findings()[:2]], random.Random(0)
        self.due, self.delays, self.count = [], [], 0
        for worker in range(WORKERS):
            self.send(self.rng.uniform(0, JOB_SECONDS), worker, ready)

    def send(self, after, worker, event):
        self.count += 1
        heapq.heappush(self.due, (time.monotonic() + after, self.count, worker, pickle.dumps(event)))

    def submit(self, worker, job, _seconds_left):
        pickle.dumps(job)
        if not isinstance(job, FuzzJob):  # a finding, whose shrunk stage is on its way already
            self.send(JOB_SECONDS, worker, Done())
            return
        parts = JOB_SECONDS // SEND_EVERY_SECONDS
        for part in range(parts):
            judged = BatchStats(graphs={("torch", "judged", number) for number in job.indices[part::parts]})
            judged.verdicts["torch", job.targets[0].modes[0], "ok"] = len(judged.graphs)
            judged.hits[self.stages[1].bucket, "inductor"] = 1
            self.send((part + 1) * SEND_EVERY_SECONDS, worker, judged)
        if self.rng.random() < JOB_SECONDS / FINDING_EVERY_SECONDS:
            names = {"id": f"f{self.count:x}", "bucket": f"b{self.rng.randrange(BUCKETS):x}"}
            for after, stage in enumerate(self.stages):
                self.send(after + 1, worker, replace(stage, **names))
        self.send(JOB_SECONDS, worker, Done())

    def teach(self, known):
        pickle.dumps(known)

    def poll(self, timeout):
        time.sleep(min(max(self.due[0][0] - time.monotonic(), 0), timeout) if self.due else timeout)
        now = time.monotonic()
        while self.due and self.due[0][0] <= now:
            due, _, worker, message = heapq.heappop(self.due)
            self.delays.append(time.monotonic() - due)
            yield worker, pickle.loads(message)


def workers():
    settings = Settings(seed=0, targets=("torch", "tensorflow"), seconds=SECONDS)
    targets = (
        TargetModes(at, tuple(mode.name for mode in one.framework.modes)) for at, one in enumerate(settings.wanted)
    )
    with tempfile.TemporaryDirectory() as folder:
        pool, progress = (
            SyntheticPool(Ready("cpu", tuple(targets))),
            Progress(BucketIndex(Corpus.for_writing(folder)), SECONDS),
        )
        before = time.process_time()
        Coordinator(Journal.new(settings), progress, pool, lambda _: None).run()
        busy, delays = (time.process_time() - before) / progress.seconds, sorted(pool.delays)
    print(
        f"{WORKERS} workers: {len(delays) / progress.seconds:.0f} messages/s, {len(progress.findings)} findings stored"
    )
    print(f"CPU, theirs included: {busy:.0%} of a core. Left waiting: {len(pool.due)}")
    print(f"delay: median {delays[len(delays) // 2]:.3f} s, worst {delays[-1]:.2f} s")


def fill(folder, findings):
    """Both stages of each, in as many files as a campaign leaves just before it joins them."""
    corpus, stages = Corpus.for_writing(folder), Corpus(FIXTURE).findings()[:2]
    for number in range(31):
        for stage in stages:
            corpus.add(replace(stage, id=f"f{number}"))
    pair = pa.concat_tables(pq.read_table(folder / "findings" / f"f0-{stage.stage}.parquet") for stage in stages)
    done = 31
    while done < findings:
        level, count = next((level, size) for level, size in ((3, 8192), (2, 512), (1, 1)) if done + size <= findings)
        count = count if level > 1 else min(32, findings - done)
        numbers = [done + at // 2 for at in range(2 * count)]
        table = pc.take(pair, [0, 1] * count)
        for name, values in (
            ("id", (f"f{one}" for one in numbers)),
            ("bucket", (f"b{one % BUCKETS}" for one in numbers)),
        ):
            table = table.set_column(table.schema.get_field_index(name), name, pa.array(values))
        pq.write_table(table, folder / "findings" / f"part{level}-{done}.parquet", 20_000, compression="zstd")
        done += count


def listing():
    for findings in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder), findings)
            times = []
            for _ in range(3):
                started = time.monotonic()
                subprocess.run(
                    [sys.executable, "-m", "misfuse", "list", "--corpus", folder], capture_output=True, check=True
                )
                times.append(time.monotonic() - started)
        print(f"list, {findings:,} findings in {BUCKETS} buckets: {sorted(times)[1]:.2f} s, the median of three")


if __name__ == "__main__":
    for part in (workers, listing):
        if part.__name__.startswith("".join(sys.argv[1:2])):
            part()
