"""Runs the variants of a failing graph, with as few compiles as it can."""

from collections.abc import Sequence

from fuzzer.graph.calls import may_compile_twice
from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Mode
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.investigate.against import is_inherited
from oracles.investigate.confirm import is_same_failure
from oracles.packs import runs_apart

# This many graphs with one program are quicker on one compiled function than in a pack.
_LEAST_TO_SHARE = 3


def failing_runs(examiner: Examiner, graphs: Sequence[Graph], target: JudgedRun) -> list[JudgedRun]:
    """Gives the runs of those graphs that fail as `target` does, and whose failure the base does not share."""
    examiner = examiner.lazily()  # only failures matter here
    candidates = (examiner.run_baseline(graph, target.mode) for graph in graphs)
    baseline_runs = [baseline_run for baseline_run in candidates if _may_fail_like(baseline_run, target)]
    results = _run_cheaply(examiner, baseline_runs, target.mode)
    failing = [result for result in results if result.baseline_run.graph in graphs and is_same_failure(result, target)]
    return [result for result in failing if not is_inherited(examiner, result)]


def _run_cheaply(examiner: Examiner, baseline_runs: Sequence[BaselineRun], mode: Mode) -> list[JudgedRun]:
    """Graphs that differ only in their inputs' values share one compiled function, and the rest share a compile."""
    # What a function does after a second compile depends on all its calls, so such a function is never shared.
    if any(may_compile_twice(baseline_run.graph) for baseline_run in baseline_runs):
        return examiner.run_pack(baseline_runs, mode)
    by_program: dict[str, list[BaselineRun]] = {}
    for baseline_run in baseline_runs:
        by_program.setdefault(baseline_run.graph.structure_digest, []).append(baseline_run)
    # A runner keeps one program, so those that are the same must follow each other.
    keeping = examiner.asking(keeps_compiled=True)
    if len(baseline_runs) == 1 or runs_apart(examiner.session, mode):
        return keeping.run_pack([run for runs in by_program.values() for run in runs], mode)
    sharing = [run for runs in by_program.values() if len(runs) >= _LEAST_TO_SHARE for run in runs]
    others = [run for runs in by_program.values() if len(runs) < _LEAST_TO_SHARE for run in runs]
    return [keeping.run_mode(run, mode) for run in sharing] + examiner.run_pack(others, mode)


def _may_fail_like(baseline_run: BaselineRun, target: JudgedRun) -> bool:
    if target.baseline_run.judgement.is_finding:
        return baseline_run.judgement.is_finding
    if target.baseline_run.owes_error:
        return baseline_run.owes_error and baseline_run.outcome.signature == target.judgement.signature
    return (
        baseline_run.outcome.status == "ran"
        and not baseline_run.judgement.is_finding
        and not baseline_run.reference.may_raise_reason
    )
