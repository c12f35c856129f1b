"""PyTorch."""

from collections.abc import Callable
from typing import Any

from fuzzer.graph.graph import Graph, Node
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.indexing import Index, axis_index, spell_out
from fuzzer.graph.ops.movement import pad_pairs
from fuzzer.graph.ops.shapes import as_tuple, normal_axes, with_size
from fuzzer.graph.printer import index_text
from fuzzer.graph.types import FLOATS, INTS
from fuzzer.targets.emit import fill_text, nested_text
from fuzzer.targets.framework import Call, Framework, Line, Mode, Unsupported, number_text, with_attributes

IMPORTS = """
import numpy as np
import torch
import torch.nn.functional as F
"""

HELPERS = """
def to_tensor(dtype, array):
    return torch.from_numpy(np.array(array)).to(DEVICE, getattr(torch, dtype))


def to_numpy(tensor):
    plain = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return str(tensor.dtype).split(".")[1], plain.detach().cpu().numpy()
"""


def _made(function: str, arguments: str, dtype: str) -> str:
    return f"torch.{function}({arguments}, dtype=torch.{dtype}, device=DEVICE)"


def _constant(call: Call) -> str:
    assert call.node.data is not None
    array = call.node.data.array
    if array.ndim and (fill := fill_text(array)):
        return _made("full", f"{array.shape}, {fill}", call.result.dtype)
    return _made("tensor", nested_text(array), call.result.dtype)


# Indexing. torch documents that it takes no negative step, so such a slice becomes a forward one and a flip.


def _is_reversed(entry: Any) -> bool:
    return isinstance(entry, slice) and (entry.step or 1) < 0


def _index_of(node: Node, rank: int) -> Index:
    return node.attrs["index"] if "index" in node.attrs else axis_index(rank, **node.attrs)


def _forwards(index: Index, shape: tuple[int, ...]) -> tuple[Index, list[int], list[int]]:
    """The index with positive steps only, the shape that it selects, and the axes of that which were reversed."""
    entries: list[Any] = []
    region: list[int] = []
    flipped = []
    sizes = iter(shape)
    for entry in spell_out(index, len(shape)):
        size = 1 if entry is None else next(sizes)
        if not isinstance(entry, int):
            picked = range(size)[entry or slice(None)]
            if _is_reversed(entry):
                flipped.append(len(region))
                entry = slice(picked[-1], picked[0] + 1, -picked.step) if picked else slice(0, 0)
            region.append(len(picked))
        entries.append(entry)
    return (tuple(entries) if flipped else index), region, flipped


def _getitem(call: Call) -> str:
    index, _, flipped = _forwards(_index_of(call.node, call.type().rank), call.type().shape)
    return f"{call.x}[{index_text(index)}]" + (f".flip({flipped})" if flipped else "")


def _slice_axis(call: Call) -> str:
    if (call.step or 1) < 0:
        return _getitem(call)
    return f"torch.ops.aten.slice({call.x}, {call.axis}, {call.start}, {call.stop}, {call.step or 1})"


def _assignment(call: Call, target: str, value: str) -> str:
    index, region, flipped = _forwards(call.index, call.type().shape)
    if flipped and not call.is_scalar(1):
        value = f"{value}.expand({region}).flip({flipped})"
    return f"{target}[{index_text(index)}] = {value}"


def _write(call: Call) -> str:
    value = call.arg(1)
    # NumPy reads the whole value before it writes. torch documents that overlapping memory gives no defined result.
    overlaps = not call.is_scalar(1) and call.memory.owner[value] == call.memory.owner[call.x]
    if overlaps and (value != call.x or call.node.op == "setitem"):
        value += ".clone()"
    if call.node.op == "setitem":
        return _assignment(call, call.x, value)
    return f"{call.x} {OPS[call.node.op].symbol}= {value}"


def _slice_update(call: Call) -> str:
    *before, last = call.index or (None,)
    if isinstance(last, slice) and not _is_reversed(last) and all(entry == slice(None) for entry in before):
        value = f"{call.tensor(1)}.expand({_forwards(call.index, call.type().shape)[1]})"
        return f"torch.slice_scatter({call.x}, {value}, {len(before)}, {last.start}, {last.stop}, {last.step or 1})"
    call.afterwards.append(_assignment(call, call.node.name, call.arg(1)))
    return f"{call.x}.clone(memory_format=torch.contiguous_format)"


def _take(call: Call) -> str:
    axis = (call.axis or 0) % call.type().rank
    # A rank-0 tensor in brackets would be read as a Python integer.
    if call.type(1).rank == 0:
        return f"{call.x}[{':, ' * axis}{call.arg(1)}[None]].squeeze({axis})"
    return f"{call.x}[{':, ' * axis}{call.arg(1)}]"


def _immutable(graph: Graph, memory: Memory) -> set[str]:
    """Written memory with a view that torch would make as a copy."""
    owners = set()
    keeps_layout = False  # torch's results follow their operands' strides, and the graph's are row-major
    for node in graph.ops:
        if node.is_write:
            continue
        view = OPS[node.op].view
        if memory.is_view(node.name) and memory.is_written(node.name):
            flips = view == "flip" or (view == "index" and _has_negative_step(node))
            computed = not graph.by_name[memory.owner[node.name]].is_leaf
            if flips or (node.op == "reshape" and computed and keeps_layout):
                owners.add(memory.owner[node.name])
        keeps_layout = keeps_layout or not memory.is_row_major(node.name)
    return owners


def _has_negative_step(node: Node) -> bool:
    return any(map(_is_reversed, node.attrs["index"])) if node.op == "getitem" else (node.attrs["step"] or 1) < 0


def _detach(call: Call, text: str) -> str:
    """These may return their operand's memory where the graph has a new value. That matters if either is written."""
    node, memory = call.node, call.memory
    may_alias = node.op in ("astype", "positive") or OPS[node.op].view
    if may_alias and not memory.is_view(node.name) and (memory.is_written(node.name) or memory.is_written(call.x)):
        return f"({text}).clone()"
    return text


# Reductions


def _along(call: Call, function: str, extra: str = "") -> str:
    if call.axis == ():  # to torch, no axes means all of them
        return f"{function}({call.x}[None], dim=0{extra})"
    if call.axis is None and not (call.keepdims and call.type().rank):
        return f"{function}({call.x}{extra})"
    axis = tuple(range(call.type().rank)) if call.axis is None else call.axis
    return f"{function}({call.x}, dim={axis}{', keepdim=True' if call.keepdims else ''}{extra})"


def _reduction(name: str, extra: Callable[[Call], str] = lambda _: "") -> Line:
    return Line(name, lambda call: _along(call, name, extra(call)))


def _dtype(call: Call) -> str:
    """torch widens an integer total to int64 unless told."""
    return f", dtype=torch.{call.result.dtype}" if call.dtype or call.result.dtype in INTS else ""


def _prod(call: Call) -> str:
    """torch.prod takes one axis, or all."""
    if isinstance(call.axis, int) or call.axis == () or (call.axis is None and not call.keepdims):
        return _along(call, "torch.prod", _dtype(call))
    axes = normal_axes(call.axis, call.type().rank)
    merged = f"{call.x}.movedim({axes}, {tuple(range(len(axes)))}).flatten(0, {len(axes) - 1})"
    return f"torch.prod({merged}, dim=0{_dtype(call)}).reshape({call.result.shape})"


def _truth(name: str) -> Line:
    """On uint8, torch documents that the result is uint8 too."""
    return Line(name, lambda call: _along(call, name) + (".bool()" if call.type().dtype == "uint8" else ""))


def _count_nonzero(call: Call) -> str:
    x, axis = (f"{call.x}[None]", 0) if call.axis == () else (call.x, call.axis)
    return f"torch.count_nonzero({x}, dim={axis})" + (f".reshape({call.result.shape})" if call.keepdims else "")


def _scan(name: str, initial: int) -> Line:
    def emit(call: Call) -> str:
        axis = call.axis or 0
        text = f"{name}({call.x}, dim={axis}{_dtype(call)})"
        if not call.include_initial:
            return text
        first = _made(
            "full", f"{with_size(call.result.shape, axis % call.result.rank, 1)}, {initial}", call.result.dtype
        )
        return f"torch.cat([{first}, {text}], dim={axis})"

    return Line(name, emit)


# The rest


def _clip(call: Call) -> str:
    if call.args[1:] == ["None", "None"]:
        return f"{call.x}.clone()"
    # The bounds must both be numbers, or both be tensors.
    bound = call.tensor if len(call.node.reads) > 1 else call.arg
    return f"torch.clamp({call.x}, {bound(1)}, {bound(2)})"


def _sign(call: Call) -> str:
    """torch.sign gives 0 for NaN, by its convention. The graph's sign keeps the NaN."""
    text = f"torch.sign({call.x})"
    return f"torch.where(torch.isnan({call.x}), {call.x}, {text})" if call.result.dtype in FLOATS else text


def _pad(call: Call) -> str:
    pairs = pad_pairs(call.pad_width, call.type().rank)
    while len(pairs) > 1 and pairs[0] == (0, 0):
        del pairs[0]
    widths = tuple(width for pair in reversed(pairs) for width in pair)
    if call.mode == "constant":
        fill = call.node.args[1]
        if isinstance(fill, int) and abs(fill) > 2**53:
            raise Unsupported("F.pad takes its fill value as a float")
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


def _filled(name: str) -> Line:
    def emit(call: Call) -> str:
        fill = f", {number_text(call.fill_value)}" if "full" in name else ""
        if not name.endswith("_like"):
            return _made(name, f"{call.shape}{fill}", call.dtype)
        return f"torch.{name}({call.x}{fill}{f', dtype=torch.{call.dtype}' if call.dtype else ''})"

    return Line(f"torch.{name}", emit)


def _arange(call: Call) -> str:
    start, stop = (0, call.start) if call.stop is None else (call.start, call.stop)
    # torch documents that the bounds must agree with the step's sign.
    return _made("arange", f"{start}, {stop if call.result.size else start}, {call.step}", call.dtype)


def _joined(name: str) -> Line:
    return Line(name, lambda call: f"{name}([{', '.join(call.args)}], dim={call.axis})")


_SAME_NAME = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf exp expm1 floor hypot isfinite isinf isnan
log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor matmul maximum minimum negative positive
reciprocal relu round rsqrt sigmoid sin sinh sqrt square tan tanh trunc"""
_SCALAR_SECOND = """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide
floor_divide greater greater_equal less less_equal multiply not_equal subtract"""

TABLE: dict[str, Line] = {
    **{name: Line(f"torch.{name}") for name in _SAME_NAME.split()},
    **{name: Line(f"torch.{name}", scalars=(1,)) for name in _SCALAR_SECOND.split()},
    **{name: _filled(name) for name in ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")},
    "equal": Line("torch.eq", scalars=(1,)),
    "remainder": Line("torch.remainder", scalars=(0, 1)),
    "pow": Line("torch.pow", scalars=(0, 1)),
    "bitwise_invert": Line("torch.bitwise_not"),
    "sign": Line("torch.sign", _sign),
    "where": Line("torch.where", scalars=(1, 2)),
    "clip": Line("torch.clamp", _clip),
    "astype": Line("Tensor.to", lambda call: f"{call.x}.to(torch.{call.dtype})"),
    "softmax": with_attributes("torch.softmax", dim="axis"),
    "log_softmax": with_attributes("torch.log_softmax", dim="axis"),
    "sum": _reduction("torch.sum", _dtype),
    "prod": Line("torch.prod", _prod),
    "mean": _reduction("torch.mean"),
    "var": _reduction("torch.var", lambda call: f", correction={call.correction}"),
    "std": _reduction("torch.std", lambda call: f", correction={call.correction}"),
    "max": _reduction("torch.amax"),
    "min": _reduction("torch.amin"),
    "argmax": with_attributes("torch.argmax", dim="axis", keepdim="keepdims"),
    "argmin": with_attributes("torch.argmin", dim="axis", keepdim="keepdims"),
    "any": _truth("torch.any"),
    "all": _truth("torch.all"),
    "count_nonzero": Line("torch.count_nonzero", _count_nonzero),
    "cumulative_sum": _scan("torch.cumsum", 0),
    "cumulative_prod": _scan("torch.cumprod", 1),
    "getitem": Line("Tensor.__getitem__", _getitem),
    "slice_axis": Line("torch.ops.aten.slice", _slice_axis),
    "setitem": Line("Tensor.__setitem__", _write),
    "slice_update": Line("torch.slice_scatter", _slice_update),
    "take": Line("torch.ops.aten.index", _take),
    "take_along_axis": Line(
        "torch.take_along_dim",
        lambda call: f"torch.take_along_dim({call.x}, {call.arg(1)}.long(), dim={call.axis})",
    ),
    "reshape": with_attributes("torch.reshape", shape="shape"),
    "expand_dims": with_attributes("torch.unsqueeze", dim="axis"),
    "squeeze": Line(
        "torch.squeeze", lambda call: f"torch.squeeze({call.x}{'' if call.axis is None else f', {call.axis}'})"
    ),
    "permute_dims": with_attributes("torch.permute", dims="axes"),
    "matrix_transpose": Line("Tensor.mT", lambda call: f"{call.x}.mT"),
    "moveaxis": Line(
        "torch.movedim",
        lambda call: f"torch.movedim({call.x}, {as_tuple(call.source)}, {as_tuple(call.destination)})",
    ),
    "flip": Line("torch.flip", _flip),
    "broadcast_to": with_attributes("torch.broadcast_to", size="shape"),
    "copy": Line("torch.clone"),
    "roll": Line("torch.roll", _roll),
    "repeat": with_attributes("torch.repeat_interleave", repeats="repeats", dim="axis"),
    "tile": with_attributes("torch.tile", dims="repetitions"),
    "pad": Line("F.pad", _pad),
    "concat": _joined("torch.cat"),
    "stack": _joined("torch.stack"),
    "tril": with_attributes("torch.tril", diagonal="k"),
    "triu": with_attributes("torch.triu", diagonal="k"),
    "arange": Line("torch.arange", _arange),
}

# Inductor tries out the CPU's vector instructions in several subprocesses. Their results are kept for later
# campaigns; kernels go to the runner's scratch folder, which is emptied as it grows.
_INDUCTOR_WARMUP = """
import os
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ["MISFUSE_CACHE"], "inductor-probes")
import torch._inductor.compile_fx, torch._inductor.cpu_vec_isa
torch._inductor.cpu_vec_isa.pick_vec_isa()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["MISFUSE_SCRATCH"]
"""
# Every value is stored as soon as it is made, and no two loops are merged.
_NO_FUSION = {
    "max_fusion_size": 1,
    "realize_opcount_threshold": 0,
    "epilogue_fusion": False,
    "pattern_matcher": False,
}


def _compiled(arguments: str) -> str:
    # Without the reset Dynamo reaches its recompile limit, and without fullgraph a break: either would run eagerly.
    return f"torch.compiler.reset()\nreturn torch.compile(model, fullgraph=True, {arguments})"


def _inductor(name: str, about: str, arguments: str, weight: float, **more: Any) -> Mode:
    return Mode(
        name,
        about,
        _compiled(arguments),
        warmup=_INDUCTOR_WARMUP,
        needs_compiler=True,
        weight=weight,
        timeout=180,
        **more,
    )


FRAMEWORK = Framework(
    name="torch",
    about="PyTorch",
    module="torch",
    tested_version="2.13.0",
    requirements=lambda version, _device: [f"torch=={version}", "numpy", "setuptools"],
    imports=IMPORTS,
    helpers=HELPERS,
    has_cuda="torch.cuda.is_available()",
    table=TABLE,
    constant=_constant,
    scalar=lambda text, dtype: _made("tensor", text, dtype),
    modes=(
        Mode("eager", "op by op", "return model"),
        Mode(
            "aot_eager",
            "traced by Dynamo and functionalized, without code generation",
            _compiled('dynamic=False, backend="aot_eager"'),
            warmup="import torch._dynamo, torch._functorch.aot_autograd",
            pack=8,
            weight=0.5,
        ),
        _inductor("inductor", "torch.compile's default", "dynamic=False", 3),
        _inductor("inductor_dynamic", "Inductor with symbolic sizes", "dynamic=True", 2),
        _inductor("inductor_unfused", "Inductor with fusion off", f"dynamic=False, options={_NO_FUSION}", 1),
        # Loop tails and masks follow the vector width, so some bugs of one width never show at the other.
        _inductor(
            "inductor_avx2",
            "Inductor with 256-bit vectors, as on a CPU without AVX-512",
            'dynamic=False, options={"cpp.simdlen": 256}',
            1.5,
            devices=("cpu",),
            cpu_feature="avx512f",
        ),
    ),
    immutable=_immutable,
    detach=_detach,
    environment={
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        # A cached graph could answer for another mode. Kernels are still cached, by their whole source text.
        "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    },
    not_implemented=r"^NotImplementedError|not implemented for",
    sums_in_half=False,
)
