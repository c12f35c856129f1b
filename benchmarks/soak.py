"""A long campaign on real frameworks: its memory, disk and throughput in each sixth of the time.

Usage: python benchmarks/soak.py MINUTES CORPUS [RUN_FLAG...]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import psutil

from corpus.store.corpus import Corpus
from fuzzer.targets.run.resources import bytes_with_children

SAMPLE_SECONDS = 10
PARTS = 6


def disk(*folders):
    total = 0
    for parent, _, names in (step for folder in folders for step in os.walk(folder)):
        for name in names:
            with suppress(OSError):
                total += os.lstat(Path(parent, name)).st_blocks * 512
    return total


def main():
    minutes, corpus, *flags = sys.argv[1:]
    samples = []
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="s") as scratch:
        command = [sys.executable, "-m", "misfuse", "run", "--time", f"{minutes}m", "--corpus", corpus, *flags]
        with psutil.Popen(command, env={**os.environ, "TMPDIR": scratch}, stdout=subprocess.PIPE) as driver:
            while driver.poll() is None:
                time.sleep(SAMPLE_SECONDS)
                last = Corpus(corpus).checkpoints()[-1:]
                if last and last[0].state == "running":
                    samples.append(
                        (last[0].seconds, last[0].graphs, bytes_with_children(driver), disk(scratch, corpus))
                    )
                elif last and last[0].state != "starting":
                    print(driver.communicate()[0].decode(), file=sys.stderr)
    print("| Minutes | Graphs/s | Memory, GiB: mean | most | Disk, MiB: mean | most |\n|---|---|---|---|---|---|")
    length = float(minutes) * 60 / PARTS
    for part in range(PARTS):
        times, graphs, used, stored = zip(*(sample for sample in samples if sample[0] // length == part), strict=True)
        rate = (graphs[-1] - graphs[0]) / (times[-1] - times[0])
        sizes = f"{mean(used) / 2**30:.2f} | {max(used) / 2**30:.2f} | {mean(stored) / 2**20:.0f}"
        sizes += f" | {max(stored) / 2**20:.0f}"
        print(f"| {part * length / 60:g} to {(part + 1) * length / 60:g} | {rate:.1f} | {sizes} |")


if __name__ == "__main__":
    main()
