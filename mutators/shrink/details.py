"""Shrink passes that make attributes, dtypes and values plain, so that what is left odd is what matters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import Distribution
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Operation, Slot, Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import REQUIRED
from fuzzer.graph.rewrite.editing import replaced, with_operation
from fuzzer.graph.types import Array, cast, dtype_of, float_format
from mutators.shrink.memory import plainer_writes_and_views
from mutators.shrink.order import PLAIN_OPS, SEEDED
from mutators.shrink.shapes import with_attributes, with_data, with_leaves
from mutators.shrink.structure import tried

_WHOLE = slice(None)


def stand_ins(graph: Graph, node: Node) -> list[Graph]:
    """The graph with a plain op of the same family in this node's place."""

    def make(name: str) -> Graph:
        op = OPS[name]
        attrs = {
            key: value for key, value in node.attrs.items() if any(key == attribute.name for attribute in op.attributes)
        }
        style = node.style if op.symbol or node.is_write else Style.NAMED
        return replaced(graph, node, lambda builder, args: builder.apply(name, args, attrs, style, node.name))

    def group(name: str) -> str:
        return OPS[name].bug_group or name

    names = [name for name in PLAIN_OPS.get(node.family, ()) if group(name) != group(node.op)]
    return [variant for name in names for variant in tried(make, name)]


def plainer_ops(graph: Graph) -> Iterator[Graph]:
    """An op that many others could stand in for becomes the plainest, so that one bug has one minimal graph."""
    for node in graph.ops if len(graph.ops) > 1 else ():
        yield from stand_ins(graph, node)
    yield from plainer_writes_and_views(graph)


def plainer_attributes(graph: Graph) -> Iterator[Graph]:
    for node in graph.nodes:
        if node.op == "constant":
            yield from tried(replaced, graph, node, lambda builder, _, node=node: builder.input(node.data, node.name))
    for node in graph.ops:
        rank = node.tensors[0].type.rank if node.reads else 0
        for param in node.dialect.attribute_params(node):
            defaults = [] if param.default is REQUIRED else [param.default]
            for value in [*defaults, *_plainer(node.attrs[param.name], rank)]:
                yield from tried(_with_node, graph, node, {**node.attrs, param.name: value}, {})
        for at, number in node.numbers.items():
            for scalar in (None, *map(type(number), (1, 2, 0))):
                yield from tried(_with_node, graph, node, node.attrs, {at: scalar})


def _with_node(graph: Graph, node: Node, attrs: Mapping[str, Any], operands: Mapping[int, Any]) -> Graph:
    def make(builder: Builder, args: list[Arg]) -> str:
        return builder.copy(node, [operands.get(at, arg) for at, arg in enumerate(args)], attrs)

    return replaced(graph, node, make)


def _plainer(value: Any, rank: int) -> Iterator[Any]:
    if isinstance(value, int) and not isinstance(value, bool):
        yield from (value + rank, 0, 1, -1, value // 2)
    elif isinstance(value, slice):
        yield from (_WHOLE, slice(value.start, value.stop), slice(None, value.stop, value.step))
        yield slice(value.start, None, value.step)
        yield from (slice(start, value.stop, value.step) for start in _plainer(value.start, 0))
        yield from (slice(value.start, stop, value.step) for stop in _plainer(value.stop, 0))
    elif isinstance(value, tuple):
        yield from value[:1]
        for at, entry in enumerate(value):
            yield value[:at] + value[at + 1 :]
            yield from ((*value[:at], plainer, *value[at + 1 :]) for plainer in _plainer(entry, rank))


def fewer_arguments(graph: Graph) -> Iterator[Graph]:
    for node in graph.native_calls:
        for call in _with_fewer_arguments(node.operation):
            yield from tried(with_operation, graph, node, call)


def _with_fewer_arguments(call: Operation) -> Iterator[Operation]:
    """Leaves out arguments. No number is changed, since eager may accept one that no user could mean."""
    if call.name in call.dialect.operators.values():
        return
    yield replace(call, attrs={})
    for dropped in call.attrs:
        yield replace(call, attrs={key: value for key, value in call.attrs.items() if key != dropped})
    if len(call.args) > 1:
        yield replace(call, args=call.args[:-1])
    for at, arg in enumerate(call.args):
        is_list_of_tensors = isinstance(arg, list | tuple) and len(arg) > 1 and isinstance(arg[0], Slot)
        for shorter in (arg[1:], arg[:-1]) if is_list_of_tensors else ():
            yield replace(call, args=(*call.args[:at], shorter, *call.args[at + 1 :]))


def literal_numbers(graph: Graph) -> Iterator[Graph]:
    """A Python number that is passed in is written into the call instead.

    A float of several digits is left as an input. It may be a user's own value, and only inputs are drawn anew.
    """
    for node in graph.native_calls:
        for at, operand in enumerate(node.tensors):
            if (data := graph.by_name[operand.name].data) and data.is_python:
                value = data.array.item()
                if not isinstance(value, float) or repr(float(f"{value:.1g}")) == repr(value):
                    yield from tried(with_operation, graph, node, node.operation.replacing(Slot(at), value))


def plainer_dtypes(graph: Graph) -> Iterator[Graph]:
    for old in dict.fromkeys(node.type.dtype for node in graph.nodes):
        for new in ("float32",) if old.is_float else ("float32", "int32"):
            if new != old:
                yield from tried(with_dtype, graph, old, new)


def other_dtypes(graph: Graph) -> Iterator[Graph]:
    for old in dict.fromkeys(node.type.dtype for node in graph.nodes):
        for new in ("float64", "int64", "int32"):
            yield from tried(with_dtype, graph, old, new)


def with_dtype(graph: Graph, old: str, new: str) -> Graph:
    return with_leaves(
        graph,
        lambda node, array: cast(array, new) if node.type.dtype == old and not node.type.is_python else array,
        lambda node: with_attributes(node, {"dtype": new} if node.attrs.get("dtype") == old else {}),
    )


def _finite_to(plain: Callable[[Array], Any]) -> Callable[[Array], Array]:
    """NaN and infinity stay where they are."""
    return lambda values: np.where(np.isfinite(values), plain(values), values)


def _counting(values: Array) -> Array:
    return np.arange(1, values.size + 1).reshape(values.shape) % 100


def _ones_in(part: slice | Array) -> Callable[[Array], Array]:
    def change(values: Array) -> Array:
        flat = values.flatten()
        flat[part] = 1
        return flat.reshape(values.shape)

    return change


_PLAIN_VALUES: tuple[Callable[[Array], Array], ...] = (
    _counting,
    lambda values: np.nan_to_num(values, nan=0, posinf=1000, neginf=-1000),
    _finite_to(np.ones_like),
    _finite_to(lambda values: np.where(values < 0, -1, 1)),
    _finite_to(np.rint),
    _finite_to(lambda values: np.round(values, 1)),
)


def plainer_values(graph: Graph) -> Iterator[Graph]:
    leaves = [node for node in graph.nodes if node.is_leaf]
    for chosen in [leaves, *([leaf] for leaf in leaves)]:
        yield from tried(_with_values, graph, chosen, np.ones_like)
        if any(leaf.data and leaf.data.is_large for leaf in chosen):
            for distribution in SEEDED:
                yield from tried(_drawn_again, graph, chosen, distribution)
        for change in _PLAIN_VALUES:
            yield from tried(_with_values, graph, chosen, change)
    for leaf in leaves:
        size = leaf.type.size
        for width in {(size + 1) // 2, (size + 3) // 4} - {0}:
            for at in range(0, size, width):
                yield from tried(_with_values, graph, [leaf], _ones_in(slice(at, at + width)))
        # A quarter of a large tensor is still a long list, so what is not yet one is halved further.
        if leaf.data and leaf.data.is_large and leaf.data.seed is None:
            for half in np.array_split(np.flatnonzero(leaf.data.array != 1), 2):
                yield from tried(_with_values, graph, [leaf], _ones_in(half))


def _drawn_again(graph: Graph, leaves: list[Node], distribution: Distribution) -> Graph:
    """Cropping loses a tensor's seed. If other random values fail too, its text is one line again."""

    def drawn(node: Node, data: Data) -> Data:
        is_chosen = node in leaves and data.is_large
        return Data.seeded(data.type, graph.nodes.index(node), distribution) if is_chosen else data

    return with_data(graph, drawn)


def _with_values(graph: Graph, leaves: list[Node], change: Callable[[Array], Array]) -> Graph:
    def changed(node: Node, array: Array) -> Array:
        if node not in leaves:
            return array
        with np.errstate(all="ignore"):
            return cast(change(array.astype(np.float64 if node.type.dtype.is_float else np.int64)), node.type.dtype)

    return with_leaves(graph, changed)


def _with_floats(graph: Graph, change: Callable[[Array, str], Array]) -> Graph:
    def changed(node: Node, array: Array) -> Array:
        dtype = node.type.dtype
        is_free = node.op == "input" and dtype_of(dtype).is_float and not node.type.is_python
        return cast(change(array.astype(np.float64), dtype), dtype) if is_free else array

    with np.errstate(all="ignore"):
        return with_leaves(graph, changed)


def scaled(graph: Graph, factor: float) -> Graph:
    return _with_floats(graph, lambda values, _: values * factor)


def without_infinities(graph: Graph) -> Graph:
    return _with_floats(graph, lambda values, dtype: np.clip(values, -float_format(dtype).max, float_format(dtype).max))
