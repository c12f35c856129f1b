"""The one way to make a graph. Every node is type-checked as it is added, so what comes out is valid."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.errors import suggest
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node, Operand, Style
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops import find_op
from fuzzer.graph.ops.attributes import check_attribute
from fuzzer.graph.ops.record import REQUIRED, Op, Param
from fuzzer.graph.types import FLOATS, INTS, GraphError, TensorType, check_scalar, check_shape

MAX_NODES = 4000
MAX_CALLS = 16
# A static mode compiles again for each, and Dynamo gives up at eight.
MAX_RESIZED_CALLS = 5
# Over all nodes and calls, since the reference holds them all at once.
MAX_TOTAL_ELEMENTS = 2**25
_FIXED_DTYPES = {"condition": ("bool",), "indices": ("int32", "int64"), "source": FLOATS}


class Builder:
    """A failed step raises GraphError and leaves the builder as it was."""

    def __init__(self, *, limited: bool = True) -> None:
        """The limits on a whole graph are lifted for one that is derived from a graph within them."""
        self._limited = limited
        self.nodes: dict[str, Node] = {}
        self.memory = Memory()
        self._elements = 0

    def type_of(self, name: str) -> TensorType:
        return self.nodes[name].type

    def input(self, data: Data, name: str | None = None) -> str:
        return self._add(Node(self._unused(name, "x"), "input", data.type, data=data))

    def constant(self, data: Data, name: str | None = None) -> str:
        return self._add(Node(self._unused(name, "c"), "constant", data.type, data=data))

    def call(self, op: str, *args: Operand, **attrs: Any) -> str:
        return self.apply(op, args, attrs)

    def apply(
        self,
        op_name: str,
        args: Sequence[Operand],
        attrs: Mapping[str, Any],
        style: Style = Style.NAMED,
        name: str | None = None,
    ) -> str:
        op = find_op(op_name)
        style = Style.IN_PLACE if op.family == "write" else style
        try:
            args = _complete_operands(op, args)
            attrs = _complete_attributes(op, attrs)
            result = op.infer_type(*self._operand_types(op, args), **attrs)
            check_shape(result.shape)
            self._check_style(op, style, args, result)
        except GraphError as error:
            raise GraphError(f"{op.name}: {error}") from None
        stem = "w" if style is Style.IN_PLACE else "v"
        return self._add(Node(self._unused(name, stem), op.name, result, args, attrs, style))

    def copy(self, node: Node, args: Sequence[Operand] | None = None) -> str:
        """Adds a node of another graph, under its own name if that is free."""
        if node.data is not None:
            return (self.input if node.op == "input" else self.constant)(node.data, node.name)
        return self.apply(node.op, node.args if args is None else args, node.attrs, node.style, node.name)

    def finish(self, outputs: Sequence[str], further_calls: Sequence[Mapping[str, Data]] = ()) -> Graph:
        if not outputs:
            raise GraphError("a graph needs at least one output")
        for name in outputs:
            self._value_type(name)
        self.check_call_count(1 + len(further_calls))
        self.check_calls(further_calls)
        return Graph(tuple(self.nodes.values()), tuple(outputs), tuple(further_calls))

    def check_call_count(self, count: int) -> None:
        if count > MAX_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_CALLS} calls")
        self._check_total(self._elements * count)

    def check_calls(self, calls: Sequence[Mapping[str, Data]]) -> None:
        for name, data in (item for call in calls for item in call.items()):
            if name not in self.nodes or self.nodes[name].op != "input":
                raise GraphError(f"{name} is not an input")
            if (data.type.dtype, data.type.rank) != (self.type_of(name).dtype, self.type_of(name).rank):
                raise GraphError(f"{name} is {self.type_of(name)}, and a further call may change only its sizes")
        resized = [call for call in calls if any(data.type != self.type_of(name) for name, data in call.items())]
        if len(resized) > MAX_RESIZED_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_RESIZED_CALLS} calls with other sizes")
        sizes = [sum(node.type.size for node in retyped(self.nodes.values(), call)) for call in resized]
        self._check_total(sum(sizes))

    def _check_total(self, elements: int) -> None:
        if self._limited and elements > MAX_TOTAL_ELEMENTS:
            raise GraphError(f"the graph is past the limit of {MAX_TOTAL_ELEMENTS:,} elements over all nodes and calls")

    def _unused(self, wanted: str | None, stem: str) -> str:
        if wanted is not None and wanted not in self.nodes:
            return wanted
        stem = stem if wanted is None else f"{wanted}_"
        number = len(self.nodes)
        while f"{stem}{number}" in self.nodes:
            number += 1
        return f"{stem}{number}"

    def _add(self, node: Node) -> str:
        check_shape(node.type.shape)
        if self._limited and len(self.nodes) >= MAX_NODES:
            raise GraphError(f"the graph is past the limit of {MAX_NODES:,} nodes")
        self._check_total(self._elements + node.type.size)
        self._elements += node.type.size
        self.nodes[node.name] = node
        self.memory.add(node)
        return node.name

    def _value_type(self, name: str) -> TensorType:
        if name not in self.nodes or self.nodes[name].is_write:
            raise GraphError(f"{name} is not a value of this graph")
        return self.type_of(name)

    def _operand_types(self, op: Op, args: Sequence[Operand]) -> list[TensorType | None]:
        pairs = list(zip(op.operand_params(len(args)), args, strict=True))
        for param, arg in pairs:
            self._check_operand(param, arg)
        if not pairs:
            return []
        shared = [arg for param, arg in pairs if param.kind not in _FIXED_DTYPES and arg is not None]
        dtype = self._shared_dtype(op, shared)
        return [
            None if arg is None else self.type_of(arg) if isinstance(arg, str) else TensorType((), dtype)
            for arg in args
        ]

    def _check_operand(self, param: Param, arg: Operand) -> None:
        if arg is None and param.default is None:
            return
        if not isinstance(arg, str):
            if arg is None or param.kind not in ("value", "scalar"):
                raise GraphError(f"{param.name} must be a tensor, not {arg!r}")
        elif param.kind == "scalar":
            raise GraphError(f"{param.name} must be a number, not a tensor")
        elif arg in self.nodes and self.nodes[arg].op == "grad":
            raise GraphError("a gradient may only be output")
        elif param.kind == "source" and arg in self.nodes and self.nodes[arg].op != "input":
            raise GraphError(f"{param.name} must be an input")
        elif (dtype := self._value_type(arg).dtype) not in _FIXED_DTYPES.get(param.kind, (dtype,)):
            raise GraphError(f"{param.name} must be {' or '.join(_FIXED_DTYPES[param.kind])}, not {dtype}")

    def _shared_dtype(self, op: Op, operands: Sequence[Any]) -> str:
        dtypes = list(dict.fromkeys(self.type_of(arg).dtype for arg in operands if isinstance(arg, str)))
        if not dtypes:
            raise GraphError("at least one operand must be a tensor, to give the scalars a dtype")
        if len(dtypes) > 1:
            raise GraphError(f"operands must share a dtype, and are {' and '.join(dtypes)}; cast one with astype")
        if dtypes[0] not in op.dtypes:
            raise GraphError(f"takes {describe_dtypes(op.dtypes)}, not {dtypes[0]}; cast with astype")
        for arg in operands:
            if not isinstance(arg, str):
                check_scalar(arg, dtypes[0])
        return dtypes[0]

    def _check_style(self, op: Op, style: Style, args: Sequence[Operand], result: TensorType) -> None:
        if style is Style.OPERATOR and op.symbol is None:
            raise GraphError("has no operator")
        if style is not Style.IN_PLACE:
            return
        target = args[0]
        if not (op.family == "write" or (op.family == "binary" and op.symbol)) or not isinstance(target, str):
            raise GraphError("cannot be done in place")
        if self.type_of(target) != result:
            raise GraphError(f"the result is {result}, which does not fit in place of {self.type_of(target)}")
        if not self.memory.is_writable(target):
            raise GraphError("a broadcast view is read-only; write to a copy of it")


def retyped(nodes: Iterable[Node], call: Mapping[str, Data]) -> tuple[Node, ...]:
    """The nodes, with the types that follow from these values of their inputs."""
    builder = Builder(limited=False)
    for node in nodes:
        builder.copy(replace(node, data=call[node.name]) if node.name in call else node)
    return tuple(builder.nodes.values())


def describe_dtypes(dtypes: Sequence[str]) -> str:
    groups = (("bool", "bool"), (INTS[0], "integers"), (FLOATS[0], "floats"))
    return ", ".join(word for member, word in groups if member in dtypes)


def _complete_operands(op: Op, args: Sequence[Operand]) -> tuple[Operand, ...]:
    if op.variadic:
        if not args:
            raise GraphError("needs at least one tensor")
        return tuple(args)
    if len(args) > len(op.operands):
        raise GraphError(f"takes {len(op.operands)} operands, not {len(args)}")
    return (*args, *(_default(param) for param in op.operands[len(args) :]))


def _complete_attributes(op: Op, attrs: Mapping[str, Any]) -> dict[str, Any]:
    complete = {
        param.name: check_attribute(param, attrs[param.name]) if param.name in attrs else _default(param)
        for param in op.attributes
    }
    for name in attrs.keys() - complete.keys():
        raise GraphError(f"has no argument {name!r}{suggest(name, (param.name for param in op.params))}")
    return complete


def _default(param: Param) -> Any:
    if param.default is REQUIRED:
        raise GraphError(f"needs the argument {param.name!r}")
    return param.default
