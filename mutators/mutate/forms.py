"""Other forms of a native call: one that writes to `out=`, and one that takes lists of tensors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.native import NativeDialect
from fuzzer.graph.operation import Slot
from fuzzer.graph.rewrite.editing import copy_into, pruned
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate.draft import Options
from mutators.mutate.calls import pick_call

# It adds a tensor of the given type for `out=`. It returns that tensor, and the whole of which it is a part.
Destination = Callable[[Builder, TensorType], tuple[str, str]]


def _argument(builder: Builder, type_: TensorType) -> tuple[str, str]:
    whole = builder.input(Data.seeded(type_, 11))
    return whole, whole


def _slice_of_argument(builder: Builder, type_: TensorType) -> tuple[str, str]:
    whole = builder.input(Data.seeded(TensorType((type_.size + 5,), type_.dtype), 12))
    part = builder.call("getitem", whole, index=(slice(2, 2 + type_.size),))
    return builder.call("reshape", part, shape=type_.shape), whole


def _row_of_local(builder: Builder, type_: TensorType) -> tuple[str, str]:
    whole = builder.call("copy", builder.input(Data.seeded(TensorType((2, *type_.shape), type_.dtype), 13)))
    return builder.call("getitem", whole, index=(1, ...)), whole


def _transposed_argument(builder: Builder, type_: TensorType) -> tuple[str, str]:
    whole = builder.input(Data.seeded(TensorType(type_.shape[::-1], type_.dtype), 14))
    return builder.call("permute_dims", whole, axes=tuple(reversed(range(type_.rank)))), whole


def _of_dtype(dtype: str, builder: Builder, type_: TensorType) -> tuple[str, str]:
    return _argument(builder, TensorType(type_.shape, dtype))


DESTINATIONS: tuple[Destination, ...] = (
    _slice_of_argument,
    partial(_of_dtype, "float64"),
    _row_of_local,
    partial(_of_dtype, "bfloat16"),
    _argument,
    partial(_of_dtype, "int32"),
)


def _with_more_outputs(graph: Graph, node: Node, make: Callable[[Builder, list[Arg]], list[str]]) -> Graph:
    """`make` gives what stands for each of the node's results, and then any further outputs."""
    builder, more = Builder(), []

    def edit(_builder: Builder, old: Node, args: list[Arg]) -> list[str] | None:
        if old is not node:
            return None
        made = make(builder, args)
        more.extend(made[len(node.results) :])
        return made[: len(node.results)]

    names = copy_into(builder, graph, edit)
    return pruned(builder.finish(list(dict.fromkeys([*(names[name] for name in graph.outputs), *more]))))


def _is_plain_call(node: Node) -> bool:
    is_tensors = not any(result.type.is_python for result in node.results)
    return is_tensors and not (node.is_write or node.within or node.op in node.dialect.operators.values())


def with_out(graph: Graph, node: Node, destination: Destination) -> Graph:
    """Only the first of several results goes to `destination`, since the others are mostly indices."""
    dialect = node.dialect
    if not (isinstance(dialect, NativeDialect) and dialect.out_keyword and _is_plain_call(node)):
        raise GraphError("this call takes no tensor for its result")

    def make(builder: Builder, args: list[Arg]) -> list[str]:
        places = [destination(builder, node.type), *(_argument(builder, one.type) for one in node.results[1:])]
        slots = tuple(Slot(len(args) + at) for at in range(len(places)))
        attrs = {**node.attrs, dialect.out_keyword: slots if node.operation.returns else slots[0]}
        builder.add(replace(node.operation, attrs=attrs, returns=None), [*args, *(part for part, _ in places)])
        return [*(part for part, _ in places), places[0][1]]

    return _with_more_outputs(graph, node, make)


def over_lists(graph: Graph, node: Node, *, in_place: bool, last: str = "tensors", dtype: str = "") -> Graph:
    """Each tensor operand becomes a list of two. The second is a new input, so no two places of a list overlap.

    The new inputs have another shape, and `dtype` if that is given. `last` says what the last of several operands
    becomes: a list of "tensors", a list of "numbers", one "number", or one "tensor" of rank 0.
    """
    dialect = node.dialect
    if not (isinstance(dialect, NativeDialect) and _is_plain_call(node) and len(node.results) == 1 and node.tensors):
        raise GraphError("this call has no form for lists")
    call, count = dialect.over_lists(node.operation, in_place=in_place), len(node.tensors)
    if last != "tensors" and count == 1:
        raise GraphError("this call has only one operand")

    def make(builder: Builder, args: list[Arg]) -> list[str]:
        types = [TensorType((3, 5), dtype or operand.type.dtype) for operand in node.tensors]
        if last == "tensor":
            types[-1] = TensorType((), types[-1].dtype)
        seconds = [builder.input(Data.seeded(type_, 20 + at)) for at, type_ in enumerate(types)]
        lists: dict[object, object] = {Slot(at): [Slot(at), Slot(count + at)] for at in range(count)}
        others = {"numbers": [2.5, -3], "number": 2, "tensor": Slot(2 * count - 1)}
        lists[Slot(count - 1)] = others.get(last, lists[Slot(count - 1)])
        made = builder.add(call.mapped(lambda atom: lists.get(atom, atom)), [*args, *seconds])
        return [str(args[0]), seconds[0]] if in_place else made.names

    return _with_more_outputs(graph, node, make)


LIST_FORMS: tuple[Callable[[Graph, Node], Graph], ...] = (
    partial(over_lists, in_place=False, dtype="int64"),
    partial(over_lists, in_place=True, dtype="bfloat16"),
    partial(over_lists, in_place=False, last="numbers", dtype="int32"),
    partial(over_lists, in_place=True, last="tensor", dtype="float64"),
    partial(over_lists, in_place=True),
    partial(over_lists, in_place=False, last="number", dtype="bool"),
    partial(over_lists, in_place=True, last="numbers"),
    partial(over_lists, in_place=False, last="tensor", dtype="uint8"),
)


def out_form(rng: Random, graph: Graph, _options: Options) -> Graph:
    node, _ = pick_call(rng, graph, _is_plain_call)
    # Compilers may decline a tensor that is not contiguous, so it is rare.
    return with_out(graph, node, _transposed_argument if rng.random() < 0.05 else rng.choice(DESTINATIONS))


def list_form(rng: Random, graph: Graph, _options: Options) -> Graph:
    node, _ = pick_call(rng, graph, _is_plain_call)
    return rng.choice(LIST_FORMS)(graph, node)
