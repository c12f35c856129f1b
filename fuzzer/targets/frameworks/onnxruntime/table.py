"""How each op is written in ONNX's operator set 21. `g(op, inputs...)` adds a node."""

from dataclasses import replace

from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.networks import pair
from fuzzer.graph.ops.shapes import as_tuple, with_size
from fuzzer.graph.types import cast
from fuzzer.targets.emit.common import (
    arange_bounds,
    by_kind,
    changes_rank,
    from_template,
    joined,
    rounding,
    slice_bounds,
    unless,
)
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text

LACKS = {
    "grad": "it runs inference only",
    "bfloat16": "its Python API cannot pass bfloat16 as an array",
    **dict.fromkeys(
        ("atan2", "copysign", "cumulative_prod", "expm1", "hypot", "log10", "log1p", "log2", "logaddexp"),
        "the operator set has no such op",
    ),
}


def _ints(values: int | tuple[int, ...] | list[int]) -> str:
    return f"g.constant({list(values) if isinstance(values, tuple | list) else [values]})"


def _node(op: str, attributes: str = "") -> Lowering:
    """The op on all the operands that are given, and a format string of its attributes."""

    def emit(call: Call) -> str:
        inputs = ", ".join(arg for arg in call.args if arg != "None")
        return f'g("{op}", {inputs}{attributes and ", " + call.fill_in(attributes)})'

    return Lowering(op, emit)


def _cast(text: str, dtype: str) -> str:
    return f'g("Cast", {text}, to=element_type("{dtype}"))'


def _reshaped(text: str, shape: tuple[int, ...]) -> str:
    return f'g("Reshape", {text}, {_ints(shape)}, allowzero={int(0 in shape)})'


def _in_dtype(call: Call) -> str:
    return _cast(call.x, call.dtype) if call.attrs.get("dtype") else call.x


def _reduction(op: str, *, of_magnitudes: bool = False) -> Lowering:
    def emit(call: Call) -> str:
        x = f'g("Abs", {call.x})' if of_magnitudes else _in_dtype(call)
        if call.axis == ():
            call.disregard("keepdims")
            return f'g("{op}", {x}, {_ints(())}, noop_with_empty_axes=1)'
        if op == "ReduceMean" and call.type().size == 0:
            raise Unsupported("ReduceMean of no elements is documented as undefined")
        axes = "" if call.axis is None else f", {_ints(call.axis)}"
        return f'g("{op}", {x}{axes}, keepdims={int(call.keepdims)})'

    return Lowering(op, emit)


def _position(op: str) -> Lowering:
    def emit(call: Call) -> str:
        if call.axis is None:
            return _reshaped(f'g("{op}", {_reshaped(call.x, (-1,))})', call.result.shape)
        return f'g("{op}", {call.x}, axis={call.axis}, keepdims={int(call.keepdims)})'

    return Lowering(op, emit)


def _cumulative_sum(call: Call) -> str:
    axis = call.axis or 0
    text = f'g("CumSum", {_in_dtype(call)}, g.constant({axis}))'
    zeros = f'g.constant(np.zeros({with_size(call.result.shape, axis % call.result.rank, 1)}, "{call.result.dtype}"))'
    return f'g("Concat", {zeros}, {text}, axis={axis})' if call.include_initial else text


def _vector_norm(call: Call) -> str:
    """Without axes, the operator set's releases disagree on whether the magnitude is still taken."""
    if call.ord in (1, 2) and call.axis != ():
        return _reduction(f"ReduceL{call.ord:.0f}").text(call)
    return _reduction("ReduceMax", of_magnitudes=True).text(call)


def _trunc_divide(call: Call) -> str:
    if call.result.dtype.is_float:
        raise Unsupported("the operator set has no truncated division of floats")
    return _node("Div").text(call)


def _floor_divide(call: Call) -> str:
    """Div truncates integers, so the remainder is taken away first."""
    a, b = call.args
    if call.result.dtype.is_float:
        raise Unsupported("the operator set has no floored division of floats")
    has_rest = f'g("Not", g("Equal", g("Mod", {a}, {b}), g("Sub", {a}, g("Mul", g("Div", {a}, {b}), {b}))))'
    return f'g("Sub", g("Div", {a}, {b}), {_cast(has_rest, call.result.dtype)})'


def _remainder(call: Call) -> str:
    if call.result.dtype.is_float:
        raise Unsupported("Mod gives floats only the dividend's sign")
    return _node("Mod").text(call)


def _clip(call: Call) -> str:
    x, low, high = call.args
    if all(call.node.args[at] is None or call.type(at).rank == 0 for at in (1, 2)):
        # A bound that is left out is documented as the largest finite number.
        ends = [call.framework.scalar(f"{sign}np.inf", call.result.dtype) for sign in ("-", "")]
        ends = ends if call.result.dtype.is_float else ['""', '""']
        return f'g("Clip", {x}, {ends[0] if low == "None" else low}, {ends[1] if high == "None" else high})'
    x = x if low == "None" else f'g("Max", {x}, {low})'
    return x if high == "None" else f'g("Min", {x}, {high})'


def _getitem(call: Call) -> str:
    axes, starts, stops, steps = slice_bounds(call)
    # Going backwards, Slice documents that it moves a start below the range up to the first element.
    if call.result.size == 0 and any(step < 0 for step in steps):
        return f'g.constant(np.zeros({call.result.shape}, "{call.result.dtype}"))'
    text = f'g("Slice", {call.x}, {", ".join(map(_ints, (starts, stops, axes, steps)))})' if axes else call.x
    return _reshaped(text, call.result.shape) if changes_rank(call) else text


def _squeeze(call: Call) -> str:
    return f'g("Squeeze", {call.x}{"" if call.axis is None else f", {_ints(call.axis)}"})'


def _tile(call: Call) -> str:
    rank = call.result.rank
    x = call.x if call.type().rank == rank else _reshaped(call.x, (1,) * (rank - call.type().rank) + call.type().shape)
    return f'g("Tile", {x}, {_ints((1,) * (rank - len(call.repetitions)) + call.repetitions)})'


def _pad(call: Call) -> str:
    before, after = zip(*pad_pairs(call.pad_width, call.result.rank), strict=True)
    fill = f", {call.arg(1)}" if call.mode == "constant" and call.is_scalar(1) else ""
    return f'g("Pad", {call.x}, {_ints(before + after)}{fill}, mode="{call.mode}")'


def _expanded(call: Call, at: int, shape: tuple[int, ...]) -> str:
    return call.arg(at) if call.type(at).shape == shape else f'g("Expand", {call.arg(at)}, {_ints(shape)})'


def _take_along_axis(call: Call) -> str:
    axis, shape = call.axis % call.result.rank, call.result.shape
    x = _expanded(call, 0, with_size(shape, axis, call.type().shape[axis]))
    return f'g("GatherElements", {x}, {_expanded(call, 1, shape)}, axis={call.axis})'


def _scatter(reduction: str) -> Lowering:
    def emit(call: Call) -> str:
        shape = call.type(2).shape
        along = with_size((1,) * len(shape), call.axis % len(shape), call.type(1).size)
        indices = f'g("Expand", {_reshaped(call.arg(1), along)}, {_ints(shape)})'
        return f'g("ScatterElements", {call.x}, {indices}, {call.arg(2)}, axis={call.axis}, reduction="{reduction}")'

    return Lowering("ScatterElements", emit)


def _top_k(call: Call) -> str:
    """The values and the indices. A sort is a TopK of the whole axis."""
    axis, largest = call.attrs.get("axis", -1), int(call.attrs.get("descending", True))
    if call.result.size == 0:
        raise Unsupported("TopK takes a positive k")
    return f'g("TopK", {call.x}, {_ints(call.result.shape[axis])}, axis={axis}, largest={largest}, results=2)'


def _window(op: str, more: str = "") -> Lowering:
    def emit(call: Call) -> str:
        kernel = call.type(1).shape[2:] if op == "Conv" else pair(call.kernel)
        window = f"kernel_shape={kernel}, strides={pair(call.stride or kernel)}, pads={pair(call.padding, 0) * 2}"
        dilations = f", dilations={pair(call.dilation)}" if op == "Conv" else ""
        return _node(op, window + dilations + more).text(call)

    return Lowering(op, emit)


def _linear(call: Call) -> str:
    if call.type().rank == 2:
        return _node("Gemm", "transB=1").text(call)
    text = f'g("MatMul", {call.x}, g("Transpose", {call.arg(1)}))'
    return text if call.arg(2) == "None" else f'g("Add", {text}, {call.arg(2)})'


def _layer_norm(call: Call) -> str:
    x, scale, bias = call.args
    scale = f'g.constant(np.ones({call.result.shape[-1]}, "{call.result.dtype}"))' if scale == "None" else scale
    return f'g("LayerNormalization", {x}, {scale}{"" if bias == "None" else f", {bias}"}, epsilon={float(call.eps)})'


def _in_float32(lowering: Lowering) -> Lowering:
    def emit(call: Call) -> str:
        numbers = [value for value in call.node.attrs.values() if isinstance(value, float)]
        if call.result.dtype == "float64" and any(float(cast(value, "float32")) != value for value in numbers):
            raise Unsupported("by the ONNX standard an attribute has 32 bits, which do not hold this value")
        return lowering.text(call)

    return replace(lowering, emit=emit)


def _arange(call: Call) -> str:
    bounds = ", ".join(f"g.constant({bound})" for bound in arange_bounds(call).split(", "))
    return _cast(f'g("Range", {bounds})', call.dtype)


def _full(call: Call) -> str:
    value = f'onnx.numpy_helper.from_array(np.array([{number_text(call.fill_value)}], "{call.result.dtype}"))'
    shape = f'g("Shape", {call.x})' if call.node.args else _ints(call.shape)
    return f'g("ConstantOfShape", {shape}, value={value})'


_SAME_NAME = """abs acos acosh add asin asinh atan atanh cos cosh elu equal erf exp greater less log pow reciprocal
relu sigmoid sign sin sinh softplus sqrt tan tanh where"""
_OTHER_NAME = """subtract=Sub multiply=Mul divide=Div negative=Neg maximum=Max minimum=Min less_equal=LessOrEqual
greater_equal=GreaterOrEqual isnan=IsNaN isinf=IsInf logical_and=And logical_or=Or logical_xor=Xor logical_not=Not
matmul=MatMul copy=Identity"""

_TABLE: dict[str, Lowering] = {
    **{name: _node(name.title()) for name in _SAME_NAME.split()},
    **{name: _node(op) for name, op in (entry.split("=") for entry in _OTHER_NAME.split())},
    **{name: rounding(_node(name.title())) for name in ("floor", "ceil", "round")},
    **{f"bitwise_{op.lower()}": by_kind(_node(op), _node(f"Bitwise{op}")) for op in ("And", "Or", "Xor")},
    **{name: _reduction(f"Reduce{name.title()}") for name in ("sum", "prod", "mean", "max", "min")},
    **dict.fromkeys(("sort", "top_k"), Lowering("TopK", lambda call: f"{_top_k(call)}[0]", emit_all_results=_top_k)),
    **dict.fromkeys(("argsort", "argtop_k"), Lowering("TopK", lambda call: f"{_top_k(call)}[1]")),
    **dict.fromkeys(("full", "full_like"), Lowering("ConstantOfShape", _full)),
    "bitwise_invert": by_kind(_node("Not"), _node("BitwiseNot")),
    "bitwise_left_shift": _node("BitShift", 'direction="LEFT"'),
    "bitwise_right_shift": _node("BitShift", 'direction="RIGHT"'),
    "floor_divide": Lowering("Div", _floor_divide),
    "trunc_divide": Lowering("Div", _trunc_divide),
    "vector_norm": Lowering("ReduceL2", _vector_norm),
    "remainder": Lowering("Mod", _remainder),
    "clip": Lowering("Clip", _clip),
    "astype": Lowering("Cast", _in_dtype),
    "gelu": Lowering("Gelu", lambda call: _node("Gelu", 'approximate="tanh"' if call.approximate else "").text(call)),
    "leaky_relu": _in_float32(_node("LeakyRelu", "alpha=float({slope})")),
    "softmax": _node("Softmax", "axis={axis}"),
    "log_softmax": _node("LogSoftmax", "axis={axis}"),
    "argmax": _position("ArgMax"),
    "argmin": _position("ArgMin"),
    "cumulative_sum": Lowering("CumSum", _cumulative_sum),
    "getitem": Lowering("Slice", _getitem),
    "take": Lowering("Gather", lambda call: _node("Gather", f"axis={call.axis or 0}").text(call)),
    "take_along_axis": Lowering("GatherElements", _take_along_axis),
    "scatter": _scatter("none"),
    "scatter_add": _scatter("add"),
    "reshape": Lowering("Reshape", lambda call: _reshaped(call.x, as_tuple(call.shape))),
    "expand_dims": from_template('g("Unsqueeze", {0}, g.constant([{axis}]))', "Unsqueeze"),
    "squeeze": unless(lambda call: call.axis == (), Lowering("Squeeze", _squeeze)),
    "permute_dims": unless(
        lambda call: not call.axes,
        Lowering(
            "Transpose", lambda call: f'g("Transpose", {call.x}, perm={[at % len(call.axes) for at in call.axes]})'
        ),
    ),
    "broadcast_to": Lowering("Expand", lambda call: f'g("Expand", {call.x}, {_ints(call.shape)})'),
    "tile": unless(lambda call: call.result.rank == 0, Lowering("Tile", _tile)),
    "pad": Lowering("Pad", _pad),
    "concat": joined('g("Concat", {}, axis={axis})', "Concat"),
    "tril": from_template('g("Trilu", {0}, g.constant({k}), upper=0)', "Trilu"),
    "triu": from_template('g("Trilu", {0}, g.constant({k}), upper=1)', "Trilu"),
    "arange": Lowering("Range", _arange),
    "conv2d": _window("Conv", ", group={groups}"),
    "max_pool2d": _window("MaxPool"),
    "avg_pool2d": _window("AveragePool", ", count_include_pad=1"),
    "linear": Lowering("Gemm", _linear),
    "batch_norm": _in_float32(_node("BatchNormalization", "epsilon=float({eps})")),
    "layer_norm": _in_float32(Lowering("LayerNormalization", _layer_norm)),
}
TABLE = {name: replace(lowering, operator=False) for name, lowering in _TABLE.items()}
