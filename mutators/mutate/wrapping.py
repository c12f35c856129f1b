"""Builds each transform around some given ops, in the shapes that compilers have passes for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.operation import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.types import GraphError, TensorType
from mutators.generate import picks, values
from mutators.mutate.counters import Counter
from mutators.mutate.structure import fitted


class Wrapping:
    """Each public method adds one transform, and gives a stand-in of the same type for each value in `made`."""

    def __init__(self, rng: Random, builder: Builder, graph: Graph, ops: Sequence[Node], made: Sequence[str]) -> None:
        self.made = made
        self.further_outputs: list[str] = []
        self._rng, self._builder, self._graph, self._ops = rng, builder, graph, ops
        self._counter = Counter.drawn(rng)
        self._body = 1 + max(node.operation.body for node in graph.nodes)
        own = {name for node in ops for name in node.names}
        read = dict.fromkeys(value for node in ops for value in node.tensors if not value.type.is_python)
        self._read = [value.name for value in read if value.name not in own]
        # Any values will do for these. Only a plain leaf is known to meet the preconditions of a native call.
        constrained = values.constrained_leaves(graph)
        constrained |= graph.ancestors(*(str(arg) for node in ops for arg in node.dialect.constrained_operands(node)))
        free = (name for name in self._read if name not in constrained and graph.type_of(name).size)
        self._free = [name for name in free if graph.is_portable or graph.by_name[name].is_leaf]
        if not made or not self._read:
            raise GraphError("these ops read nothing, or nothing reads them")

    def cond(self) -> list[str]:
        """Branches that have ops in common are those that a compiler moves ops out of."""
        pred, passed = self._truth(self._read), self._some_of(self._read, 0.6)
        others = {name: self._another(name) for name in self._some_of(self._free, 0.6)}
        with self._inside():
            parameters = {name: self._builder.parameter(name) for name in passed}
            first = self._run(parameters)
            if others and self._chance(0.6):
                second = self._run(parameters | others)
            else:
                second = [self._plain_alternative(y, [*parameters.values(), *self._read, *first]) for y in first]
        returned = [*first, *second] if self._chance(0.5) else [*second, *first]
        return self._transform("cond", [*parameters.values(), *returned, pred])

    def while_loop(self) -> list[str]:
        steps = self._rng.choice((0, 1, 2, 2, 3, 3, 3, 3, 4, 4))
        starts = self._starts(steps)
        trips = min(steps, self._rng.choice((0, 1, steps, steps)))  # a compiler removes a loop of no steps or of one
        is_counted = "counter" in starts and self._chance(0.85)
        with self._inside():
            carries = {role: self._builder.parameter(start) for role, start in starts.items()}
            following, _ = self._step(carries, {})
            if is_counted:
                test = [self._counter.test(self._rng, self._builder, carries["counter"], trips)]
            else:
                test = [self._truth(list(carries.values()))] if self._chance(0.4) else []
        results = self._transform("while_loop", [*carries.values(), *following, *test], steps=steps)
        self._show(results[len(self.made) :])
        return results[: len(self.made)]

    def scan(self) -> list[str]:
        count = self._rng.choice((1, 2, 3, 3, 4))
        batches = {name: self._batch(name, count, 0) for name in self._some_of(self._read, 0.4)}
        starts = self._starts(count, besides=batches) if self._chance(0.85) else {}
        with self._inside():
            carries = {role: self._builder.parameter(start) for role, start in starts.items()}
            slices = {name: self._builder.parameter(batch, axis=0) for name, batch in batches.items()}
            following, ys = self._step(carries, slices)
            ys += [carry for carry in carries.values() if self._chance(0.2)]
        args = [*carries.values(), *slices.values(), *following, *ys]
        results = self._transform("scan", args, carries=len(carries), reverse=self._chance(0.3))
        self._show(results)
        stacked = results[len(carries) :][: len(self.made)]
        return results[: len(self.made)] if carries and self._chance(0.5) else [self._merged(y, 0) for y in stacked]

    def vmap(self) -> list[str]:
        """A batching rule has a case for each choice of batched operands, and for where their axes are."""
        count = self._rng.choice((1, 2, 2, 3, 3))
        axes = {name: self._batch_axis(name) for name in self._some_of(self._read, 0.55)}
        batches = {name: self._batch(name, count, axis) for name, axis in axes.items()}
        with self._inside():
            slices = {name: self._builder.parameter(batches[name], axis=axis) for name, axis in axes.items()}
            ys = self._run(slices)
        least_rank = min(self._builder.type_of(y).rank for y in ys)
        out_axis = self._rng.choice((0, 0, -1, self._rng.randint(0, least_rank)))
        results = self._transform("vmap", [*slices.values(), *ys], in_axes=tuple(axes.values()), out_axis=out_axis)
        self._show(results, share=1)
        return [self._merged(y, out_axis) for y in results]

    def jvp(self) -> list[str]:
        sources = self._sources()
        tangents = [self._builder.input(values.small_integers(self._rng, self._graph.type_of(x))) for x in sources]
        with self._inside():
            parameters = {name: self._builder.parameter(name) for name in sources}
            returned = self._run(parameters)
        y, tangent = self._transform("jvp", [*parameters.values(), *returned, *tangents])
        self._show([y, tangent], share=1)
        return [self._rng.choice((tangent, self._call("add", y, tangent)))]

    def grad(self) -> list[str]:
        sources, type_ = self._sources(), self._graph.type_of(self.made[0])
        dy = self._builder.input(values.small_integers(self._rng, type_))
        with self._inside():
            parameters = {name: self._builder.parameter(name) for name in sources}
            [y] = self._run(parameters)
        gradients = [self._builder.take_body("grad", self._body, [y, x, dy]) for x in parameters.values()]
        self._show(gradients, share=1)
        return [self._converted(gradients[0], type_)]

    def _starts(self, steps: int, besides: Mapping[str, str] | None = None) -> dict[str, str]:
        """The first value of each carry, by its role. Those for `made` come first."""
        types = [self._graph.type_of(name) for name in self.made]
        starts = {f"total {at}": self._start(type_) for at, type_ in enumerate(types)}
        fed = [name for name in self._free if name not in (besides or {}) and self._chance(0.6)]
        starts |= {f"fed {name}": name for name in fed[:2]}
        if self._chance(0.2 if besides else 0.65):  # a scan has a known number of steps without one
            starts["counter"] = self._builder.constant(self._counter.first)
            if self._chance(0.06):
                starts["stride"] = self._builder.constant(Data.of(np.array(self._counter.stride), self._counter.dtype))
        if self._chance(0.3):
            starts["earlier"] = self._start(types[0]) if self._chance(0.6) else starts["total 0"]
        if self._chance(0.2):
            starts["twin"] = starts["total 0"]
        if self._chance(0.3) and types[0].dtype != "bool":
            first = Data.of(np.array([self._rng.choice((0, 0, 1))]), self._rng.choice(("int32", "int64")))
            starts["position"] = self._builder.constant(first)
            starts["rows"] = self._start(TensorType((steps + 2, *types[0].shape), types[0].dtype))
        return starts

    def _step(self, carries: Mapping[str, str], slices: Mapping[str, str]) -> tuple[list[str], list[str]]:
        """Runs the ops once. Gives the next value of each carry, and what the ops made."""
        fed = {role.removeprefix("fed "): carry for role, carry in carries.items() if role.startswith("fed ")}
        ys, following = self._run({**fed, **slices}), dict[str, str]()
        if "counter" in carries and self._chance(0.8):
            ys[0] = self._varied(ys[0], carries["counter"])
        for role, carry in carries.items():
            if role.startswith("total "):
                following[role] = self._updated(carry, ys[int(role.removeprefix("total "))])
            elif role == "earlier":  # it lags behind the first carry, which must therefore not be updated in place
                following[role] = carries["total 0"]
                if self._chance(0.4):
                    following["total 0"] = self._updated(carry, following["total 0"])
            elif role == "twin":
                following[role] = self._rng.choice((following["total 0"], self._updated(carry, ys[0])))
            elif role == "stride":
                following[role] = carry
            elif role == "counter" and "stride" in carries:
                following[role] = self._call("add", carry, carries["stride"])
            elif role == "counter":
                following[role] = self._counter.following(self._rng, self._builder, carry)
            elif role == "position":
                following[role] = self._call("add", carry, 1)
            elif role == "rows":
                following[role] = self._with_row(carry, carries["position"], following["position"], ys[0])
            elif self._chance(0.15):
                following[role] = carry
            else:
                following[role] = self._updated(carry, self._converted(self._rng.choice(ys), self._type(carry)))
        return list(following.values()), ys

    def _varied(self, y: str, counter: str) -> str:
        """Makes a value depend on the step, mostly through a comparison that a compiler may try to decide."""
        dtype = self._type(y).dtype
        if dtype != "bool" and self._chance(0.25):
            return self._call("multiply", y, self._call("astype", counter, dtype=dtype))
        condition = self._counter.comparison(self._rng, self._builder, counter)
        return self._call(
            "where", condition, y, self._call("logical_not", y) if dtype == "bool" else self._call("add", y, 1)
        )

    def _with_row(self, rows: str, position: str, following: str, y: str) -> str:
        """Writes one row, perhaps from another one, which is what a compiler tries to do in place."""
        row = self._call("expand_dims", y, axis=0)
        if self._chance(0.6):
            row = self._call("add", row, self._call("take", rows, self._rng.choice((position, following)), axis=0))
        return self._call(
            self._rng.choice(("scatter", "scatter_add")), rows, self._rng.choice((position, following)), row
        )

    def _updated(self, carry: str, y: str) -> str:
        type_ = self._type(carry)
        if self._chance(0.2):
            return y
        if type_.rank and self._chance(0.2):
            index = picks.run(self._rng, type_.shape)
            source = self._call("flip", carry) if self._chance(0.4) else y
            return self._call("slice_update", carry, self._call("getitem", source, index=index), index=index)
        if type_.rank and self._chance(0.25):  # each element then depends on another of the last step
            is_square = type_.rank > 1 and type_.shape[-1] == type_.shape[-2]
            carry = self._call("matrix_transpose" if is_square else "flip", carry)
        if type_.dtype == "bool":
            return self._call("logical_xor", carry, y)
        return self._call(self._rng.choice(("add", "add", "subtract", "maximum", "multiply")), carry, y)

    def _start(self, type_: TensorType) -> str:
        if self._chance(0.4):
            return self._call(self._rng.choice(("zeros", "zeros", "ones")), shape=type_.shape, dtype=type_.dtype)
        return self._builder.input(values.small_integers(self._rng, type_))

    def _plain_alternative(self, y: str, others: Sequence[str]) -> str:
        alike = [name for name in others if self._type(name) == self._type(y)]
        if self._chance(0.25):
            return self._call("zeros_like", y)
        if self._chance(0.5) or self._type(y).dtype == "bool":
            return self._rng.choice(alike)
        return self._call(self._rng.choice(("add", "multiply")), self._rng.choice(alike), 2)

    def _truth(self, names: Sequence[str]) -> str:
        """A predicate that is passed in, or that depends on one of these values."""
        numbers = [name for name in names if self._type(name).dtype != "bool" and self._type(name).size]
        if not numbers or self._chance(0.4):
            data = Data.of(np.array(self._chance(0.6)), "bool")
            return self._builder.constant(data) if self._chance(0.15) else self._builder.input(data)
        x = self._rng.choice(numbers)
        element = self._call("getitem", x, index=(0,) * self._type(x).rank or (...,))
        return self._call(self._rng.choice(("less", "less", "greater", "not_equal")), element, self._rng.randint(0, 3))

    def _sources(self) -> list[str]:
        floats = [name for name in self._read if self._graph.type_of(name).dtype.is_float]
        if not floats or len(self.made) > 1 or not self._graph.type_of(self.made[0]).dtype.is_float:
            raise GraphError("these ops have no one derivative")
        return self._some_of(floats, 0.6)[:2]

    def _batch_axis(self, name: str) -> int:
        rank = self._graph.type_of(name).rank
        return self._rng.randint(0, rank) if self._chance(0.6) and (name in self._free or rank > 1) else 0

    def _batch(self, name: str, count: int, axis: int) -> str:
        """Stacks values that the ops can take in place of this one."""
        node = self._graph.by_name[name]
        if node.data is None:
            return self._call("stack", name, *(self._another(name) for _ in range(count - 1)), axis=axis)
        shape = (*node.type.shape[:axis], count, *node.type.shape[axis:])
        if name in self._free and node.data.seed is not None:
            return self._builder.input(
                values.seeded(self._rng, replace(node.type, shape=shape), node.data.distribution)
            )
        arrays = [node.data.array, *(self._other_values(node.data).array for _ in range(count - 1))]
        return self._builder.input(Data(np.stack(arrays, axis)))

    def _another(self, name: str) -> str:
        """A value that the ops can take in place of this one."""
        if data := self._graph.by_name[name].data:
            return self._builder.input(self._other_values(data))
        if name not in self._free or not self._type(name).rank:
            return name
        return self._call("roll", name, shift=self._rng.randint(1, 3))

    def _other_values(self, data: Data) -> Data:
        """A native call may need listed values to be as they are: sorted, say, or positive definite."""
        return values.other_valid_values(self._rng, data) if self._graph.is_portable or data.seed is not None else data

    def _merged(self, stacked: str, axis: int) -> str:
        """Makes one value of all the slices. The largest of several valid indices is valid too."""
        dtype = self._type(stacked).dtype
        return self._call("any" if dtype == "bool" else "sum" if dtype.is_float else "max", stacked, axis=axis)

    def _converted(self, x: str, type_: TensorType) -> str:
        if not self._type(x).size:
            raise GraphError("there is no value to convert")
        if self._type(x).dtype != type_.dtype:
            x = self._call("astype", x, dtype=type_.dtype)
        return fitted(self._builder, x, type_)

    def _show(self, results: Sequence[str], share: float = 0.7) -> None:
        """Outputs most of them, if the transform is in no body. A compiler tries to remove the others from a loop."""
        if not self._builder.within:
            self.further_outputs += [name for name in results if self._rng.random() < share]

    def _run(self, stand_ins: Mapping[str, str]) -> list[str]:
        """Adds the ops, on other values for some of those that they read. Gives what they made."""
        names = dict(stand_ins)
        for node in self._ops:
            args = node.map_operands(lambda name: names.get(name, name))
            first = self._builder.copy(replace(node, within=self._builder.within), args)
            names.update(zip(node.names, self._builder.nodes[first].names, strict=True))
        return [names[name] for name in self.made]

    @contextmanager
    def _inside(self) -> Iterator[None]:
        outer = self._builder.within
        self._builder.within = (*outer, self._body)
        yield
        self._builder.within = outer

    def _transform(self, op: str, args: Sequence[str], **attrs: Any) -> list[str]:
        return self._builder.transform(op, self._body, args, attrs)

    def _call(self, op: str, *args: Any, **attrs: Any) -> str:
        return self._builder.apply(op, args, attrs, Style.OPERATOR if OPS[op].symbol else Style.NAMED)

    def _type(self, name: str) -> TensorType:
        return self._builder.type_of(name)

    def _chance(self, probability: float) -> bool:
        return picks.chance(self._rng, probability)

    def _some_of(self, names: Sequence[str], share: float) -> list[str]:
        """At least one, if there is any."""
        chosen = [name for name in names if self._chance(share)]
        return chosen or self._rng.sample(names, min(len(names), 1))
