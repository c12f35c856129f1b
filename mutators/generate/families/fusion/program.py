"""A program of several kernels as it grows. Nearly all its values have one shape, so their loops can be merged."""

from collections.abc import Callable, Sequence
from random import Random

from fuzzer.graph.graph import Graph
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import NUMBERS, GraphError, Shape, TensorType
from mutators.generate import picks, values
from mutators.generate.draft import Draft, Options

# Narrow integers soon overflow, and half types soon round, so both are rare.
_DTYPE_WEIGHTS = {"float32": 66, "float64": 6, "int64": 11, "int32": 8, "float16": 5, "bfloat16": 4}
_MOST_INPUTS = 6

Read = Callable[["Program", str], str]


class Program:
    """Each program uses only a few ways to read a value, so that it often uses the same way twice."""

    def __init__(self, rng: Random, options: Options, shape: Shape, reads: Sequence[Read]) -> None:
        self.rng, self.draft, self.reads = rng, Draft(rng, options), reads
        self.shape, self.dtype = shape, _dtype(rng, options)
        self._axis = len(self.shape) - 1 if self.chance(0.65) else rng.randrange(len(self.shape))
        self.plus = rng.choice(("add", "subtract"))  # how it sums two values
        self._moved_share = rng.choice((0.25, 0.5, 0.8))
        self._returned_share = rng.choice((0, 0.3, 0.7))
        self.inputs = [self.leaf(self.shape)]
        self.results: list[str] = []  # the computed values that have the program's shape and dtype
        self.returned: list[str] = []  # values that are outputs even if an op reads them

    def chance(self, probability: float) -> bool:
        return picks.chance(self.rng, probability)

    def axis(self) -> int:
        """Mostly gives the same axis, since only loops over the same axis can be merged."""
        return self._axis if self.chance(0.75) else self.rng.randrange(len(self.shape))

    def along(self, axis: int, entry: slice | int) -> tuple[object, ...]:
        """Gives the index that applies `entry` to one axis."""
        if axis == len(self.shape) - 1:
            return (..., entry)
        return (*[slice(None)] * axis, entry)

    def leaf(self, shape: Shape) -> str:
        type_ = TensorType(shape, self.dtype)
        if type_.size > self.draft.options.max_elements:
            raise GraphError("too large to be worth its time")
        return self.draft.leaf(values.whole_numbers(self.rng, type_), constant=False)

    def input(self) -> str:
        if len(self.inputs) < _MOST_INPUTS and self.chance(1 / (len(self.inputs) + 0.5)):
            self.inputs.append(self.leaf(self.shape))
            return self.inputs[-1]
        return self.rng.choice(self.inputs)

    def value(self) -> str:
        """Gives a value of the program's shape. It is most often the latest result."""
        if not self.results or self.chance(0.3):
            return self.input()
        return self.results[-1] if self.chance(0.6) else self.rng.choice(self.results)

    def moved(self, x: str) -> str:
        """Gives a value of the same shape as `x`, whose elements come from other places in it."""
        for _ in range(3):
            moved = self.draft.attempt(lambda _: self.rng.choice(self.reads)(self, x))
            if moved and self.draft.type(moved).shape == self.shape:
                return moved
        return x

    def maybe_moved(self, x: str) -> str:
        return self.moved(x) if self.chance(self._moved_share) else x

    def operand(self) -> str:
        """Gives a value that broadcasts to the program's shape."""
        return self.vector() if self.chance(0.25) else self.maybe_moved(self.value())

    def vector(self) -> str:
        """Gives a new input that is broadcast along all axes but one, so that a loop over it cannot be flattened."""
        axis = self.rng.randrange(len(self.shape))
        return self.leaf((self.shape[axis], *[1] * (len(self.shape) - axis - 1)))

    def combined(self, a: str, b: str) -> str:
        """Sums are the usual choice, since a wrong term always shows in them."""
        name = picks.weighted(self.rng, {self.plus: 17, "multiply": 2, "maximum": 1, "where": 1})
        if name == "where":
            return self.draft.op("where", self.draft.op("greater", a, self.rng.randint(-1, 2)), a, b)
        if a == b and name != "add":
            name = "multiply"  # anything else would give a constant, or the operand itself
        return self.draft.op(name, a, b)

    def keep(self, x: str) -> str:
        """Offers a result to later ops. A result that is also returned has to be stored, and so gets its own loop."""
        if self.draft.type(x) == TensorType(self.shape, self.dtype):
            self.results.append(x)
        if self.chance(self._returned_share):
            self.returned.append(x)
        return x

    @property
    def op_count(self) -> int:
        return sum(not node.is_leaf for node in self.draft.builder.nodes.values())

    def finish(self) -> Graph:
        graph = self.draft.finish()
        returned = [name for name in self.returned if name in graph.by_name]
        return pruned(Graph(graph.nodes, tuple(dict.fromkeys([*graph.outputs, *returned]))))


def _dtype(rng: Random, options: Options) -> str:
    weights = {dtype: _DTYPE_WEIGHTS.get(dtype, 0.3) for dtype in NUMBERS if dtype in options.dtypes}
    if not weights:
        raise GraphError("none of the chosen dtypes fits")
    return picks.weighted(rng, weights)
