"""Writes a graph of objects as the lines of a scenario: it makes the objects and the model, and then makes each call.

No name from the graph's text is written. Objects get the names of their kinds, and tensors get numbers.
"""

import ast
import re
from collections.abc import Iterable, Sequence
from string import Template

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.objects.dialect import action_of, is_tensor, kind_of, uses_in
from fuzzer.graph.objects.kinds import KINDS
from fuzzer.graph.rewrite.renaming import with_plain_names
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.objects.limits import broken_limit

# By holder, how a program refers to an object. In the others it is a plain variable.
_PATHS = {"attribute": "context.{}", "item": 'state["{}"]', "self": "self.{}"}
_STEERED = {
    "term": ["$y = $x + $read"],
    "factor": ["$y = $x * $read"],
    "argument": ["$y = $roll($x, int($read), 0)"],
    "branch": ["if $read % 2:", "    $y = $x + 1", "else:", "    $y = $x - 1"],
    "loop": ["$y = $x", "for _ in range(int($read) % 4):", "    $y = $y + 2"],
    "result": ["$y = $read"],
}
# The same for the reads that give something else than one number.
_STEERED_BY = {
    ("numbers", "loop"): ["$y = $x", "for n in $read:", "    $y = $y * 2 + n"],
    ("numbers", "result"): ["$y = list($read)"],
    ("tensor", "term"): ["$y = $read"],
}
_COMPOUND = ("for ", "if ", "with ")
_NESTED = ("function", "generator")
_ATOMS = (ast.Call, ast.Attribute, ast.Subscript, ast.Name)


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else line for line in lines]


class ObjectProgram:
    """Raises Unsupported, with a label and the reason, for a graph that the mode does not promise to get right."""

    def __init__(self, graph: Graph, framework: Framework, mode: Mode, device: str) -> None:
        _check_support(graph, framework, mode, device)
        assert framework.objects is not None
        self.graph, self.framework, self.mode, self.support = (
            with_plain_names(graph),
            framework,
            mode,
            framework.objects,
        )
        self.objects = [self.graph.by_name[name] for name in self.graph.objects]
        self._variables: dict[str, str] = {}
        for node in self.objects:
            stem = kind_of(node).variable
            count = sum(kind_of(self.graph.by_name[name]).variable == stem for name in self._variables)
            self._variables[node.name] = f"{stem}{count + 1}" if count else stem
        self._inside = [node for node in self.graph.ops if not node.operation.after_call]

    @property
    def definitions(self) -> list[str]:
        """The classes and functions of its kinds. Two kinds may have one in common."""
        sources = [kind_of(node).source for node in self.objects]
        blocks = (block for source in sources for block in re.findall(r"(?m)^(?:@.*\n)*\S.*(?:\n .*)*", source))
        return list(dict.fromkeys(blocks))

    @property
    def resets(self) -> list[str]:
        statements = dict.fromkeys(kind_of(node).reset for node in self.objects)
        return [line for statement in statements if statement for line in statement.split("; ")]

    def beginning(self, returned: Sequence[str]) -> list[str]:
        """Makes the objects and the model, which returns these expressions and its new objects, and compiles it."""
        lines = [f"global {', '.join(names)}"] if (names := self._held("global")) else []
        lines += self.resets
        lines += ["context = types.SimpleNamespace()"] if self._held("attribute") else []
        lines += ["state = {}"] if self._held("item") else []
        lines += [self._made(node) for node in self.objects if node.attrs["held"] not in ("self", "result")]
        lines += ["", *self._model([*returned, *self._held("result"), *self._spare_op]), ""]
        if self._held("self"):
            lines += ["model = Model()", *(self._made(one) for one in self.objects if one.attrs["held"] == "self")]
        return [*lines, "fn = compile(model)"]

    @property
    def outputs(self) -> list[str]:
        """A compiler may skip code that has no tensor op, so the function ends with one for each tensor."""
        return [f"{name} + 1" if is_tensor(self.graph.by_name[name]) else name for name in self.graph.outputs]

    def before_call(self, number: int) -> list[str]:
        """What the caller does once it has set the inputs of this call, which is counted from 0."""
        changes = [node for node in self.graph.ops if number and node.operation.after_call == number]
        lines = [line for node in changes for line in self._write(node, is_callers=True)]
        if number in self.graph.restarted:
            lines += [*filter(None, [self.mode.compilation.restart, self.support.forget]), "fn = compile(model)"]
        return lines

    def call(self, targets: Sequence[str]) -> str:
        """One call. The targets get what `beginning` was told to return."""
        call, targets = f"fn({', '.join(self._parameters)})", [*targets, *self._held("result")]
        targets += ["_"] * len(self._spare_op)
        return f"{', '.join(targets)} = {call}"

    def state_of(self, name: str) -> str:
        node = self.graph.by_name[name]
        return Template(kind_of(node).shown).substitute(o=self._path(node, is_callers=True))

    @property
    def _spare_op(self) -> list[str]:
        """One more result, if no output would give the function a tensor op."""
        has_tensor = any(is_tensor(self.graph.by_name[name]) for name in self.graph.outputs)
        return [] if has_tensor else [f"{node.name} + 1" for node in self.graph.inputs[:1]]

    @property
    def _parameters(self) -> list[str]:
        holders = [name for name, held in (("context", "attribute"), ("state", "item")) if self._held(held)]
        return [*(node.name for node in self.graph.inputs), *self._held("argument"), *holders]

    def _held(self, holder: str) -> list[str]:
        return [self._variables[node.name] for node in self.objects if node.attrs["held"] == holder]

    def _path(self, made: Node, *, is_callers: bool) -> str:
        path = _PATHS.get(made.attrs["held"], "{}").format(self._variables[made.name])
        return path.replace("self.", "model.") if is_callers else path

    def _made(self, node: Node) -> str:
        return f"{self._path(node, is_callers=True)} = {kind_of(node).new}"

    def _model(self, returned: Sequence[str]) -> list[str]:
        declared = (self._declaration(node) for node in self._inside if node.attrs.get("inside") not in _NESTED)
        body = [line for line in dict.fromkeys(declared) if line]
        body += [line for node in self._inside for line in self._statement(node)]
        body.append(f"return {', '.join(returned)}")
        if not self._held("self"):
            return [f"def model({', '.join(self._parameters)}):", *indented(body)]
        base, method = self.support.model_class
        definition = [f"def {method}({', '.join(['self', *self._parameters])}):", *indented(body)]
        return [f"class Model({base}):", *indented(definition)]

    def _declaration(self, node: Node, *, is_nested: bool = False) -> str:
        """What a function must declare, if this node gives the variable of its object another value."""
        if not (node.is_write and re.search(r"(^|[:;] )\$o \S?= ", action_of(node).text)):
            return ""
        held, variable = self.graph.by_name[node.reads[0]].attrs["held"], self._variables[node.reads[0]]
        if held == "global":
            return f"global {variable}"
        return f"nonlocal {variable}" if held == "closure" or (is_nested and held not in _PATHS) else ""

    def _statement(self, node: Node) -> list[str]:
        if node in self.objects:
            return [self._made(node)] if node.attrs["held"] == "result" else []
        if node.op == "graph_break":
            return [f"{node.name} = {node.reads[0]}", *filter(None, [self.support.graph_break])]
        return self._in_block(node, self._write(node, is_callers=False) if node.is_write else self._read(node))

    def _filled_in(self, node: Node, *, is_callers: bool) -> str:
        path = self._path(self.graph.by_name[node.reads[0]], is_callers=is_callers)
        return Template(action_of(node).text).substitute(o=path, x=node.reads[-1], v=next(iter(node.operation.args), 0))

    def _write(self, node: Node, *, is_callers: bool) -> list[str]:
        text = self._filled_in(node, is_callers=is_callers)
        if not text.startswith(_COMPOUND):
            return text.split("; ")
        header, _, body = text.partition(": ")
        return [f"{header}:", *indented(body.split("; "))]

    def _read(self, node: Node) -> list[str]:
        read, steers = self._filled_in(node, is_callers=False), node.attrs["steers"]
        lines = _STEERED_BY.get((action_of(node).gives, steers), _STEERED[steers])
        is_operand = steers == "branch" or (steers in ("term", "factor") and action_of(node).gives == "number")
        if is_operand and not isinstance(ast.parse(read, mode="eval").body, _ATOMS):
            read = f"({read})"
        words = {"y": node.name, "x": node.reads[-1], "read": read, "roll": self.support.roll}
        return [Template(line).substitute(words) for line in lines]

    def _in_block(self, node: Node, lines: list[str]) -> list[str]:
        result = "" if node.is_write else node.name
        inner = ["def inner():", *indented([*filter(None, [self._declaration(node, is_nested=True)]), *lines])]
        match node.attrs["inside"]:
            case "try":
                otherwise = f"{result} = {node.reads[-1]}" if result else "pass"
                return ["try:", *indented(lines), "except (LookupError, AttributeError):", f"    {otherwise}"]
            case "handler":
                return ["try:", "    raise ValueError", "except ValueError:", *indented(lines)]
            case "loop":
                return ["for _ in range(2):", *indented(lines)]
            case "function":
                return [*inner, f"    return {result}", f"{result} = inner()"] if result else [*inner, "inner()"]
            case "generator":
                return [*inner, f"    yield {result}".rstrip(), f"[{result or '_'}] = inner()"]
        return lines


def _check_support(graph: Graph, framework: Framework, mode: Mode, device: str) -> None:
    if framework.objects is None or not mode.compilation.takes_objects:
        raise Unsupported("objects", "this mode takes only tensors, and the graph has Python objects")
    if device != "cpu":
        raise Unsupported("objects", "a graph with Python objects runs only on the CPU; give --device cpu")
    for kind in (kind_of(graph.by_name[name]) for name in graph.objects):
        if kind not in (*KINDS, *framework.objects.own_kinds):
            raise Unsupported(f"python.{kind.name}", "this kind of object is another framework's")
    for node, use in uses_in(graph) if mode is not framework.baseline_of(mode) else ():
        if limit := broken_limit(framework.name, use):
            raise Unsupported(node.op, limit.what)
