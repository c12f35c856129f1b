"""How each op is written in PyTorch."""

from collections.abc import Callable
from dataclasses import replace

from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.shapes import as_tuple, normal_axes, with_size
from fuzzer.targets.emit.common import arange_bounds, from_template, joined, over_body
from fuzzer.targets.emit.constants import fill_text, nested_text
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported, number_text, with_attributes
from fuzzer.targets.frameworks.torch.autograd import AUTOGRAD
from fuzzer.targets.frameworks.torch.indexing import getitem, slice_axis, slice_update, take, write
from fuzzer.targets.frameworks.torch.networks import NETWORKS
from fuzzer.targets.frameworks.torch.transforms import TRANSFORMS


def made(function: str, arguments: str, dtype: str) -> str:
    return f"torch.{function}({arguments}, dtype=torch.{dtype}, device=DEVICE)"


def constant(call: Call) -> str:
    assert call.node.data is not None
    array = call.node.data.array
    if array.ndim and (fill := fill_text(array)):
        return made("full", f"{array.shape}, {fill}", call.result.dtype)
    return made("tensor", nested_text(array), call.result.dtype)


def _graph_break(call: Call) -> str:
    call.afterwards.append("torch._dynamo.graph_break()")
    return call.x


# Reductions


def _reduced(call: Call) -> str:
    """No gradient passes through an integer total of floats, and autograd refuses to record one."""
    is_cast = call.attrs.get("dtype") and call.type().dtype.is_float and not call.result.dtype.is_float
    return f"{call.x}.detach()" if is_cast and call.graph.gradients else call.x


def _along(call: Call, function: str, extra: str = "") -> str:
    x = _reduced(call)
    if call.axis == ():  # to torch, no axes means all of them
        call.disregard("keepdims")
        return f"{function}({x}[None], dim=0{extra})"
    if call.axis is None and not (call.keepdims and call.type().rank):
        return f"{function}({x}{extra})"
    axis = tuple(range(call.type().rank)) if call.axis is None else call.axis
    return f"{function}({x}, dim={axis}{', keepdim=True' if call.keepdims else ''}{extra})"


def _reduction(name: str, extra: Callable[[Call], str] = lambda _: "") -> Lowering:
    return Lowering(name, lambda call: _along(call, name, extra(call)))


def _dtype(call: Call) -> str:
    """torch widens an integer total to int64 unless told. Where that is wanted, users leave the dtype out."""
    if call.result.dtype == "int64" and not call.type().dtype.is_float:
        return ""
    return f", dtype=torch.{call.result.dtype}" if call.dtype or call.result.dtype.is_int else ""


def _prod(call: Call) -> str:
    """torch.prod takes one axis, or all."""
    if isinstance(call.axis, int) or call.axis == () or (call.axis is None and not call.keepdims):
        return _along(call, "torch.prod", _dtype(call))
    axes = normal_axes(call.axis, call.type().rank)
    merged = f"{_reduced(call)}.movedim({axes}, {tuple(range(len(axes)))}).flatten(0, {len(axes) - 1})"
    return f"torch.prod({merged}, dim=0{_dtype(call)}).reshape({call.result.shape})"


def _truth(name: str) -> Lowering:
    """On uint8, torch documents that the result is uint8 too."""
    return Lowering(name, lambda call: _along(call, name) + (".bool()" if call.type().dtype == "uint8" else ""))


def _count_nonzero(call: Call) -> str:
    x, axis = (f"{call.x}[None]", 0) if call.axis == () else (call.x, call.axis)
    return f"torch.count_nonzero({x}, dim={axis})" + (f".reshape({call.result.shape})" if call.keepdims else "")


def _scan(name: str, initial: int) -> Lowering:
    def emit(call: Call) -> str:
        axis = call.axis or 0
        text = f"{name}({_reduced(call)}, dim={axis}{_dtype(call)})"
        if not call.include_initial:
            return text
        first = made(
            "full", f"{with_size(call.result.shape, axis % call.result.rank, 1)}, {initial}", call.result.dtype
        )
        return f"torch.cat([{first}, {text}], dim={axis})"

    return Lowering(name, emit)


# The rest


def _clip(call: Call) -> str:
    if call.args[1:] == ["None", "None"]:
        return f"{call.x}.clone()"
    # The bounds must both be numbers, or both be tensors.
    bound = call.tensor if len(call.node.reads) > 1 else call.arg
    return f"torch.clamp({call.x}, {bound(1)}, {bound(2)})"


def _pad(call: Call) -> str:
    pairs = pad_pairs(call.pad_width, call.type().rank)
    while len(pairs) > 1 and pairs[0] == (0, 0):
        del pairs[0]
    widths = tuple(width for pair in reversed(pairs) for width in pair)
    if call.mode == "constant":
        fill = call.node.args[1]
        return f"F.pad({call.x}, {widths}{'' if fill is None else f', value={call.arg(1)}'})"
    leading = call.type().rank - len(pairs)
    if len(pairs) > 3 or leading > 2 or call.type().size == 0:
        raise Unsupported("F.pad reflects and replicates only the last three axes of a non-empty image-like tensor")
    mode = "replicate" if call.mode == "edge" else call.mode
    return f'F.pad({call.x}, {widths}, "{mode}")' if leading else f'F.pad({call.x}[None], {widths}, "{mode}")[0]'


def _roll(call: Call) -> str:
    if call.axis is None:
        return f"torch.roll({call.x}, {call.shift})"
    shift = call.shift if isinstance(call.shift, tuple) else (call.shift,) * len(as_tuple(call.axis))
    return f"torch.roll({call.x}, {shift}, {as_tuple(call.axis)})"


def _flip(call: Call) -> str:
    return f"torch.flip({call.x}, {tuple(range(call.type().rank)) if call.axis is None else as_tuple(call.axis)})"


def _filled(name: str) -> Lowering:
    def emit(call: Call) -> str:
        fill = f", {number_text(call.fill_value)}" if "full" in name else ""
        if not name.endswith("_like"):
            return made(name, f"{call.shape}{fill}", call.dtype)
        return f"torch.{name}({call.x}{fill}{f', dtype=torch.{call.dtype}' if call.dtype else ''})"

    return Lowering(f"torch.{name}", emit)


def _scatter(name: str) -> Lowering:
    return Lowering(name, lambda call: f"{name}({call.x}, {call.axis}, {call.arg(1)}.long(), {call.arg(2)})")


def _values_and_indices(template: str) -> Lowering:
    return replace(from_template(f"{template}[0]"), emit_all_results=from_template(template).text)


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf exp expm1 floor hypot isfinite isinf isnan
log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul maximum minimum negative positive
reciprocal relu round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc"""
_SCALAR_SECOND = """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide
floor_divide greater greater_equal less less_equal multiply not_equal subtract"""

TABLE: dict[str, Lowering] = {
    **{name: Lowering(f"torch.{name}") for name in _SAME_NAME.split()},
    **{name: Lowering(f"torch.{name}", scalars=(1,)) for name in _SCALAR_SECOND.split()},
    **{name: _filled(name) for name in ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")},
    **NETWORKS,
    **TRANSFORMS,
    **AUTOGRAD,
    "equal": Lowering("torch.eq", scalars=(1,)),
    "remainder": Lowering("torch.remainder", scalars=(0, 1)),
    "trunc_divide": Lowering(
        "torch.div", lambda call: f'torch.div({call.tensor(0)}, {call.arg(1)}, rounding_mode="trunc")'
    ),
    "pow": Lowering("torch.pow", scalars=(0, 1)),
    "bitwise_invert": Lowering("torch.bitwise_not"),
    "where": Lowering("torch.where", scalars=(1, 2)),
    "clip": Lowering("torch.clamp", _clip),
    "softmax": with_attributes("torch.softmax", dim="axis"),
    "log_softmax": with_attributes("torch.log_softmax", dim="axis"),
    "sum": _reduction("torch.sum", _dtype),
    "prod": Lowering("torch.prod", _prod),
    "mean": _reduction("torch.mean"),
    "var": _reduction("torch.var", lambda call: f", correction={call.correction}"),
    "std": _reduction("torch.std", lambda call: f", correction={call.correction}"),
    "vector_norm": _reduction("torch.linalg.vector_norm", lambda call: f", ord={number_text(call.ord)}"),
    "max": _reduction("torch.amax"),
    "min": _reduction("torch.amin"),
    "argmax": with_attributes("torch.argmax", dim="axis", keepdim="keepdims"),
    "argmin": with_attributes("torch.argmin", dim="axis", keepdim="keepdims"),
    "any": _truth("torch.any"),
    "all": _truth("torch.all"),
    "count_nonzero": Lowering("torch.count_nonzero", _count_nonzero),
    "cumulative_sum": _scan("torch.cumsum", 0),
    "cumulative_prod": _scan("torch.cumprod", 1),
    "getitem": Lowering("Tensor.__getitem__", getitem),
    "slice_axis": Lowering("torch.ops.aten.slice", slice_axis),
    "setitem": Lowering("Tensor.__setitem__", write),
    "slice_update": Lowering("torch.slice_scatter", slice_update),
    "take": Lowering("torch.ops.aten.index", take),
    "take_along_axis": Lowering(
        "torch.take_along_dim",
        lambda call: f"torch.take_along_dim({call.x}, {call.arg(1)}.long(), dim={call.axis})",
    ),
    "scatter": _scatter("torch.index_copy"),
    "scatter_add": _scatter("torch.index_add"),
    "sort": _values_and_indices("torch.sort({0}, {axis}, {descending})"),
    "argsort": with_attributes("torch.argsort", dim="axis", descending="descending"),
    "top_k": _values_and_indices("torch.topk({0}, {k})"),
    "argtop_k": Lowering("torch.topk", lambda call: f"torch.topk({call.x}, {call.k})[1]"),
    "argument": Lowering("(a view, passed in)"),
    "returned": Lowering("(a result, in the caller)", lambda call: call.x),
    "graph_break": Lowering("torch._dynamo.graph_break", _graph_break),
    "grad": over_body("torch.autograd.grad", "body_gradients({call}, dy={dy})", "{}.clone()"),
    "reshape": with_attributes("torch.reshape", shape="shape"),
    "expand_dims": with_attributes("torch.unsqueeze", dim="axis"),
    "squeeze": Lowering(
        "torch.squeeze", lambda call: f"torch.squeeze({call.x}{'' if call.axis is None else f', {call.axis}'})"
    ),
    "permute_dims": with_attributes("torch.permute", dims="axes"),
    "matrix_transpose": Lowering("Tensor.mT", lambda call: f"{call.x}.mT"),
    "moveaxis": Lowering(
        "torch.movedim",
        lambda call: f"torch.movedim({call.x}, {as_tuple(call.source)}, {as_tuple(call.destination)})",
    ),
    "flip": Lowering("torch.flip", _flip),
    "broadcast_to": with_attributes("torch.broadcast_to", size="shape"),
    "copy": Lowering("torch.clone"),
    "roll": Lowering("torch.roll", _roll),
    "repeat": with_attributes("torch.repeat_interleave", repeats="repeats", dim="axis"),
    "tile": with_attributes("torch.tile", dims="repetitions"),
    "pad": Lowering("F.pad", _pad),
    "concat": joined("torch.cat([{}], dim={axis})"),
    "stack": joined("torch.stack([{}], dim={axis})"),
    "diagonal": from_template("torch.diagonal({0}, {offset}, -2, -1)"),
    "sliding_window": from_template("{0}.unfold({axis}, {size}, {step})", "Tensor.unfold"),
    "tril": with_attributes("torch.tril", diagonal="k"),
    "triu": with_attributes("torch.triu", diagonal="k"),
    "arange": Lowering("torch.arange", lambda call: made("arange", arange_bounds(call), call.dtype)),
}
