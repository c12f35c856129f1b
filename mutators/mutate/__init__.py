"""Mutators. Each is one function from a graph to a graph, and raises GraphError where it does not apply."""

from collections.abc import Callable, Mapping
from random import Random
from typing import NamedTuple

from fuzzer.graph.graph import Graph
from mutators.generate.draft import Options
from mutators.mutate import (
    arguments,
    broadcasting,
    callers,
    calls,
    custom_ops,
    forms,
    fusion,
    leaves,
    neighbours,
    python_values,
    slicing,
    structure,
    transforms,
)

Mutator = Callable[[Random, Graph, Options], Graph]


class Weights(NamedTuple):
    """How often a mutator is tried."""

    portable: float  # on a portable graph. Feedback scales this weight by what the mutator's mutants reach.
    # On a graph with native calls. Their framework does not check every precondition, so a mutator that changes the
    # values of a constrained leaf, or the sign of a number, must have no weight here.
    native: float


MUTATORS: dict[Mutator, Weights] = {
    slicing.slice_from_larger: Weights(3, 1),
    slicing.redraw_slice: Weights(1, 0),
    slicing.respell_negative: Weights(2, 0),
    broadcasting.broadcast_operand: Weights(3, 1),
    broadcasting.broadcast_view: Weights(2, 1.5),
    fusion.extend_chain: Weights(1.5, 0),
    fusion.fuse_slices: Weights(1, 0),
    fusion.expose_intermediate: Weights(1, 0.3),
    fusion.respell_operator: Weights(0.5, 0),
    structure.insert_op: Weights(2, 0),
    structure.replace_op: Weights(2, 0),
    structure.rewire: Weights(2, 0),
    transforms.with_transform: Weights(0.7, 2),
    structure.splice: Weights(1, 0),
    leaves.change_dtype: Weights(2, 7),
    leaves.change_shape: Weights(2, 4),
    leaves.lengthen_axis: Weights(1.5, 0),
    leaves.input_to_constant: Weights(1.5, 1),
    leaves.change_values: Weights(1.5, 0),
    leaves.change_scalar: Weights(2, 0),
    structure.swap_operands: Weights(1, 0),
    structure.redraw_op: Weights(2, 0),
    structure.write_afterwards: Weights(1, 2),
    custom_ops.with_custom_op: Weights(0.3, 0.2),
    arguments.strided_argument: Weights(3, 3),
    arguments.shared_arguments: Weights(1.5, 0.5),
    callers.written_by_caller: Weights(1, 2),
    leaves.mixed_dtypes: Weights(0, 3),
    arguments.stored_transposed: Weights(0, 1.5),
    leaves.filled_operand: Weights(0, 1.5),
    leaves.rank_0_operand: Weights(0, 0.7),
    leaves.same_operand_twice: Weights(0, 0.7),
    calls.other_literal: Weights(0, 3),
    calls.with_dtype_keyword: Weights(0, 1),
    calls.operand_to_literal: Weights(0, 1.5),
    calls.in_place: Weights(0, 2),
    forms.out_form: Weights(0, 1.5),
    forms.list_form: Weights(0, 1),
    neighbours.producer: Weights(0, 2.5),
    neighbours.consumer: Weights(0, 3),
    neighbours.second_call: Weights(0, 3),
    fusion.with_graph_break: Weights(0, 0.4),
    python_values.literal_to_argument: Weights(0, 1),
    python_values.literal_to_item: Weights(0, 0.5),
    python_values.changing_layout: Weights(0, 0.4),
    python_values.changing_overlap: Weights(0, 0.4),
}


def weights_for(graph: Graph, learned: Mapping[str, float]) -> dict[Mutator, float]:
    """`learned` has the weights that feedback gives, by each mutator's name."""
    if graph.is_portable:
        return {mutator: learned.get(mutator.__name__, weights.portable) for mutator, weights in MUTATORS.items()}
    return {mutator: weights.native for mutator, weights in MUTATORS.items()}
