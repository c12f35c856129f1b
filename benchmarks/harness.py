"""Runs real campaigns for the benchmarks, and counts their CPU time."""

import json
import math
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from corpus.store.corpus import Corpus

SAMPLE_SECONDS = 0.5
THIS_CHECKOUT = Path(__file__).parents[1]
_FORK_SERVER = "child/start.py"


def cpu_seconds(root):
    """Of this process and all below it: the frameworks' runners and what they start, and then all the rest."""
    theirs = ours = 0.0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.Error):
            times, family = process.cpu_times(), [process, *process.parents()]
            if any(word.endswith(_FORK_SERVER) for member in family for word in member.cmdline()):
                theirs += times.user + times.system + times.children_user + times.children_system
            else:
                ours += times.user + times.system
    return theirs, ours


def campaign(corpus, *flags, cpu_limit=math.inf):
    """Its summary, with the CPU seconds from its first graph on: `cpu` in all, and `framework_cpu` of those.

    `whole_cpu` has its start too, and it is interrupted once that passes `cpu_limit`.
    """
    corpus = Path(corpus).absolute()
    command = [sys.executable, "-m", "misfuse", "run", "--device", "cpu", "--corpus", str(corpus), "--json", *flags]
    environment = {**os.environ, "PYTHONPATH": str(THIS_CHECKOUT)}
    with (
        tempfile.TemporaryFile("w+") as output,
        psutil.Popen(command, stdout=output, cwd=THIS_CHECKOUT, env=environment) as driver,
    ):
        samples = _sample_until_it_ends(driver, cpu_limit)
        output.seek(0)
        lines = output.readlines()
    if not lines or (summary := json.loads(lines[-1]))["event"] != "summary":
        sys.exit(f"the campaign ended with status {driver.returncode}")
    ended = Corpus(corpus).checkpoints()[-1].at.timestamp()
    before_end = [(ended - at, used) for at, used in samples if at <= ended]
    during = [used for left, used in before_end if left <= summary["seconds"] + SAMPLE_SECONDS] or [before_end[-1][1]]
    first, most = during[0], [max(part) for part in zip(*during, strict=True)]
    cpu = {"cpu": sum(most) - sum(first), "framework_cpu": most[0] - first[0], "whole_cpu": sum(most)}
    return {**summary, **cpu}


def _sample_until_it_ends(driver, cpu_limit):
    samples = []
    while driver.poll() is None:
        with suppress(psutil.Error):
            samples.append((time.time(), used := cpu_seconds(driver)))
            if sum(used) > cpu_limit:
                driver.send_signal(signal.SIGINT)
                cpu_limit = math.inf
        time.sleep(SAMPLE_SECONDS if len(samples) < 100 else 4 * SAMPLE_SECONDS)
    return samples


def stored_campaign(corpus, *flags, **manner):
    """As `campaign`. Its summary is kept beside the corpus, and one that is there already is not run again."""
    if not (path := corpus.with_suffix(".json")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(campaign(corpus, *flags, **manner)))
    return json.loads(path.read_text())


def table(header, rows):
    """As Markdown, for docs/measurements.md."""
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), flush=True)
