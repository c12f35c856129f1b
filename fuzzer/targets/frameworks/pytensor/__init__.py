"""PyTensor. Theano, from which it descends, shares most of this."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzer.graph.types import HALVES, Scalar, dtype_of
from fuzzer.targets.emit.common import NUMPY_VIEWS
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.lowering import Call
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Autodiff, Framework, IssueForm, Mode, Switch
from fuzzer.targets.frameworks.pytensor.table import TABLE
from fuzzer.targets.frameworks.switches import with_switches

_API = runtime_file(__name__, "api")
SHARED_HELPERS = runtime_file(__name__, "helpers").body
_LISTING = runtime_file(__name__, "listing").then("return generated_code(compiled, *arguments)")
_PROBE = runtime_file(__name__, "probe").text


# A rewrite that fails would otherwise only be logged. The default mode is for ops that hold a graph of their own.
FLAGS = "on_opt_error=raise,on_shape_error=raise,linker=py,optimizer=None"
_PHASES = ("inplace", "fusion", "BlasOpt", "uncanonicalize", "specialize", "stabilize", "canonicalize", "useless")


def _takes_number(value: Scalar, dtype: str) -> bool:
    """A Python number gets the smallest dtype that holds it, and the tensor is widened to meet that."""
    if dtype_of(dtype).is_float:
        with np.errstate(over="ignore"):
            return abs(value) < 2**15 if isinstance(value, int) else float(np.float32(value)) == value
    return dtype_of(dtype).is_signed


def marking_size_one_axes(text: str) -> Callable[[Call, str], str]:
    """An axis broadcasts only if its size is known to be 1, which ops that change shapes may lose track of."""

    def wrap_result(call: Call, expression: str) -> str:
        axes = [axis for axis, size in enumerate(call.result.shape) if size == 1]
        keeps_track = call.node.record.family in ("unary", "binary", "comparison", "selection", "cast")
        return text.format(expression, ", ".join(map(str, axes))) if axes and not keeps_track else expression

    return wrap_result


def rewriting(name: str, about: str, linker: str, excluded: Sequence[str] = (), **fields: Any) -> Mode:
    def build(*more: str, linker: str = linker) -> str:
        tags = ", ".join(map(repr, [*excluded, *more]))
        return f'return function(Mode("{linker}", "fast_run"){f".excluding({tags})" if tags else ""})'

    mode = Mode(name, about, build(), devices=("cpu",), listing=_LISTING, probe=_PROBE, **{"pack": 1, **fields})

    def without_phase(tag: str) -> Switch:
        check = runtime_file(__name__, "check_tag").then(f"require_tag({tag!r})")
        return Switch(f"rewrites.{tag}", f"the {tag} rewrites", replace(mode, build=build(tag)), check)

    on_python = Switch(f"linker.{linker}", f"the {linker} linker", replace(mode, build=build(linker="py")))
    return with_switches(mode, [*(without_phase(tag) for tag in _PHASES if tag not in excluded), on_python])


def shared_modes(library: str, imports: str, flags: str) -> tuple[Mode, ...]:
    # With a C++ compiler in sight, even the Python linker would compile each constant that it folds.
    python: dict[str, Any] = {"environment": {f"{library.upper()}_FLAGS": f"{flags},cxx="}}
    warmup = f"{imports}\n{runtime_file(__name__, 'warmup').text}"
    plain = 'return function(Mode("py", None))'
    return (
        Mode("plain", "no rewrites, on the Python linker", plain, devices=("cpu",), **python),
        rewriting("rewritten", "all rewrites, on the Python linker", "py", weight=2, **python),
        rewriting("no_inplace", "the same with in-place rewrites off", "py", ["inplace"], weight=0.5, **python),
        rewriting("no_fusion", "the same with fusion off", "py", ["fusion"], weight=0.5, **python),
        rewriting("c", "all rewrites, compiled as C", "cvm", needs_compiler=True, warmup=warmup, timeout=180),
    )


_FLAGS = f"{FLAGS},numba__cache=False"
FRAMEWORK = Framework(
    name="pytensor",
    about="PyTensor",
    module="pytensor",
    tested_version="3.0.7",
    requirements=lambda version, _device: [f"pytensor=={version}", "numba"],
    imports=_API.imports,
    helpers=_API.body + SHARED_HELPERS,
    issue_form=IssueForm(
        "https://github.com/pymc-devs/pytensor/issues",
        description="Describe the issue",
        log="Error message",
        versions="Version information",
    ),
    table=TABLE,
    constant=lambda call: f"pt.constant({numpy_constant(call)})",
    scalar=lambda text, dtype: f'pt.constant(np.array({text}, "{dtype}"))',
    takes_number=_takes_number,
    modes=(
        *shared_modes("pytensor", _API.imports, _FLAGS),
        rewriting("numba", "all rewrites, compiled by Numba", "numba", pack=8, timeout=180, weight=2),
    ),
    outside_table=NUMPY_VIEWS,
    has_strides=True,
    wrap_result=marking_size_one_axes("pt.specify_broadcastable({}, {})"),
    environment={"PYTENSOR_FLAGS": _FLAGS, "NUMBA_NUM_THREADS": "1"},
    before_import=runtime_file(__name__, "private_cache").text,
    not_implemented=r"^NotImplementedError|^NullTypeGradError|^MethodNotDefined",
    lacks={
        **dict.fromkeys(HALVES, "it does not compute in half types"),
        **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift", "copysign", "hypot"), "it has no such op"),
    },
    autodiff=Autodiff("inside", "gradients({ys}, {xs}, {dys})"),
    allowances=(),
    # Numba compiles the functions of link.numba, and cannot compile the notes that coverage puts in them.
    covered_modules=r"pytensor\.(graph|tensor|scalar|compile|link(?!\.numba))\b",
    gibibytes=0.8,
)
