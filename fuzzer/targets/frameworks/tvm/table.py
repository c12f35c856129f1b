"""How each op is written in Relax."""

from dataclasses import replace

from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.networks import pair
from fuzzer.graph.ops.shapes import as_tuple, normal_axes, with_size
from fuzzer.graph.types import Scalar, TensorType
from fuzzer.targets.emit.common import (
    arange_bounds,
    by_kind,
    changes_rank,
    from_template,
    joined,
    needs_cast,
    rounding,
    slice_bounds,
    unless,
)
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text, with_attributes

LACKS = dict.fromkeys(("copysign", "expm1", "hypot", "log10", "log1p", "log2"), "Relax has no such op")


def _in_dtype(call: Call) -> str:
    return f'R.astype({call.x}, "{call.dtype}")' if call.attrs.get("dtype") else call.x


def _reduction(name: str) -> Lowering:
    def emit(call: Call) -> str:
        if call.attrs.get("correction"):
            raise Unsupported(f"{name} has no correction")
        x, axis = _in_dtype(call), call.axis
        if axis == () or call.type().rank == 0:  # to Relax, no axes means all of them
            call.disregard("keepdims")
            return f"{name}(R.expand_dims({x}, 0), 0)"
        keepdims = ", keepdims=True" if call.keepdims else ""
        return f"{name}({x}, {list(axis) if isinstance(axis, tuple) else axis}{keepdims})"

    return Lowering(name, emit)


def _scan(name: str, initial: str) -> Lowering:
    def emit(call: Call) -> str:
        axis = call.axis or 0
        if call.dtype and not needs_cast(call):
            text = f'{name}({call.x}, {axis}, dtype="{call.dtype}")'
        else:
            text = f"{name}({_in_dtype(call)}, {axis})"
        first = f'R.{initial}({with_size(call.result.shape, axis % call.result.rank, 1)}, "{call.result.dtype}")'
        return f"R.concat([{first}, {text}], {axis})" if call.include_initial else text

    return Lowering(name, emit)


def _clip(call: Call) -> str:
    x, low, high = call.args
    # R.clip takes two numbers, which it holds as float64 or int64.
    if call.is_scalar(1) and call.is_scalar(2):
        return f"R.clip({x}, {', '.join(number_text(arg) for arg in call.node.args if isinstance(arg, Scalar))})"
    x = x if low == "None" else f"R.maximum({x}, {low})"
    return x if high == "None" else f"R.minimum({x}, {high})"


def _power(call: Call) -> str:
    if not call.result.dtype.is_float:
        raise Unsupported("R.power takes only floats")
    return f"R.power({', '.join(call.args)})"


def _getitem(call: Call) -> str:
    bounds = slice_bounds(call)
    text = f"R.strided_slice({call.x}, {', '.join(map(str, bounds))})" if bounds.axes else call.x
    return _reshaped(f"emit({text})", call.result) if changes_rank(call) else text


def _reshaped(x: str, result: TensorType, shape: tuple[int, ...] | None = None) -> str:
    """To R.reshape a size of 0 means the operand's own, so an empty result is made afresh."""
    return f"R.reshape({x}, {shape or result.shape})" if result.size else f'R.zeros({result.shape}, "{result.dtype}")'


def _broadcast(call: Call, at: int, shape: tuple[int, ...]) -> str:
    return call.arg(at) if call.type(at).shape == shape else f"R.broadcast_to({call.arg(at)}, {shape})"


def _wrapped(indices: str, size: int, dtype: str) -> str:
    """Relax documents that an index must not be negative."""
    return f'R.floor_mod({indices}, relax.const({max(size, 1)}, "{dtype}"))'


def _take(call: Call) -> str:
    axis = call.axis or 0
    return f"R.take({call.x}, {_wrapped(call.arg(1), call.type().shape[axis], call.type(1).dtype)}, {axis})"


def _take_along_axis(call: Call) -> str:
    axis, shape = call.axis % call.result.rank, call.result.shape
    size = call.type().shape[axis]
    indices = _wrapped(_broadcast(call, 1, shape), size, call.type(1).dtype)
    return f"R.gather_elements({_broadcast(call, 0, with_size(shape, axis, size))}, {indices}, {call.axis})"


def _scatter(reduction: str) -> Lowering:
    def emit(call: Call) -> str:
        shape = call.type(2).shape
        along = with_size((1,) * len(shape), call.axis % len(shape), call.type(1).size)
        indices = f"R.broadcast_to({_reshaped(call.arg(1), TensorType(along, call.type(1).dtype))}, {shape})"
        return f'R.scatter_elements({call.x}, {indices}, {call.arg(2)}, {call.axis}, "{reduction}")'

    return Lowering("R.scatter_elements", emit)


def _top(what: str) -> Lowering:
    def emit(call: Call) -> str:
        if call.k == 0:
            raise Unsupported("to R.topk, a k of 0 means all")
        return f'R.topk({call.x}, {call.k}, ret_type="{what}", dtype="int64")'

    return Lowering("R.topk", emit)


def _flip(call: Call) -> str:
    text = call.x
    for axis in normal_axes(None, call.result.rank) if call.axis is None else as_tuple(call.axis):
        text = f"R.flip({text}, {axis})"
    return text


def _pad(call: Call) -> str:
    widths = [width for both in pad_pairs(call.pad_width, call.result.rank) for width in both]
    fill = call.node.args[1] or 0
    if isinstance(fill, int) and float(fill) != fill:
        raise Unsupported("R.nn.pad is documented to take a float, and none holds this fill value")
    mode = "replicate" if call.mode == "edge" else call.mode
    return f'R.nn.pad({call.x}, {widths}, "{mode}", {number_text(float(fill))})'


def _conv(call: Call) -> str:
    window = f"{pair(call.stride)}, {pair(call.padding, 0)}, {pair(call.dilation)}, {call.groups}"
    text = f"R.nn.conv2d({call.x}, {call.arg(1)}, {window})"
    return text if call.arg(2) == "None" else f"R.add({text}, R.reshape({call.arg(2)}, (-1, 1, 1)))"


def _pool(name: str, more: str = "") -> Lowering:
    def emit(call: Call) -> str:
        return (
            f"{name}({call.x}, {pair(call.kernel)}, {pair(call.stride or call.kernel)}, {pair(call.padding, 0)}{more})"
        )

    return Lowering(name, emit)


def _vector(call: Call, function: str, axis: int) -> str:
    return f'R.{function}(({call.result.shape[axis]},), "{call.result.dtype}")'


def _batch_norm(call: Call) -> str:
    is_training = len(call.args) == 3
    operands = [*call.args, _vector(call, "zeros", 1), _vector(call, "ones", 1)][:5]
    return f"emit(R.nn.batch_norm({', '.join(operands)}, 1, {call.eps}, training={is_training}))[0]"


def _layer_norm(call: Call) -> str:
    x, scale, bias = call.args
    scale, bias = (
        _vector(call, "ones", -1) if scale == "None" else scale,
        _vector(call, "zeros", -1) if bias == "None" else bias,
    )
    return f"R.nn.layer_norm({x}, {scale}, {bias}, -1, {call.eps})"


_SAME_NAME = """abs acos acosh add asin asinh atan atan2 atanh cos cosh divide equal erf exp floor_divide greater
greater_equal isfinite isinf isnan less less_equal log logical_and logical_not logical_or logical_xor matmul maximum
minimum multiply negative not_equal rsqrt sigmoid sign sin sinh sqrt square subtract tan tanh where"""
_OPERATORS = ("add", "subtract", "multiply", "divide", "negative")

_TABLE: dict[str, Lowering] = {
    **{name: Lowering(f"R.{name}") for name in _SAME_NAME.split()},
    **{name: rounding(Lowering(f"R.{name}")) for name in ("floor", "ceil", "round", "trunc")},
    **{
        f"bitwise_{op}": by_kind(Lowering(f"R.logical_{op}"), Lowering(f"R.bitwise_{op}"))
        for op in ("and", "or", "xor")
    },
    **{name: _reduction(f"R.{name}") for name in ("sum", "prod", "mean", "std", "max", "min", "argmax", "argmin")},
    **{name: from_template(f'R.{name}({{shape}}, "{{dtype}}")') for name in ("zeros", "ones")},
    **{name: from_template(f'R.{name}({{0}}, "{{result.dtype}}")') for name in ("zeros_like", "ones_like")},
    "full": from_template('R.full({shape}, relax.const({fill_value}, "{dtype}"))'),
    "full_like": from_template('R.full_like({0}, relax.const({fill_value}, "{result.dtype}"), "{result.dtype}")'),
    "arange": Lowering("R.arange", lambda call: f'R.astype(R.arange({arange_bounds(call)}, "int64"), "{call.dtype}")'),
    "pow": Lowering("R.power", _power),
    "remainder": Lowering("R.floor_mod"),
    "logaddexp": Lowering("R.log_add_exp"),
    "bitwise_invert": by_kind(Lowering("R.logical_not"), Lowering("R.bitwise_not")),
    "bitwise_left_shift": Lowering("R.left_shift"),
    "bitwise_right_shift": Lowering("R.right_shift"),
    "clip": Lowering("R.clip", _clip),
    "astype": Lowering("R.astype", _in_dtype),
    "relu": Lowering("R.nn.relu"),
    "silu": Lowering("R.nn.silu"),
    "gelu": Lowering("R.nn.gelu", lambda call: f"R.nn.{'gelu_tanh' if call.approximate else 'gelu'}({call.x})"),
    "leaky_relu": from_template("R.nn.leakyrelu({0}, float({slope}))"),
    "softplus": Lowering("R.nn.softplus"),
    "softmax": with_attributes("R.nn.softmax", axis="axis"),
    "log_softmax": with_attributes("R.nn.log_softmax", axis="axis"),
    "var": _reduction("R.variance"),
    "cumulative_sum": _scan("R.cumsum", "zeros"),
    "cumulative_prod": _scan("R.cumprod", "ones"),
    "getitem": Lowering("R.strided_slice", _getitem),
    "take": Lowering("R.take", _take),
    "take_along_axis": Lowering("R.gather_elements", _take_along_axis),
    "scatter": _scatter("update"),
    "scatter_add": _scatter("add"),
    "sort": from_template("R.sort({0}, {axis}, {descending})"),
    "argsort": from_template('R.argsort({0}, {axis}, {descending}, "int64")'),
    "top_k": replace(_top("values"), emit_all_results=lambda call: f"unpack({_top('both').text(call)}, 2)"),
    "argtop_k": _top("indices"),
    "reshape": Lowering("R.reshape", lambda call: _reshaped(call.x, call.result, call.shape)),
    "expand_dims": from_template("R.expand_dims({0}, {axis})"),
    "squeeze": unless(lambda call: call.axis == (), from_template("R.squeeze({0}, {axis})")),
    "permute_dims": from_template("R.permute_dims({0}, {axes})"),
    "flip": Lowering("R.flip", _flip),
    "broadcast_to": from_template("R.broadcast_to({0}, {shape})"),
    "copy": from_template("{0}", "(the value itself)"),
    "repeat": from_template("R.repeat({0}, {repeats}, {axis})"),
    "tile": from_template("R.tile({0}, {repetitions})"),
    "pad": Lowering("R.nn.pad", _pad),
    "concat": joined("R.concat([{}], {axis})"),
    "stack": joined("R.stack([{}], {axis})"),
    "tril": from_template("R.tril({0}, {k})"),
    "triu": from_template("R.triu({0}, {k})"),
    "conv2d": Lowering("R.nn.conv2d", _conv),
    "max_pool2d": _pool("R.nn.max_pool2d"),
    "avg_pool2d": _pool("R.nn.avg_pool2d", ", count_include_pad=True"),
    "linear": Lowering("R.linear"),
    "batch_norm": Lowering("R.nn.batch_norm", _batch_norm),
    "batch_norm_train": Lowering("R.nn.batch_norm", _batch_norm),
    "layer_norm": Lowering("R.nn.layer_norm", _layer_norm),
    "grad": Lowering("relax.transform.Gradient"),
}
TABLE = {name: replace(lowering, operator=name in _OPERATORS) for name, lowering in _TABLE.items()}
