"""Checks a deep graph again in short windows, if rounding could hide an error in the whole."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.subgraphs import is_deep, windows
from oracles.examiner import Examiner, JudgedRun
from oracles.names import varying_names

# In half types, rounding alone can move a deep graph's outputs by a tenth. Its short windows are checked more sharply.
_SHARP_ENOUGH = 0.01
_WRONG_NUMBERS = ("wrong-value", "wrong-gradient", "nonfinite")
_NOT_SHOWN_WRONG = ("ok", "drift", "inconclusive")


def in_every_mode(examiner: Examiner, graph: Graph) -> Iterator[JudgedRun]:
    """Checks a graph in each of the target's modes: whole, and in windows if it needs them."""
    baseline_run = examiner.run_baseline(graph)
    for mode in examiner.session.target.modes:
        baseline_run = examiner.baseline_for(baseline_run, mode)
        yield in_windows(varying_names(examiner, False), examiner.run_mode(baseline_run, mode))


def in_windows(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """Gives the first wrong window of a graph that could not be checked sharply, or else the graph's own result."""
    baseline_run, judgement = result.baseline_run, result.judgement
    if not is_deep(baseline_run.graph) or judgement.verdict not in _NOT_SHOWN_WRONG:
        return result
    if (result.resolution or 0) <= _SHARP_ENOUGH:
        return result
    if baseline_run.windows is None:
        baseline_run.windows = [examiner.run_baseline(graph, result.mode) for graph in windows(baseline_run.graph)]
    sound = [window for window in baseline_run.windows if window.outcome.status == "ran"]
    checked = []
    for start in range(0, len(sound), result.mode.scheduling.pack):
        checked += examiner.run_pack(sound[start : start + result.mode.scheduling.pack], result.mode)
    for window in checked:
        if window.judgement.verdict in _WRONG_NUMBERS:
            ops = window.baseline_run.graph.ops
            detail = f"with only ops {ops[0].name} to {ops[-1].name}, on recorded values: {window.judgement.detail}"
            return replace(window, judgement=replace(window.judgement, detail=detail))
    right = sum(window.judgement.passed for window in checked)
    remark = f"{right} of {len(baseline_run.windows)} short windows of the graph are right when run alone"
    return replace(result, judgement=replace(judgement, detail="; ".join(filter(None, [judgement.detail, remark]))))
