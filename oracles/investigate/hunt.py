"""Drift hunting: keeps one compiled function, and searches its inputs for the largest gap between two modes.

Gaps of a few units in the last place are everywhere, and grow large only near a cancellation, a pole or a step.
Random search never lands that close. So the NumPy evaluator first bisects toward such a point, and the framework
then runs only inputs around it.
"""

from collections.abc import Callable, Mapping
from random import Random

import numpy as np

from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.ops import OPS, ops_with
from fuzzer.graph.ops.record import Trait
from fuzzer.graph.regions import settled
from fuzzer.graph.types import Array
from fuzzer.targets.framework import Mode
from mutators.generate.values import constrained_leaves
from oracles.examiner import BaselineRun, Examiner, JudgedRun
from oracles.judge import differs

Inputs = dict[str, Data]
# From an op's result, a quantity that changes sign where the op amplifies error.
Edge = Callable[[Array], Array]

ROUNDS = 3
CALLS = 8
# Each halves the distance. More than float32 has bits would be wasted on most graphs.
BISECTIONS = 26
_EDGES: dict[str, Edge] = {
    **dict.fromkeys(ops_with(Trait.CROSSES_ZERO), lambda result: result),
    **dict.fromkeys(ops_with(Trait.JUMPS), lambda result: result % 2 - 0.5),
    **{name: lambda result: result - 0.5 for name, op in OPS.items() if op.family == "comparison"},
}


def hunted(examiner: Examiner, result: JudgedRun) -> JudgedRun:
    """Gives a run of the same graph on inputs that make it drift, or else the result as it is."""
    if result.outcome.status != "ran" or result.judgement.is_reported or result.reference.is_native:
        return result
    if not differs_at_all(result) or (found := hunt(examiner, result.baseline_run, result.mode)) is None:
        return result
    found.baseline_run.origin = result.baseline_run.origin
    return found


def differs_at_all(result: JudgedRun) -> bool:
    """Where a mode gives the baseline's very bits, it most likely computes the same way, and cannot drift."""
    pairs = zip(result.outcome.calls, result.baseline_run.outcome.calls, strict=False)
    return any(differs(a, b).any() for ours, theirs in pairs for a, b in zip(ours, theirs, strict=True))


def hunt(examiner: Examiner, baseline_run: BaselineRun, mode: Mode) -> JudgedRun | None:
    """The first result that is drift, or worse."""
    graph, rng = baseline_run.graph, np.random.default_rng(Random(baseline_run.graph.digest).getrandbits(64))
    constrained = constrained_leaves(graph)
    free = [node.name for node in graph.inputs if node.type.dtype.is_float and node.name not in constrained]
    if not free:
        return None
    best, widest = graph.calls[0], 0.0
    for number in range(ROUNDS):
        starts = [_near_an_edge(graph, _redrawn(best, free, rng), _redrawn(best, free, rng), rng) for _ in range(2)]
        if number > 0:
            starts.append(best)
        calls = [_nudged(starts[at % len(starts)], free, rng, at // len(starts)) for at in range(CALLS)]
        trial = examiner.run_baseline(with_calls(graph, calls), mode)
        if trial.outcome.status != "ran" or trial.reference.may_raise_reason:
            continue
        result = examiner.asking(keeps_compiled=True).run_mode(trial, mode)
        if result.judgement.is_reported or result.outcome.status != "ran":
            return result
        gaps = [
            _gap(ours, theirs) for ours, theirs in zip(result.outcome.calls[:CALLS], trial.outcome.calls, strict=False)
        ]
        if max(gaps) > widest:
            best, widest = calls[gaps.index(max(gaps))], max(gaps)
    return None


def _with(call: Mapping[str, Data], names: list[str], values: Callable[[str, Array], Array]) -> Inputs:
    with np.errstate(all="ignore"):
        changed = {name: values(name, call[name].array.astype(np.float64)) for name in names}
    return {**call, **{name: Data.of(array, call[name].type.dtype) for name, array in changed.items()}}


def _redrawn(call: Inputs, free: list[str], rng: np.random.Generator) -> Inputs:
    return _with(call, free, lambda _, old: rng.standard_normal(old.shape) * rng.choice((0.3, 1, 3, 10)))


def _nudged(call: Inputs, free: list[str], rng: np.random.Generator, strength: int) -> Inputs:
    """Some units in the last place away."""
    share = (4**strength - 1) * float(np.finfo(np.float32).eps)
    return _with(call, free, lambda _, old: old * (1 + share * rng.standard_normal(old.shape)))


def _near_an_edge(graph: Graph, start: Inputs, end: Inputs, rng: np.random.Generator) -> Inputs:
    """A point between two calls at which some element of some op, a late one by preference, crosses its edge."""
    free = [name for name in start if start[name] is not end[name]]
    nodes = [node for node in graph.ops if node.op in _EDGES and not node.is_write]
    sides = [_sides(graph, call, nodes) for call in (start, end)]
    crossing = [node for node in nodes if (sides[0][node] * sides[1][node] < 0).any()]
    if not crossing:
        return start
    node = crossing[max(rng.integers(len(crossing), size=2))]
    at = rng.choice(np.flatnonzero(sides[0][node] * sides[1][node] < 0))
    head = settled(Graph(graph.nodes[: graph.nodes.index(node) + 1], (node.name,)))
    low, high = 0.0, 1.0

    def point(share: float) -> Inputs:
        return _with(start, free, lambda name, old: old + share * (end[name].array.astype(np.float64) - old))

    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_before = _sides(head, point(middle), [node])[node].flat[at] == sides[0][node].flat[at]
        low, high = (middle, high) if is_before else (low, middle)
    return point(low)


def _sides(graph: Graph, call: Inputs, nodes: list[Node]) -> dict[Node, Array]:
    record: dict[str, Array] = {}
    evaluate(graph, call, record)
    with np.errstate(all="ignore"):
        return {node: np.sign(_EDGES[node.op](record[node.name].astype(np.float64))) for node in nodes}


def _gap(ours: list[Array], theirs: list[Array]) -> float:
    """The largest relative difference."""
    with np.errstate(all="ignore"):
        pairs = [(a.astype(np.float64), b.astype(np.float64)) for a, b in zip(ours, theirs, strict=True)]
        return max(float(np.nan_to_num(np.abs(a - b) / (np.abs(a) + np.abs(b))).max(initial=0)) for a, b in pairs)
