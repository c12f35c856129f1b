"""Transforms: ops that run their body other than once, or that differentiate it in forward mode.

A transform is one node with several results. Its operands are the parameters of its body, then the values that the body
returns, and then any values from outside, such as the predicate of a `cond`. `rewrite/unroll.py` gives each its
meaning, in plain ops.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fuzzer.graph.ops.record import CustomRule, Op, Param
from fuzzer.graph.ops.shapes import as_tuple
from fuzzer.graph.types import DTYPES, FLOATS, GraphError, TensorType

_TRUTH = TensorType((), "bool")
# The keyword that takes a transform's values from outside, for those that have any.
OUTER_KEYWORDS = {"cond": "pred", "jvp": "tangents"}


class Signature(NamedTuple):
    """The types around a transform's body."""

    passed: Sequence[TensorType]
    parameters: Sequence[TensorType]  # one that is a slice of what is passed has an axis less
    returned: Sequence[TensorType]
    outer: Sequence[TensorType]


def outer_count(op: str, operand_count: int) -> int:
    """How many of a transform's operands, the last ones, are values from outside its body."""
    return {"cond": 1, "jvp": (operand_count - 1) // 2}.get(op, 0)


def sliced_axes(op: str, passed: Sequence[TensorType], attrs: Mapping[str, Any]) -> list[int | None]:
    """For each value that is passed to a body, the axis that its parameter is a slice along, or None if it is whole."""
    axes: list[int | None] = [None] * len(passed)
    if op == "scan":
        if not 0 <= attrs["carries"] < len(passed):
            raise GraphError("the carries must be followed by at least one tensor to scan over")
        axes[attrs["carries"] :] = [0] * (len(passed) - attrs["carries"])
    elif op == "vmap":
        given = attrs["in_axes"]
        axes = [given] * len(passed) if isinstance(given, int) else list(as_tuple(given))
        if not passed or len(axes) != len(passed):
            raise GraphError("its body needs a parameter, and in_axes must be one axis or have one for each parameter")
    for axis, type_ in zip(axes, passed, strict=True):
        if axis is not None and not (-type_.rank <= axis < type_.rank and type_.shape[axis]):
            raise GraphError(f"{type_} has no slices along axis {axis}")
    return [None if axis is None else axis % type_.rank for axis, type_ in zip(axes, passed, strict=True)]


def slice_count(op: str, passed: Sequence[TensorType], attrs: Mapping[str, Any]) -> int:
    """How many slices a scan or a vmap goes through."""
    pairs = zip(sliced_axes(op, passed, attrs), passed, strict=True)
    counts = sorted({type_.shape[axis] for axis, type_ in pairs if axis is not None})
    if len(counts) > 1:
        raise GraphError(f"each tensor must have as many slices, and they have {' and '.join(map(str, counts))}")
    return counts[0]


def _listed(types: Sequence[TensorType]) -> str:
    return ", ".join(map(str, types)) or "nothing"


def _cond(types: Signature) -> Sequence[TensorType]:
    half = len(types.returned) // 2
    if list(types.outer) != [_TRUTH]:
        raise GraphError(f"pred must be {_TRUTH}, not {_listed(types.outer)}")
    if types.returned[:half] != types.returned[half:]:
        raise GraphError(
            "its body must return the results for a true pred, and then results of the same types for a false one;"
            f" it returns {_listed(types.returned)}"
        )
    return types.returned[:half]


def _while_loop(types: Signature, steps: int) -> Sequence[TensorType]:
    carries = list(types.parameters)
    if steps < 0:
        raise GraphError("steps cannot be negative")
    if not carries or list(types.returned) not in (carries, [*carries, _TRUTH]):
        raise GraphError(
            f"its body must return the next value of each parameter ({_listed(carries)}), and may then return a"
            f" test ({_TRUTH}); it returns {_listed(types.returned)}"
        )
    return carries


def _scan(types: Signature, carries: int, reverse: bool) -> Sequence[TensorType]:
    if types.returned[:carries] != types.parameters[:carries]:
        raise GraphError(
            f"its body must first return the next value of each carry ({_listed(types.parameters[:carries])});"
            f" it returns {_listed(types.returned)}"
        )
    count = slice_count("scan", types.passed, {"carries": carries})
    return [*types.returned[:carries], *(_stacked(type_, count, 0) for type_ in types.returned[carries:])]


def _vmap(types: Signature, in_axes: Any, out_axis: int) -> Sequence[TensorType]:
    count = slice_count("vmap", types.passed, {"in_axes": in_axes})
    return [_stacked(type_, count, out_axis) for type_ in types.returned]


def _stacked(type_: TensorType, count: int, axis: int) -> TensorType:
    if not -type_.rank - 1 <= axis <= type_.rank:
        raise GraphError(f"slices of {type_} cannot be stacked along axis {axis}")
    axis %= type_.rank + 1
    return TensorType((*type_.shape[:axis], count, *type_.shape[axis:]), type_.dtype)


def _jvp(types: Signature) -> Sequence[TensorType]:
    if not types.parameters or len(types.returned) != 1 or types.outer != types.parameters:
        raise GraphError("its body must have a parameter and return one value, and each parameter needs a like tangent")
    if not all(type_.dtype in FLOATS for type_ in (*types.parameters, *types.returned)):
        raise GraphError("its body must take and return floats")
    return [*types.returned, *types.returned]


def _transform(
    name: str, rule: Callable[..., Any], about: str, *attributes: Param, dtypes: tuple[str, ...] = DTYPES
) -> Op:
    params = (Param("values", "tensors"), *attributes)
    return Op(name, "boundary", params, rule, None, CustomRule(), dtypes, body="required", about=about)


OPS = [
    _transform("cond", _cond, "One half of what its body returns, [chosen by `pred`](graphs.md#transforms)."),
    _transform(
        "while_loop",
        _while_loop,
        "Passes its body's results back to it, [at most `steps` times](graphs.md#transforms).",
        Param("steps", "int", samples=(1, 2, 3)),
    ),
    _transform(
        "scan",
        _scan,
        "Runs its body on each slice in turn, [with carries](graphs.md#transforms).",
        Param("carries", "int", 1, samples=(0, 1, 2)),
        Param("reverse", "flag", False),
    ),
    _transform(
        "vmap",
        _vmap,
        "Runs its body on each slice, and [stacks the results](graphs.md#transforms).",
        Param("in_axes", "ints", 0, samples=(0, 1)),
        Param("out_axis", "int", 0, samples=(0, -1)),
    ),
    _transform(
        "jvp", _jvp, "What its body returns, and its [derivative in forward mode](graphs.md#transforms).", dtypes=FLOATS
    ),
]
TRANSFORMS = frozenset(op.name for op in OPS)
