"""What the caller does with a call's results."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.calls import run_by_caller
from fuzzer.graph.graph import Graph
from fuzzer.graph.operation import Style
from fuzzer.graph.rewrite.editing import copy_into
from fuzzer.graph.types import GraphError
from mutators.generate.draft import Options


def written_by_caller(_rng: Random, graph: Graph, _options: Options) -> Graph:
    """The caller writes to each output, which shows what else has that output's memory.

    The writes are exact and can be undone, so the outputs are checked as sharply as before.
    """
    if not graph.dialect.has_writes or graph.gradients or run_by_caller(graph.nodes):
        raise GraphError("its caller cannot write to its outputs")
    builder = Builder()
    copy_into(builder, graph)
    builder.within = ()
    received = {}
    for number, name in enumerate(dict.fromkeys(graph.outputs)):
        type_ = graph.type_of(name)
        if type_.is_python or not builder.memory.is_writable(name):
            continue
        received[name] = builder.call("returned", name)
        if type_.dtype.is_float:
            builder.apply("multiply", (received[name], -1), {}, Style.IN_PLACE)
        else:
            bits = True if type_.dtype == "bool" else 1 << number % 7
            builder.apply("bitwise_xor", (received[name], bits), {}, Style.IN_PLACE)
    if not received:
        raise GraphError("no output can be written")
    return builder.finish([received.get(name, name) for name in graph.outputs], graph.steps)
