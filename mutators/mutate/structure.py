"""Mutators that add, replace and reconnect ops."""

from random import Random

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Graph
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Op
from fuzzer.graph.rewrite.editing import copy_into, pruned, replaced
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import values
from mutators.generate.draft import Draft, Options
from mutators.generate.grow import grown, random_op
from mutators.generate.recipes import grow, write_in_place
from mutators.mutate.sites import followed_by, free_leaf, pick_node


def insert_op(rng: Random, graph: Graph, options: Options) -> Graph:
    return followed_by(rng, graph, options, random_op)


def replace_op(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = pick_node(rng, graph, lambda node: not node.is_leaf and not node.is_write)
    old = node.record
    alike = [op for op in OPS.values() if op is not old and _interface(op) == _interface(old)]
    if not alike:
        raise GraphError("no op is like this one")
    return replaced(graph, node, lambda builder, args: builder.apply(rng.choice(alike).name, args, node.attrs))


def _interface(op: Op) -> tuple[object, ...]:
    return op.family, *((param.name, param.kind, param.default) for param in op.params)


def rewire(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = pick_node(rng, graph, lambda node: node.reads)
    at = node.args.index(rng.choice(node.reads))
    old = graph.by_name[str(node.args[at])]
    earlier = graph.nodes[: graph.nodes.index(node)]
    source = pick_node(
        rng, graph, lambda one: one in earlier and one is not old and not one.is_write and one.type == old.type
    )
    return replaced(graph, node, lambda builder, args: builder.copy(node, [*args[:at], source.name, *args[at + 1 :]]))


def splice(rng: Random, graph: Graph, options: Options) -> Graph:
    """A second graph goes on from a value of this one, which stands in for one of its inputs."""
    other = grown(rng, Options(dtypes=options.dtypes, max_ops=3))
    entry = free_leaf(rng, other, lambda node: node.op == "input")
    source = pick_node(
        rng, graph, lambda node: not node.is_write and node.type.size and node.type.dtype == entry.type.dtype
    )
    builder = Builder()
    names = copy_into(builder, graph)
    joint = fitted(builder, names[source.name], entry.type)
    others = copy_into(builder, other, lambda _, node, __: joint if node is entry else None)
    return pruned(builder.finish([*graph.outputs, *(others[name] for name in other.outputs)]))


def fitted(builder: Builder, x: str, wanted: TensorType) -> str:
    if builder.type_of(x) == wanted:
        return x
    flat = builder.call("reshape", x, shape=(-1,))
    if (size := builder.type_of(x).size) < wanted.size:
        flat = builder.call("tile", flat, repetitions=(wanted.size // size + 1,))
    return builder.call("reshape", builder.call("getitem", flat, index=(slice(wanted.size),)), shape=wanted.shape)


def swap_operands(rng: Random, graph: Graph, _options: Options) -> Graph:
    node = pick_node(
        rng,
        graph,
        lambda node: len(node.args) == 2 and not node.is_write and not node.dialect.constrained_operands(node),
    )
    return replaced(graph, node, lambda builder, args: builder.copy(node, args[::-1]))


def redraw_op(rng: Random, graph: Graph, options: Options) -> Graph:
    """The same op on the same first operand, with its attributes and other operands drawn anew."""
    node = pick_node(rng, graph, lambda node: node.attrs and node.reads and not node.is_write)
    return replaced(graph, node, lambda builder, args: grow(Draft(rng, options, builder), node.op, str(args[0])))


def write_afterwards(rng: Random, graph: Graph, options: Options) -> Graph:
    """A last write to some value, which nothing that was computed from it may see."""
    if not graph.dialect.has_writes:
        raise GraphError("its framework has no writes")
    constrained = values.constrained_leaves(graph)
    target = pick_node(rng, graph, lambda node: not node.is_write and node.name not in constrained).name
    builder = Builder()
    copy_into(builder, graph)
    write_in_place(Draft(rng, options, builder), target)
    return pruned(builder.finish(list(dict.fromkeys([*graph.outputs, target]))))
