"""Runs real campaigns for the benchmarks, and counts their CPU time."""

import json
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from corpus.store.corpus import Corpus

SAMPLE_SECONDS = 0.5


def cpu_seconds(root):
    """Of this process and all below it: the frameworks' runners and what they start, and then all the rest."""
    theirs = ours = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.Error):
            times, family = process.cpu_times(), [process, *process.parents()]
            if any(word.endswith("child/start.py") for one in family for word in one.cmdline()):
                theirs += times.user + times.system + times.children_user + times.children_system
            else:
                ours += times.user + times.system
    return theirs, ours


def campaign(corpus, *flags):
    """Its summary, with the CPU seconds from its first graph on: `cpu` in all, and `framework_cpu` of those."""
    command = [sys.executable, "-m", "misfuse", "run", "--device", "cpu", "--corpus", str(corpus), "--json", *flags]
    with tempfile.TemporaryFile("w+") as output, psutil.Popen(command, stdout=output) as driver:
        samples = []
        while driver.poll() is None:
            with suppress(psutil.Error):
                samples.append((time.time(), cpu_seconds(driver)))
            time.sleep(SAMPLE_SECONDS if len(samples) < 600 else 4 * SAMPLE_SECONDS)
        if driver.returncode:
            sys.exit(f"the campaign ended with status {driver.returncode}")
        output.seek(0)
        summary = json.loads(output.readlines()[-1])
    last = Corpus(corpus).checkpoints()[-1]
    during = [used for at, used in samples if 0 <= last.at.timestamp() - at <= summary["seconds"] + SAMPLE_SECONDS]
    first, most = during[0], [max(part) for part in zip(*during, strict=True)]
    return {**summary, "cpu": sum(most) - sum(first), "framework_cpu": most[0] - first[0]}


def table(header, rows):
    """As Markdown, for docs/measurements.md."""
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)
