"""Writes transforms in plain ops. That is their meaning to the reference, and what a framework without them gets.

A cond runs both branches and selects. A loop, a scan and a vmap repeat their body. Forward mode becomes a gradient of a
gradient. Every value keeps its name, and a value of a body that is repeated keeps it for the first run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from fuzzer.graph.builder import Builder
from fuzzer.graph.graph import Arg, Graph, Node, Value
from fuzzer.graph.memory import Memory
from fuzzer.graph.regions import Region, nested
from fuzzer.graph.transforms import has_test, has_transforms, parts_of, runs_of

# For each value of the old graph that is in scope, its name in the new one.
Names = dict[str, str]

_PLAIN: "WeakKeyDictionary[Graph, Graph]" = WeakKeyDictionary()


def without_transforms(graph: Graph) -> Graph:
    """The result is kept for as long as the graph is, since each of its calls asks for it."""
    if not has_transforms(graph):
        return graph
    if graph not in _PLAIN:
        _PLAIN[graph] = unrolled(graph, lambda _: True)
    return _PLAIN[graph]


def unrolled(graph: Graph, is_chosen: Callable[[Node], bool]) -> Graph:
    """Writes the chosen transforms in plain ops, for the sizes of the graph's first call."""
    if not any(node.is_transform and is_chosen(node) for node in graph.ops):
        return graph
    unroller = _Unroller(graph, is_chosen)
    unroller.add_items(nested(graph.nodes), {})
    return unroller.builder.finish(graph.outputs, graph.steps)


class _Unroller:
    def __init__(self, graph: Graph, is_chosen: Callable[[Node], bool]) -> None:
        self.builder = Builder(limited=False)
        self._graph, self._is_chosen = graph, is_chosen
        self._numbers = count(1)  # for new bodies and new names

    def add_items(self, items: Sequence[Node | Region], names: Names) -> None:
        for item in items:
            if isinstance(item, Node):
                self._add_node(item, names)
            elif (end := item.ends[0]).is_transform and self._is_chosen(end):
                results = getattr(self, f"_{end.op}")(item, names, **end.attrs)
                for name, result in zip(end.names, results, strict=True):
                    names[name] = self.builder.apply("copy", [result], {}, name=self._name_for(name))
            else:
                self._add_region(item, names)

    def _add_node(self, node: Node, names: Names, body: int = 0) -> None:
        operands = [Value(names[one.name], one.type) if isinstance(one, Value) else one for one in node.operands]
        names.update((name, self._name_for(name)) for name in node.names)
        self.builder.adopt(
            replace(
                node,
                operation=replace(node.operation, body=body),
                results=tuple(Value(names[result.name], result.type) for result in node.results),
                operands=tuple(operands),
                within=self.builder.within,
            )
        )

    def _add_region(self, region: Region, names: Names) -> None:
        """Each copy of a region that stays needs a body number of its own."""
        body = self._enter()
        self.add_items([*region.parameters, *region.body], names)
        self._leave()
        for end in region.ends:
            self._add_node(end, names, body)

    def _enter(self) -> int:
        self.builder.within += (next(self._numbers),)
        return self.builder.within[-1]

    def _leave(self) -> None:
        self.builder.within = self.builder.within[:-1]

    def _name_for(self, name: str) -> str:
        return self._new_name() if name in self.builder.by_name else name

    def _new_name(self) -> str:
        name = f"unrolled{next(self._numbers)}"
        return self._new_name() if name in self._graph.by_name else name

    def _call(self, op: str, *args: Arg, **attrs: Any) -> str:
        return self.builder.apply(op, args, attrs, name=self._new_name())

    def _bound(self, region: Region, names: Mapping[str, str], arguments: Sequence[str]) -> Names:
        """The names that are in scope at the start of one run of a body."""
        inner = dict(names)
        for parameter, argument in zip(region.parameters, arguments, strict=True):
            inner[parameter.name] = self.builder.apply("copy", [argument], {}, name=self._name_for(parameter.name))
        return inner

    def _run(self, region: Region, names: Names, arguments: Sequence[str]) -> list[str]:
        """Adds one run of the body, and gives what it returns."""
        inner = self._bound(region, names, arguments)
        self.add_items(region.body, inner)
        return [inner[name] for name in region.returned]

    def _slices(self, parameters: Sequence[Node], names: Names, at: int) -> list[str]:
        return [self._call("getitem", names[one.reads[0]], index=(*one.attrs["index"][:-1], at)) for one in parameters]

    def _selected(self, condition: str, if_true: Sequence[str], if_false: Sequence[str]) -> list[str]:
        return [self._call("where", condition, a, b) for a, b in zip(if_true, if_false, strict=True)]

    def _cond(self, region: Region, names: Names) -> list[str]:
        returned = self._run(region, names, [names[name] for name in region.passed])
        half = len(returned) // 2
        return self._selected(names[region.outer[0]], returned[:half], returned[half:])

    def _while_loop(self, region: Region, names: Names, steps: int) -> list[str]:
        """Once the test is false the carries stay as they are, and so it stays false."""
        carries = [names[name] for name in region.passed]
        for _ in range(steps):
            returned = self._run(region, names, carries)
            carries = self._selected(returned[-1], returned[:-1], carries) if has_test(region) else returned
        # Nothing reads what follows, but a framework runs it, so the reference must see whether it may raise.
        if steps == 0:
            self._run(region, names, carries)
        elif has_test(region):
            test = parts_of(region, self._graph, Memory(self._graph.nodes))[0]
            self.add_items(test.body, self._bound(region, names, carries))
        return carries

    def _scan(self, region: Region, names: Names, carries: int, reverse: bool) -> list[str]:
        carried, rows = [names[name] for name in region.passed[:carries]], []
        order = slice(None, None, -1 if reverse else 1)
        for at in range(runs_of(region.ends[0], region.parameters))[order]:
            returned = self._run(region, names, [*carried, *self._slices(region.parameters[carries:], names, at)])
            carried = returned[:carries]
            rows.append(returned[carries:])
        return [*carried, *(self._call("stack", *column) for column in zip(*rows[order], strict=True))]

    def _vmap(self, region: Region, names: Names, in_axes: Any, out_axis: int) -> list[str]:
        runs = range(runs_of(region.ends[0], region.parameters))
        rows = [self._run(region, names, self._slices(region.parameters, names, at)) for at in runs]
        return [self._call("stack", *column, axis=out_axis) for column in zip(*rows, strict=True)]

    def _jvp(self, region: Region, names: Names) -> list[str]:
        """The body's gradient is linear in `dy`. So the tangent is the gradient for `dy` of its product with theirs."""
        builder, passed = self.builder, [names[name] for name in region.passed]
        [y] = self._run(region, names, passed)
        zeros = self._call("zeros_like", y)
        transposed = self._enter()
        dy = builder.parameter(zeros, self._new_name())
        forward = self._enter()
        sources = [builder.parameter(name, self._new_name()) for name in passed]
        [again] = self._run(region, names, sources)
        self._leave()
        gradients = [builder.take_body("grad", forward, [again, x, dy], self._new_name()) for x in sources]
        products = [self._call("multiply", g, names[v]) for g, v in zip(gradients, region.outer, strict=True)]
        totals = [self._call("astype", self._call("sum", product), dtype="float64") for product in products]
        total = self._call("sum", self._call("stack", *totals))
        self._leave()
        return [y, builder.take_body("grad", transposed, [total, dy, None], self._new_name())]
