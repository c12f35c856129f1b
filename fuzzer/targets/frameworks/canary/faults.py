"""The PLANTED faults. Each gives the faulty expression for a node that it affects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fuzzer.graph.operation import Style
from fuzzer.graph.ops.indexing import expand_ellipsis
from fuzzer.graph.ops.shapes import normal_axes
from fuzzer.graph.rewrite.decompose import BACKWARD, PART
from fuzzer.graph.text.printer import index_text
from fuzzer.targets.emit.common import index_of
from fuzzer.targets.emit.lowering import Call
from fuzzer.targets.frameworks.canary.table import numpy_call, wrap_result
from fuzzer.targets.mode import UNCOMPILED, Contract, Mode, Scheduling, Switch


def _slice_fusion(call: Call) -> str | None:
    """Fused into an arithmetic operator, a slice with a negative stop reads one element too far along."""
    if call.node.record.bug_group != "slice":
        return None
    readers = [node for node in call.graph.ops if call.node.name in node.reads]
    fused = any(node.style is Style.OPERATOR and node.record.family == "binary" for node in readers)
    entries = [entry for entry in expand_ellipsis(index_of(call), call.type().rank) if entry is not None]
    axes = [axis for axis, entry in enumerate(entries) if isinstance(entry, slice) and (entry.stop or 0) < 0]
    return f"np.roll({call.x}, -1, {axes[-1]})[{index_text(index_of(call))}]" if fused and axes else None


def _crash(call: Call) -> str | None:
    triggered = call.node.op == "cumulative_sum" and (call.axis or 0) < 0
    return "os.kill(os.getpid(), signal.SIGSEGV)" if triggered else None


def _hang(call: Call) -> str | None:
    triggered = call.node.op == "roll" and call.result.dtype.is_int and isinstance(call.shift, int) and call.shift < 0
    return "time.sleep(3600)" if triggered else None


def _error(call: Call) -> str | None:
    triggered = call.node.op == "concat" and len(set(call.args)) < len(call.args)
    return 'refuse("planted: an operand of concat is used twice")' if triggered else None


def _is_only_output(call: Call) -> bool:
    """A fault in a value's type would raise all kinds of errors in the ops that read it."""
    return not any(call.node.name in node.reads for node in call.graph.ops)


def _kept_axis(call: Call) -> str | None:
    if call.node.op == "sum" and isinstance(call.axis, int) and not call.keepdims and _is_only_output(call):
        return f"np.expand_dims({wrap_result(call, numpy_call(call))}, {call.axis})"
    return None


def _widened(call: Call) -> str | None:
    if call.node.op == "matmul" and call.result.dtype.is_int and _is_only_output(call):
        return f'fresh({numpy_call(call)}, "int64")'
    return None


def _clobber(call: Call) -> str | None:
    if call.node.op == "tanh" and call.graph.by_name[call.x].op == "input" and call.result.dtype.is_float:
        return f"np.tanh({call.x}, out={call.x})"
    return None


def _wrong_gradient(call: Call) -> str | None:
    return (
        f"np.array({call.x})"
        if call.node.op == "negative" and call.node.name.startswith(f"{BACKWARD}subtract_")
        else None
    )


def _unordered_sum(call: Call) -> str | None:
    """Each run starts its sum at another term, as threads that finish in another order would."""
    if (
        call.node.op != "sum"
        or not call.result.dtype.is_float
        or call.dtype
        or call.node.name not in call.graph.outputs
    ):
        return None
    axes = normal_axes(call.axis, call.type().rank)
    terms = f'np.roll({call.x}, next_run("{call.node.name}"), {axes})' if axes else call.x
    return wrap_result(call, f"np.sum({terms}, {axes}, keepdims={call.keepdims})")


def _name_clobber(call: Call) -> str | None:
    """A planner that goes through variables in the order of their names frees an input before its gradient is taken."""
    if call.node.op not in ("multiply", "divide") or call.is_scalar(0):
        return None
    is_saved = any(node.name.startswith(BACKWARD) and call.x in node.reads for node in call.graph.ops)
    fits = call.graph.by_name[call.x].op == "input" and call.type() == call.result
    return (
        f"np.{call.node.op}({', '.join(call.args)}, out={call.x})"
        if is_saved and fits and call.x < call.node.name
        else None
    )


def _imprecise(call: Call) -> str | None:
    if call.node.op != "divide" or call.is_scalar(1) or call.result.dtype not in ("float32", "float64"):
        return None
    if call.graph.by_name[call.arg(1)].op != "sqrt":
        return None
    return wrap_result(call, f"{call.x} * fresh(np.float16(1 / {call.arg(1)}), '{call.result.dtype}')")


def _planted(name: str, about: str, fault: Callable[[Call], str | None], timeout: float = 20, **fields: Any) -> Mode:
    mode = Mode(name, f"PLANTED: {about}", UNCOMPILED, devices=("cpu",), **fields).with_timeout(timeout)

    def override(call: Call) -> str | None:
        """A forward fault keeps out of decomposed gradients and composite ops, and so has one form."""
        return fault(call) if fault is _wrong_gradient or not call.node.name.startswith((BACKWARD, PART)) else None

    return replace(mode, override=override, switches=(Switch(name, f"the PLANTED pass {name}", mode),))


FAULTY_MODES = (
    _planted("slice_fusion", "a slice with a negative stop is off by one inside an operator", _slice_fusion),
    _planted("crash", "cumulative_sum over a negative axis kills the process", _crash),
    _planted("hang", "an integer roll by a negative shift never returns", _hang, timeout=0.5),
    _planted("error", "concat raises when an operand is used twice", _error),
    _planted("kept_axis", "a sum that is only output keeps its axis", _kept_axis),
    _planted("widened", "an integer matmul that is only output comes back as int64", _widened),
    _planted("clobber", "tanh overwrites an input", _clobber),
    _planted("wrong_gradient", "the gradient of a - b for b lacks its minus sign", _wrong_gradient),
    _planted(
        "unordered_sum",
        "promises equal bits, but a sum that is output changes its order",
        _unordered_sum,
        contract=Contract(is_deterministic=True),
    ),
    _planted("name_clobber", "under some names, a product overwrites an input that its gradient needs", _name_clobber),
    _planted("imprecise", "dividing by a square root multiplies by a float16 reciprocal", _imprecise),
)


def _planted_for_objects(name: str, about: str, wrapper: str) -> Mode:
    scheduling = Scheduling(pack=1, is_extra=True, is_for_objects=True)
    return Mode(
        name, f"PLANTED: {about}", replace(UNCOMPILED, wrapper=wrapper), devices=("cpu",), scheduling=scheduling
    )


MODES_FOR_OBJECTS = (
    _planted_for_objects(
        "stale_order", "a dict that is passed in is read in the order that it first had", "in_first_order"
    ),
    _planted_for_objects(
        "lost_write", "a write to a deque that is passed in does not reach the caller", "on_copied_deques"
    ),
)
