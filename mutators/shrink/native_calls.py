"""Shrink passes for the arguments of native calls. The framework says which of the candidates are valid."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import first_call
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.operation import Operation, Slot
from fuzzer.graph.rewrite.editing import rebuilt, with_operation
from mutators.shrink.structure import tried

# A number up to this in a list is more likely to be an axis, a stride or a padding than a size.
_MOST_LIKE_AN_AXIS = 4


def plainer_calls(graph: Graph) -> Iterator[Graph]:
    for node in graph.native_calls:
        for call in _with_fewer_arguments(node.operation):
            yield from tried(with_operation, graph, node, call)


def _with_fewer_arguments(call: Operation) -> Iterator[Operation]:
    """No number is changed, since eager may take by accident what no user could mean."""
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

    A float with many digits is left as an input. It may be a user's own value, and only inputs are drawn anew.
    """
    for node in graph.native_calls:
        for at, operand in enumerate(node.tensors):
            if (data := graph.by_name[operand.name].data) and data.is_python:
                value = data.array.item()
                if not isinstance(value, float) or repr(float(f"{value:.2g}")) == repr(value):
                    yield from tried(with_operation, graph, node, node.operation.replacing(Slot(at), value))


def smaller_spelled_sizes(graph: Graph) -> Iterator[Graph]:
    """A model spells out sizes, as in `view(x, [2, 8, 32])`. Those must shrink along with the axes that have them."""
    spelled = {size for node in graph.native_calls for sizes in _size_lists(node.operation) for size in sizes}
    for size in sorted((size for size in spelled if size > _MOST_LIKE_AN_AXIS), reverse=True):
        for smaller in sorted({2, 4, size // 2} - {size}):
            yield from tried(_with_size, graph, size, smaller)


def _size_lists(call: Operation) -> list[list[int]]:
    return [arg for arg in call.args if isinstance(arg, list) and all(type(item) is int for item in arg)]


def _with_size(graph: Graph, size: int, smaller: int) -> Graph:
    def edit(builder: Builder, node: Node, args: list[Arg]) -> str | list[str] | None:
        if node.data is not None and size in node.type.shape:
            array = node.data.array[tuple(slice(smaller if one == size else None) for one in node.type.shape)]
            return builder.copy(replace(node, data=Data(array.copy())))
        if not any(size in sizes for sizes in _size_lists(node.operation)):
            return None
        lists = _size_lists(node.operation)
        resized = (
            [smaller if one == size else one for one in arg] if arg in lists else arg for arg in node.operation.args
        )
        return builder.add(replace(node.operation, args=tuple(resized)), args, node.place_names).names

    return rebuilt(first_call(graph), edit)
