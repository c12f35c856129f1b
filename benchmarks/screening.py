"""What screening misses, and what running Inductor's graph passes without code generation gains.

Usage: python benchmarks/screening.py [FRAMEWORK...]
       python benchmarks/screening.py passes

Both run the graphs of examples/bugs that an optimised mode gets wrong here.
"""

import re
import sys
from pathlib import Path

import psutil
from harness import THIS_CHECKOUT, cpu_seconds, table

from fuzzer.graph.text.parser import read_graph
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode, install, parse_target
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles.examiner import Examiner

GRAPHS = 64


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


def seconds_per_graph(examiner, mode):
    runs = [examiner.run_baseline(graph_at(0, index, Options())) for index in range(GRAPHS + 4)]
    sound = [run for run in runs if run.judgement.verdict == "ok"]
    examiner.screening().run_pack(sound[:4], mode)
    before = sum(cpu_seconds(psutil.Process()))
    examiner.screening().run_pack(sound[4:], mode)
    return (sum(cpu_seconds(psutil.Process())) - before) / len(sound[4:])


def passes():
    with session_of("torch") as session:
        examiner, rows = Examiner(session), []
        bugs = [result for _, result in bugs_of(examiner) if result.mode.name == "inductor"]
        for mode in (find_mode(session.framework, name) for name in ("inductor", "inductor_passes")):
            shown = sum(shows(examiner, result, mode) for result in bugs)
            rows.append([f"`{mode.name}`", f"{seconds_per_graph(examiner, mode):.2f}", f"{shown} of {len(bugs)}"])
    table(["Screened in", "CPU seconds a graph", "Bugs of `inductor` that show"], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["passes"]:
        passes()
    else:
        frameworks = sys.argv[1:] or ["torch", "tensorflow", "jax"]
        table(["Framework", "Bugs that show when screened", "Missed"], list(map(missed_row, frameworks)))
