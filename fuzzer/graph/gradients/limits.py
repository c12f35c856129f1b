"""Where the ops of `ops/autograd.py` have one meaning in every framework and mode. Elsewhere a graph is unsupported."""

from collections.abc import Iterator, Mapping

from fuzzer.graph.gradients.own import backwards_of, body_ops, takers_of
from fuzzer.graph.graph import Graph, Node, Number, Operand, Value
from fuzzer.graph.ops.autograd import BACKWARD_BODIES, NAMES
from fuzzer.graph.ops.record import DataMovement
from fuzzer.graph.regions import final_gradients

_ODD = ("negative", "positive", "sin", "tanh")
_EVEN = ("abs", "square", "cos")
_PASS_THROUGH = ("copy", "graph_break", "memory_budget", "checkpoint", "no_grad", "autocast")
# These give zero if one of their operands is zero, and the next if all of them are.
_PRODUCTS = ("multiply", "matmul")
_KEEP_ZERO = (
    *_ODD,
    *("abs", "square", "relu", "astype", "sum", "mean", "cumulative_sum", "max", "min"),
    *("add", "subtract", "maximum", "minimum", "where"),
)
# Autocast runs these in its own dtype. Which other ops it widens depends on the device, and it leaves the next alone.
AUTOCAST_OPS = ("matmul", "linear", "conv2d")
_NEVER_CAST = ("add", "subtract", "multiply", "maximum", "minimum", "negative", "relu", "astype", "copy")


def broken_limit(graph: Graph) -> tuple[Node, str] | None:
    """The first node that stands where it cannot be judged, and the reason."""
    ours = [node for node in graph.ops if node.op in NAMES and node.op != "checkpoint"]
    if not ours:
        return None
    takers = takers_of(graph)
    if any(node.op not in NAMES for node in takers.values()) or final_gradients(graph) != graph.gradients:
        return ours[0], "beside this op, gradients can only be outputs, and no other transform can be used"
    checks = (_misplaced(graph, takers), _not_zero_for_zero(graph), _cast_otherwise(graph, takers), _random(graph))
    return next((broken for check in checks for broken in check), None)


def _misplaced(graph: Graph, takers: Mapping[int, Node]) -> Iterator[tuple[Node, str]]:
    chained = [node for end in graph.ops if end.op == "custom_gradient" for node in backwards_of(graph, end)]
    for node in graph.ops:
        around = {takers[body].op for body in node.within}
        if node.op == "backward":
            of, readers = graph.by_name[node.reads[2]], [one for one in graph.ops if node.name in one.reads]
            if node not in chained or len(readers) > 1:
                yield node, "its result must be returned by a custom_gradient, or be passed to the next backward"
            elif not of.is_parameter or of.within != node.within:
                yield node, "`of` must be a parameter of the custom_gradient's body"
        elif node.op == "hook" and around - {"checkpoint", "autocast"}:
            yield node, "no gradient reaches a hook in this body"
        elif "custom_op" in around and (not node.dialect.is_portable or node.family == "boundary"):
            yield node, "the body of a custom_op takes only plain portable ops, whose writes are all known"


def _not_zero_for_zero(graph: Graph) -> Iterator[tuple[Node, str]]:
    """A framework may skip a backward that no gradient reaches, or run it on zeros. Both must give the same."""
    for end in (node for node in graph.ops if node.op in BACKWARD_BODIES):
        zeros = {end.reads[1]}
        for node in body_ops(graph, end):
            if node.is_write or node.family == "boundary":
                yield node, f"the body of a {end.op} takes only plain ops, and no write"
            elif node.dialect.is_portable and _gives_zero(node, zeros):
                zeros.add(node.name)
        if end.reads[0] not in zeros:
            yield end, "its body must plainly give zero for a gradient of zero, since a framework may skip it then"


def _gives_zero(node: Node, zeros: set[str]) -> bool:
    def is_zero(operand: Operand) -> bool:
        if isinstance(operand, Number):
            return operand.value == 0
        return isinstance(operand, Value) and operand.name in zeros

    data = [is_zero(operand) for operand in node.record.data_operands(node.operands)]
    if node.op in _PRODUCTS:
        return any(data)
    if node.op == "divide":
        return data[0]
    if node.op == "clip" and len(node.numbers) == 2:
        return data[0] and node.numbers[1] <= 0 <= node.numbers[2]
    return all(data) and (node.op in _KEEP_ZERO or isinstance(node.record.error, DataMovement))


def autocast_dtype(node: Node, takers: Mapping[int, Node]) -> str | None:
    """The dtype that autocast has where this node runs, or None if it is off there, as it is in a backward pass."""
    for taker in (takers[body] for body in reversed(node.within)):
        if taker.op in BACKWARD_BODIES:
            return None
        if taker.op == "autocast":
            return str(taker.attrs["dtype"]) if taker.attrs["enabled"] else None
    return None


def _cast_otherwise(graph: Graph, takers: Mapping[int, Node]) -> Iterator[tuple[Node, str]]:
    """A graph's dtypes are fixed, so it must already have those that autocast would choose."""
    for node in graph.ops:
        if (dtype := autocast_dtype(node, takers)) is None or node.family == "boundary":
            continue
        if not node.dialect.is_portable:
            yield node, "only a run can tell what autocast does to a native call"
        elif node.op in AUTOCAST_OPS or node.op == "attention":
            if node.dtype.is_float and node.dtype not in (dtype, "float64"):
                yield node, f"autocast runs this op in {dtype}, so cast its operands with astype"
        elif node.dtype.is_half and not (node.op in _NEVER_CAST or node.record.view):
            yield node, "whether autocast widens this op depends on the device, so cast its operands to float32"


def _random(graph: Graph) -> Iterator[tuple[Node, str]]:
    """Follows each value as a fixed value times the signs of some draws. No sign may be left in what is judged."""
    draws = [node for node in graph.ops if node.op == "flip_signs"]
    if not draws:
        return
    signs: dict[str, frozenset[str]] = {}
    for node in graph.ops:
        read = [signs.get(name, frozenset()) for name in node.reads]
        if node.op == "flip_signs":
            signs[node.name] = read[0] ^ {node.name}
        elif not any(read):
            continue
        elif (left := _signs_of(node, read)) is not None:
            signs[node.name] = left
        else:
            yield node, "misfuse cannot tell how this op depends on the random signs of its operand"
    for name in graph.outputs:
        if signs.get(name):
            yield draws[0], f"the output {name} depends on what is drawn, so it has no one right value"


def _signs_of(node: Node, read: list[frozenset[str]]) -> frozenset[str] | None:
    if node.is_write or not node.dialect.is_portable:
        return None
    if node.is_gradient or node.op in ("multiply", "divide"):  # a gradient has the signs of y and those of dy
        return read[0] ^ read[-1] if len(read) > 1 else read[0]
    if node.op in (*_ODD, *_PASS_THROUGH):
        return read[0]
    if node.op in ("add", "subtract") and len(read) == 2 and read[0] == read[1]:
        return read[0]
    return frozenset() if node.op in _EVEN else None
