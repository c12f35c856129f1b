"""The ways in which people ship a compiled model, as further modes of PyTorch."""

from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Framework, Mode
from fuzzer.targets.frameworks.torch.modes import compiled, inductor, not_exportable

# These compile their C++ in ways of their own, or reset the compiler between calls. Kernels cannot be put off there.
_STOCK: dict[str, Any] = {"short_cuts": "", "defers": False, "is_extra": True, "first_block_seconds": 30, "weight": 0.4}


def _changes_its_arguments(graph: Graph) -> bool:
    return any(node.is_write or node.op == "argument" for node in graph.ops)


def _not_freezable(graph: Graph) -> str | None:
    if graph.gradients or _changes_its_arguments(graph) or any(node.type.is_python for node in graph.inputs):
        return "a frozen model is for inference, on tensors that it only reads"
    return None if len(graph.inputs) > 1 else "the inputs after the first are the weights, and there are none"


def _not_for_channels_last(graph: Graph) -> str | None:
    if not any(node.type.rank == 4 for node in graph.inputs):
        return "only an input of rank 4 has this layout"
    needs_strides = any("view" in node.op or "stride" in node.op for node in graph.native_calls)
    return "the graph counts on the layout of its inputs" if needs_strides or _changes_its_arguments(graph) else None


def _not_for_autocast(graph: Graph) -> str | None:
    is_cast = any(
        node.dtype == "float32" and node.record.family in ("matmul", "network", "native") for node in graph.ops
    )
    return None if is_cast else "autocast leaves these ops as they are"


MODES = (
    inductor(
        "inductor_automatic",
        "torch.compile with no arguments: a size or a number becomes symbolic once it has changed",
        {},
        form=lambda options: compiled(f"options={options}"),
        dynamic=True,
        is_extra=True,
        weight=1,
    ),
    inductor(
        "channels_last",
        "Inductor on inputs whose channels come last in memory",
        {},
        form=lambda options: compiled(f"dynamic=False, options={options}", around="on_channels_last({})"),
        refuses=_not_for_channels_last,
        is_extra=True,
        weight=0.4,
    ),
    inductor(
        "freezing",
        "Inductor with the inputs after the first as frozen weights",
        {"freezing": True},
        form=lambda options: f"return frozen(fullgraph=True, options={options})",
        refuses=_not_freezable,
        holds_weights=True,
        listing="",
        pack=1,
        **_STOCK,
    ),
    inductor("cpp_wrapper", "Inductor with its C++ wrapper", {"cpp_wrapper": True}, pack=16, **_STOCK),
    inductor(
        "aot_inductor",
        "AOTInductor: exported, compiled to a package, and loaded",
        {},
        form=lambda options: f"return recorded_per_shape(lambda arguments: packaged(arguments, {options}))",
        refuses=lambda graph: not_exportable(graph) or (None if graph.inputs else "a package needs an input"),
        listing="",
        pack=16,
        **_STOCK,
    ),
)


def autocast_modes(api: Framework) -> tuple[Mode, ...]:
    """Autocast changes what ops mean. So it has a baseline of its own, which is also its reference."""
    return (
        Mode(
            "eager_autocast",
            "op by op, under autocast to bfloat16",
            "return under_autocast(model)",
            api=api,
            refuses=_not_for_autocast,
            is_extra=True,
            is_own_reference=True,
        ),
        inductor(
            "autocast",
            "Inductor under autocast to bfloat16",
            {},
            form=lambda options: compiled(f"dynamic=False, options={options}", around="under_autocast({})"),
            api=api,
            refuses=_not_for_autocast,
            is_extra=True,
            weight=0.6,
        ),
    )
