"""How many of the entries in PyTorch's catalogue that get a verdict on the CPU also get one on a second device.

Usage: python benchmarks/stand_in_gpu.py [EVERY]

The device is the tests' stand-in for a GPU. An entry has a verdict if one of its first three samples is typed, gets a
reference, and passes or fails in aot_eager. With EVERY, only each such entry is tried. It exits 1 below 99%.
"""

import os
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from harness import table

from fuzzer.graph.types import GraphError
from fuzzer.targets.native.catalogue import Catalogue
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import Installed
from oracles.examiner import Examiner
from oracles.verdicts import Result
from tests.support.stand_in_gpu import stand_in_python, with_nvidia_smi

SAMPLES = 3


def outcome_of(examiner, samples):
    """Gives the first verdict that a sample gets, or else None and the reason why the last got none."""
    reason = ""
    for text in samples[:SAMPLES]:
        try:
            judgement = examiner.examine(examiner.parse(text), examiner.framework.mode_named("aot_eager")).judgement
        except GraphError as error:
            reason = str(error)
            continue
        if judgement.result is not Result.NOT_CHECKED:
            return judgement.verdict, judgement.detail
        reason = f"{judgement.verdict}: {judgement.unchecked[0]}"
    return None, reason


def compare(on_cpu, on_device, every):
    entries, counts = Catalogue(on_cpu.session).entries(), Counter()
    for name in sorted(entries)[::every]:
        counts["Entries"] += 1
        if (expected := outcome_of(on_cpu, entries[name])[0]) is None:
            continue
        verdict, reason = outcome_of(on_device, entries[name])
        counts["A verdict on the CPU"] += 1
        counts["And on the device"] += verdict is not None
        counts["The same verdict"] += verdict == expected
        if verdict != expected:
            print(f"{name}: {expected} on the CPU, and {verdict} on the device: {' '.join(reason.split())[:200]}")
    return counts


def main(every=1):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PATH"] = with_nvidia_smi(Path(folder))
        target = Installed("torch", python=stand_in_python(Path(folder)), device="cuda")
        with Session(replace(target, device="cpu")) as on_cpu, Session(target) as on_device:
            counts = compare(Examiner(on_cpu), Examiner(on_device), int(every))
    share = counts["And on the device"] / counts["A verdict on the CPU"]
    table([*counts, "Share"], [[*counts.values(), f"{share:.1%}"]])
    return share < 0.99


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
