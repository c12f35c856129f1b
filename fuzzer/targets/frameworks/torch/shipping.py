"""The ways in which people ship a compiled model, as further modes of PyTorch."""

from dataclasses import replace
from typing import Any

from fuzzer.graph.graph import Graph
from fuzzer.targets.framework import Framework
from fuzzer.targets.frameworks.torch.autograd import changes_autograd
from fuzzer.targets.frameworks.torch.backends import FROZEN, PACKAGED, torch_compile
from fuzzer.targets.frameworks.torch.modes import CHEAPER_COMPILES, in_inductor, inductor, not_exportable, scheduled
from fuzzer.targets.mode import UNCOMPILED, Contract, Mode, Options, Scheduling, Screening


def _without_short_cuts(name: str, about: str, options: Options, **fields: Any) -> Mode:
    """These modes compile their C++ in ways of their own."""
    return inductor(name, about, options, scheduled(0.4, 30, pack=16, is_extra=True), screening=Screening(), **fields)


def _frozen(name: str, about: str, options: Options, weight: float, refusals: str = "") -> Mode:
    """These modes reset the compiler for each graph. They differ from `inductor` only where a layer has weights."""
    return inductor(
        name,
        about,
        {"freezing": True, **options},
        scheduled(weight, 30, pack=1, is_extra=True, family_weights={"inference": 600}, native_factor=0.25),
        build=FROZEN,
        screening=Screening(CHEAPER_COMPILES),
        contract=Contract(refuses=_not_freezable, refusals=refusals, holds_weights=True),
        listing="",
    )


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
    if changes_autograd(graph):
        return "a backward or an op of one's own must be told of autocast, and its regions fix their own dtypes"
    is_cast = any(node.dtype == "float32" and node.family in ("matmul", "network", "native") for node in graph.ops)
    return None if is_cast else "autocast leaves these ops as they are"


def _not_packageable(graph: Graph) -> str | None:
    return not_exportable(graph) or (None if graph.inputs else "a package needs an input")


MODES = (
    inductor(
        "inductor_automatic",
        "torch.compile with no arguments: a size or a number becomes symbolic once it has changed",
        {},
        scheduled(1, first_job_seconds=30, is_extra=True, is_replayed=True, family_weights={"twins": 40, "objects": 4}),
        build=torch_compile(dynamic=None),
        contract=Contract(is_dynamic=True, refusals="Dynamo compiled no part of this function"),
    ),
    inductor(
        "channels_last",
        "Inductor on inputs whose channels come last in memory",
        {},
        scheduled(0.4, is_extra=True),
        build=torch_compile(wrapper="on_channels_last"),
        contract=Contract(refuses=_not_for_channels_last),
    ),
    _frozen("freezing", "Inductor with the inputs after the first as frozen weights", {}, 0.7).existing_for(
        *in_inductor("freezing.py", "fx_passes/binary_folding.py", "fx_passes/mkldnn_fusion.py", "mkldnn_lowerings.py")
    ),
    # With one candidate nothing is timed, so a template runs whether or not it is the fastest.
    replace(
        _frozen(
            "gemm_templates",
            "Inductor with frozen weights, and its own C++ templates for matrix products",
            {"max_autotune": True, "max_autotune_gemm_backends": "CPP"},
            0.5,
            refusals="NoValidChoicesError",
        ),
        devices=("cpu",),
    ).existing_for(*in_inductor("codegen/cpp_gemm_template.py", "codegen/cpp_micro_gemm.py")),
    _without_short_cuts("cpp_wrapper", "Inductor with its C++ wrapper", {"cpp_wrapper": True}).existing_for(
        *in_inductor("codegen/cpp_wrapper_cpu.py")
    ),
    _without_short_cuts(
        "aot_inductor",
        "AOTInductor: exported, compiled to a package, and loaded",
        {},
        build=PACKAGED,
        contract=Contract(refuses=_not_packageable),
        listing="",
    ).existing_for(*in_inductor("package/package.py")),
)


def autocast_modes(api: Framework) -> tuple[Mode, ...]:
    """Autocast changes what ops mean. So it has a baseline of its own, which is also its reference."""
    return (
        Mode(
            "eager_autocast",
            "op by op, under autocast to bfloat16",
            replace(UNCOMPILED, wrapper="under_autocast"),
            api=api,
            contract=Contract(refuses=_not_for_autocast, is_own_reference=True),
            scheduling=Scheduling(is_extra=True),
        ),
        inductor(
            "autocast",
            "Inductor under autocast to bfloat16",
            {},
            scheduled(0.6, is_extra=True),
            build=torch_compile(wrapper="under_autocast"),
            api=api,
            # Autocast may change the dtype of a carry or of one branch, which only Python's own control flow takes.
            contract=Contract(refuses=_not_for_autocast, refusals=r"(?s)have same metadata.*'dtype: .*bfloat16"),
        ),
    )
