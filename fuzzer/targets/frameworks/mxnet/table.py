"""How each op is written in MXNet's NumPy API."""

from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.shapes import with_size
from fuzzer.graph.text.printer import index_text
from fuzzer.graph.types import Scalar, dtype_of
from fuzzer.targets.emit.common import (
    arange_bounds,
    by_kind,
    from_template,
    joined,
    named_only,
    needs_cast,
    rounding,
    unless,
)
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text, with_attributes
from fuzzer.targets.frameworks.mxnet.layers import NUMPY_LAYERS

# A message holds the C++ stack trace too, whose lines do not count.
NOT_IMPLEMENTED = (
    r"(?m)^(?!\s*(File |\[bt\])).*(^NotImplementedError|[Nn]ot implemented|[Oo]nly support|[Nn]ot support"
    r"|Unknown type enum|is non-differentiable|Invalid Input: 'u?(int|float|bool)\d*', valid values)"
)
LACKS = {
    **dict.fromkeys(("bfloat16", "int16"), "its arrays do not have this dtype"),
    **dict.fromkeys(
        (
            "bitwise_left_shift",
            "bitwise_right_shift",
            "cumulative_prod",
            "floor_divide",
            "logaddexp",
            "scatter",
            "scatter_add",
        ),
        "it has no such op",
    ),
}


def takes_number(value: Scalar, dtype: str) -> bool:
    """A scalar travels as a double."""
    return dtype != "bool" and (dtype_of(dtype).is_float or abs(value) <= 2**53)


def _in_dtype(call: Call) -> str:
    return f'{call.x}.astype("{call.dtype}")' if needs_cast(call) else call.x


def _reduction(name: str, more: str = "") -> Lowering:
    def emit(call: Call) -> str:
        options = call.fill_in(more)
        if (correction := call.attrs.get("correction")) is not None:
            if correction % 1:
                raise Unsupported("ddof is an integer")
            options += f", ddof={correction:.0f}"
        return f"{name}({_in_dtype(call)}, axis={call.axis}{', keepdims=True' if call.keepdims else ''}{options})"

    return Lowering(name, emit)


def _position(name: str) -> Lowering:
    def emit(call: Call) -> str:
        text = f"{name}({call.x}, axis={call.axis})"
        return f"{text}.reshape({call.result.shape})" if call.keepdims else text

    return Lowering(name, emit)


def _cumulative_sum(call: Call) -> str:
    axis, dtype = call.axis or 0, call.result.dtype
    text = f'F.np.cumsum({_in_dtype(call)}, axis={axis}, dtype="{dtype}")'
    zeros = f'F.np.zeros({with_size(call.result.shape, axis % call.result.rank, 1)}, "{dtype}")'
    return f"F.np.concatenate([{zeros}, {text}], {axis})" if call.include_initial else text


def _getitem(call: Call) -> str:
    """A symbol is documented to take only integers and slices."""
    index = expand_ellipsis(call.index, call.type().rank) if ... in call.index else call.index
    plain = tuple(entry for entry in index if entry is not None)
    text = f"{call.x}[{index_text(plain)}]" if plain else call.x
    return f"{text}.reshape({call.result.shape})" if None in index else text


def _pad(call: Call) -> str:
    fill = call.node.numbers.get(1, 0)
    value = f", constant_values={number_text(fill)}" if call.mode == "constant" else ""
    return f'F.np.pad({call.x}, {tuple(pad_pairs(call.pad_width, call.result.rank))}, "{call.mode}"{value})'


def _ordering(name: str) -> Lowering:
    def emit(call: Call) -> str:
        text = f"{name}({call.x}, axis={call.axis})"
        return f"F.np.flip({text}, {call.axis % call.result.rank})" if call.descending else text

    return Lowering(name, emit)


def _logical(name: str) -> Lowering:
    return named_only(Lowering(f"F.np.bitwise_{name}"))


_UNARY = """abs cos cosh exp expm1 isfinite isinf isnan log log10 log1p log2 logical_not negative reciprocal sign sin
sinh sqrt square tan tanh copy"""
_BINARY = """add copysign divide equal greater greater_equal hypot less less_equal maximum minimum multiply not_equal
remainder subtract"""

TABLE: dict[str, Lowering] = {
    **NUMPY_LAYERS,
    **{name: Lowering(f"F.np.{name}") for name in _UNARY.split()},
    **{name: Lowering(f"F.np.{name}", scalars=(0, 1)) for name in _BINARY.split()},
    **{f"a{name}": Lowering(f"F.np.arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: rounding(Lowering(f"F.np.{name}")) for name in ("floor", "ceil", "trunc", "round")},
    **{f"{kind}_{name}": _logical(name) for kind in ("logical", "bitwise") for name in ("and", "or", "xor")},
    **{name: _reduction(f"F.np.{name}") for name in ("max", "min", "any", "all", "var", "std")},
    **{name: _reduction(f"F.np.{name}", ', dtype="{result.dtype}"') for name in ("sum", "prod", "mean")},
    **{name: from_template(f'F.np.{name}({{shape}}, "{{dtype}}")') for name in ("zeros", "ones")},
    **{name: from_template(f'F.np.{name}({{0}}, "{{result.dtype}}")') for name in ("zeros_like", "ones_like")},
    "full": from_template('F.np.full({shape}, {fill_value}, "{dtype}")'),
    "full_like": from_template('F.np.full_like({0}, {fill_value}, "{result.dtype}")'),
    "arange": Lowering("F.np.arange", lambda call: f'F.np.arange({arange_bounds(call)}, "{call.dtype}")'),
    "pow": Lowering("F.np.power", scalars=(0, 1)),
    "matmul": named_only(Lowering("F.np.matmul")),
    "bitwise_invert": named_only(by_kind(Lowering("F.np.logical_not"), Lowering("F.np.invert"))),
    "where": Lowering("F.np.where"),
    "astype": from_template('{0}.astype("{dtype}")', "ndarray.astype"),
    "argmax": _position("F.np.argmax"),
    "argmin": _position("F.np.argmin"),
    "cumulative_sum": Lowering("F.np.cumsum", _cumulative_sum),
    "getitem": Lowering("ndarray.__getitem__", _getitem),
    "take": Lowering("F.np.take", lambda call: f'F.np.take({call.x}, {call.arg(1)}, {call.axis or 0}, "wrap")'),
    "sort": _ordering("F.np.sort"),
    "argsort": _ordering("F.np.argsort"),
    "reshape": from_template("F.np.reshape({0}, {shape})"),
    "expand_dims": from_template("F.np.expand_dims({0}, {axis})"),
    "squeeze": unless(lambda call: call.axis == (), from_template("F.np.squeeze({0}, {axis})")),
    "permute_dims": from_template("F.np.transpose({0}, {axes})"),
    "matrix_transpose": from_template("F.np.swapaxes({0}, -1, -2)"),
    "moveaxis": from_template("F.np.moveaxis({0}, {source}, {destination})"),
    "flip": unless(lambda call: call.axis == (), from_template("F.np.flip({0}, {axis})")),
    "broadcast_to": from_template("F.np.broadcast_to({0}, {shape})"),
    "roll": from_template("F.np.roll({0}, {shift}, {axis})"),
    "repeat": from_template("F.np.repeat({0}, {repeats}, {axis})"),
    "tile": from_template("F.np.tile({0}, {repetitions})"),
    "pad": Lowering("F.np.pad", _pad),
    "concat": joined("F.np.concatenate([{}], {axis})"),
    "stack": joined("F.np.stack([{}], {axis})"),
    "tril": with_attributes("F.np.tril", k="k"),
    "grad": Lowering("mx.autograd.backward"),
}
