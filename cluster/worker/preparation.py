"""Trims a graph to what is worth a compile, before a campaign runs it."""

from contextlib import suppress
from random import Random

from fuzzer.graph.calls import first_call, with_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.partition import decomposed_for
from fuzzer.targets.emit.program import program_for
from fuzzer.targets.framework import Mode
from mutators.mutate.arguments import with_larger_batch, with_resized_call
from mutators.shrink.structure import with_outputs
from oracles.examiner import Examiner
from oracles.portable import PortableReference
from oracles.reference import GraphReference
from oracles.resolution import BLIND
from oracles.verdicts import ABORTED, Judgement, Place


def prepared(
    examiner: Examiner, baseline: Mode, graph: Graph, *, resize: bool, only_sharp: bool
) -> GraphReference | Judgement:
    """Leaves out the calls that break a precondition or may raise, as an integer division by zero may.

    With `resize` it gains a call with other sizes. With `only_sharp` it loses the outputs that could not be judged.
    If nothing is left to run, the result is the graph's verdict, which says why.
    """
    graph = as_emitted(examiner, baseline, graph)
    if graph.refused_call:
        return examiner.reference(first_call(graph), baseline)
    if resize:
        with suppress(GraphError):
            resized = with_resized_call(graph)
            graph = resized if can_write(examiner, baseline, resized) else graph
    reference = examiner.reference(graph, baseline)
    if not can_write(examiner, baseline, graph):
        return reference  # unsupported, and so not worth an envelope
    reasons = [reference.why_not_worth_running(at) for at in range(len(graph.calls))]
    # Native calls are typed by the first call, and may give other shapes in the others.
    if all(reasons) or (reference.is_native and reasons[0]):
        return Judgement(ABORTED if reference.failure else "undefined", reasons[0])
    if any(reasons):
        calls = [call for call, reason in zip(graph.calls, reasons, strict=True) if not reason]
        reference = examiner.reference(with_calls(reference.graph, calls), baseline)
    if only_sharp and not reference.is_native:
        return _without_blind_outputs(examiner, baseline, reference)
    return reference


def _without_blind_outputs(examiner: Examiner, baseline: Mode, reference: GraphReference) -> GraphReference:
    graph = reference.graph
    sharp = [
        name
        for at, name in enumerate(graph.outputs)
        if _has_sharp_call(reference, at) or (not _is_blind_at(reference, at) and _is_defined_at(reference, at))
    ]
    if 0 < len(sharp) < len(graph.outputs) and (trimmed := with_outputs(graph, sharp)).ops:
        return examiner.reference(trimmed, baseline)
    return reference


def _has_sharp_call(reference: GraphReference, position: int) -> bool:
    """This settles most outputs with one call's envelope, where the other questions need those of all calls."""
    return isinstance(reference, PortableReference) and reference.has_sharp_call(position)


def _is_blind_at(reference: GraphReference, position: int) -> bool:
    """Whether no call checks this output. One call on edge cases that is blind does not waste the others."""
    calls = (reference.sharpness(Place(call, position), None).resolution for call in range(reference.call_count))
    resolutions = [resolution for resolution in calls if resolution is not None]
    return bool(resolutions) and min(resolutions) > BLIND


def _is_defined_at(reference: GraphReference, position: int) -> bool:
    calls = (reference.sharpness(Place(call, position), None) for call in range(reference.call_count))
    return any(one.resolution is not None or not one.left_out for one in calls)


def is_blind(reference: GraphReference) -> bool:
    """Whether no result could pass or fail, so that the graph is not worth a compile."""
    outputs = range(len(reference.graph.outputs))
    return not reference.is_native and all(_is_blind_at(reference, position) for position in outputs)


def with_same_weights(graph: Graph) -> Graph:
    """Its calls differ in the first input alone, so that a mode which freezes the others need not do so again.

    Half of the graphs that allow it get a last call with a larger batch, for which a compiler picks other kernels.
    """
    first = [node.name for node in graph.inputs[:1]]
    graph = with_calls(graph, [{**graph.calls[0], **{name: call[name] for name in first}} for call in graph.calls])
    if Random(graph.digest).random() < 0.5:
        with suppress(GraphError):
            return with_larger_batch(graph)
    return graph


def as_emitted(examiner: Examiner, mode: Mode, graph: Graph) -> Graph:
    """Decomposed as the framework gets it. A finding then names the op at fault, and not each op that is made of it."""
    with suppress(GraphError):
        return decomposed_for(graph, mode.api or examiner.framework, keep=("grad",), limited=True)
    return graph


def can_write(examiner: Examiner, mode: Mode, graph: Graph) -> bool:
    try:
        program_for(graph, examiner.framework, mode, examiner.session.target.device)
    except Unsupported:
        return False
    return True
