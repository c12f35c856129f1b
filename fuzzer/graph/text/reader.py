"""Reads the statements of graph text, one at a time, into a Builder."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from fuzzer.errors import suggest
from fuzzer.graph.builder import Builder
from fuzzer.graph.dialect import native_dialects, python_dialect
from fuzzer.graph.graph import Arg, CallerStep, Node
from fuzzer.graph.native import CHOICE, GETITEM, SETITEM, Eager, EagerDied
from fuzzer.graph.operation import Operation, Slot, Style
from fuzzer.graph.ops import OPS, find_op, ops_called
from fuzzer.graph.ops.record import OPERAND_KINDS, REQUIRED, Op
from fuzzer.graph.stored import Lookup
from fuzzer.graph.text.bodies import results_over_body
from fuzzer.graph.text.folding import Folder
from fuzzer.graph.text.literals import NAMED_NUMBERS, bind, data_of, index_of, is_number, literal_of, number_of
from fuzzer.graph.text.native_calls import RAISES, UNKNOWN_TYPES, check_name, dotted_name, template_of, types_in_comment
from fuzzer.graph.text.objects import is_object_call, object_call
from fuzzer.graph.text.printer import operator_text
from fuzzer.graph.types import GraphError

# From a native call to the framework that can type it. With None, the types that the text gives are taken.
EagerFor = Callable[[Operation], Eager | None]
# What an expression stands for. A tuple is what a native call returned.
Meaning = Arg | tuple[Arg, ...]


def _operator_class(op: Op) -> type:
    """Gives the class by which Python's syntax tree names the op's operator, such as ast.Add."""
    tree: Any = ast.parse(operator_text(str(op.symbol), ["x"] * len(op.operands)), mode="eval").body
    return type(tree.ops[0] if isinstance(tree, ast.Compare) else tree.op)


OPERATORS = {_operator_class(op): op.name for op in OPS.values() if op.symbol}


class Reader:
    def __init__(self, lines: Sequence[str], eager_for: EagerFor, stored: Lookup) -> None:
        self.builder = Builder()
        self.variables: dict[str, Meaning] = {}
        self.outputs: list[str] = []
        self.steps: list[CallerStep] = []
        self.line = 1
        self._lines, self._eager_for, self._stored = lines, eager_for, stored
        self._folder = Folder()
        self._bodies: dict[str, ast.FunctionDef] = {}  # those of this block that no op has taken yet
        self._body_names: set[str] = set()  # of all the bodies so far, in any block

    def read(self, statement: ast.stmt) -> None:
        """A body is kept unread until an op takes it, since only then do its parameters have types."""
        self.line = statement.lineno
        if isinstance(statement, ast.FunctionDef) and not self.outputs:
            self._body_names.add(statement.name)
            if self._bodies.setdefault(statement.name, statement) is not statement:
                raise GraphError(f"no op took the earlier body {statement.name}")
        elif folded := self._folder.folded(statement):
            self._statement(folded)

    def read_body(self, statements: Sequence[ast.stmt], parameters: dict[str, str]) -> list[str]:
        """Gives the values that the body returns."""
        outer = self.variables, self._folder, self._bodies
        self.variables = {**self.variables, **{_assignable(name): value for name, value in parameters.items()}}
        self._folder, self._bodies = self._folder.inside(parameters), {}
        for statement in statements[:-1]:
            self.read(statement)
        self.line = statements[-1].lineno
        match self._folder.folded(statements[-1]):
            case ast.Return(value=ast.Tuple(elts=[_, *_] as values)):
                returned = self._results(values)
            case ast.Return(value=ast.expr() as value):
                returned = self._results([value])
            case _:
                raise GraphError("a body ends as in `return y`")
        self.variables, self._folder, self._bodies = outer
        return returned

    def _results(self, values: Sequence[ast.expr]) -> list[str]:
        """Reads what ends a block, which is `return` or `output`."""
        names = [name for value in values for name in self._tensors(value)]
        for name, definition in self._bodies.items():
            self.line = definition.lineno
            raise GraphError(f"no op takes the body {name}; pass it to one, as in checkpoint({name}, x)")
        return names

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(
                value=ast.Call(func=ast.Name(id="again" | "overwrite" | "restart" as kind), args=[]) as call
            ) if self.outputs:
                self._step(CallerStep(kind, {}), call)
            case ast.Expr(value=ast.Call() as call) if self.outputs and is_object_call(self, call):
                object_call(self, call, after_call=1 + sum(step.kind == "again" for step in self.steps))
            case _ if self.outputs:
                raise GraphError("only again(name=input(...)), overwrite(...) and restart() may follow output(...)")
            case ast.Expr(value=ast.Call(func=ast.Name(id="output"), args=[_, *_] as args, keywords=[])):
                if self.builder.within:
                    raise GraphError("a body has no outputs; return its values")
                self.outputs = self._results(args)
            case ast.Expr(value=ast.Call(func=ast.Attribute()) as call):
                self._meaning(call)
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self.variables[_assignable(name)] = self._meaning(value, name)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=value):
                self._several_results(names, value)
            case ast.Assign(targets=[ast.Subscript(value=target, slice=index)], value=value):
                self._store(self._operand(value), self.tensor(target), index)
            case ast.AugAssign(target=target, op=operator, value=value):
                self._in_place(target, OPERATORS[type(operator)], value)
            case _:
                raise GraphError("expected `name = ...`, a write such as `x[1:] = y` or `x *= 2`, or `output(y, ...)`")

    def _step(self, step: CallerStep, call: ast.Call) -> None:
        for keyword in call.keywords:
            if keyword.arg in step.values:
                raise GraphError(f"{step.kind}: {keyword.arg} is given twice")
            match keyword.value:
                case ast.Call(func=ast.Name(id="input")) as leaf if keyword.arg:
                    data = data_of(leaf, "input")
                case ast.Call(func=ast.Name(id="scalar")) as leaf if keyword.arg:
                    data = number_of(leaf)
                case _:
                    raise GraphError(f'{step.kind} takes arguments such as x=input((3,), "float32", seed=2)')
            step = replace(step, values={**step.values, keyword.arg: data})
            # Each is checked before the next is made, since a few bytes of text can ask for 32 MiB.
            self.builder.check_step(step)
        self.steps.append(step)
        self.builder.check_steps(self.steps)

    def _over_body(self, op_name: str, call: ast.Call, names: list[str]) -> Meaning:
        definition = self._bodies.pop(ast.unparse(call.args[0]))
        if (op := find_op(op_name)).body == "never":
            raise GraphError(f"{op_name} takes no body")
        results = results_over_body(self, op, call, definition, names)
        return results[0] if len(results) == 1 else tuple(results)

    def _refuse_body(self, name: str) -> None:
        if name in self._body_names:
            raise GraphError(f"{name} is a body; pass it to one op in its own block, as in checkpoint({name}, x)")

    def _several_results(self, targets: list[ast.expr], value: ast.expr) -> None:
        names = [_assignable(target.id) for target in targets if isinstance(target, ast.Name)]
        counts = {name: 1 + len(record.further_results) for name, record in OPS.items() if record.further_results}
        results: Any = None
        match value:
            case ast.Call(func=ast.Name(id=op), args=[ast.Name(id=body), *_]) if body in self._bodies:
                results = self._over_body(op, value, names)
            case ast.Call(func=ast.Name(id=op)) if len(names) == len(targets) == counts.get(op):
                results = tuple(self.builder.apply_for_all_results(op, *self._arguments(op, value), names))
            case ast.Call(func=ast.Attribute()) if len(names) == len(targets):
                results = self._native_call(value, names, is_sequence=True)
            case ast.Call(func=ast.Name(id=op)) if op not in OPS:
                self._refuse_body(op)
            case ast.Name():
                results = self._meaning(value)
        if not (isinstance(results, tuple) and len(results) == len(names) == len(targets)):
            having = f"{', '.join(counts)}, ops with a body and some native calls"
            raise GraphError(f"only {having} have several results: values, indices = top_k(x, 2)")
        self.variables.update(zip(names, results, strict=True))

    def _store(self, value: Arg, target: str, index: ast.expr) -> None:
        if _is_literal(index) and not self._is_python(value):
            self.builder.call("setitem", target, value, index=index_of(index))
        else:
            self._indexing(SETITEM, target, index, value)

    def _in_place(self, target: ast.expr, op: str, value: ast.expr) -> None:
        name = self.tensor(target)
        operands = [name, self._operand(value)]
        if self._is_python(name):
            raise GraphError("a Python number cannot be changed in place; give the result a name of its own")
        if self._is_python(operands[1]):
            self._python_operator("{} SYMBOL= {}", op, operands, None)
        else:
            self.builder.apply(op, operands, {}, Style.IN_PLACE)
        # Indexing a single element, or with a tensor, gives a copy, which Python then stores back.
        element = self.builder.by_name[name]
        if isinstance(target, ast.Subscript) and element.op == element.dialect.operators.get(GETITEM):
            args = (*element.operation.args, Slot(len(element.reads)))
            stored = replace(element.operation, name=element.dialect.operators[SETITEM], args=args)
            self.builder.add(stored, [*element.reads, name])
        elif isinstance(target, ast.Subscript) and element.op == "getitem" and not self.builder.memory.is_view(name):
            self.builder.call("setitem", element.args[0], name, **element.attrs)

    def _is_python(self, arg: Arg) -> bool:
        return isinstance(arg, str) and self.builder.type_of(arg).is_python

    def _tensors(self, node: ast.expr) -> list[str]:
        meaning = self._meaning(node)
        return [_as_tensor(arg) for arg in meaning if arg] if isinstance(meaning, tuple) else [_as_tensor(meaning)]

    def tensor(self, node: ast.expr) -> str:
        return _as_tensor(self._operand(node))

    def _operand(self, node: ast.expr) -> Arg:
        if isinstance(meaning := self._meaning(node), tuple):
            raise GraphError(f"`{ast.unparse(node)[:60]}` is {len(meaning)} results; pick one, as with [0]")
        return meaning

    def _meaning(self, node: ast.expr, name: str | None = None) -> Meaning:
        """Adds the nodes of an expression. The outermost one gets `name`."""
        if is_number(node) or (isinstance(node, ast.Constant) and node.value is None):
            return literal_of(node)
        match node:
            case ast.Name(id=variable):
                if variable not in self.variables:
                    self.line = node.lineno
                    self._refuse_body(variable)
                    raise GraphError(f"{variable} is not defined{suggest(variable, self.variables, list_up_to=0)}")
                return self.variables[variable]
            case ast.BinOp(left=left, op=operator, right=right):
                return self._operator(operator, [left, right], name)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]) if type(comparison) in OPERATORS:
                return self._operator(comparison, [left, right], name)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
                return self._operator(sign, [operand], name)
            case ast.IfExp(body=chosen, test=condition, orelse=other):
                return self._choice([self.tensor(part) for part in (chosen, condition, other)], name)
            case ast.Subscript(value=value, slice=index):
                return self._subscript(self._meaning(value), index, name)
            case ast.Attribute(value=value, attr="mT"):
                return self.builder.apply("matrix_transpose", [self.tensor(value)], {}, name=name)
            case ast.Attribute(value=value, attr="T"):
                tensor = self.tensor(value)
                axes = tuple(reversed(range(self.builder.type_of(tensor).rank)))
                return self.builder.apply("permute_dims", [tensor], {"axes": axes}, name=name)
            case ast.Call(func=ast.Name(id="input" | "state" | "constant" as kind)):
                return getattr(self.builder, kind)(data_of(node, kind, self._stored), name)
            case ast.Call(func=ast.Name(id="scalar")):
                return self.builder.input(number_of(node), name)
            case ast.Call(func=ast.Name(id=op), args=[ast.Name(id=body), *_]) if body in self._bodies:
                return self._over_body(op, node, [name] if name else [])
            case ast.Call(func=ast.Name(id=op)):
                return self.builder.apply(op, *self._arguments(op, node), name=name)
            case ast.Call() if is_object_call(self, node):
                return object_call(self, node, name)
            case ast.Call(func=ast.Attribute()):
                return self._native_call(node, [name] if name else [])
        raise GraphError(f"`{ast.unparse(node)[:60]}` is not part of the graph syntax")

    def _subscript(self, value: Meaning, index: ast.expr, name: str | None) -> Meaning:
        if isinstance(value, tuple):
            at = literal_of(index)
            if not isinstance(at, int) or not -len(value) <= at < len(value):
                raise GraphError(f"there are {len(value)} results to pick from, by one whole number")
            return value[at]
        if _is_literal(index):
            return self.builder.apply("getitem", [_as_tensor(value)], {"index": index_of(index)}, name=name)
        return self._indexing(GETITEM, _as_tensor(value), index, name=name)

    def _operator(self, operator: ast.AST, operands: list[ast.expr], name: str | None) -> Meaning:
        args, op = [self._operand(operand) for operand in operands], OPERATORS[type(operator)]
        if any(map(self._is_python, args)):
            return self._python_operator("{} SYMBOL {}" if len(args) == 2 else "SYMBOL{}", op, args, name)
        return self.builder.apply(op, args, {}, Style.OPERATOR, name)

    def _python_operator(self, syntax: str, op: str, args: list[Arg], name: str | None) -> Meaning:
        function = python_dialect().operators.get(syntax.replace("SYMBOL", str(OPS[op].symbol)))
        if function is None:
            raise GraphError(f"{op} takes no Python number")
        operands: list[str] = []
        call = Operation(python_dialect(), function, tuple(_slot_for(arg, operands) for arg in args))
        return self._add_native(call, operands, [name] if name else [])

    def _choice(self, operands: list[str], name: str | None) -> Meaning:
        if not self._is_python(operands[1]):
            raise GraphError("the condition of `a if k else b` must be a Python number, such as k = scalar(True)")
        call = Operation(python_dialect(), python_dialect().operators[CHOICE], (Slot(0), Slot(1), Slot(2)))
        return self._add_native(call, operands, [name] if name else [])

    def _indexing(self, syntax: str, target: str, index: ast.expr, *value: Arg, name: str | None = None) -> Meaning:
        """With a tensor or a Python number in the index."""
        dialect, operands = python_dialect(), [target]
        entries = template_of(index, dialect.symbols, lambda part: _slot_for(self._meaning(part), operands))
        entries = entries if isinstance(index, ast.Tuple) else (entries,)
        call = Operation(
            dialect, dialect.operators[syntax], (Slot(0), entries, *(_slot_for(arg, operands) for arg in value))
        )
        return self._add_native(call, operands, [name] if name else [])

    def _native_call(self, node: ast.Call, names: list[str], *, is_sequence: bool = False) -> Meaning:
        function, operands = dotted_name(node.func) or "", list[str]()
        if function.partition(".")[0] not in native_dialects():
            raise GraphError(_hint_for_call(function, getattr(node.func, "attr", "")))
        dialect = native_dialects()[function.partition(".")[0]]
        keys = [keyword.arg or "**" for keyword in node.keywords]
        if len(set(keys)) < len(keys) or not all(key.isidentifier() and key.isascii() for key in keys):
            raise GraphError(f"{function}: each keyword must be a plain name, and be given once")

        def template(part: ast.expr) -> Any:
            return template_of(part, dialect.symbols, lambda inner: _slot_for(self._meaning(inner), operands))

        args = tuple(map(template, node.args))
        attrs = {key: template(keyword.value) for key, keyword in zip(keys, node.keywords, strict=True)}
        call = Operation(
            dialect, check_name(function), args, attrs, returns=(True,) * len(names) if is_sequence else None
        )
        return self._add_native(call, operands, names)

    def _add_native(self, call: Operation, operands: list[str], names: list[str]) -> Meaning:
        eager, returned = self._eager_for(call), None
        # To ask for a call's types runs all that is before it, which in a model would take hours.
        if names and (eager is None or self.builder.is_model):
            returned = types_in_comment(self._lines[self.line - 1], is_sequence=call.returns is not None)
        if eager and self.builder.is_model and (returned or call.dialect.written(call)):
            eager.check_name(call.name)
            eager = None
        line = self._lines[self.line - 1]
        call = replace(call, eager=eager, known_types=returned, may_be_refused=line.endswith(RAISES.strip()))
        if eager is None and (call.may_be_refused or line.endswith(UNKNOWN_TYPES.strip())):
            return _meaning_of(self.builder.add_fatal(call, operands, names))
        try:
            return _meaning_of(self.builder.add(call, operands, names))
        except EagerDied:
            return _meaning_of(self.builder.add_fatal(replace(call, may_be_refused=False), operands, names))

    def _arguments(self, op_name: str, call: ast.Call) -> tuple[list[Arg], dict[str, Any]]:
        if op_name not in OPS:
            self._refuse_body(op_name)
        op = find_op(op_name)
        if op.family == "write":
            raise GraphError(f"{op_name} is written as a statement: x[1:] = y")
        if op.body == "required":
            raise GraphError(
                f"{op_name}: needs a body that is defined in the same block, and that no other op has taken"
            )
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
                args += map(self.tensor, given.elts)
            elif param.kind in OPERAND_KINDS:
                args.append(None if given is None else self._operand(given))
            elif given is not None:
                attrs[param.name] = literal_of(given)
        return args, attrs


def _assignable(name: str) -> str:
    if name in NAMED_NUMBERS or name == "s_":
        raise GraphError(f"{name} is a literal, and cannot be assigned")
    return name


def _as_tensor(arg: Arg) -> str:
    if not isinstance(arg, str):
        raise GraphError(f"expected a tensor, not {arg!r}")
    return arg


def _is_literal(index: ast.expr) -> bool:
    parts = list(ast.walk(index))
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    return names <= {*NAMED_NUMBERS, "s_"} and not any(isinstance(part, ast.List) for part in parts)


def _slot_for(meaning: Meaning, operands: list[str]) -> Any:
    """What stands for it in a native call. Its values are added to `operands`."""
    if isinstance(meaning, tuple):
        return [_slot_for(part, operands) for part in meaning]
    if not isinstance(meaning, str):
        return meaning
    operands.append(meaning)
    return Slot(len(operands) - 1)


def _hint_for_call(function: str, method: str) -> str:
    """For a call that is neither an op nor native, such as `x.sum()` or `os.getpid()`."""
    natively = [f"{one.methods}{method}(x, ...)" for one in native_dialects().values() if one.methods]
    if ops := ops_called(method):
        return f"ops are plain functions: write {', or natively '.join([f'{ops[0]}(x, ...)', *natively])}"
    starts = " or ".join(f"`{name}.`" for name in native_dialects())
    return (
        f"a graph cannot call {(function or method or 'this')[:100]}. Its calls are plain functions: the ops that"
        f" `misfuse ops` lists, and a framework's own, whose full names start with {starts}"
    )


def _meaning_of(node: Node) -> Meaning:
    """A write stands for the tensor that it changed, or for the several that a keyword gave it to change."""
    if written := node.dialect.written(node.operation):
        for value in node.attrs.values():
            if isinstance(value, tuple | list) and written in value:
                return tuple(node.reads[item.at] if isinstance(item, Slot) else None for item in value)
        return node.reads[written.at]
    if isinstance(node.returned, tuple):
        return tuple(node.place_names)
    return node.name
