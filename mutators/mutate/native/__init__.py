"""Mutators for graphs with native calls. The framework says whether a mutant is valid.

It does not check every precondition, so none of them changes the values of a constrained leaf, or the sign of a number.
"""

from mutators.mutate import Mutator, arguments, broadcasting, fusion, leaves, slicing
from mutators.mutate.native import calls, neighbours, operands, python_values

NATIVE_MUTATORS: dict[Mutator, float] = {
    operands.other_dtype: 7,
    operands.mixed_dtypes: 3,
    operands.other_sizes: 4,
    operands.stored_transposed: 1.5,
    operands.filled_operand: 1.5,
    operands.rank_0_operand: 0.7,
    operands.same_operand_twice: 0.7,
    arguments.strided_argument: 3,
    arguments.shared_arguments: 0.5,
    leaves.input_to_constant: 1,
    slicing.slice_from_larger: 1,
    broadcasting.broadcast_operand: 1,
    broadcasting.broadcast_view: 1.5,
    fusion.expose_intermediate: 0.3,
    calls.other_literal: 3,
    calls.with_dtype_keyword: 1,
    calls.operand_to_literal: 1.5,
    calls.in_place: 2,
    neighbours.producer: 2.5,
    neighbours.consumer: 3,
    neighbours.second_call: 3,
    neighbours.later_write: 2,
    fusion.with_graph_break: 0.4,
    python_values.literal_to_argument: 1,
    python_values.literal_to_item: 0.5,
    python_values.changing_layout: 0.4,
    python_values.changing_overlap: 0.4,
}
