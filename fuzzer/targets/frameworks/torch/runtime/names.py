"""Which of PyTorch's functions are tensor ops. It goes by the dispatcher's schemas, and not by what is callable."""

import re
from typing import Any

import torch
import torch.nn.functional as F

# These reach files, the process, raw memory, autograd's state or another kind of tensor.
NO_TENSOR_OP = re.compile(
    r"from_file|^save$|print|^warn|^set_?$|set_data|resize|^data$|storage|stream|pin_memory|is_pinned|reshape_alias"
    r"|^backward$|retain|requires_grad|_dual|primal|seed|unsafe_(?!view|split|chunk)|fbgemm|mkldnn|cudnn|miopen|cufft"
    r"|nested|sparse|quantize(d_|_per)|_pack_?weight|prepack|^_test|jagged|^rename|refine_names|constrain|dep_token"
    r"|get_gradients|is_distributed"
)
OBJECTS = re.compile(r"\b(Storage|Stream|Any|PyObject|__torch__)\b")
CASTS = ("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double")


def is_tensor_overload(op: Any) -> bool:
    if not torch._C._dispatch_has_kernel(op.name()) or OBJECTS.search(str(op._schema)):
        return False
    # A private op may trust its arguments. Those that compilers meet are the ones that they have rules for.
    tables = torch._decomp.global_decomposition_table.values()
    is_met = torch.Tag.core in op.tags or any(op in table for table in tables)
    is_private = op.name().startswith("aten::_") and not op.name().startswith("aten::_foreach_")
    return "Tensor" in str(op._schema) and (is_met or not is_private)


def aten_ops() -> dict[str, Any]:
    names = {name[6:].partition(".")[0] for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")}
    allowed = [name for name in names if not (NO_TENSOR_OP.search(name) or name.startswith("__"))]
    packets = {name: getattr(torch.ops.aten, name, None) for name in allowed}
    return {
        name: packet
        for name, packet in packets.items()
        if packet and any(is_tensor_overload(getattr(packet, overload)) for overload in packet.overloads())
    }


def written_in_python(module: Any) -> list[str]:
    """The module's public functions that take part in __torch_function__, as only ops on tensors do."""
    overridable = torch.overrides.get_overridable_functions()[module]
    return [name for name in dir(module) if not name.startswith("_") and getattr(module, name) in overridable]


def tensor_ops() -> dict[str, Any]:
    """Each by its full name."""
    aten = aten_ops()
    public = [name for name in aten if not name.startswith("_")]
    spaces = {
        "torch.ops.aten": (torch.ops.aten, aten),
        "torch": (torch, [*aten, *torch.functional.__all__, "tensor", "numel"]),
        "torch.Tensor": (torch.Tensor, [*public, *CASTS, "numel", "dim"]),
        "torch.nn.functional": (
            F,
            [*public, *written_in_python(F), "logsigmoid", "hardswish", "hardsigmoid", "upsample"],
        ),
        "torch.masked": (
            torch.masked,
            [name for name in torch.masked.__all__ if not re.search("masked_tensor|is_|Masked", name)],
        ),
        "torch.signal.windows": (torch.signal.windows, torch.signal.windows.__all__),
    }
    for space in ("linalg", "fft", "special"):
        names = [name[len(space) + 1 :] for name in public if name.startswith(f"{space}_")]
        spaces[f"torch.{space}"] = (getattr(torch, space), names)
    found = {
        f"{space}.{name}": getattr(owner, name, None) for space, (owner, names) in spaces.items() for name in names
    }
    return {name: function for name, function in found.items() if callable(function)}
