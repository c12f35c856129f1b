"""The one way to make a graph. Every node is type-checked as it is added, so what comes out is valid."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.errors import suggest
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Node, Number, Operand, Style, Value, library_of
from fuzzer.graph.memory import Memory
from fuzzer.graph.native import UNKNOWN_TYPE, NativeCall, Returned
from fuzzer.graph.ops import find_op
from fuzzer.graph.ops.attributes import check_attribute
from fuzzer.graph.ops.record import OWN_DTYPES, REQUIRED, Op, Param
from fuzzer.graph.types import (
    FLOATS,
    INTS,
    MAX_ELEMENTS,
    MAX_ELEMENTS_IN_MODEL,
    DType,
    GraphError,
    Shape,
    TensorType,
    check_scalar,
    check_shape,
)

MAX_NODES = 4000
MAX_CALLS = 16
# A static mode compiles again for each, and Dynamo gives up at eight.
MAX_RESIZED_CALLS = 5
# Over all nodes and calls, since the reference holds them all at once.
MAX_TOTAL_ELEMENTS = 2**25
MAX_TOTAL_ELEMENTS_IN_MODEL = 2**29

_NO_VALUE = Value("", TensorType((), "bool"))


class UntypedCall(GraphError):
    """Only its framework can tell what a native call gives."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is a native call, so only its framework can tell its types")


class Builder:
    """A failed step raises GraphError and leaves the builder as it was."""

    def __init__(self, *, limited: bool = True) -> None:
        """The limits on a whole graph are lifted for one that is derived from a graph within them."""
        self._limited = limited
        self.nodes: dict[str, Node] = {}  # in order, by the name of each one's first result
        self.by_name: dict[str, Node] = {}  # as Graph.by_name
        self.memory = Memory()
        self.is_model = False  # once it has a stored value. It may then be larger, if it has native calls too.
        self.fatal_call: Node | None = None  # once there is one, no node can follow
        self._elements = 0
        self._library: str | None = None

    def type_of(self, name: str) -> TensorType:
        return self.by_name[name].type

    def input(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf("input", self._unused(name, "x"), data)

    def constant(self, data: Data, name: str | None = None) -> str:
        return self._add_leaf("constant", self._unused(name, "c"), data)

    def call(self, op: str, *args: Arg, **attrs: Any) -> str:
        return self.apply(op, args, attrs)

    def apply(
        self,
        op_name: str,
        args: Sequence[Arg],
        attrs: Mapping[str, Any],
        style: Style = Style.NAMED,
        name: str | None = None,
    ) -> str:
        """Adds a node with one result, and returns the name that the result got."""
        return self._add(self._node(find_op(op_name), args, attrs, style, [name]))

    def apply_for_all_results(
        self, op_name: str, args: Sequence[Arg], attrs: Mapping[str, Any], names: Sequence[str] = ()
    ) -> list[str]:
        """Adds one node with every result that the op has, as in `values, indices = top_k(x, 2)`."""
        op = find_op(op_name)
        wanted: Sequence[str | None] = names or [None] * (1 + len(op.further_results))
        return self.nodes[self._add(self._node(op, args, attrs, Style.NAMED, wanted))].names

    def native(
        self, call: NativeCall, args: Sequence[Arg], names: Sequence[str | None] = (), returned: Returned | None = None
    ) -> Node:
        """`names` go with the places of what it returns. Unless that is given, the framework is asked for it."""
        return self._native(replace(call, is_fatal=False, hides_rest=False), args, names, returned)

    def fatal_native(self, call: NativeCall, args: Sequence[Arg], names: Sequence[str | None] = ()) -> Node:
        """Adds a call in which the baseline crashes or hangs, without asking for its types."""
        returned = (UNKNOWN_TYPE,) * len(call.returns) if call.returns else UNKNOWN_TYPE
        return self._native(replace(call, is_fatal=True), args, names, returned)

    def _native(
        self, call: NativeCall, args: Sequence[Arg], names: Sequence[str | None], returned: Returned | None
    ) -> Node:
        self._check_open()
        operands = self._native_operands(call, args)
        style = Style.IN_PLACE if call.is_write else Style.NAMED
        # Until its types are known, a node has one result that stands for them all.
        whole = Value(self._unused(None, "w" if call.is_write else "v"), (operands or [_NO_VALUE])[0].type)
        node = Node(call.name, (whole,), whole.type.dtype, operands, style=style, native=call)
        if returned is None and call.eager:
            returned = call.eager.result_types(list(self.nodes.values()), node)
        if not call.is_write:
            node = self._with_results(node, call, returned, names)
        self._add(node)
        return node

    def _native_operands(self, call: NativeCall, args: Sequence[Arg]) -> tuple[Value, ...]:
        if not all(isinstance(arg, str) for arg in args) or (call.is_write and not args):
            raise GraphError(f"{call.name} needs tensors as its operands")
        if any(self._value_type(str(arg)) and self.by_name[str(arg)].is_gradient for arg in args):
            raise GraphError("a gradient may only be output")
        return tuple(self.by_name[str(arg)].results[0] for arg in args)

    def _with_results(
        self, node: Node, call: NativeCall, returned: Returned | None, names: Sequence[str | None]
    ) -> Node:
        if returned is None and call.eager is None:
            raise UntypedCall(call.name)
        places = returned if isinstance(returned, tuple) else (returned,)
        if not any(places):
            raise GraphError(f"{call.name} gives no tensor")
        if call.returns is not None and (len(call.returns) != len(places) or not isinstance(returned, tuple)):
            raise GraphError(f"{call.name} does not give a sequence of {len(call.returns)} results")
        names = names if len(names) == len(places) else ()
        results: list[Value] = []
        for name, type_ in zip(names or [None] * len(places), places, strict=True):
            if type_:
                self._check_shape(type_.shape)
                results.append(Value(self._unused(name, "v", [result.name for result in results]), type_))
        returns = tuple(map(bool, places)) if isinstance(returned, tuple) else None
        dtype = node.dtype if node.operands else results[0].type.dtype
        return replace(node, results=tuple(results), dtype=dtype, native=replace(call, returns=returns))

    def _copy_native(self, node: Node, call: NativeCall, args: Sequence[Arg]) -> str:
        is_alike = [value.type for value in self._native_operands(call, args)] == [value.type for value in node.tensors]
        if not is_alike and call.eager is None:
            raise UntypedCall(call.name)
        if call.is_fatal and call.eager is None:
            return self.fatal_native(call, args, node.place_names).name
        is_known = is_alike and not call.is_fatal  # on other values, a fatal call may return
        return self.native(call, args, node.place_names, node.returned if is_known else None).name

    def copy(self, node: Node, args: Sequence[Arg] | None = None, attrs: Mapping[str, Any] | None = None) -> str:
        """Adds a node of another graph, under its own names where they are free."""
        if node.data is not None:
            return (self.input if node.op == "input" else self.constant)(node.data, node.name)
        args, attrs = node.args if args is None else args, node.attrs if attrs is None else attrs
        if node.native:
            return self._copy_native(node, node.native, args)
        return self._add(self._node(find_op(node.op), args, attrs, node.style, node.names))

    def adopt(self, node: Node) -> None:
        """Adds a node of a valid graph as it is. All that it reads must have been adopted too."""
        self._add(node)

    def finish(self, outputs: Sequence[str], further_calls: Sequence[Mapping[str, Data]] = ()) -> Graph:
        if not outputs:
            raise GraphError("a graph needs at least one output")
        for name in outputs:
            self._value_type(name)
        # A value that is output twice comes back twice.
        repeated = sum(self.type_of(name).size * (count - 1) for name, count in Counter(outputs).items())
        self._check_total((self._elements + repeated) * (1 + len(further_calls)))
        if self.is_model and not self._library:
            self._check_as_portable()
        self.check_call_count(1 + len(further_calls))
        self.check_calls(further_calls)
        return Graph(tuple(self.nodes.values()), tuple(outputs), tuple(further_calls))

    def check_call_count(self, count: int) -> None:
        if count > MAX_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_CALLS} calls")
        self._check_total(self._elements * count)

    def check_given(self, call: Mapping[str, Data]) -> None:
        self._check_total(sum(data.type.size for data in call.values()))
        for name, data in call.items():
            if name not in self.nodes or self.nodes[name].op != "input":
                raise GraphError(f"{name} is not an input")
            if (
                data.type.rank != self.type_of(name).rank
                or replace(self.type_of(name), shape=data.type.shape) != data.type
            ):
                raise GraphError(f"{name} is {self.type_of(name)}, and a further call may change only its sizes")

    def check_calls(self, calls: Sequence[Mapping[str, Data]]) -> None:
        for call in calls:
            self.check_given(call)
        resized = list(filter(self._resizes, calls))
        if len(resized) > MAX_RESIZED_CALLS:
            raise GraphError(f"the graph is past the limit of {MAX_RESIZED_CALLS} calls with other sizes")
        if self._library:  # whose framework will say whether it takes them
            self._check_total(sum(data.type.size for call in resized for data in call.values()))
        else:
            self._check_total(sum(_size_of(node) for call in resized for node in retyped(self.nodes.values(), call)))

    def _resizes(self, call: Mapping[str, Data]) -> bool:
        return any(data.type != self.type_of(name) for name, data in call.items())

    def _check_total(self, elements: int, *, is_stored: bool = False) -> None:
        limit = MAX_TOTAL_ELEMENTS_IN_MODEL if self.is_model or is_stored else MAX_TOTAL_ELEMENTS
        if self._limited and elements > limit:
            raise GraphError(f"the graph is past the limit of {limit:,} elements over all nodes and calls")

    def _check_shape(self, shape: Shape, *, is_stored: bool = False) -> None:
        check_shape(shape, MAX_ELEMENTS_IN_MODEL if self.is_model or is_stored else MAX_ELEMENTS)

    def _check_as_portable(self) -> None:
        self.is_model = False
        for node in self.by_name.values():
            self._check_shape(node.type.shape)

    def _node(
        self, op: Op, args: Sequence[Arg], attrs: Mapping[str, Any], style: Style, names: Sequence[str | None]
    ) -> Node:
        style = Style.IN_PLACE if op.family == "write" else style
        try:
            args, attrs = _complete_operands(op, args), _complete_attributes(op, attrs)
            operands, dtype = self._typed_operands(op, args)
            makers = [op, *map(find_op, op.further_results)][: len(names)]
            types = [maker.infer_type(*(operand and operand.type for operand in operands), **attrs) for maker in makers]
            for type_ in types:
                self._check_shape(type_.shape)
            self._check_style(op, style, operands, types[0])
        except GraphError as error:
            raise GraphError(f"{op.name}: {error}") from None
        stem, results = "w" if style is Style.IN_PLACE else "v", list[Value]()
        for name, type_ in zip(names, types, strict=True):
            results.append(Value(self._unused(name, stem, [result.name for result in results]), type_))
        return Node(op.name, tuple(results), dtype or types[0].dtype, operands, attrs, style)

    def _unused(self, wanted: str | None, stem: str, also_taken: Sequence[str] = ()) -> str:
        name, number = wanted, len(self.by_name)
        stem = stem if wanted is None else f"{wanted}_"
        while name is None or name in self.by_name or name in also_taken:
            name, number = f"{stem}{number}", number + 1
        return name

    def _add_leaf(self, op: str, name: str, data: Data) -> str:
        self._check_shape(data.type.shape, is_stored=data.is_stored)
        if data.is_python and (op != "input" or data.type.rank or not data.type.dtype.python):
            raise GraphError("a Python number is an input of bool, int or float")
        return self._add(Node(op, (Value(name, data.type),), data.type.dtype, data=data))

    def _check_open(self) -> None:
        if self.fatal_call:
            raise GraphError(f"nothing can follow {self.fatal_call.op}, since it does not return")

    def _add(self, node: Node) -> str:
        self._check_open()
        if self._limited and len(self.nodes) >= MAX_NODES:
            raise GraphError(f"the graph is past the limit of {MAX_NODES:,} nodes")
        is_stored = node.data is not None and node.data.is_stored
        self._check_total(self._elements + _size_of(node), is_stored=is_stored)
        if (library := library_of(node) or self._library) != (self._library or library):
            raise GraphError(f"one graph cannot have native calls of both {self._library} and {library}")
        self._library, self.is_model = library, self.is_model or is_stored
        self._elements += _size_of(node)
        self.nodes[node.name] = node
        self.by_name.update((part.name, part) for part in node.parts)
        self.memory.add(node)
        if node.native and node.native.is_fatal:
            self.fatal_call = node
        return node.name

    def _value_type(self, name: str) -> TensorType:
        if name not in self.by_name or self.by_name[name].is_write:
            raise GraphError(f"{name} is not a value of this graph")
        return self.type_of(name)

    def _typed_operands(self, op: Op, args: Sequence[Arg]) -> tuple[tuple[Operand, ...], DType | None]:
        """The operands, and the dtype that those which hold data share. This is where a node's dtype is decided."""
        if not args:
            return (), None
        for param, arg in zip(op.operand_params(len(args)), args, strict=True):
            self._check_operand(param, arg)
        dtype = self._shared_dtype(op, op.data_operands(args))
        return tuple(self._typed(arg, dtype) for arg in args), dtype

    def _typed(self, arg: Arg, dtype: str) -> Operand:
        if arg is None:
            return None
        return self.by_name[arg].results[0] if isinstance(arg, str) else Number(arg, TensorType((), dtype))

    def _check_operand(self, param: Param, arg: Arg) -> None:
        if arg is None and param.default is None:
            return
        if not isinstance(arg, str):
            if arg is None or param.kind not in ("value", "scalar"):
                raise GraphError(f"{param.name} must be a tensor, not {arg!r}")
        elif param.kind == "scalar":
            raise GraphError(f"{param.name} must be a number, not a tensor")
        elif arg in self.by_name and self.by_name[arg].is_gradient:
            raise GraphError("a gradient may only be output")
        elif self._value_type(arg).is_python:
            raise GraphError(f"{arg} is a Python number, which only operators and native calls take")
        elif param.kind == "source" and arg in self.by_name and self.by_name[arg].op != "input":
            raise GraphError(f"{param.name} must be an input")
        elif (dtype := self._value_type(arg).dtype) not in OWN_DTYPES.get(param.kind, (dtype,)):
            raise GraphError(f"{param.name} must be {' or '.join(OWN_DTYPES[param.kind])}, not {dtype}")

    def _shared_dtype(self, op: Op, operands: Sequence[Any]) -> DType:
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

    def _check_style(self, op: Op, style: Style, operands: Sequence[Operand], result: TensorType) -> None:
        if style is Style.OPERATOR and op.symbol is None:
            raise GraphError("has no operator")
        if style is not Style.IN_PLACE:
            return
        target = operands[0]
        if not (op.family == "write" or op.has_in_place_form) or not isinstance(target, Value):
            raise GraphError("cannot be done in place")
        if target.type != result:
            raise GraphError(f"the result is {result}, which does not fit in place of {target.type}")
        if not self.memory.is_writable(target.name):
            raise GraphError("a broadcast view is read-only; write to a copy of it")


def retyped(nodes: Iterable[Node], call: Mapping[str, Data]) -> tuple[Node, ...]:
    """The nodes, with the types that follow from these values of their inputs."""
    builder = Builder(limited=False)
    for node in nodes:
        if node.name in call:
            builder.input(call[node.name], node.name)
        else:
            builder.copy(node)
    return tuple(builder.nodes.values())


def _size_of(node: Node) -> int:
    return sum(result.type.size for result in node.results)


def describe_dtypes(dtypes: Sequence[str]) -> str:
    groups = (("bool", "bool"), (INTS[0], "integers"), (FLOATS[0], "floats"))
    return ", ".join(word for member, word in groups if member in dtypes)


def _complete_operands(op: Op, args: Sequence[Arg]) -> tuple[Arg, ...]:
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
    if unknown := [name for name in attrs if name not in complete]:
        raise GraphError(f"has no argument {unknown[0]!r}{suggest(unknown[0], (param.name for param in op.params))}")
    return complete


def _default(param: Param) -> Any:
    if param.default is REQUIRED:
        raise GraphError(f"needs the argument {param.name!r}")
    return param.default
