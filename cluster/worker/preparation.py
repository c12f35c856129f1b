"""Trims a graph to what is worth a compile, before a campaign runs it."""

from contextlib import suppress

from fuzzer.graph.calls import with_calls
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.partition import decomposed_for
from fuzzer.targets.emit.program import emit
from fuzzer.targets.framework import Mode
from mutators.mutate.arguments import with_resized_call
from mutators.shrink.structure import with_outputs
from oracles.examiner import Examiner
from oracles.native.reference import NativeReference
from oracles.reference import Reference
from oracles.resolution import BLIND


def prepared(examiner: Examiner, baseline: Mode, graph: Graph, *, resize: bool, only_sharp: bool) -> Reference | None:
    """Leaves out the calls that break a precondition or may raise, as an integer division by zero may.

    With `resize` it gains a call with other sizes. With `only_sharp` it loses the outputs that could not be judged.
    """
    graph = as_emitted(examiner, baseline, graph)
    if resize:
        with suppress(GraphError):
            resized = with_resized_call(graph)
            graph = resized if can_write(examiner, baseline, resized) else graph
    reference = examiner.reference(graph, baseline)
    if not can_write(examiner, baseline, graph):
        return reference  # unsupported, and so not worth an envelope
    calls = [call for at, call in enumerate(graph.calls) if not reference.may_raise(at)]
    is_native = isinstance(reference, NativeReference)
    # Native calls are typed by the first call, and may give other shapes in the others.
    if not calls or (is_native and reference.may_raise(0)):
        return None
    if len(calls) < len(graph.calls):
        reference = examiner.reference(with_calls(reference.graph, calls), baseline)
    return _without_blind_outputs(examiner, baseline, reference) if only_sharp and not is_native else reference


def _without_blind_outputs(examiner: Examiner, baseline: Mode, reference: Reference) -> Reference:
    graph = reference.graph
    sharp = [name for at, name in enumerate(graph.outputs) if reference.resolutions.get(at, 0) <= BLIND]
    if 0 < len(sharp) < len(graph.outputs) and (trimmed := with_outputs(graph, sharp)).ops:
        return examiner.reference(trimmed, baseline)
    return reference


def with_same_weights(graph: Graph) -> Graph:
    """Its calls differ in the first input alone, so that a mode which freezes the others compiles only once."""
    first = [node.name for node in graph.inputs[:1]]
    return with_calls(graph, [{**graph.calls[0], **{name: call[name] for name in first}} for call in graph.calls])


def as_emitted(examiner: Examiner, mode: Mode, graph: Graph) -> Graph:
    """Decomposed as the framework gets it. A finding then names the op at fault, and not each op that is made of it."""
    with suppress(GraphError):
        return decomposed_for(graph, mode.api or examiner.framework, keep=("grad",), limited=True)
    return graph


def can_write(examiner: Examiner, mode: Mode, graph: Graph) -> bool:
    try:
        emit(graph, examiner.framework, mode, examiner.session.target.device)
    except Unsupported:
        return False
    return True
