"""Every op, by name. Each module of this package holds a family of them."""

from fuzzer.errors import suggest
from fuzzer.graph.ops import (
    activations,
    boundary,
    elementwise,
    indexing,
    movement,
    networks,
    reductions,
    sorting,
    strides,
)
from fuzzer.graph.ops.record import Op, Trait
from fuzzer.graph.types import GraphError

OPS: dict[str, Op] = {
    op.name: op
    for family in (elementwise, activations, reductions, sorting, indexing, movement, strides, networks, boundary)
    for op in family.OPS
}


def find_op(name: str) -> Op:
    if name not in OPS:
        raise GraphError(f"unknown op {name!r}{suggest(name, OPS) or '; `misfuse ops` lists them'}")
    return OPS[name]


def ops_with(trait: Trait) -> tuple[str, ...]:
    return tuple(name for name, op in OPS.items() if trait in op.traits)
