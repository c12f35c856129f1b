"""The canary: NumPy posing as a compiler. Each faulty mode has one fault PLANTED in it, so none is a real bug.

It lets a test, or a new user, drive the whole pipeline in seconds.
"""

from collections.abc import Callable

from fuzzer.graph.graph import Style
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import axis_index, spell_out
from fuzzer.graph.ops.record import OPERAND_KINDS
from fuzzer.graph.printer import index_text
from fuzzer.graph.types import FLOATS, INTS
from fuzzer.targets.emit import fill_text, nested_text
from fuzzer.targets.framework import Call, Framework, Line, Mode, number_text

IMPORTS = """
import math
import os
import signal
import time

import numpy as np

np.seterr(all="ignore")
"""

HELPERS = """
def to_tensor(dtype, array):
    return np.array(array, dtype)


def to_numpy(tensor):
    return tensor.dtype.name, np.asarray(tensor)


def fresh(value, dtype):
    return np.array(value, dtype, order="C")


def log_softmax(x, axis):
    shifted = x - np.max(x, axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


def softmax(x, axis):
    weights = np.exp(x - np.max(x, axis, keepdims=True, initial=-np.inf))
    return weights / np.sum(weights, axis, keepdims=True)


def refuse(message):
    raise RuntimeError(message)
"""


def _numpy(call: Call) -> str:
    """NumPy 2 has the array API's names."""
    operands = iter([f"[{', '.join(call.args)}]"] if OPS[call.node.op].variadic else call.args)
    parts: list[str] = []
    for param in OPS[call.node.op].params:
        value = next(operands) if param.kind in OPERAND_KINDS else number_text(call.node.attrs[param.name])
        is_positional = len(parts) < 2 and not any("=" in part for part in parts) and param.kind != "dtype"
        parts.append(value if is_positional or param.kind in OPERAND_KINDS else f"{param.name}={value}")
    return f"np.{call.node.op}({', '.join(parts)})"


def _formula(text: str) -> Line:
    return Line("(a formula)", lambda call: text.format(*call.args, **call.node.attrs))


def _write(call: Call) -> str:
    if call.node.op == "setitem":
        return f"{call.x}[{index_text(call.index)}] = {call.arg(1)}"
    return f"{call.x} {OPS[call.node.op].symbol}= {call.arg(1)}"


def _slice_update(call: Call) -> str:
    call.afterwards.append(f"{call.node.name}[{index_text(call.index)}] = {call.arg(1)}")
    return call.x


def _index(call: Call) -> tuple[object, ...]:
    return call.index if call.node.op == "getitem" else axis_index(call.type().rank, **call.node.attrs)


def _pad(call: Call) -> str:
    fill = f", constant_values={call.tensor(1)}" if call.mode == "constant" and call.is_scalar(1) else ""
    return f"np.pad({call.x}, {call.pad_width}, {call.mode!r}{fill})"


def _arange(call: Call) -> str:
    return f"np.arange({f'0, {call.start}' if call.stop is None else f'{call.start}, {call.stop}'}, {call.step})"


def _constant(call: Call) -> str:
    assert call.node.data is not None
    array = call.node.data.array
    fill = fill_text(array)
    return f'fresh({f"np.full({array.shape}, {fill})" if fill else nested_text(array)}, "{call.result.dtype}")'


_SLICE = Line("ndarray.__getitem__", lambda call: f"{call.x}[{index_text(_index(call))}]")

TABLE: dict[str, Line] = {
    **{name: Line(f"np.{name}", _numpy) for name in OPS},
    "erf": _formula("np.frompyfunc(math.erf, 1, 1)({0})"),
    "rsqrt": _formula("1 / np.sqrt({0})"),
    "relu": _formula("np.maximum({0}, 0)"),
    "sigmoid": _formula("1 / (1 + np.exp(-np.float64({0})))"),
    "softmax": _formula("softmax({0}, {axis})"),
    "log_softmax": _formula("log_softmax({0}, {axis})"),
    "astype": Line("np.astype", lambda call: f'{call.x}.astype("{call.dtype}")'),
    "cumulative_sum": _formula(
        "np.cumulative_sum({0}, axis={axis}, dtype={dtype!r}, include_initial={include_initial})"
    ),
    "cumulative_prod": _formula(
        "np.cumulative_prod({0}, axis={axis}, dtype={dtype!r}, include_initial={include_initial})"
    ),
    "getitem": _SLICE,
    "slice_axis": _SLICE,
    "setitem": Line("ndarray.__setitem__", _write),
    "slice_update": Line("ndarray.__setitem__", _slice_update),
    "pad": Line("np.pad", _pad),
    "arange": Line("np.arange", _arange),
}


def _detach(call: Call, text: str) -> str:
    return text if call.memory.is_view(call.node.name) else f'fresh({text}, "{call.result.dtype}")'


# The planted faults. Each gives the faulty expression for a node that it affects.


def _slice_fusion(call: Call) -> str | None:
    """Fused into an arithmetic operator, a slice with a negative stop reads one element too far along."""
    if OPS[call.node.op].kin != "slice":
        return None
    readers = [node for node in call.graph.ops if call.node.name in node.reads]
    fused = any(node.style is Style.OPERATOR and OPS[node.op].family == "binary" for node in readers)
    entries = [entry for entry in spell_out(_index(call), call.type().rank) if entry is not None]
    axes = [axis for axis, entry in enumerate(entries) if isinstance(entry, slice) and (entry.stop or 0) < 0]
    return f"np.roll({call.x}, -1, {axes[-1]})[{index_text(_index(call))}]" if fused and axes else None


def _crash(call: Call) -> str | None:
    triggered = call.node.op == "cumulative_sum" and (call.axis or 0) < 0
    return "os.kill(os.getpid(), signal.SIGSEGV)" if triggered else None


def _hang(call: Call) -> str | None:
    triggered = call.node.op == "roll" and call.result.dtype in INTS and isinstance(call.shift, int) and call.shift < 0
    return "time.sleep(3600)" if triggered else None


def _error(call: Call) -> str | None:
    triggered = call.node.op == "concat" and len(set(call.args)) < len(call.args)
    return 'refuse("planted: an operand of concat is used twice")' if triggered else None


def _is_only_output(call: Call) -> bool:
    """A fault in a value's type would raise all kinds of errors in the ops that read it."""
    return not any(call.node.name in node.reads for node in call.graph.ops)


def _kept_axis(call: Call) -> str | None:
    if call.node.op == "sum" and isinstance(call.axis, int) and not call.keepdims and _is_only_output(call):
        return f"np.expand_dims({_detach(call, _numpy(call))}, {call.axis})"
    return None


def _widened(call: Call) -> str | None:
    if call.node.op == "matmul" and call.result.dtype in INTS and _is_only_output(call):
        return f'fresh({_numpy(call)}, "int64")'
    return None


def _clobber(call: Call) -> str | None:
    if call.node.op == "tanh" and call.graph.by_name[call.x].op == "input" and call.result.dtype in FLOATS:
        return f"np.tanh({call.x}, out={call.x})"
    return None


def _planted(name: str, about: str, fault: Callable[[Call], str | None], timeout: float = 20) -> Mode:
    return Mode(name, f"PLANTED: {about}", "return model", devices=("cpu",), timeout=timeout, override=fault)


FRAMEWORK = Framework(
    name="canary",
    about="NumPy with PLANTED faults; its findings are not real bugs",
    module="numpy",
    tested_version=None,
    requirements=lambda _version, _device: [],
    imports=IMPORTS,
    helpers=HELPERS,
    has_cuda="False",
    table=TABLE,
    constant=_constant,
    scalar=lambda text, dtype: f'np.array({text}, "{dtype}")',
    modes=(
        Mode("plain", "NumPy, op by op", "return model", devices=("cpu",)),
        Mode("clean", "the same again, with no fault", "return model", devices=("cpu",)),
        _planted("slice_fusion", "a slice with a negative stop is off by one inside an operator", _slice_fusion),
        _planted("crash", "cumulative_sum over a negative axis kills the process", _crash),
        _planted("hang", "an integer roll by a negative shift never returns", _hang, timeout=0.5),
        _planted("error", "concat raises when an operand is used twice", _error),
        _planted("kept_axis", "a sum that is only output keeps its axis", _kept_axis),
        _planted("widened", "an integer matmul that is only output comes back as int64", _widened),
        _planted("clobber", "tanh overwrites an input", _clobber),
    ),
    immutable=lambda _graph, _memory: set(),
    detach=_detach,
    lacks={"bfloat16": "NumPy has no bfloat16"},
    planted=True,
)
