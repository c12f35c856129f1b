"""The portable dialect: misfuse's own ops, which mean the same in every framework. Their records say what that is."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzer.errors import suggest
from fuzzer.graph.algebra import Algebra
from fuzzer.graph.dialect import Dialect
from fuzzer.graph.graph import Arg, Node, Number, Operand, Value
from fuzzer.graph.operation import Operation, Style
from fuzzer.graph.ops import find_op
from fuzzer.graph.ops.attributes import check_attribute
from fuzzer.graph.ops.autograd import BACKWARD_BODIES
from fuzzer.graph.ops.record import OPERAND_KINDS, OWN_DTYPES, REQUIRED, Composite, Op, Param
from fuzzer.graph.ops.transforms import TRANSFORMS
from fuzzer.graph.text.printer import index_text, literal, operator_text
from fuzzer.graph.transforms import typed_transform
from fuzzer.graph.types import FLOATS, INTS, Array, DType, GraphError, TensorType, cast, check_scalar, dtype_of

if TYPE_CHECKING:
    from fuzzer.graph.builder import Builder

# Looked up as dtypes, since NumPy takes longer to spell a dtype's name than to run most ops on a small tensor.
_NARROW_FLOATS = {dtype_of(name).numpy for name in FLOATS if name != "float64"}


class PortableDialect(Dialect):
    name = "portable"
    is_portable = has_writes = has_gradients = has_graph_breaks = True

    def typed(self, builder: "Builder", operation: Operation, args: Sequence[Arg], names: Sequence[str | None]) -> Node:
        """The node has one result for each name. With no names, it has all the results of its op."""
        op = find_op(operation.name)
        if op.name in TRANSFORMS:
            return _transform_node(builder, op, operation, args, names)
        names = names or [None] * (1 + len(op.further_results))
        style = Style.IN_PLACE if op.family == "write" else operation.style
        try:
            args, attrs = _complete_operands(op, args), complete_attributes(op, operation.attrs)
            operands, dtype = _typed_operands(builder, op, args)
            makers = [op, *map(find_op, op.further_results)][: len(names)]
            types = [maker.infer_type(*(operand and operand.type for operand in operands), **attrs) for maker in makers]
            results = builder.new_values(names, types, is_write=style is Style.IN_PLACE)
            _check_style(builder, op, style, operands, types[0])
            _check_body(builder, op, operation.body, args)
        except GraphError as error:
            raise GraphError(f"{op.name}: {error}") from None
        return Node(
            Operation(self, op.name, (), attrs, style, operation.body), results, dtype or types[0].dtype, operands
        )

    def retyped(self, builder: "Builder", node: Node, operation: Operation, args: Sequence[Arg]) -> Node:
        """Most copies change nothing but names. Such a node keeps its types, and needs none of the checks again."""
        is_simple = operation is node.operation and not node.is_write and node.record.body == "never"
        if is_simple and node.op not in TRANSFORMS and (operands := _same_typed(builder, node, args)) is not None:
            results = builder.new_values(node.names, [result.type for result in node.results])
            return Node(operation, results, node.dtype, operands)
        return self.typed(builder, operation, args, node.names)

    def evaluate(self, node: Node, values: dict[str, Array]) -> None:
        op = node.record
        operands = [_array_of(operand, values) for operand in node.operands]
        if op.view and op.numpy:
            result = op.numpy(*operands, **node.attrs)
            values[node.name] = result if isinstance(result, np.ndarray) else np.array(result)
        elif node.is_write:
            values[node.reads[0]][...] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)
        else:
            values[node.name] = cast(meaning_of(op, operands, node.attrs), node.type.dtype)

    def expression(self, node: Node) -> str:
        op = node.record
        if node.op == "getitem":
            return f"{node.args[0]}[{index_text(node.attrs['index'])}]"
        if node.style is Style.OPERATOR and op.symbol:
            return operator_text(op.symbol, [str(arg) for arg in node.args])
        operands = iter([f"[{', '.join(node.reads)}]"] if op.variadic else node.args)
        parts = []
        for param in op.params:
            value = next(operands) if param.kind in OPERAND_KINDS else node.attrs[param.name]
            if param.kind == "index":
                text = f"s_[{index_text(node.attrs[param.name])}]"
            else:
                text = str(value) if param.kind in OPERAND_KINDS else literal(value)
            if param.default is REQUIRED:
                parts.append(text)
            elif repr(value) != repr(param.default):
                parts.append(f"{param.name}={text}")
        return f"{op.name}({', '.join(parts)})"

    def statement(self, node: Node) -> str:
        if node.op == "setitem":
            return f"{node.args[0]}[{index_text(node.attrs['index'])}] = {node.args[1]}"
        if node.is_write:
            return f"{node.args[0]} {node.record.symbol}= {node.args[1]}"
        return f"{', '.join(node.names)} = {self.expression(node)}"

    def digest_text(self, operation: Operation) -> str:
        return repr(dict(operation.attrs))

    def bug_group(self, node: Node) -> str:
        if node.is_write:
            return "setitem"
        if node.type.dtype == "bool" and node.op.startswith("bitwise_"):
            return node.op.replace("bitwise", "logical").replace("invert", "not")
        return node.record.bug_group or node.op

    def type_group(self, node: Node) -> str:
        return node.family

    def variants(self, node: Node) -> list[str]:
        flags = [name for name, value in node.attrs.items() if value is True and name != "keepdims"]
        entries = [one for value in node.attrs.values() for one in (value if isinstance(value, tuple) else [value])]
        steps = [entry.step for entry in entries if isinstance(entry, slice)] + [node.attrs.get("step")]
        if any(isinstance(step, int) and step < 0 for step in steps):
            flags.append("reversed")
        return flags

    def family(self, node: Node) -> str:
        return node.record.family

    def attribute_params(self, node: Node) -> Sequence[Param]:
        return node.record.attributes

    def constrained_operands(self, node: Node) -> list[Arg]:
        params = node.record.operand_params(len(node.operands))
        return [arg for param, arg in zip(params, node.args, strict=True) if param.is_constrained(node.dtype)]

    def further_ops(self, node: Node) -> Sequence[str]:
        return node.record.further_results


PORTABLE = PortableDialect()
INPUT, CONSTANT = Operation(PORTABLE, "input"), Operation(PORTABLE, "constant")
STATE = Operation(PORTABLE, "input", style=Style.STATE)


def _transform_node(
    builder: "Builder", op: Op, operation: Operation, args: Sequence[Arg], names: Sequence[str | None]
) -> Node:
    try:
        attrs = complete_attributes(op, operation.attrs)
        operands, types = typed_transform(builder, op, operation.body, args, attrs)
        results = builder.new_values(names if len(names) == len(types) else [None] * len(types), types)
    except GraphError as error:
        raise GraphError(f"{op.name}: {error}") from None
    return Node(Operation(PORTABLE, op.name, (), attrs, body=operation.body), results, types[0].dtype, operands)


def _same_typed(builder: "Builder", node: Node, args: Sequence[Arg]) -> tuple[Operand, ...] | None:
    """The operands for `args`, if its tensors have the types of the node's own, and all else is as in the node."""
    if len(args) != len(node.operands):
        return None
    operands: list[Operand] = []
    for arg, old in zip(args, node.operands, strict=True):
        if isinstance(old, Value):
            maker = builder.by_name.get(arg) if isinstance(arg, str) else None
            if maker is None or maker.is_write or maker.type != old.type:
                return None
            operands.append(maker.results[0])
        elif arg is (None if old is None else old.value):
            operands.append(old)
        else:
            return None
    return tuple(operands)


def _typed_operands(builder: "Builder", op: Op, args: Sequence[Arg]) -> tuple[tuple[Operand, ...], DType | None]:
    """The operands, and the dtype that those which hold data share. This is where a node's dtype is decided."""
    if not args:
        return (), None
    for param, arg in zip(op.operand_params(len(args)), args, strict=True):
        _check_operand(builder, param, arg)
    dtype = _shared_dtype(builder, op, op.data_operands(args))
    return tuple(_typed(builder, arg, dtype) for arg in args), dtype


def _typed(builder: "Builder", arg: Arg, dtype: str) -> Operand:
    if arg is None:
        return None
    return builder.by_name[arg].results[0] if isinstance(arg, str) else Number(arg, TensorType((), dtype))


def _check_operand(builder: "Builder", param: Param, arg: Arg) -> None:
    if arg is None and param.default is None:
        return
    if not isinstance(arg, str):
        if arg is None or param.kind not in ("value", "scalar"):
            raise GraphError(f"{param.name} must be a tensor, not {arg!r}")
    elif param.kind == "scalar":
        raise GraphError(f"{param.name} must be a number, not a tensor")
    elif builder.operand(arg).type.is_python:
        raise GraphError(f"{arg} is a Python number, which only operators and native calls take")
    elif (dtype := builder.type_of(arg).dtype) not in OWN_DTYPES.get(param.kind, (dtype,)):
        raise GraphError(f"{param.name} must be {' or '.join(OWN_DTYPES[param.kind])}, not {dtype}")


def _shared_dtype(builder: "Builder", op: Op, operands: Sequence[Any]) -> DType:
    dtypes = list(dict.fromkeys(builder.type_of(arg).dtype for arg in operands if isinstance(arg, str)))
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


def _check_style(builder: "Builder", op: Op, style: Style, operands: Sequence[Operand], result: TensorType) -> None:
    if style is Style.OPERATOR and op.symbol is None:
        raise GraphError("has no operator")
    if style is not Style.IN_PLACE:
        return
    target = operands[0]
    if not (op.family == "write" or op.has_in_place_form) or not isinstance(target, Value):
        raise GraphError("cannot be done in place")
    if target.type != result:
        raise GraphError(f"the result is {result}, which does not fit in place of {target.type}")
    if not builder.memory.is_writable(target.name):
        raise GraphError("a broadcast view is read-only; write to a copy of it")


def _check_body(builder: "Builder", op: Op, body: int, args: Sequence[Arg]) -> None:
    if body and op.name in BACKWARD_BODIES:
        parameter = builder.by_name[str(args[1])]
        if not parameter.is_parameter or parameter.within[-1] != body:
            raise GraphError("its result must be the parameter of its body")
    if body or op.body == "never":
        return
    if op.body == "required" or builder.within:
        raise GraphError(f"needs a body here, as in {op.name}(body, x) after `def body(a):`")
    for param, arg in zip(op.operands, args, strict=True):
        if param.kind == "source" and builder.by_name[str(arg)].op != "input":
            raise GraphError(f"{param.name} must be an input")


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


def complete_attributes(op: Op, attrs: Mapping[str, Any]) -> dict[str, Any]:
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


class _Plain(Algebra):
    def apply(self, op: Op, args: Sequence[Any], attrs: Mapping[str, Any]) -> Array:
        return meaning_of(op, args, attrs)


def meaning_of(op: Op, args: Any, attrs: Mapping[str, Any]) -> Array:
    """The op's result, with floats worked out in float64 and not yet rounded to the node's dtype."""
    operands = [None if arg is None else _widened(np.asarray(arg)) for arg in args]
    if isinstance(op.error, Composite):
        return np.asarray(op.error.expand(_Plain(), *operands, **attrs))
    assert op.numpy is not None
    return np.asarray(op.numpy(*operands, **attrs))


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype in _NARROW_FLOATS else array


def _array_of(operand: Operand, values: Mapping[str, Array]) -> Array | None:
    if isinstance(operand, Number):
        return cast(operand.value, operand.type.dtype)
    return None if operand is None else values[operand.name]
