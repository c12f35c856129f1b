"""How each op is written in NumPy. An op that is not listed here is decomposed into others."""

from fuzzer.graph.ops.record import OPERAND_KINDS
from fuzzer.graph.text.printer import index_text
from fuzzer.targets.emit.common import index_of
from fuzzer.targets.emit.constants import fill_text, nested_text
from fuzzer.targets.emit.lowering import Call, Lowering, number_text
from fuzzer.targets.emit.transforms import through_helpers


def numpy_call(call: Call) -> str:
    """NumPy 2 has the array API's names."""
    operands = iter([f"[{', '.join(call.args)}]"] if call.node.record.variadic else call.args)
    parts: list[str] = []
    for param in call.node.record.params:
        value = next(operands) if param.kind in OPERAND_KINDS else number_text(call.attrs[param.name])
        is_positional = len(parts) < 2 and not any("=" in part for part in parts) and param.kind != "dtype"
        parts.append(value if is_positional or param.kind in OPERAND_KINDS else f"{param.name}={value}")
    return f"np.{call.node.op}({', '.join(parts)})"


def _formula(text: str) -> Lowering:
    return Lowering("(a formula)", lambda call: call.fill_in(text, *call.args))


def _write(call: Call) -> str:
    if call.node.op == "setitem":
        return f"{call.x}[{index_text(call.index)}] = {call.arg(1)}"
    return f"{call.x} {call.node.record.symbol}= {call.arg(1)}"


def _slice_update(call: Call) -> str:
    call.afterwards.append(f"{call.node.name}[{index_text(call.index)}] = {call.arg(1)}")
    return call.x


def _pad(call: Call) -> str:
    fill = f", constant_values={call.tensor(1)}" if call.mode == "constant" and call.is_scalar(1) else ""
    return f"np.pad({call.x}, {call.pad_width}, {call.mode!r}{fill})"


def _arange(call: Call) -> str:
    call.disregard("dtype")  # wrap_result casts every result
    return f"np.arange({f'0, {call.start}' if call.stop is None else f'{call.start}, {call.stop}'}, {call.step})"


def constant(call: Call) -> str:
    assert call.node.data is not None
    array = call.node.data.array
    fill = fill_text(array)
    return f'fresh({f"np.full({array.shape}, {fill})" if fill else nested_text(array)}, "{call.result.dtype}")'


def _scatter(statement: str) -> Lowering:
    def emit(call: Call) -> str:
        target, values = (f"np.moveaxis({name}, {call.axis}, 0)" for name in (call.node.name, call.arg(2)))
        call.afterwards.append(statement.format(target, call.arg(1), values))
        return call.x

    return Lowering("ndarray.__setitem__", emit)


_SAME_NAME = """abs acos acosh add all any argmax argmin asin asinh atan atan2 atanh bitwise_and bitwise_invert
bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor broadcast_to ceil clip concat copy copysign cos cosh
count_nonzero divide equal exp expand_dims expm1 flip floor floor_divide full full_like greater greater_equal hypot
isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor
matmul matrix_transpose max maximum mean min minimum moveaxis multiply negative not_equal ones ones_like permute_dims
positive pow prod reciprocal remainder repeat reshape roll round sign sin sinh sqrt square squeeze stack std subtract
sum take take_along_axis tan tanh tile tril triu trunc var where zeros zeros_like"""
_SLICE = Lowering("ndarray.__getitem__", lambda call: f"{call.x}[{index_text(index_of(call))}]")

TABLE: dict[str, Lowering] = {
    **{name: Lowering(f"np.{name}", numpy_call) for name in _SAME_NAME.split()},
    "erf": _formula("np.frompyfunc(math.erf, 1, 1)({0})"),
    "rsqrt": _formula("1 / np.sqrt({0})"),
    "softplus": _formula("np.logaddexp({0}, 0)"),
    "relu": _formula("np.maximum({0}, 0)"),
    "sigmoid": _formula("1 / (1 + np.exp(-np.float64({0})))"),
    "softmax": _formula("softmax({0}, {axis})"),
    "log_softmax": _formula("log_softmax({0}, {axis})"),
    "astype": Lowering("np.astype", lambda call: f'{call.x}.astype("{call.dtype}")'),
    "cumulative_sum": _formula(
        "np.cumulative_sum({0}, axis={axis}, dtype={dtype!r}, include_initial={include_initial})"
    ),
    "cumulative_prod": _formula(
        "np.cumulative_prod({0}, axis={axis}, dtype={dtype!r}, include_initial={include_initial})"
    ),
    "sort": _formula("np.flip(np.sort({0}, {axis}), {axis} if {descending} else ())"),
    "argsort": _formula("np.flip(np.argsort({0}, {axis}), {axis} if {descending} else ())"),
    "scatter": _scatter("{}[{}] = {}"),
    "scatter_add": _scatter("np.add.at({}, {}, {})"),
    "getitem": _SLICE,
    "slice_axis": _SLICE,
    "setitem": Lowering("ndarray.__setitem__", _write),
    "slice_update": Lowering("ndarray.__setitem__", _slice_update),
    "returned": Lowering("(a result, in the caller)", lambda call: call.x),
    "pad": Lowering("np.pad", _pad),
    "arange": Lowering("np.arange", _arange),
    **through_helpers(cond="(an if)", while_loop="(a loop)", scan="(a loop)", vmap="(a loop)"),
}


def wrap_result(call: Call, text: str) -> str:
    return text if call.memory.is_view(call.node.name) else f'fresh({text}, "{call.result.dtype}")'
