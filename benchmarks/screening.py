"""What screening misses. It runs the graphs of examples/bugs that an optimised mode gets wrong here.

Usage: python benchmarks/screening.py [FRAMEWORK...]
"""

import re
import sys
from pathlib import Path

from harness import THIS_CHECKOUT, table

from fuzzer.graph.text.parser import read_graph
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from oracles.examiner import Examiner


def bugs_of(examiner):
    """The name of each bug that shows with stock settings, and its result."""
    for path in sorted(Path(THIS_CHECKOUT, "examples", "bugs", examiner.framework.name).glob("*.graph")):
        cause, name = re.match(r"# (.*): \S+ in [^:]+:(\w+)", path.read_text()).groups()
        mode = find_mode(examiner.framework, name)
        if mode.screening.short_cuts and (result := examiner.examine(read_graph(path), mode)).judgement.is_finding:
            yield cause, result


def shows(examiner, result, mode):
    [again] = examiner.screening().run_pack([result.baseline_run], mode)
    return again.judgement.is_finding


def session_of(framework):
    return Session(install([parse_target(framework)], {}, "cpu")[0])


def missed_row(framework):
    with session_of(framework) as session:
        bugs = list(bugs_of(examiner := Examiner(session)))
        missed = [cause for cause, result in bugs if not shows(examiner, result, result.mode)]
    return [framework, f"{len(bugs) - len(missed)} of {len(bugs)}", "; ".join(missed)]


if __name__ == "__main__":
    frameworks = sys.argv[1:] or ["torch", "tensorflow", "jax"]
    table(["Framework", "Bugs that show when screened", "Missed"], list(map(missed_row, frameworks)))
