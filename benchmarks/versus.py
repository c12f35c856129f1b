"""NNSmith and misfuse on TensorFlow's XLA, side by side for the same time, each on a core of its own.

Usage: python benchmarks/versus.py FOLDER [MINUTES [SEED]]

FOLDER gets NNSmith's environment and reports, and misfuse's corpus. What is there already is only counted again.
"""

import hashlib
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import campaign, table
from labels import LABELS, NO_BUG, bugs, by_id, labelled, print_unread
from uv import find_uv_bin

from fuzzer.targets.emit.program import ONE_THREAD
from fuzzer.targets.frameworks.tensorflow import FRAMEWORK
from fuzzer.targets.install.pip_settings import pip_settings, uv_environment, uv_flags

REQUIREMENTS = ["nnsmith==0.1.0", "z3-solver==4.12.6.0", *FRAMEWORK.requirements(FRAMEWORK.tested_version, "cpu")]
# NNSmith's own loop at its own settings, which also notes each test's ops and the CPU time since the loop began.
COUNTING = """
import time
from nnsmith.cli import fuzz
run, validate, started = fuzz.FuzzingLoop.run, fuzz.FuzzingLoop.validate_and_report, []

def timed(self):
    started.append(time.process_time())
    run(self)

def counted(self, test):
    passed = validate(self, test)
    with open("tests.txt", "a") as file:
        print(test.model.ir.n_compute_inst(), time.process_time() - started[0], file=file)
    return passed

fuzz.FuzzingLoop.run, fuzz.FuzzingLoop.validate_and_report = timed, counted
fuzz.main()
"""
# The graph is the only part of a report that NNSmith always manages to save.
PRINTING = """
import json, pickle, sys
print(json.dumps([pickle.load(open(path + "/model/gir.pkl", "rb")).pretty() for path in sys.argv[1:]]))
"""


def nnsmith_python(folder):
    if not (python := folder / "environment" / "bin" / "python").exists():
        settings, place = pip_settings(), str(folder / "environment")
        install = ["pip", "install", "--python", place, "--compile-bytecode", *uv_flags(settings), *REQUIREMENTS]
        for step in (["venv", "--python", sys.executable, place], install):
            subprocess.run([find_uv_bin(), "--quiet", *step], env=uv_environment(settings), check=True)
    return python


def nnsmith_run(python, folder, seconds, seed):
    folder.mkdir(exist_ok=True)
    settings = ["model.type=tensorflow", "backend.type=xla", "fuzz.root=reports", f"fuzz.time={seconds:.0f}"]
    environment = {**os.environ, **ONE_THREAD, "CUDA_VISIBLE_DEVICES": ""}
    with (folder / "log").open("w") as log:
        command = [python, "-c", COUNTING, *settings, f"fuzz.seed={seed}"]
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log)
    if not (folder / "tests.txt").exists():
        sys.exit(f"NNSmith ran no test; see {folder / 'log'}")


def tests_of(run):
    return [tuple(map(float, line.split())) for line in (run / "tests.txt").read_text().splitlines()]


def run_nnsmith(python, folder, seconds, core, seed):
    """NNSmith dies when it saves a report with a convolution, so it is started again until it has had its CPU time."""
    os.sched_setaffinity(0, {core})
    while (left := seconds - sum(tests_of(run)[-1][1] for run in folder.glob("nnsmith-*"))) > 0.02 * seconds:
        number = len(list(folder.glob("nnsmith-*"))) + 1
        nnsmith_run(python, folder / f"nnsmith-{number}", left, 100 * int(seed) + number)


def run_misfuse(folder, seconds, core, seed):
    os.sched_setaffinity(0, {core})
    if not (path := folder / "misfuse.json").exists():
        flags = ["-t", "tensorflow:xla", "--time", f"{seconds:.0f}", "--workers", "1", "--seed", seed]
        path.write_text(json.dumps(campaign(folder / "misfuse", *flags)))
    return json.loads(path.read_text())


def nnsmith_causes(python, folder):
    """The cause of each report, which labels.toml gives by a digest of its graph."""
    reports = sorted(folder.glob("nnsmith-*/reports/bug-*"))
    graphs = json.loads(subprocess.run([python, "-c", PRINTING, *reports], capture_output=True, check=True).stdout)
    known = by_id(LABELS["nnsmith"])
    for report, graph in zip(reports, graphs, strict=True):
        if (digest := hashlib.sha256(graph.encode()).hexdigest()[:8]) not in known:
            print(f"Not counted, since labels.toml lacks it: {digest} {report}")
        yield known.get(digest, "unread")


def nnsmith_row(python, folder):
    runs = [tests_of(run) for run in folder.glob("nnsmith-*")]
    ops, cpu = [count for tests in runs for count, _ in tests], sum(tests[-1][1] for tests in runs)
    causes = Counter(nnsmith_causes(python, folder))
    print(f"NNSmith was started {len(runs)} times. Its reports by cause: {dict(causes)}")
    counts = [causes.total(), causes["false alarm"], len(causes.keys() - set(NO_BUG))]
    return ["NNSmith", f"{cpu:.0f}", f"{sum(ops) / len(ops):.1f}", f"{len(ops) / cpu:.2f}", *counts]


def misfuse_row(folder, summary):
    pairs, graphs, cpu = labelled(folder / "misfuse"), summary["graphs"], summary["cpu"]
    print_unread(pairs)
    print(f"TensorFlow had {summary['framework_cpu'] / cpu:.0%} of misfuse's CPU time.")
    counts = [len(pairs), sum(cause == "false alarm" for _, cause in pairs), len(bugs(pairs))]
    return ["misfuse", f"{cpu:.0f}", f"{summary['ops'] / graphs:.1f}", f"{graphs / cpu:.2f}", *counts]


def main():
    folder, seconds = Path(sys.argv[1]).absolute(), 60 * float((sys.argv[2:] or [20])[0])
    seed = (sys.argv[3:] or ["1"])[0]
    folder.mkdir(parents=True, exist_ok=True)
    python, cores = nnsmith_python(folder), sorted(os.sched_getaffinity(0))
    with ThreadPoolExecutor(2) as pool:
        theirs = pool.submit(run_nnsmith, python, folder, seconds, cores[0], seed)
        ours = pool.submit(run_misfuse, folder, seconds, cores[-1], seed)
        theirs.result()
        rows = [nnsmith_row(python, folder), misfuse_row(folder, ours.result())]
    table(["", "CPU seconds", "Ops a graph", "Graphs a CPU second", "Reports", "False alarms", "Bugs"], rows)


if __name__ == "__main__":
    main()
