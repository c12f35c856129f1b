"""Shrink passes for the arguments of native calls. The framework says which of the candidates are valid."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzer.graph.graph import Graph
from fuzzer.graph.native import NativeCall, Slot
from fuzzer.graph.rewrite.editing import with_native_call
from mutators.shrink.structure import tried


def plainer_calls(graph: Graph) -> Iterator[Graph]:
    for node in graph.ops:
        for call in _with_fewer_arguments(node.native) if node.native else ():
            yield from tried(with_native_call, graph, node, call)


def _with_fewer_arguments(call: NativeCall) -> Iterator[NativeCall]:
    """No number is changed, since eager may take by accident what no user could mean."""
    if call.name.startswith("operator."):
        return
    yield replace(call, keywords=())
    for dropped in call.keywords:
        yield replace(call, keywords=tuple(keyword for keyword in call.keywords if keyword is not dropped))
    if len(call.args) > 1:
        yield replace(call, args=call.args[:-1])
    for at, arg in enumerate(call.args):
        is_list_of_tensors = isinstance(arg, list | tuple) and len(arg) > 1 and isinstance(arg[0], Slot)
        for shorter in (arg[1:], arg[:-1]) if is_list_of_tensors else ():
            yield replace(call, args=(*call.args[:at], shorter, *call.args[at + 1 :]))


def literal_numbers(graph: Graph) -> Iterator[Graph]:
    """A Python number that is passed in is written into the call instead."""
    for node in graph.ops:
        for at, operand in enumerate(node.tensors):
            if node.native and (data := graph.by_name[operand.name].data) and data.is_python:
                yield from tried(with_native_call, graph, node, node.native.replacing(Slot(at), data.array.item()))
