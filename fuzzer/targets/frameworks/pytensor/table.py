"""How each op is written in both PyTensor and Theano, where `pt` is the tensor module."""

from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.text.printer import index_text
from fuzzer.targets.emit.common import arange_bounds, from_template, joined, named_only, needs_cast, rounding
from fuzzer.targets.emit.lowering import Call, Lowering, with_attributes


def _in_dtype(call: Call) -> str:
    return f'pt.cast({call.x}, "{call.dtype}")' if call.attrs.get("dtype") else call.x


def _dtypes_of_total(call: Call) -> str:
    """`dtype` names only the result's. Integers would still be totalled in int64, and wrap where floats do not."""
    turns_to_floats = call.result.dtype.is_float and not call.type().dtype.is_float
    accumulator = ', acc_dtype="float64"' if turns_to_floats else ""
    return f', dtype="{call.result.dtype}"{accumulator}'


def _reduction(name: str, is_total: bool = False) -> Lowering:
    def emit(call: Call) -> str:
        x = _in_dtype(call) if needs_cast(call) else call.x
        x, axis = (f"pt.shape_padleft({x})", 0) if call.axis == () else (x, call.axis)
        keepdims = ", keepdims=True" if call.keepdims and call.axis != () else ""
        return f"{name}({x}, axis={axis}{keepdims}{_dtypes_of_total(call) if is_total else ''})"

    return Lowering(name, emit)


def _scan(name: str, initial: str) -> Lowering:
    def emit(call: Call) -> str:
        axis = call.axis or 0
        text = f"{name}({_in_dtype(call)}, axis={axis})"
        first = f'pt.{initial}({with_size(call.result.shape, axis % call.result.rank, 1)}, "{call.result.dtype}")'
        return f"pt.concatenate([{first}, {text}], {axis})" if call.include_initial else text

    return Lowering(name, emit)


def _clip(call: Call) -> str:
    x, low, high = call.args
    if "None" not in (low, high):
        return f"pt.clip({x}, {low}, {high})"
    x = x if low == "None" else f"pt.maximum({x}, {low})"
    return x if high == "None" else f"pt.minimum({x}, {high})"


def _scatter(name: str) -> Lowering:
    def emit(call: Call) -> str:
        return f"{name}({call.x}[{':, ' * (call.axis % call.result.rank)}{call.arg(1)}], {call.arg(2)})"

    return Lowering(name, emit)


def _ordering(name: str) -> Lowering:
    def emit(call: Call) -> str:
        backwards = f"[{':, ' * (call.axis % call.result.rank)}::-1]"
        return f"{name}({call.x}, {call.axis}){backwards * call.descending}"

    return Lowering(name, emit)


def _slice_update(call: Call) -> str:
    """Only a subtensor can be set. So new axes are left out, on both sides, and the whole tensor is filled."""
    index, value, shape = call.index, call.tensor(1), call.type(1).shape
    if None in index:
        is_new = [entry is None for entry in expand_ellipsis(index, call.result.rank) if not isinstance(entry, int)]
        kept = [at for at in range(len(shape)) if not is_new[at - len(shape)]]
        index, value = tuple(entry for entry in index if entry is not None), f"{value}.dimshuffle({kept})"
    if all(entry is ... or entry == slice(None) for entry in index):
        return f"pt.fill({call.x}, {value})"
    return f"pt.set_subtensor({call.x}[{index_text(index)}], {value})"


_SAME_NAME = "cos cosh erf exp expm1 isinf isnan log log10 log1p log2 maximum minimum sin sinh sqrt square tan tanh"
_OTHER_NAME = """add=add subtract=sub multiply=mul divide=true_div floor_divide=int_div remainder=mod pow=pow
negative=neg less=lt less_equal=le greater=gt greater_equal=ge logical_and=and_ logical_or=or_ logical_xor=xor
logical_not=invert bitwise_and=bitwise_and bitwise_or=bitwise_or bitwise_xor=bitwise_xor bitwise_invert=invert
where=switch asin=arcsin acos=arccos atan=arctan asinh=arcsinh acosh=arccosh atanh=arctanh atan2=arctan2"""
_ANY = (0, 1, 2)

SHARED: dict[str, Lowering] = {
    **{name: Lowering(f"pt.{name}", scalars=_ANY) for name in _SAME_NAME.split()},
    **{name: Lowering(f"pt.{op}", scalars=_ANY) for name, op in (entry.split("=") for entry in _OTHER_NAME.split())},
    **{name: rounding(Lowering(f"pt.{name}")) for name in ("floor", "ceil", "trunc")},
    **{name: _reduction(f"pt.{name}") for name in ("mean", "max", "min", "argmax", "argmin", "any", "all")},
    **{name: _reduction(f"pt.{name}", is_total=True) for name in ("sum", "prod")},
    **{name: from_template(f'pt.{name}({{shape}}, "{{dtype}}")') for name in ("zeros", "ones")},
    **{name: from_template(f'pt.{name}({{0}}, "{{result.dtype}}")') for name in ("zeros_like", "ones_like")},
    "full": from_template('pt.alloc(np.array({fill_value}, "{dtype}"), *{shape})'),
    "full_like": from_template('pt.fill({0}, np.array({fill_value}, "{result.dtype}"))'),
    "arange": Lowering("pt.arange", lambda call: f'pt.arange({arange_bounds(call)}, dtype="{call.dtype}")'),
    # == compares the variables themselves.
    "equal": named_only(Lowering("pt.eq", scalars=_ANY)),
    "not_equal": named_only(Lowering("pt.neq", scalars=_ANY)),
    "abs": Lowering("abs"),
    "round": rounding(from_template('pt.round({0}, "half_to_even")')),
    "clip": Lowering("pt.clip", _clip),
    "astype": Lowering("pt.cast", _in_dtype),
    "cumulative_sum": _scan("pt.cumsum", "zeros"),
    "cumulative_prod": _scan("pt.cumprod", "ones"),
    "getitem": Lowering("Subtensor", lambda call: f"{call.x}[{index_text(call.index)}]"),
    "slice_update": Lowering("pt.set_subtensor", _slice_update),
    "take": Lowering("pt.take", lambda call: f"pt.take({call.x}, {call.arg(1)}, axis={call.axis or 0})"),
    "scatter": _scatter("pt.set_subtensor"),
    "scatter_add": _scatter("pt.inc_subtensor"),
    "sort": _ordering("pt.sort"),
    "argsort": _ordering("pt.argsort"),
    "reshape": from_template("{0}.reshape({shape})", "pt.reshape"),
    "permute_dims": Lowering(
        "DimShuffle", lambda call: f"{call.x}.dimshuffle({[at % len(call.axes) for at in call.axes]})"
    ),
    "copy": Lowering("pt.tensor_copy"),
    "repeat": with_attributes("pt.repeat", repeats="repeats", axis="axis"),
    "concat": joined("pt.concatenate([{}], {axis})"),
    "stack": joined("pt.stack([{}], {axis})"),
    "grad": Lowering("pt.grad"),
}


def _roll(call: Call) -> str:
    """pt.roll takes one axis."""
    shifts, axes = (one if isinstance(one, tuple) else (one,) for one in (call.shift, call.axis))
    text = call.x
    for shift, axis in zip(shifts * len(axes), axes, strict=False):
        text = f"pt.roll({text}, {shift}, {axis})"
    return text


def _pad(call: Call) -> str:
    fill = f", constant_values={call.tensor(1)}" if call.mode == "constant" and call.is_scalar(1) else ""
    return f'pt.pad({call.x}, {call.pad_width}, "{call.mode}"{fill})'


TABLE: dict[str, Lowering] = {
    **SHARED,
    **{name: Lowering(f"pt.{name}") for name in ("reciprocal", "sign", "sigmoid", "softplus", "matmul", "logaddexp")},
    **{name: with_attributes(f"pt.special.{name}", axis="axis") for name in ("softmax", "log_softmax")},
    **{name: with_attributes(f"pt.{name}", axis="axis") for name in ("expand_dims", "take_along_axis")},
    **{name: with_attributes(f"pt.{name}", k="k") for name in ("tril", "triu")},
    "isfinite": Lowering("pt.isfinite"),
    "squeeze": with_attributes("pt.squeeze", axis="axis"),
    "flip": with_attributes("pt.flip", axis="axis"),
    "matrix_transpose": Lowering("pt.matrix_transpose"),
    "moveaxis": from_template("pt.moveaxis({0}, {source}, {destination})"),
    "broadcast_to": from_template("pt.broadcast_to({0}, {shape})"),
    "tile": from_template("pt.tile({0}, {repetitions})"),
    "roll": Lowering("pt.roll", _roll),
    "pad": Lowering("pt.pad", _pad),
}
