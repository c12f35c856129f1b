"""Types and spells the nodes that make, read and write Python objects.

`python.list()` makes an object, and every other node has that object as its first operand. What the caller changes
between two calls is a write like any other, whose `after_call` says when it happens.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fuzzer.errors import suggest
from fuzzer.graph.dialect import Dialect
from fuzzer.graph.graph import Arg, Graph, Node
from fuzzer.graph.objects.record import BLOCKS, MOST_NUMBER, STEERINGS, Action, Kind
from fuzzer.graph.operation import Operation, Style
from fuzzer.graph.text.printer import literal
from fuzzer.graph.types import GraphError, TensorType

if TYPE_CHECKING:
    from fuzzer.graph.builder import Builder

# Every value of a graph has a tensor's type. This one stands in for an object, a write, and a result that is no tensor.
_NO_TENSOR = TensorType((), "float32")


@cache
def vocabulary() -> Mapping[str, Kind]:
    """Every kind by its name: Python's own, and those of each framework, which are defined a layer above this one."""
    frameworks = import_module("...targets.frameworks", __package__).real_frameworks()
    own = [kind for framework in frameworks if framework.objects for kind in framework.objects.own_kinds]
    return {kind.name: kind for kind in (*import_module(".kinds", __package__).KINDS, *own)}


def find_kind(name: str) -> Kind:
    if name not in vocabulary():
        raise GraphError(f"python.{name[:60]} is no kind of object; choose from {', '.join(sorted(vocabulary()))}")
    return vocabulary()[name]


def kind_of(node: Node) -> Kind:
    """The kind of the object that a node of this dialect makes or uses."""
    return vocabulary()[node.op.partition(".")[0]]


def action_of(node: Node) -> Action:
    return kind_of(node).actions[node.op.partition(".")[2]]


def new_object(kind: str, **attrs: Any) -> Operation:
    return Operation(DIALECT, f"{kind}.new", attrs=attrs)


def use_of(kind: str, action: str, numbers: Sequence[Any] = (), after_call: int = 0, **attrs: Any) -> Operation:
    return Operation(DIALECT, f"{kind}.{action}", tuple(numbers), attrs, after_call=after_call)


def is_tensor(node: Node) -> bool:
    return node.dialect is not DIALECT or node.attrs.get("steers", "result") != "result"


@dataclass(frozen=True)
class Use:
    """One read or write, with all that a framework's documented limits depend on."""

    kind: Kind
    held: str
    action: Action
    steers: str = ""  # empty for a write
    is_callers: bool = False


def uses_in(graph: Graph) -> list[tuple[Node, Use]]:
    uses = []
    for node in graph.ops:
        if node.dialect is DIALECT and node.reads:
            held, steers = graph.by_name[node.reads[0]].attrs["held"], node.attrs.get("steers", "")
            uses.append((node, Use(kind_of(node), held, action_of(node), steers, bool(node.operation.after_call))))
    return uses


def is_common(graph: Graph) -> bool:
    """Whether all of its objects, and all of its uses of them, are common in model code."""
    has_common_kinds = all(kind_of(graph.by_name[name]).is_common for name in graph.objects)
    return has_common_kinds and all(use.action.is_common for _, use in uses_in(graph))


def choices_for(operation: Operation) -> dict[str, Sequence[str]]:
    """The words that each keyword of an operation may be. The first is the default."""
    kind_name, _, name = operation.name.partition(".")
    kind = find_kind(kind_name)
    if name == "new":
        return {"held": kind.holders}
    if name not in kind.actions:
        reads = sorted(one for one, action in kind.actions.items() if action.gives)
        choices = f"Its reads are {', '.join(reads)}. Its writes are {', '.join(sorted(kind.actions.keys() - reads))}."
        raise GraphError(f"{kind.name} has no read or write {name[:60]!r}. {choices}")
    if operation.after_call:
        return {}
    gives = kind.actions[name].gives
    return {"steers": STEERINGS[gives], "inside": BLOCKS} if gives else {"inside": BLOCKS}


class ObjectDialect(Dialect):
    name = "python"
    has_graph_breaks = True

    def typed(self, builder: "Builder", operation: Operation, args: Sequence[Arg], names: Sequence[str | None]) -> Node:
        operation = replace(operation, attrs=_complete_keywords(operation))
        name = next(iter(names), None)
        if operation.name.endswith(".new"):
            if args or operation.args or operation.after_call:
                raise GraphError('an object is made as in python.list(held="global")')
            return Node(
                replace(operation, style=Style.OBJECT), builder.new_values([name], [_NO_TENSOR]), _NO_TENSOR.dtype
            )
        action = _checked_action(builder, operation, args)
        operands = tuple(builder.operand(str(arg)) for arg in args)
        type_ = operands[1].type if operation.attrs.get("steers", "result") != "result" else _NO_TENSOR
        results = builder.new_values([name], [type_], is_write=not action.gives)
        style = Style.NAMED if action.gives else Style.IN_PLACE
        return Node(replace(operation, style=style), results, _NO_TENSOR.dtype, operands)

    def check(self, graph: Graph) -> None:
        """Results are compared exactly, so no op that may round stands beside objects."""
        for node in graph.nodes:
            is_plain_input = node.op == "input" and node.style is Style.NAMED and node.dtype == "float32"
            if not (node.dialect is self or is_plain_input or node.op == "graph_break") or node.within:
                raise GraphError(f"{node.name}: beside objects, a graph has only float32 inputs and graph_break")
            if node.op == "graph_break" and not is_tensor(graph.by_name[node.reads[0]]):
                raise GraphError(f"graph_break: {node.reads[0]} is no tensor")
            if node.operation.after_call >= len(graph.calls):
                raise GraphError(f"no call would see what {self.expression(node)} does; follow it with again()")
        if objects := [name for name in graph.outputs if name in graph.objects]:
            raise GraphError(f"{objects[0]} is an object, and those are compared without being outputs")

    def expression(self, node: Node) -> str:
        choices = choices_for(node.operation)
        keywords = [f"{key}={literal(word)}" for key, word in node.attrs.items() if word != choices[key][0]]
        if node.style is Style.OBJECT:
            return f"{self.name}.{kind_of(node).name}({', '.join(keywords)})"
        arguments = [*node.reads[1:], *map(str, node.operation.args), *keywords]
        return f"{node.reads[0]}.{action_of(node).name}({', '.join(arguments)})"

    def statement(self, node: Node) -> str:
        return self.expression(node) if node.is_write else f"{node.name} = {self.expression(node)}"

    def digest_text(self, operation: Operation) -> str:
        return repr((operation.args, dict(operation.attrs), operation.after_call))

    def family(self, node: Node) -> str:
        return "object"

    def bug_group(self, node: Node) -> str:
        plainest = kind_of(node).lineage[0].name
        if node.style is Style.OBJECT:
            return plainest
        role = "change" if node.operation.after_call else "write" if node.is_write else "read"
        return f"{plainest} {role} {action_of(node).topic}"

    def variants(self, node: Node) -> list[str]:
        """A special case has the variants of the plainer kinds too, so the pattern of their bugs matches it."""
        choices = choices_for(node.operation)
        words = [f"{key} {word}" for key, word in node.attrs.items() if word != choices[key][0]]
        return [*words, *(kind.name for kind in kind_of(node).lineage[1:] if node.style is Style.OBJECT)]


DIALECT = ObjectDialect()


def _complete_keywords(operation: Operation) -> dict[str, str]:
    choices = choices_for(operation)
    for key, word in operation.attrs.items():
        if key not in choices:
            raise GraphError(f"{operation.name}: takes no argument {key!r} here{suggest(key, choices)}")
        if word not in choices[key]:
            raise GraphError(f"{operation.name}: {key} must be one of {', '.join(map(literal, choices[key]))}")
    return {key: operation.attrs.get(key, words[0]) for key, words in choices.items()}


def _checked_action(builder: "Builder", operation: Operation, args: Sequence[Arg]) -> Action:
    kind, _, name = operation.name.partition(".")
    action = vocabulary()[kind].actions[name]
    makers = [builder.by_name[builder.operand(str(arg)).name] for arg in args]
    if not makers or makers[0].op != f"{kind}.new":
        raise GraphError(f"{operation.name}: needs an object of that kind")
    wanted = ["a tensor"] * action.takes_tensor + [f"a whole number from 0 to {MOST_NUMBER}"] * action.takes_number
    has_tensors = len(makers) - 1 == action.takes_tensor and all(map(is_tensor, makers[1:]))
    has_numbers = len(operation.args) == action.takes_number and all(map(_is_small_number, operation.args))
    if not (has_tensors and has_numbers):
        raise GraphError(f"{operation.name}: takes {' and '.join(wanted) or 'no tensor and no number'}")
    if operation.after_call and (action.gives or any(maker.op != "input" for maker in makers[1:])):
        raise GraphError(f"{operation.name}: between calls, the caller only writes, and has only the inputs")
    return action


def _is_small_number(value: object) -> bool:
    return type(value) is int and 0 <= value <= MOST_NUMBER
