"""A campaign on each framework, from nothing, and the distinct real bugs that each finds.

Usage: python benchmarks/campaigns.py FOLDER [SEED]

FOLDER gets a corpus for each framework. One that is there already is only counted again.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import campaign, table
from labels import bugs, labelled, print_unread

# PyTorch has two workers and the machine to itself. The others have one worker each, and run two at a time.
TORCH_MINUTES = 30
MINUTES = {"tensorflow": 8, "pytensor": 8, "tvm": 7, "mxnet": 6, "jax": 5, "onnxruntime": 4, "theano": 4}
SILENT = ("wrong-value", "wrong-shape", "wrong-dtype", "wrong-gradient", "clobbered-input", "nonfinite")


def summary_of(folder, seed, framework, minutes, workers=1):
    path = folder / f"{framework}.json"
    if not path.exists():
        flags = ["-t", framework, "--time", f"{minutes}m", "--workers", str(workers), "--seed", seed]
        path.write_text(json.dumps(campaign(folder / framework, *flags)))
    return json.loads(path.read_text())


def row(name, summaries, pairs):
    cpu, theirs, graphs = (sum(one[key] for one in summaries) for key in ("cpu", "framework_cpu", "graphs"))
    silent = bugs((finding, cause) for finding, cause in pairs if finding.verdict in SILENT)
    false = sum(cause == "false alarm" for _, cause in pairs)
    counts = [len(pairs), false, len(bugs(pairs)), len(silent), f"{len(bugs(pairs)) / cpu * 3600:.0f}"]
    return [name, f"{cpu / 60:.0f}", f"{theirs / cpu:.0%}", f"{graphs:,}", *counts]


def main():
    folder, seed = Path(sys.argv[1]), (sys.argv[2:] or ["1"])[0]
    folder.mkdir(parents=True, exist_ok=True)
    summaries = {"torch": summary_of(folder, seed, "torch", TORCH_MINUTES, workers=2)}
    with ThreadPoolExecutor(2) as pool:
        summaries |= zip(MINUTES, pool.map(lambda one: summary_of(folder, seed, *one), MINUTES.items()), strict=True)
    found = {name: labelled(folder / name) for name in summaries}
    everything = [pair for pairs in found.values() for pair in pairs]
    print_unread(everything)
    header = ["Framework", "CPU minutes", "Framework's share", "Graphs", "Buckets", "False alarms", "Bugs", "Silent"]
    rows = [row(name, [summary], found[name]) for name, summary in summaries.items()]
    table([*header, "Bugs a CPU-hour"], [*rows, row("All", summaries.values(), everything)])


if __name__ == "__main__":
    main()
