"""How each op is written in MXNet's legacy API, `mx.nd` and `mx.sym`."""

from dataclasses import replace

from fuzzer.graph.operation import Style
from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.ops.shapes import as_tuple
from fuzzer.graph.text.printer import operator_text
from fuzzer.targets.emit.common import arange_bounds, changes_rank, from_template, joined, needs_cast, rounding, unless
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported
from fuzzer.targets.frameworks.mxnet import table
from fuzzer.targets.frameworks.mxnet.layers import LEGACY_LAYERS

LACKS = {
    **table.LACKS,
    **dict.fromkeys(
        ("atan2", "copysign", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_invert"), "it has no such op"
    ),
    "bool": "the legacy API has no bool",
    **dict.fromkeys(("argmax", "argmin"), "the legacy API gives these indices as floats"),
}


def check_support(call: Call) -> None:
    if call.result.rank == 0 or call.result.size == 0:
        raise Unsupported("the legacy API has no empty arrays, and none of rank 0")


def _arithmetic(name: str, with_scalar: str = "") -> Lowering:
    """On symbols an operator does not broadcast, so it is kept only where nothing needs to."""

    def emit(call: Call) -> str:
        symbol, has_scalar = call.node.record.symbol, call.is_scalar(0) or call.is_scalar(1)
        is_plain = table.takes_number(
            next((arg for arg in call.node.args if isinstance(arg, int)), 0), call.result.dtype
        )
        if has_scalar and is_plain and with_scalar:
            return f"{with_scalar}({', '.join(call.args)})"
        if symbol and (
            (has_scalar and is_plain) or (call.node.style is Style.OPERATOR and call.type(0) == call.type(1))
        ):
            return operator_text(symbol, call.args)
        return f"{name}({call.tensor(0)}, {call.tensor(1)})"

    return Lowering(name, emit, operator=False)


def _in_dtype(call: Call) -> str:
    return f'F.cast({call.x}, dtype="{call.dtype}")' if call.attrs.get("dtype") else call.x


def _reduction(name: str) -> Lowering:
    def emit(call: Call) -> str:
        if call.axis == ():  # here no axes means all of them
            call.disregard("keepdims")
            return _in_dtype(call)
        return f"{name}({_in_dtype(call)}, axis={call.axis}, keepdims={call.keepdims})"

    return Lowering(name, emit)


def _cumulative_sum(call: Call) -> str:
    if call.include_initial:
        raise Unsupported("cumsum has no initial element")
    x = _in_dtype(call) if needs_cast(call) else call.x
    return f'F.cumsum({x}, axis={call.axis or 0}, dtype="{call.result.dtype}")'


def _in_range(part: slice, size: int) -> slice:
    """Bounds are documented to lie within the axis. Those that do stay as written."""
    start_fits = part.start is None or -size <= part.start < size
    stop_fits = part.stop is None or -size <= part.stop <= size
    if start_fits and stop_fits:
        return part
    start, stop, step = part.indices(size)
    return slice(start, None if stop < 0 else stop, step)


def _sliced(x: str, parts: list[slice], shape: tuple[int, ...]) -> str:
    parts = list(map(_in_range, parts, shape))
    begin, end, step = (tuple(getattr(part, name) for part in parts) for name in ("start", "stop", "step"))
    # The pointwise fuser takes a slice only if it has no step at all.
    stepping = f", step={step}" if any(one not in (None, 1) for one in step) else ""
    return f"F.slice({x}, begin={begin}, end={end}{stepping})"


def _getitem(call: Call) -> str:
    entries = (entry for entry in expand_ellipsis(call.index, call.type().rank) if entry is not None)
    parts = [entry if isinstance(entry, slice) else slice(entry, entry + 1 or None) for entry in entries]
    text = _sliced(call.x, parts, call.type().shape)
    return f"F.reshape({text}, shape={call.result.shape})" if changes_rank(call) else text


def _slice_axis(call: Call) -> str:
    shape = call.type().shape
    part = _in_range(slice(call.start, call.stop, call.step), shape[call.axis])
    if part.step in (None, 1):
        return f"F.slice_axis({call.x}, axis={call.axis}, begin={part.start or 0}, end={part.stop})"
    return _sliced(call.x, [*[slice(None)] * (call.axis % len(shape)), part], shape)


def _matmul(call: Call) -> str:
    a, b = call.type(0), call.type(1)
    if b.rank <= min(a.rank, 2):
        return f"F.dot({call.x}, {call.arg(1)})"
    if a.rank == b.rank and a.shape[:-2] == b.shape[:-2]:
        return f"F.batch_dot({call.x}, {call.arg(1)})"
    raise Unsupported("dot and batch_dot do not broadcast")


def _broadcast_to(call: Call) -> str:
    """It does not add axes."""
    padded = (1,) * (call.result.rank - call.type().rank) + call.type().shape
    x = call.x if padded == call.type().shape else f"F.reshape({call.x}, shape={padded})"
    return f"F.broadcast_to({x}, shape={call.shape})"


def _flip(call: Call) -> str:
    """F.reverse is documented with axes that count from the front."""
    axes = range(call.result.rank) if call.axis is None else as_tuple(call.axis)
    return f"F.reverse({call.x}, axis={tuple(axis % call.result.rank for axis in axes)})"


def _top(what: str) -> Lowering:
    return from_template(f'F.topk({{0}}, k={{k}}, ret_typ="{what}", dtype="int64")')


_SAME_NAME = "abs cos cosh exp expm1 log log10 log1p log2 negative reciprocal rsqrt sin sinh sqrt square tan tanh"
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "remainder": "mod", "pow": "power"}

TABLE: dict[str, Lowering] = {
    **LEGACY_LAYERS,
    **{name: Lowering(f"F.{name}") for name in _SAME_NAME.split()},
    **{f"a{name}": Lowering(f"F.arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: _arithmetic(f"F.broadcast_{op}") for name, op in _ARITHMETIC.items()},
    **{name: _arithmetic(f"F.broadcast_{name}", f"F.{name}") for name in ("maximum", "minimum")},
    **{name: rounding(Lowering(f"F.{name}")) for name in ("floor", "ceil", "trunc")},
    **{name: _reduction(f"F.{name}") for name in ("sum", "prod", "mean", "max", "min")},
    **{name: from_template(f'F.{name}({{shape}}, dtype="{{dtype}}")') for name in ("zeros", "ones")},
    **{
        name: from_template(f'F.cast(F.{name}({{0}}), dtype="{{result.dtype}}")', f"F.{name}")
        for name in ("zeros_like", "ones_like")
    },
    "full": from_template('F.full({shape}, {fill_value}, dtype="{dtype}")'),
    "arange": Lowering("F.arange", lambda call: f'F.arange({arange_bounds(call)}, dtype="{call.dtype}")'),
    "round": rounding(from_template("round_half_even(F, {0})", "F.round")),
    "sign": Lowering("F.sign"),
    "hypot": Lowering("F.broadcast_hypot"),
    "astype": Lowering("F.cast", _in_dtype),
    "cumulative_sum": Lowering("F.cumsum", _cumulative_sum),
    "matmul": Lowering("F.dot", _matmul, operator=False),
    "getitem": Lowering("F.slice", _getitem),
    "slice_axis": Lowering("F.slice_axis", _slice_axis),
    "take": Lowering("F.take", lambda call: f'F.take({call.x}, {call.arg(1)}, axis={call.axis or 0}, mode="wrap")'),
    "sort": Lowering("F.sort", lambda call: f"F.sort({call.x}, axis={call.axis}, is_ascend={not call.descending})"),
    "argsort": Lowering(
        "F.argsort",
        lambda call: f'F.argsort({call.x}, axis={call.axis}, is_ascend={not call.descending}, dtype="int64")',
    ),
    "top_k": replace(_top("value"), emit_all_results=_top("both").text),
    "argtop_k": _top("indices"),
    "reshape": from_template("F.reshape({0}, shape={shape})"),
    "expand_dims": from_template("F.expand_dims({0}, axis={axis})"),
    "squeeze": unless(lambda call: call.axis == (), from_template("F.squeeze({0}, axis={axis})")),
    "permute_dims": Lowering(
        "F.transpose", lambda call: f"F.transpose({call.x}, axes={tuple(at % len(call.axes) for at in call.axes)})"
    ),
    "flip": unless(lambda call: call.axis == (), Lowering("F.reverse", _flip)),
    "broadcast_to": Lowering("F.broadcast_to", _broadcast_to),
    "copy": Lowering("F.identity"),
    "repeat": from_template("F.repeat({0}, repeats={repeats}, axis={axis})"),
    "tile": unless(lambda call: not call.repetitions, from_template("F.tile({0}, reps={repetitions})")),
    "concat": joined("F.concat({}, dim={axis})"),
    "stack": joined("F.stack({}, axis={axis})"),
    "grad": Lowering("mx.autograd.backward"),
}
