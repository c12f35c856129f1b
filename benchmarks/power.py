"""How many planted faults the envelope catches, beside `allclose` at rtol 1e-2 and atol 1e-3.

Usage: python benchmarks/power.py [GRAPHS_PER_DTYPE]

Each graph is a campaign's own, with all its calls. One op of it gets a fault, and the NumPy evaluator plays the
framework. A relative error counts if it moves some output element by at least half the planted share of that
tensor's largest magnitude. A wrong index or a dropped term counts if it changes some output at all.

A campaign catches a fault if the lazy reference does not pass it, and the whole reference then gives a finding.

`allclose` is given the first call alone, whose values are the ordinary random ones that such a check usually gets,
and also all the campaign's calls.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from random import Random

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.ops import OPS
from fuzzer.graph.rewrite.editing import copy_into
from fuzzer.graph.types import FLOATS, Array, GraphError
from fuzzer.targets.run.outcome import Outcome
from mutators.generate.draft import Options
from mutators.generate.generator import graph_at
from oracles.judge import judge
from oracles.lazy import passes_lazily
from oracles.portable import PortableReference

Fault = Callable[[Builder, Node, list[Arg]], str]
ERRORS = {
    "float64": (1e-3, 1e-11, 1e-12, 1e-13, 1e-14),
    "float32": (1e-1, 1e-2, 1e-3, 1e-4, 3e-5, 1e-5, 3e-6),
    "float16": (3e-1, 1e-1, 3e-2, 1e-2, 1e-3),
    "bfloat16": (1, 3e-1, 1e-1, 3e-2, 1e-2),
}
SUMS = ("sum", "mean", "matmul", "cumulative_sum")


def scaled(error: float, builder: Builder, node: Node, args: list[Arg]) -> str:
    wide = builder.call("astype", builder.copy(node, args), dtype="float64")
    return builder.call("astype", builder.call("multiply", wide, 1 + error), dtype=node.type.dtype)


def wrong_index(builder: Builder, node: Node, args: list[Arg]) -> str:
    """The op's last element is read from the place before it."""
    flat = builder.call("reshape", builder.copy(node, args), shape=(-1,))
    moved = builder.call("slice_update", flat, builder.call("getitem", flat, index=(-2,)), index=(-1,))
    return builder.call("reshape", moved, shape=node.type.shape)


def dropped_term(builder: Builder, node: Node, args: list[Arg]) -> str:
    """The last element of the first operand is left out of its sum."""
    type_ = builder.type_of(str(args[0]))
    keep = np.arange(type_.size).reshape(type_.shape) < type_.size - 1
    return builder.copy(node, [builder.call("where", builder.constant(Data.of(keep, "bool")), args[0], 0), *args[1:]])


def outputs_of(graph: Graph) -> list[list[Array]]:
    return [[values[name] for name in graph.observed] for values in (evaluate(graph, call) for call in graph.calls)]


def with_fault(graph: Graph, target: Node, fault: Fault) -> Graph:
    builder = Builder()
    names = copy_into(builder, graph, lambda _, node, args: fault(builder, node, args) if node is target else None)
    return builder.finish([names[name] for name in graph.outputs], graph.steps)


def pairs(clean: list[list[Array]], faulty: list[list[Array]]) -> Iterator[tuple[Array, Array]]:
    for ours, theirs in zip(clean, faulty, strict=True):
        for a, b in zip(ours, theirs, strict=True):
            yield a.astype(np.float64), b.astype(np.float64)


def moves(clean: Array, faulty: Array, share: float) -> bool:
    finite = np.isfinite(clean) & np.isfinite(faulty)
    gap = np.abs(clean[finite] - faulty[finite]).max(initial=0)
    return bool(gap > 0 and gap >= share / 2 * np.abs(clean[finite]).max(initial=0))


def is_close(clean: list[list[Array]], faulty: list[list[Array]]) -> bool:
    return all(np.allclose(b, a, rtol=1e-2, atol=1e-3, equal_nan=True) for a, b in pairs(clean, faulty))


def faults_for(dtype: str) -> Iterator[tuple[str, Fault, float, Callable[[Node], bool]]]:
    for error in ERRORS[dtype]:
        yield f"{error:g}", partial(scaled, error), error, lambda _: True
    yield "wrong index", wrong_index, 0, lambda node: node.type.size > 1
    yield "dropped term", dropped_term, 0, lambda node: node.op in SUMS


def measure(dtype: str, count: int) -> dict[str, Counter[str]]:
    tallies: dict[str, Counter[str]] = {name: Counter() for name, *_ in faults_for(dtype)}
    for index in range(count):
        graph = graph_at(0, index, Options(dtypes=(dtype,), gradients=False))
        reference, clean = PortableReference(graph), outputs_of(graph)
        # A fault makes a copy, which would hide later writes through a view.
        has_writes = any(node.is_write for node in graph.ops)
        ops = [node for node in graph.ops if node.type.dtype == dtype and not node.is_write]
        ops = [node for node in ops if not (has_writes and OPS[node.op].view)]
        for name, fault, share, fits in faults_for(dtype):
            with suppress(GraphError, IndexError):
                faulty = outputs_of(with_fault(graph, Random(index).choice(list(filter(fits, ops))), fault))
                if any(moves(a, b, share) for a, b in pairs(clean, faulty)):
                    tallies[name]["counted"] += 1
                    outcome = Outcome("ran", faulty)
                    is_finding = judge(reference, outcome).is_finding
                    tallies[name]["envelope"] += is_finding
                    tallies[name]["campaign"] += is_finding and not passes_lazily(reference, outcome)
                    tallies[name]["first call"] += not is_close(clean[:1], faulty[:1])
                    tallies[name]["all calls"] += not is_close(clean, faulty)
    return tallies


def main() -> None:
    np.seterr(all="ignore")
    print("| dtype | Fault | Counted | Whole reference | In a campaign | allclose, first call | allclose, all calls |")
    print("|---|---|---|---|---|---|---|")
    ways = ("envelope", "campaign", "first call", "all calls")
    for dtype in reversed(FLOATS):
        for name, tally in measure(dtype, int(sys.argv[1]) if sys.argv[1:] else 1000).items():
            shares = (f"{100 * tally[way] / max(tally['counted'], 1):.1f}%" for way in ways)
            print(f"| {dtype} | {name} | {tally['counted']} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
