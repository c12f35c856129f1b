"""Checks that importing has lost nothing: the user's model itself must do what its graph does, in each mode."""

from dataclasses import replace

from fuzzer.targets.models.importing import run_original
from fuzzer.targets.models.model import Model
from oracles.examiner import Examiner, JudgedRun
from oracles.verdicts import NOT_WRONG, Judgement


def of_original(examiner: Examiner, model: Model, result: JudgedRun) -> Judgement:
    """The model's own outputs in that mode, held to the reference of its graph."""
    outcome, reference = run_original(examiner.session, model, result.mode), result.reference
    if outcome.status == "ran" and reference.is_native:
        [outputs] = outcome.calls
        if len(outputs) != model.outputs:
            return Judgement("wrong-shape", f"it gives {len(outputs)} tensors, and its graph {model.outputs}")
        outcome = replace(outcome, calls=[[*outputs, *result.baseline_run.outcome.calls[0][model.outputs :]]])
    return examiner.judged(result.baseline_run, result.mode, outcome).judgement


def unfaithful(original: Judgement) -> Judgement | None:
    """From the verdict on the model itself in the baseline: what any pass of its graph is then worth."""
    if original.verdict in NOT_WRONG:
        return None
    return Judgement("inconclusive", f"the imported graph does not do what the model itself does: {original.detail}")


def reconciled(graphs: Judgement, originals: Judgement) -> Judgement:
    """One verdict on an optimised mode, from those on the graph and on the model itself."""
    if graphs.is_finding == originals.is_finding and (graphs.is_finding or originals.verdict in NOT_WRONG):
        return graphs
    if originals.is_finding:
        return with_remark(originals, "only the model itself shows this, so its imported graph cannot be minimized")
    if originals.verdict in NOT_WRONG:
        return with_remark(graphs, "only the imported graph shows this, and the model itself does not")
    unchecked = f"the model itself is {originals.verdict} here: {originals.detail}"
    return with_remark(graphs, unchecked) if graphs.is_finding else Judgement("inconclusive", unchecked)


def with_remark(judgement: Judgement, remark: str) -> Judgement:
    """It goes first, since long details are cut."""
    return replace(judgement, detail="; ".join(filter(None, [remark, judgement.detail])))
