"""Text to graph. The text is a subset of Python's syntax; it is parsed and never executed."""

import ast
import codecs
import warnings
from pathlib import Path
from typing import Any

from fuzzer.errors import suggest
from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph, Style
from fuzzer.graph.ops import OPS, find_op
from fuzzer.graph.ops.record import OPERAND_KINDS, REQUIRED
from fuzzer.graph.text.literals import NAMED_NUMBERS, bind, data_of, index_of, is_number, literal_of
from fuzzer.graph.types import GraphError

MAX_TEXT_BYTES = 2 * 2**20
MAX_NESTING = 100

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "bitwise_invert",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_TOO_DEEP = f"an expression is nested past the limit of {MAX_NESTING} levels; give its parts names"
_TOO_LONG = "the text is past the limit of {} MiB"


def read_graph(path: str | Path) -> Graph:
    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise GraphError(f"{path}: cannot be read: {error.strerror}") from None
    if len(raw) > MAX_TEXT_BYTES:
        raise GraphError(f"{path}: {_TOO_LONG.format(MAX_TEXT_BYTES // 2**20)}")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # The syntax is ASCII, so a byte of some legacy encoding either is in a comment or fails as syntax.
    return parse(raw.decode("utf-16" if wide else "utf-8", errors="replace"), str(path))


def parse(text: str, source: str = "<graph>", max_bytes: int = MAX_TEXT_BYTES) -> Graph:
    """Raises GraphError, whose message starts with `source` and the line."""
    if len(text) > max_bytes:
        raise GraphError(f"{source}: {_TOO_LONG.format(max_bytes // 2**20)}")
    reader = _Reader()
    for statement in _syntax_tree(text, source).body:
        reader.line = statement.lineno
        try:
            _check_nesting(statement)
            reader.statement(statement)
        except GraphError as error:
            raise GraphError(f"{source}:{reader.line}: {error}") from None
    if not reader.outputs:
        raise GraphError(f"{source}:{reader.line}: the graph has no outputs; end it with a line such as output(y)")
    return reader.builder.finish(reader.outputs, reader.further_calls)


def _syntax_tree(text: str, source: str) -> ast.Module:
    # There are no blocks, so indentation means nothing. Editors and web pages add it, and no-break spaces too.
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    text = "\n".join(line.replace("\xa0", " ").strip() for line in lines).rstrip("\x1a")
    if "\0" in text:
        raise GraphError(f"{source}: this is not graph text: it holds NUL bytes; save it as UTF-8")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError as error:
        message = _TOO_DEEP if "too many nested" in error.msg else error.msg
        raise GraphError(f"{source}:{error.lineno or 1}: {message}") from None
    except (RecursionError, MemoryError):
        raise GraphError(f"{source}: {_TOO_DEEP}") from None
    except ValueError as error:
        raise GraphError(f"{source}: this is not graph text: {error}") from None


def _check_nesting(statement: ast.stmt) -> None:
    level: list[ast.AST] = [statement]
    # The statement and the context of the innermost name are levels of the tree, but not of the expression.
    for _ in range(MAX_NESTING + 3):
        level = [child for node in level if not isinstance(node, ast.Constant) for child in ast.iter_child_nodes(node)]
        if not level:
            return
    raise GraphError(_TOO_DEEP)


class _Reader:
    def __init__(self) -> None:
        self.builder = Builder()
        self.variables: dict[str, Arg] = {}
        self.outputs: list[str] = []
        self.further_calls: list[dict[str, Data]] = []
        self.line = 1

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="again"), args=[]) as call) if self.outputs:
                self._again(call)
            case _ if self.outputs:
                raise GraphError("only again(name=input(...)) may follow output(...)")
            case ast.Expr(value=ast.Call(func=ast.Name(id="output"), args=[_, *_] as args, keywords=[])):
                self.outputs = [self._tensor(arg) for arg in args]
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if name in NAMED_NUMBERS or name == "s_":
                    raise GraphError(f"{name} is a literal, and cannot be assigned")
                self.variables[name] = self._operand(value, name)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Call(func=ast.Name(id=op)) as call):
                self._several_results(names, op, call)
            case ast.Assign(targets=[ast.Subscript(value=target, slice=index)], value=value):
                operand = self._operand(value)
                self.builder.call("setitem", self._tensor(target), operand, index=index_of(index))
            case ast.AugAssign(target=target, op=operator, value=value):
                self._in_place(target, OPERATORS[type(operator)], value)
            case _:
                raise GraphError("expected `name = ...`, a write such as `x[1:] = y` or `x *= 2`, or `output(y, ...)`")

    def _again(self, call: ast.Call) -> None:
        self.builder.check_call_count(len(self.further_calls) + 2)
        changed = {}
        for keyword in call.keywords:
            match keyword.value:
                case ast.Call(func=ast.Name(id="input")) as leaf if keyword.arg:
                    changed[keyword.arg] = data_of(leaf, "input")
                case _:
                    raise GraphError('again takes arguments such as x=input((3,), "float32", seed=2)')
        self.further_calls.append(changed)
        self.builder.check_calls(self.further_calls)

    def _several_results(self, targets: list[ast.expr], op: str, call: ast.Call) -> None:
        names = [target.id for target in targets if isinstance(target, ast.Name) and target.id not in NAMED_NUMBERS]
        counts = {name: 1 + len(record.further_results) for name, record in OPS.items() if record.further_results}
        if not len(names) == len(targets) == counts.get(op):
            raise GraphError(f"only {' and '.join(counts)} have several results: values, indices = top_k(x, 2)")
        results = self.builder.apply_for_all_results(op, *self._arguments(op, call), names)
        self.variables.update(zip(names, results, strict=True))

    def _in_place(self, target: ast.expr, op: str, value: ast.expr) -> None:
        name = self._tensor(target)
        self.builder.apply(op, (name, self._operand(value)), {}, Style.IN_PLACE)
        # Indexing a single element gives a copy, which Python then stores back.
        if isinstance(target, ast.Subscript) and not self.builder.memory.is_view(name):
            element = self.builder.by_name[name]
            self.builder.call("setitem", element.args[0], name, **element.attrs)

    def _tensor(self, node: ast.expr) -> str:
        operand = self._operand(node)
        if not isinstance(operand, str):
            raise GraphError(f"expected a tensor, not {operand!r}")
        return operand

    def _operand(self, node: ast.expr, name: str | None = None) -> Arg:
        """Adds the nodes of an expression. The outermost one gets `name`."""
        if is_number(node) or (isinstance(node, ast.Constant) and node.value is None):
            return literal_of(node)
        match node:
            case ast.Name(id=variable):
                if variable not in self.variables:
                    self.line = node.lineno
                    raise GraphError(f"{variable} is not defined{suggest(variable, self.variables, list_up_to=0)}")
                return self.variables[variable]
            case ast.BinOp(left=left, op=operator, right=right):
                return self._operator(operator, [left, right], name)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in OPERATORS:
                return self._operator(comparison, [left, right], name)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
                return self._operator(sign, [operand], name)
            case ast.Subscript(value=value, slice=index):
                return self.builder.apply("getitem", [self._tensor(value)], {"index": index_of(index)}, name=name)
            case ast.Attribute(value=value, attr="mT"):
                return self.builder.apply("matrix_transpose", [self._tensor(value)], {}, name=name)
            case ast.Attribute(value=value, attr="T"):
                tensor = self._tensor(value)
                axes = tuple(reversed(range(self.builder.type_of(tensor).rank)))
                return self.builder.apply("permute_dims", [tensor], {"axes": axes}, name=name)
            case ast.Call(func=ast.Name(id="input" | "constant" as kind)):
                return getattr(self.builder, kind)(data_of(node, kind), name)
            case ast.Call(func=ast.Name(id=op)):
                return self.builder.apply(op, *self._arguments(op, node), name=name)
            case ast.Call(func=ast.Attribute(attr=op)):
                raise GraphError(f"ops are plain functions: write {op}(x, ...)")
        raise GraphError(f"`{ast.unparse(node)[:60]}` is not part of the graph syntax")

    def _operator(self, operator: ast.AST, operands: list[ast.expr], name: str | None) -> str:
        args = [self._operand(operand) for operand in operands]
        return self.builder.apply(OPERATORS[type(operator)], args, {}, Style.OPERATOR, name)

    def _arguments(self, op_name: str, call: ast.Call) -> tuple[list[Arg], dict[str, Any]]:
        op = find_op(op_name)
        if op.family == "write":
            raise GraphError(f"{op_name} is written as a statement: x[1:] = y")
        bound = bind(call, op_name, [param.name for param in op.params])
        args: list[Arg] = []
        attrs: dict[str, Any] = {}
        for param in op.params:
            if param.name not in bound and param.default is REQUIRED:
                raise GraphError(f"{op_name}: needs the argument {param.name!r}")
            given = bound.get(param.name)
            if param.kind == "tensors":
                if not isinstance(given, ast.List | ast.Tuple):
                    raise GraphError(f"{op_name}: takes a list of tensors, as in {op_name}([a, b])")
                args += map(self._tensor, given.elts)
            elif param.kind in OPERAND_KINDS:
                args.append(None if given is None else self._operand(given))
            elif given is not None:
                attrs[param.name] = literal_of(given)
        return args, attrs
