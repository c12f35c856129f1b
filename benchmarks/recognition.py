"""Whether the known bugs are recognised in the graphs that a campaign met, before those were shrunk, and at what cost.

Usage: python benchmarks/recognition.py CORPUS [FRAMEWORK]

It runs the original graph of each finding that is no error, and compares what that is recognised as with its label.
"""

import sys
from collections import Counter

import psutil
from harness import cpu_seconds
from labels import CAUSES

from corpus.store.corpus import Corpus
from corpus.triage.listed import listed_bugs
from corpus.triage.recognition import provable_on
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner
from oracles.investigate.recognise import recognise
from oracles.investigate.records import KnownBug


def outcome_of(name, label, provable):
    if name:
        return "recognised as its label" if name == label else "recognised as another"
    return "missed" if label in provable else "rightly left to be shrunk"


def main(corpus, framework="torch"):
    findings = [one for one in Corpus.for_reading(corpus).findings() if one.stage == "shrunk" and not one.signature]
    counts, seconds = Counter(), 0.0
    with Session(install([parse_target(framework)], {}, "cpu")[0]) as session:
        examiner = Examiner(session).screening()
        listed = provable_on(examiner)
        for finding in (one for one in findings if one.framework == examiner.framework.name):
            mode = find_mode(examiner.framework, finding.mode)
            result = examiner.examine(examiner.parse(finding.original_graph), mode)
            if not result.judgement.is_finding:
                continue
            before = sum(cpu_seconds(psutil.Process()))
            bug = recognise(examiner, result, [one.known for one in listed])
            seconds += sum(cpu_seconds(psutil.Process())) - before
            name = listed_bugs()[bug.bucket].name if isinstance(bug, KnownBug) else ""
            outcome = outcome_of(name, CAUSES.get(finding.bucket), {one.name for one in listed})
            counts[outcome] += 1
            print(f"{finding.bucket} {outcome}: {name or finding.title}", flush=True)
    print(f"{dict(counts)}; {seconds / max(counts.total(), 1):.2f} CPU seconds each")


if __name__ == "__main__":
    main(*sys.argv[1:])
