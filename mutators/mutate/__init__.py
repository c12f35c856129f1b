"""Mutators. Each is one function from a graph to a graph, and raises GraphError where it does not apply."""

from collections.abc import Callable
from random import Random

from fuzzer.graph.graph import Graph
from mutators.generate.draft import Options
from mutators.mutate import arguments, broadcasting, fusion, leaves, slicing, structure

Mutator = Callable[[Random, Graph, Options], Graph]

# Each with its weight, which feedback scales by what its mutants reach.
MUTATORS: dict[Mutator, float] = {
    slicing.slice_from_larger: 3,
    slicing.redraw_slice: 1,
    slicing.respell_negative: 2,
    broadcasting.broadcast_operand: 3,
    broadcasting.broadcast_view: 2,
    fusion.extend_chain: 1.5,
    fusion.fuse_slices: 1,
    fusion.expose_intermediate: 1,
    fusion.respell_operator: 0.5,
    structure.insert_op: 2,
    structure.replace_op: 2,
    structure.rewire: 2,
    structure.splice: 1,
    leaves.change_dtype: 2,
    leaves.change_shape: 2,
    leaves.lengthen_axis: 1.5,
    leaves.input_to_constant: 1.5,
    leaves.change_values: 1.5,
    leaves.change_scalar: 2,
    structure.swap_operands: 1,
    structure.redraw_op: 2,
    structure.write_afterwards: 1,
    arguments.strided_argument: 3,
    arguments.shared_arguments: 1.5,
}
