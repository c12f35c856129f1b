"""Judges a call that the baseline refuses. Compiled code must refuse it too, with any error."""

import re

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Framework
from fuzzer.targets.run.outcome import Outcome
from oracles.verdicts import MISSING_ERROR, Judgement


def owes_error(graph: Graph, baseline: Outcome, framework: Framework) -> bool:
    """Whether the other modes must raise on this graph, given what its baseline did.

    They need not if the baseline only lacks a kernel. Nor need they if nothing uses the call's result, since a compiler
    may then remove the call.
    """
    if not (graph.refused_call and baseline.status == "error" and framework.native):
        return False
    call = graph.nodes[-1]
    is_used = not set(call.reads if call.is_write else call.names).isdisjoint(graph.observed)
    return is_used and not re.search(framework.native.optional_errors, baseline.message)


def judge_refused(graph: Graph, baseline: Outcome, outcome: Outcome, baseline_name: str) -> Judgement:
    """Gives the verdict on a mode's run of a graph that owes an error.

    A finding has the signature of the baseline's error, so each check that is missing makes one bucket.
    """
    raises = f"{baseline_name} raises {baseline.message}"
    if outcome.status == "error" and "in to_numpy" in outcome.log:
        return Judgement("inconclusive", f"{raises}, and this mode returns something that a graph cannot hold")
    if outcome.status == "error" or outcome.as_error:
        return Judgement("ok", f"it raises an error, as {baseline_name} does")
    if outcome.status in ("crash", "hang"):  # a kernel may have no other way to report a bad index
        return Judgement("undefined", f"{raises}; this mode gave {outcome.message}")
    if outcome.status != "ran":
        return Judgement(outcome.status, outcome.message, outcome.signature)
    results = outcome.calls[0][: len(graph.outputs)]
    if not any(result.size for result in results):
        return Judgement("undefined", f"{raises}, but the result is empty, so no kernel has to run")
    types = ", ".join(f"{result.dtype.name}{list(result.shape)}" for result in results)
    return Judgement(
        MISSING_ERROR, f"{raises.rstrip('.')}.\nThis mode raises nothing, and returns {types}.", baseline.signature
    )
