"""A graph being grown: a builder, the values that later ops may use, and where operands come from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.graph import Arg, Graph
from fuzzer.graph.operation import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.shapes import broadcast
from fuzzer.graph.rewrite.editing import pruned
from fuzzer.graph.types import DTYPES, GraphError, Shape, TensorType
from mutators.generate import picks, values
from mutators.generate.samples import Samples

# Larger tensors cost time, and the huge axes within this already reach the compilers' split loops.
MAX_GENERATED_ELEMENTS = 40_000
MAX_GENERATED_RANK = 6
_DTYPE_WEIGHTS = {
    "bool": 3,
    "int8": 7,
    "uint8": 5,
    "int16": 3,
    "int32": 7,
    "int64": 8,
    "float16": 8,
    "bfloat16": 7,
    "float32": 42,
    "float64": 10,
}


@dataclass(frozen=True)
class Options:
    """What graphs to make."""

    focus: tuple[str, ...] = ()  # every graph has one of these ops
    dtypes: tuple[str, ...] = DTYPES  # for data; conditions are still bool, and indices int32 or int64
    max_ops: int = 10  # before mutation
    calls: int = 4
    gradients: bool = True  # whether some graphs take them
    max_elements: int = MAX_GENERATED_ELEMENTS  # in one tensor, before mutation
    native_focus: tuple[str, ...] = ()  # every graph with native calls has one of these
    native_share: float = 0  # of new graphs, those that start from one of the samples
    samples: Samples | None = None  # without them, no graph has native calls
    families: tuple[str, ...] = ()  # if any are named, new graphs come from these alone
    family_weights: Mapping[str, float] = field(default_factory=dict, hash=False)  # in place of the families' own
    framework: str = ""  # whose kinds of object and documented limits apply, if any's do


class Draft:
    def __init__(self, rng: Random, options: Options, builder: Builder | None = None) -> None:
        self.rng = rng
        self.options = options
        self.builder = builder or Builder()
        self.pool = [name for name, node in self.builder.by_name.items() if not (node.is_write or node.type.is_python)]

    def type(self, name: str) -> TensorType:
        return self.builder.type_of(name)

    def chance(self, probability: float) -> bool:
        return picks.chance(self.rng, probability)

    def dtype(self, among: Sequence[str] = DTYPES) -> str:
        weights = {dtype: _DTYPE_WEIGHTS.get(dtype, 3) for dtype in among if dtype in self.options.dtypes}
        if not weights and "bool" not in among:
            raise GraphError("none of the chosen dtypes fits")
        return picks.weighted(self.rng, weights) if weights else "bool"

    def attempt(self, step: Callable[..., str], *args: Any) -> str | None:
        """Runs `step(self, *args)`. If that proves impossible, later ops use nothing that it made."""
        before = len(self.pool)
        try:
            return step(self, *args)
        except GraphError:
            del self.pool[before:]
            return None

    def op(self, name: str, *args: Arg, **attrs: Any) -> str:
        style = Style.OPERATOR if OPS[name].symbol and not self.chance(0.35) else Style.NAMED
        return self._offer(self.builder.apply(name, args, attrs, style))

    def op_with_all_results(self, name: str, *args: Arg, **attrs: Any) -> list[str]:
        return [self._offer(result) for result in self.builder.apply_for_all_results(name, args, attrs)]

    def _offer(self, result: str) -> str:
        """Lets later ops use a result."""
        if self.type(result).size > self.options.max_elements or self.type(result).rank > MAX_GENERATED_RANK:
            raise GraphError("too large to be worth its time")
        self.pool.append(result)
        return result

    def leaf(self, data: Data, constant: bool | None = None) -> str:
        # A constant is spelled out in the program's text, which compilers read slowly.
        constant = self.chance(0.25) and data.type.size <= 64 if constant is None else constant
        name = self.builder.constant(data) if constant else self.builder.input(data)
        self.pool.append(name)
        return name

    def fresh(self, shape: Shape, dtype: str) -> str:
        type_ = TensorType(shape, dtype)
        if type_.size > self.options.max_elements:
            raise GraphError("too large to be worth its time")
        if self.chance(0.1):
            return self.leaf(values.special(self.rng, type_), constant=True)
        return self.leaf((values.any_values if self.chance(0.3) else values.ordinary)(self.rng, type_))

    def existing(self, fits: Callable[[TensorType], bool]) -> str | None:
        """A value that fits, most often a recent one."""
        names = [name for name in self.pool if fits(self.type(name))]
        if not names:
            return None
        return self.rng.choice(names) if self.chance(0.4) else names[-1]

    def pick_value(self, dtypes: Sequence[str] = DTYPES, min_rank: int = 0) -> str:
        """A value for the next op to work on."""
        usable = [dtype for dtype in dtypes if dtype in self.options.dtypes or dtype == "bool"]
        found = self.existing(lambda type_: type_.dtype in usable and type_.rank >= min_rank)
        if found and not self.chance(0.04):
            return found
        found = self.existing(lambda type_: type_.rank >= min_rank)
        if found and self.chance(0.7):
            return self.as_dtype(found, self.dtype(dtypes))
        shape = picks.shape(self.rng)
        shape = shape if len(shape) >= min_rank else picks.shape(self.rng, min_rank)
        return self.leaf(values.ordinary(self.rng, TensorType(shape, self.dtype(dtypes))), constant=False)

    def as_dtype(self, x: str, dtype: str) -> str:
        return x if self.type(x).dtype == dtype else self.op("astype", x, dtype=dtype)

    def tensor_for(self, x: str, dtype: str | None = None, *, may_widen: bool = True) -> str:
        """A tensor that broadcasts with `x`."""
        shape, dtype = self.type(x).shape, dtype or self.type(x).dtype
        fitting = [name for name in self.pool if self.type(name).dtype == dtype]
        fitting = [name for name in fitting if _broadcasts(shape, self.type(name).shape, may_widen)]
        others = [name for name in fitting if name != x]
        if self.chance(0.45) and others:
            return self.rng.choice(others)
        if self.chance(0.1) and fitting:
            return self.rng.choice(fitting)
        if self.chance(0.5):
            shape = (picks.broadcastable if may_widen else picks.narrower)(self.rng, shape)
        return self.fresh(shape, dtype)

    def value_for(self, x: str, *, may_widen: bool = True) -> Arg:
        """A tensor that broadcasts with `x`, or a Python scalar."""
        return self.scalar(x) if self.chance(0.3) else self.tensor_for(x, may_widen=may_widen)

    def scalar(self, x: str) -> Arg:
        return picks.scalar(self.rng, self.type(x).dtype)

    def number_for(self, x: str) -> Arg:
        """One number, as a Python scalar, or as a constant of any shape that broadcasts with `x`."""
        if not self.chance(0.45):
            return self.scalar(x)
        shape = picks.broadcastable(self.rng, self.type(x).shape) if self.chance(0.6) else ()
        return self.leaf(values.special(self.rng, TensorType(shape, self.type(x).dtype)), constant=True)

    def finish(self) -> Graph:
        """Outputs every result that nothing reads, and now and then one that something does."""
        memory, nodes = self.builder.memory, self.builder.by_name
        used = [nodes[name] for name in nodes if name in self.pool or nodes[name].is_write]
        read = {name for node in used for name in node.reads}
        outputs = [name for name in self.pool if name not in read and not nodes[name].is_leaf]
        outputs += [name for name in self.pool if name in memory.written and name not in outputs]
        if self.chance(0.2) or not outputs:
            outputs.append(self.rng.choice(self.pool))
        return pruned(self.builder.finish(outputs))


def _broadcasts(shape: Shape, other: Shape, may_widen: bool) -> bool:
    try:
        return broadcast(shape, other) == shape or may_widen
    except GraphError:
        return False
