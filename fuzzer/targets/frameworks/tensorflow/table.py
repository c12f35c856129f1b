"""How each op is written in TensorFlow."""

from fuzzer.graph.operation import Style
from fuzzer.graph.ops.indexing import region_shape
from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.shapes import as_tuple, with_size
from fuzzer.graph.text.printer import index_text
from fuzzer.targets.emit.common import arange_bounds, index_of, joined, permutation_of
from fuzzer.targets.emit.constants import fill_text, nested_text
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text, with_attributes
from fuzzer.targets.frameworks.tensorflow.bodies import BODIES
from fuzzer.targets.frameworks.tensorflow.networks import NETWORKS


def tensor(text: str, dtype: str, shape: tuple[int, ...] = ()) -> str:
    return f"tf.constant({text}, tf.{dtype}{f', {shape}' if shape else ''})"


def constant(call: Call) -> str:
    assert call.node.data is not None
    array = call.node.data.array
    if fill := fill_text(array):
        return tensor(fill, call.result.dtype, array.shape)
    return tensor(nested_text(array), call.result.dtype)


def _binary(name: str, *, operator: bool = True) -> Lowering:
    """The first operand sets the dtype, so only the second can be a Python scalar."""
    return Lowering(name, scalars=(1,), operator=operator)


def _bitwise(name: str) -> Lowering:
    def emit(call: Call) -> str:
        function = f"tf.math.logical_{name}" if call.result.dtype == "bool" else f"tf.bitwise.bitwise_{name}"
        return f"{function}({call.tensor(0)}, {call.tensor(1)})"

    return Lowering(f"tf.bitwise.bitwise_{name}", emit)


def _invert(call: Call) -> str:
    return f"{'tf.logical_not' if call.result.dtype == 'bool' else 'tf.bitwise.invert'}({call.x})"


def _rounding(name: str, text: str = "{name}({x})") -> Lowering:
    """An integer is whole already."""
    return Lowering(
        name, lambda call: (text if call.result.dtype.is_float else "tf.identity({x})").format(name=name, x=call.x)
    )


def _clip(call: Call) -> str:
    x, low, high = call.args
    if "None" in (low, high):
        x = x if low == "None" else f"tf.maximum({x}, {low})"
        return x if high == "None" else f"tf.minimum({x}, {high})"
    # TensorFlow documents that the bounds may not widen the tensor.
    x = x if call.type().shape == call.result.shape else f"tf.broadcast_to({x}, {call.result.shape})"
    return f"tf.clip_by_value({x}, {low}, {high})"


def _in_dtype(call: Call) -> str:
    return f"tf.cast({call.x}, tf.{call.dtype})" if call.attrs.get("dtype") else call.x


def _ints(value: int | tuple[int, ...] | None) -> str:
    """Axes or a shape."""
    if value == ():  # an empty Python list would be taken for floats
        return "tf.constant([], tf.int32)"
    return str(list(value) if isinstance(value, tuple) else value)


def _reduction(name: str, *, as_bool: bool = False, of_magnitudes: bool = False) -> Lowering:
    def emit(call: Call) -> str:
        if call.attrs.get("correction"):
            raise Unsupported(f"{name} has no correction")
        x = f"tf.cast({call.x}, tf.bool)" if as_bool and call.type().dtype != "bool" else _in_dtype(call)
        if of_magnitudes:
            x = f"tf.abs({x})"
        axis = "" if call.axis is None else f", axis={_ints(call.axis)}"
        return f"{name}({x}{axis}{', keepdims=True' if call.keepdims else ''})"

    return Lowering(name, emit)


def _vector_norm(call: Call) -> str:
    if call.ord == 2:
        return _reduction("tf.math.reduce_euclidean_norm").text(call)
    return _reduction("tf.reduce_sum" if call.ord == 1 else "tf.reduce_max", of_magnitudes=True).text(call)


def _position(name: str) -> Lowering:
    def emit(call: Call) -> str:
        text = f"{name}(tf.reshape({call.x}, [-1]))" if call.axis is None else f"{name}({call.x}, axis={call.axis})"
        return f"tf.reshape({text}, {_ints(call.result.shape)})" if call.keepdims else text

    return Lowering(name, emit)


def _scan(name: str, initial: int) -> Lowering:
    def emit(call: Call) -> str:
        axis = call.axis or 0
        text = f"{name}({_in_dtype(call)}, axis={axis})"
        if not call.include_initial:
            return text
        first = tensor(str(initial), call.result.dtype, with_size(call.result.shape, axis % call.result.rank, 1))
        return f"tf.concat([{first}, {text}], axis={axis})"

    return Lowering(name, emit)


def _matmul(call: Call) -> str:
    """tf.matmul is documented for rank 2 and up."""
    left, right, squeezed = call.arg(0), call.arg(1), []
    if call.type(0).rank == 1:
        left += "[None]"
        squeezed.append(-2)
    if call.type(1).rank == 1:
        right += "[:, None]"
        squeezed.append(-1)
    product = f"({left} @ {right})" if call.node.style is Style.OPERATOR else f"tf.matmul({left}, {right})"
    return f"tf.squeeze({product}, {squeezed})" if squeezed else product


def _slice_update(call: Call) -> str:
    """The op behind a sliced assignment, which takes the index as masks."""
    index = call.index or (...,)
    bounds = [
        (entry.start or 0, entry.stop or 0, entry.step or 1)
        if isinstance(entry, slice)
        else (entry, entry + 1, 1)
        if isinstance(entry, int)
        else (0, 0, 1)
        for entry in index
    ]
    masks = {
        "begin_mask": [isinstance(entry, slice) and entry.start is None for entry in index],
        "end_mask": [isinstance(entry, slice) and entry.stop is None for entry in index],
        "ellipsis_mask": [entry is ... for entry in index],
        "new_axis_mask": [entry is None for entry in index],
        "shrink_axis_mask": [isinstance(entry, int) for entry in index],
    }
    begin, end, strides = map(list, zip(*bounds, strict=True))
    value = f"tf.broadcast_to({call.tensor(1)}, {_ints(region_shape(call.type(), call.index))})"
    flags = "".join(
        f", {name}={sum(bit << at for at, bit in enumerate(bits))}" for name, bits in masks.items() if any(bits)
    )
    return (
        f"tf.raw_ops.TensorStridedSliceUpdate(input={call.x}, begin={begin}, end={end}, strides={strides}, "
        f"value={value}{flags})"
    )


def _wrapped(call: Call, axis: int) -> str:
    """tf.gather documents that an index must not be negative."""
    return f"tf.where({call.arg(1)} < 0, {call.arg(1)} + {call.type().shape[axis]}, {call.arg(1)})"


def _take_along_axis(call: Call) -> str:
    axis, rank = call.axis % call.result.rank, call.result.rank
    last = [*(at for at in range(rank) if at != axis), axis]
    x = f"tf.broadcast_to({call.x}, {_ints(with_size(call.result.shape, axis, call.type().shape[axis]))})"
    indices = f"tf.broadcast_to({_wrapped(call, axis)}, {_ints(call.result.shape)})"
    gathered = f"tf.gather(tf.transpose({x}, {last}), tf.transpose({indices}, {last}), batch_dims={rank - 1})"
    return f"tf.transpose({gathered}, {[last.index(at) for at in range(rank)]})"


def _squeeze(call: Call) -> str:
    if call.axis == ():  # to TensorFlow, no axes means all of size one
        return f"tf.identity({call.x})"
    return f"tf.squeeze({call.x}, {_ints(call.axis)})"


def _flip(call: Call) -> str:
    return (
        f"tf.reverse({call.x}, {_ints(tuple(range(call.result.rank)) if call.axis is None else as_tuple(call.axis))})"
    )


def _roll(call: Call) -> str:
    if call.axis is None:
        rolled = f"tf.roll(tf.reshape({call.x}, [-1]), {as_tuple(call.shift)[0]}, 0)"
        return f"tf.reshape({rolled}, {_ints(call.result.shape)})"
    axes = list(as_tuple(call.axis))
    return (
        f"tf.roll({call.x}, {list(call.shift) if isinstance(call.shift, tuple) else [call.shift] * len(axes)}, {axes})"
    )


def _tile(call: Call) -> str:
    """tf.tile needs one count for each axis."""
    new_axes = call.result.rank - call.type().rank
    x = f"{call.x}[{', '.join(['None'] * new_axes)}]" if new_axes else call.x
    return f"tf.tile({x}, {_ints((1,) * (call.result.rank - len(call.repetitions)) + call.repetitions)})"


def _pad(call: Call) -> str:
    if call.mode == "edge":
        raise Unsupported("tf.pad has no mode that repeats the edge")
    pairs = [list(pair) for pair in pad_pairs(call.pad_width, call.result.rank)]
    if call.mode == "reflect":
        if call.result.rank > 5 or call.type().size == 0:
            raise Unsupported("tf.pad reflects only non-empty tensors, up to rank 5")
        return f'tf.pad({call.x}, {pairs}, "REFLECT")'
    return f"tf.pad({call.x}, {pairs}{f', constant_values={call.tensor(1)}' if call.is_scalar(1) else ''})"


def _triangle(name: str, comparison: str) -> Lowering:
    def emit(call: Call) -> str:
        rows, columns = call.result.shape[-2:]
        mask = f"tf.range({columns}) {comparison} tf.range({rows})[:, None] + {call.k}"
        if call.k == 0:
            return f"tf.linalg.band_part({call.x}, {'-1, 0' if name == 'tril' else '0, -1'})"
        return f"tf.where({mask}, {call.x}, tf.zeros_like({call.x}))"

    return Lowering("tf.linalg.band_part", emit)


def _filled(name: str) -> Lowering:
    def emit(call: Call) -> str:
        like = name.endswith("_like")
        shape = f"tf.shape({call.x})" if like else _ints(call.shape)
        if name.startswith("full"):
            return f"tf.fill({shape}, {tensor(number_text(call.fill_value), call.result.dtype)})"
        return f"tf.{name}({call.x if like else shape}, tf.{call.result.dtype})"

    return Lowering("tf.fill" if name.startswith("full") else f"tf.{name}", emit)


def _arange(call: Call) -> str:
    """tf.range is documented for 32 and 64 bits."""
    return f"tf.cast(tf.range({arange_bounds(call)}), tf.{call.dtype})"


def _scatter(name: str) -> Lowering:
    """These write along the first axis."""

    def emit(call: Call) -> str:
        order, axis = list(range(call.result.rank)), call.axis % call.result.rank
        order[0], order[axis] = axis, 0
        swapped = f"tf.transpose({{}}, {order})" if axis else "{}"
        return swapped.format(
            f"{name}({swapped.format(call.x)}, {call.arg(1)}[:, None], {swapped.format(call.arg(2))})"
        )

    return Lowering(name, emit)


def _ordering(name: str, around: str) -> Lowering:
    def emit(call: Call) -> str:
        return around.format(f'{name}({call.x}, {call.axis}, "{"DESCENDING" if call.descending else "ASCENDING"}")')

    return Lowering(name, emit)


def _top_k_with_indices(call: Call) -> str:
    indices = call.node.names[1]
    call.afterwards.append(f"{indices} = tf.cast({indices}, tf.int64)")
    return f"tf.math.top_k({call.x}, {call.k})"


_SAME_NAME = """abs acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log1p logical_and logical_not logical_or
logical_xor negative reciprocal rsqrt sigmoid sign sin sinh sqrt square tan tanh"""
_SAME_NAME_BINARY = (
    "add atan2 divide equal greater greater_equal less less_equal maximum minimum multiply not_equal pow subtract"
)
_PERMUTE = Lowering("tf.transpose", lambda call: f"tf.transpose({call.x}, {_ints(permutation_of(call))})")

TABLE: dict[str, Lowering] = {
    **{name: Lowering(f"tf.math.{name}") for name in _SAME_NAME.split()},
    **{name: _binary(f"tf.math.{name}") for name in _SAME_NAME_BINARY.split()},
    **{f"bitwise_{name}": _bitwise(name) for name in ("and", "or", "xor")},
    **{name: _rounding(f"tf.math.{name}") for name in ("floor", "ceil", "round")},
    **{name: _filled(name) for name in ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")},
    **NETWORKS,
    "trunc": _rounding("tf.math.floor", "tf.where({x} < 0, tf.math.ceil({x}), tf.math.floor({x}))"),
    "floor_divide": _binary("tf.math.floordiv"),
    "trunc_divide": _binary("tf.truncatediv"),
    "remainder": _binary("tf.math.floormod"),
    "positive": Lowering("tf.identity", operator=False),
    "bitwise_left_shift": _binary("tf.bitwise.left_shift", operator=False),
    "bitwise_right_shift": _binary("tf.bitwise.right_shift", operator=False),
    "bitwise_invert": Lowering("tf.bitwise.invert", _invert),
    "isnan": Lowering("tf.math.is_nan"),
    "isinf": Lowering("tf.math.is_inf"),
    "isfinite": Lowering("tf.math.is_finite"),
    "where": Lowering("tf.where", scalars=(2,)),
    "clip": Lowering("tf.clip_by_value", _clip),
    "astype": Lowering("tf.cast", _in_dtype),
    "relu": Lowering("tf.nn.relu"),
    "softmax": with_attributes("tf.nn.softmax", axis="axis"),
    "log_softmax": with_attributes("tf.nn.log_softmax", axis="axis"),
    "sum": _reduction("tf.reduce_sum"),
    "prod": _reduction("tf.reduce_prod"),
    "mean": _reduction("tf.reduce_mean"),
    "var": _reduction("tf.math.reduce_variance"),
    "std": _reduction("tf.math.reduce_std"),
    "vector_norm": Lowering("tf.math.reduce_euclidean_norm", _vector_norm),
    "max": _reduction("tf.reduce_max"),
    "min": _reduction("tf.reduce_min"),
    "argmax": _position("tf.argmax"),
    "argmin": _position("tf.argmin"),
    "any": _reduction("tf.reduce_any", as_bool=True),
    "all": _reduction("tf.reduce_all", as_bool=True),
    "count_nonzero": _reduction("tf.math.count_nonzero"),
    "cumulative_sum": _scan("tf.math.cumsum", 0),
    "cumulative_prod": _scan("tf.math.cumprod", 1),
    "matmul": Lowering("tf.matmul", _matmul, operator=False),
    "getitem": Lowering("tf.strided_slice", lambda call: f"{call.x}[{index_text(call.index)}]"),
    "slice_axis": Lowering("tf.strided_slice", lambda call: f"{call.x}[{index_text(index_of(call))}]"),
    **dict.fromkeys(("setitem", "slice_update"), Lowering("tf.raw_ops.TensorStridedSliceUpdate", _slice_update)),
    "take": Lowering(
        "tf.gather", lambda call: f"tf.gather({call.x}, {_wrapped(call, call.axis or 0)}, axis={call.axis or 0})"
    ),
    "take_along_axis": Lowering("tf.gather", _take_along_axis),
    "scatter": _scatter("tf.tensor_scatter_nd_update"),
    "scatter_add": _scatter("tf.tensor_scatter_nd_add"),
    "sort": _ordering("tf.sort", "{}"),
    "argsort": _ordering("tf.argsort", "tf.cast({}, tf.int64)"),
    "top_k": Lowering(
        "tf.math.top_k", lambda call: f"tf.math.top_k({call.x}, {call.k})[0]", emit_all_results=_top_k_with_indices
    ),
    "argtop_k": Lowering("tf.math.top_k", lambda call: f"tf.cast(tf.math.top_k({call.x}, {call.k})[1], tf.int64)"),
    **BODIES,
    "reshape": Lowering("tf.reshape", lambda call: f"tf.reshape({call.x}, {_ints(call.shape)})"),
    "expand_dims": with_attributes("tf.expand_dims", axis="axis"),
    "squeeze": Lowering("tf.squeeze", _squeeze),
    "permute_dims": _PERMUTE,
    "moveaxis": _PERMUTE,
    "matrix_transpose": Lowering("tf.linalg.matrix_transpose"),
    "flip": Lowering("tf.reverse", _flip),
    "broadcast_to": Lowering("tf.broadcast_to", lambda call: f"tf.broadcast_to({call.x}, {_ints(call.shape)})"),
    "copy": Lowering("tf.identity"),
    "roll": Lowering("tf.roll", _roll),
    "repeat": with_attributes("tf.repeat", repeats="repeats", axis="axis"),
    "tile": Lowering("tf.tile", _tile),
    "pad": Lowering("tf.pad", _pad),
    "concat": joined("tf.concat([{}], axis={axis})"),
    "stack": joined("tf.stack([{}], axis={axis})"),
    "diagonal": with_attributes("tf.linalg.diag_part", k="offset"),
    "tril": _triangle("tril", "<="),
    "triu": _triangle("triu", ">="),
    "arange": Lowering("tf.range", _arange),
}
