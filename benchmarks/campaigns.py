"""A campaign on each of five maintained frameworks, from nothing, and the distinct real bugs that each finds.

Usage: python benchmarks/campaigns.py FOLDER [SEED]

FOLDER gets a corpus for each framework. One that is there already is resumed for what is left of its minutes.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import campaign, table
from labels import bugs, labelled, print_unread

# PyTorch has two workers and the machine to itself. The others have one worker each, and run two at a time.
TORCH_MINUTES = 35
MINUTES = {"tensorflow": 20, "jax": 15, "onnxruntime": 12, "tvm": 7}
SILENT = ("wrong-value", "wrong-shape", "wrong-dtype", "wrong-gradient", "clobbered-input", "nonfinite")


def runs_of(folder, seed, framework, minutes, workers=1):
    """The summary of each run of its campaign."""
    path = folder / f"{framework}.json"
    runs = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    if (left := round(minutes - sum(run["seconds"] for run in runs) / 60)) > 0:
        flags = ["--resume"] if runs else ["-t", framework, "--workers", str(workers), "--seed", seed]
        runs.append(campaign(folder / framework, "--time", f"{left}m", *flags))
        path.write_text("\n".join(map(json.dumps, runs)))
    return runs


def row(name, runs, pairs):
    cpu, theirs, graphs = (sum(run[key] for run in runs) for key in ("cpu", "framework_cpu", "graphs"))
    silent = bugs((finding, cause) for finding, cause in pairs if finding.verdict in SILENT)
    false = sum(cause == "false alarm" for _, cause in pairs)
    counts = [len(pairs), false, len(bugs(pairs)), len(silent), f"{len(bugs(pairs)) / cpu * 3600:.0f}"]
    return [name, f"{cpu / 60:.0f}", f"{theirs / cpu:.0%}", f"{graphs:,}", *counts]


def main():
    folder, seed = Path(sys.argv[1]), (sys.argv[2:] or ["52"])[0]
    folder.mkdir(parents=True, exist_ok=True)
    runs = {"torch": runs_of(folder, seed, "torch", TORCH_MINUTES, workers=2)}
    with ThreadPoolExecutor(2) as pool:
        runs |= zip(MINUTES, pool.map(lambda one: runs_of(folder, seed, *one), MINUTES.items()), strict=True)
    found = {name: labelled(folder / name) for name in runs}
    everything = [pair for pairs in found.values() for pair in pairs]
    print_unread(everything)
    header = ["Framework", "CPU minutes", "Framework's share", "Graphs", "Buckets", "False alarms", "Bugs", "Silent"]
    total = row("All", [run for its in runs.values() for run in its], everything)
    table([*header, "Bugs a CPU-hour"], [*(row(name, its, found[name]) for name, its in runs.items()), total])


if __name__ == "__main__":
    main()
