"""Variants of a graph in which an operand has another dtype, layout, rank or size."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import permutations

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Slot, Symbol
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.rewrite.editing import rebuilt, replaced, with_operation
from fuzzer.graph.types import DTYPES, Scalar, Shape, TensorType
from mutators.generate.values import constrained_leaves
from mutators.mutate.leaves import converted

# It makes one variant. It raises GraphError if the framework refuses that.
Variant = Callable[[], Graph]

# Each list starts with one case of each rule of type promotion, since a short campaign gets no further.
_FIRST_DTYPES = ("int64", "bfloat16", "bool", "uint8", "float64", "float16", "int8")
_FIRST_PAIRS = (
    *(("bfloat16", "float32"), ("int64", "float32"), ("float32", "float64"), ("int8", "int32")),
    *(("float32", "bfloat16"), ("float32", "int64"), ("bool", "float32"), ("uint8", "int8")),
    *(("float64", "float32"), ("float32", "bool"), ("int64", "int8"), ("float16", "bfloat16")),
    *(("bool", "int64"), ("int32", "float16"), ("int8", "uint8"), ("int64", "bool")),
)
OTHER_DTYPES = tuple(dtype for dtype in dict.fromkeys([*_FIRST_DTYPES, *DTYPES]) if dtype != "float32")
PAIRS = tuple(dict.fromkeys([*_FIRST_PAIRS, *permutations(DTYPES, 2)]))
# An operand's dtype, and the Python number or the dtype of a rank-0 tensor that is put beside it.
_SCALARS: tuple[tuple[str, Scalar | str], ...] = (
    *(("float32", 2), ("int64", 2.5), ("float32", "float64"), ("uint8", -3)),
    *(("int32", "int64"), ("bool", 2), ("bfloat16", "float32"), ("int8", True)),
    *(("float32", 0.0), ("int64", -1), ("float32", -0.5), ("uint8", "float32")),
)


def free_inputs(graph: Graph) -> list[Node]:
    constrained = constrained_leaves(graph)
    return [node for node in graph.inputs if node.name not in constrained]


def _data_inputs(graph: Graph) -> list[Node]:
    """Gives the free inputs and those of floats. Any other is likely to hold indices."""
    free = free_inputs(graph)
    return [node for node in graph.inputs if node in free or node.dtype.is_float]


def _with_inputs(graph: Graph, changed: Mapping[Node, Data]) -> Graph:
    return rebuilt(graph, lambda builder, node, _: builder.leaf_like(node, changed[node]) if node in changed else None)


def _with_dtypes(graph: Graph, dtypes: Mapping[Node, str]) -> Graph:
    return _with_inputs(graph, {node: converted(graph.calls[0][node.name], dtype) for node, dtype in dtypes.items()})


def _with_dtype(graph: Graph, dtype: str) -> Graph:
    """A mask of bools beside other data stays as it is."""
    inputs = _data_inputs(graph)
    return _with_dtypes(graph, dict.fromkeys([node for node in inputs if node.dtype != "bool"] or inputs, dtype))


def dtypes(graph: Graph) -> list[Variant]:
    return [partial(_with_dtype, graph, dtype) for dtype in OTHER_DTYPES] if _data_inputs(graph) else []


def dtype_pairs(graph: Graph) -> list[Variant]:
    """One input gets the pair's first dtype, and the others get its second. Of three or more, each has its turn."""
    inputs, variants = _data_inputs(graph), list[Variant]()
    for number, (first, second) in enumerate(PAIRS if len(inputs) > 1 else ()):
        odd = inputs[-1 - number % len(inputs)] if len(inputs) > 2 else inputs[0]
        variants.append(partial(_with_dtypes, graph, {**dict.fromkeys(inputs, second), odd: first}))
    return variants


def dtype_of_each_input(graph: Graph) -> list[Variant]:
    """One input alone gets another dtype. The last inputs go first, since masks and biases are among them."""
    others = ("bool", "float32", "float64", "int64", "bfloat16")
    pairs = [(node, dtype) for node in reversed(_data_inputs(graph)) for dtype in others if dtype != node.dtype]
    return [partial(_with_dtypes, graph, {node: dtype}) for node, dtype in pairs]


def dtype_keywords(graph: Graph) -> list[Variant]:
    """The data gets the pair's first dtype, and the last call is asked for the second with `dtype=`."""

    def variant(given: str, asked: str) -> Graph:
        node = graph.native_calls[-1]
        attrs = {**node.attrs, "dtype": Symbol(node.dialect.dtype_symbols[asked])}

        def edit(builder: Builder, old: Node, args: list[Arg]) -> str | None:
            if old in inputs:
                return builder.leaf_like(old, converted(graph.calls[0][old.name], given))
            return builder.copy(old, args, attrs) if old is node else None

        return rebuilt(graph, edit)

    inputs = _data_inputs(graph)
    is_function = graph.native_calls and graph.native_calls[-1].op not in graph.dialect.operators.values()
    return [partial(variant, *pair) for pair in PAIRS] if is_function and graph.dialect.dtype_symbols else []


def scalars(graph: Graph) -> list[Variant]:
    """The last free operand becomes a Python number or a tensor of rank 0. Both have their own rules of promotion."""

    def variant(dtype: str, scalar: Scalar | str) -> Graph:
        changed = _with_dtype(graph, dtype)
        last = changed.by_name[inputs[-1].name]
        if isinstance(scalar, str):
            return _with_inputs(changed, {last: Data.seeded(TensorType((), scalar), 3)})
        node = next(node for node in changed.native_calls if last.name in node.reads)
        return with_operation(changed, node, node.operation.replacing(Slot(node.reads.index(last.name)), scalar))

    inputs = free_inputs(graph)
    is_read = inputs and any(inputs[-1].name in node.reads for node in graph.native_calls)
    return [partial(variant, *pair) for pair in _SCALARS] if is_read and len(graph.inputs) > 1 else []


def layouts(graph: Graph) -> list[Variant]:
    """Each input is passed transposed, and then expanded along its last axis and along its first."""
    variants: list[Variant] = []
    for node in graph.inputs:
        if node.type.rank > 1:
            variants.append(partial(replaced, graph, node, partial(_transposed, graph.calls[0][node.name])))
    for axis in (-1, 0):
        for node in free_inputs(graph):
            if node.type.rank > (axis == 0) and node.type.shape[axis] > 1:
                variants.append(partial(replaced, graph, node, partial(_expanded, node.type, axis)))
    return variants


def _transposed(data: Data, builder: Builder, _args: list[Arg]) -> str:
    is_plain = data.seed is not None
    shape = (*data.type.shape[:-2], *data.type.shape[:-3:-1])
    if is_plain:
        stored = Data.seeded(replace(data.type, shape=shape), data.seed or 0, data.distribution)
    else:
        stored = Data(data.array.swapaxes(-1, -2).copy())
    return builder.call("argument", builder.call("matrix_transpose", builder.input(stored)))


def _expanded(type_: TensorType, axis: int, builder: Builder, _args: list[Arg]) -> str:
    stored = Data.seeded(replace(type_, shape=with_size(type_.shape, axis % type_.rank, 1)), 5)
    return builder.call("argument", builder.call("broadcast_to", builder.input(stored), shape=type_.shape))


def shapes(graph: Graph) -> list[Variant]:
    """All axes of one size get the size 1 or 0. Then each input alone gets another rank, or an axis that broadcasts."""

    def variant(new: Mapping[Node, Shape]) -> Graph:
        data = {node: Data.seeded(replace(node.type, shape=new[node]), at) for at, node in enumerate(new)}
        return _with_inputs(graph, data)

    inputs, changes = free_inputs(graph), []
    for size in (1, 0):
        for old in dict.fromkeys(one for node in inputs for one in node.type.shape if one > 1):
            changes.append({node: tuple(size if one == old else one for one in node.type.shape) for node in inputs})
    for node in reversed(inputs):
        shape = node.type.shape
        others = dict.fromkeys([shape[1:], (1, *shape), (*shape[:-1], 1), shape[-1:], (2, *shape), ()])
        changes += [{node: other} for other in others if other != shape]
    return [partial(variant, change) for change in changes]


def second_uses(graph: Graph) -> list[Variant]:
    """A value in between is an output too, so a rewrite may not take it away."""
    hidden = [name for node in graph.ops if not node.is_write for name in node.names if name not in graph.outputs]
    return [partial(Graph, graph.nodes, (*graph.outputs, name)) for name in reversed(hidden)]
