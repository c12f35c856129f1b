"""PyTensor. Theano, from which it descends, shares most of this."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuzzer.graph.graph import Graph
from fuzzer.graph.types import HALVES, Scalar, dtype_of
from fuzzer.targets.emit.common import NUMPY_VIEWS
from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.emit.lowering import Call
from fuzzer.targets.emit.source import runtime_file, runtime_module
from fuzzer.targets.framework import Autodiff, Framework, Installation, IssueForm, Process, Writing
from fuzzer.targets.frameworks.instruments import listing_in, probe_in
from fuzzer.targets.frameworks.pytensor.table import TABLE
from fuzzer.targets.mode import Code, Compilation, Execution, Instruments, Mode, Needs, Options, Scheduling, Switch

_API = runtime_file(__name__, "api")
SHARED_HELPERS = runtime_file(__name__, "helpers").body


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


def _rewritten(options: Options, _graph: Graph) -> Code:
    """The options are the linker, and False for each tag of rewrites that is excluded."""
    tags = ", ".join(repr(tag) for tag, value in options.items() if value is False)
    excluding = f".excluding({tags})" if tags else ""
    return Code(f'function(Mode("{options["linker"]}", "fast_run"){excluding})')


def rewriting(
    name: str, about: str, linker: str, weight: float, off: Sequence[str] = (), pack: int = 1, **fields: Any
) -> Mode:
    build = Compilation(_rewritten, {"linker": linker, **dict.fromkeys(off, False)})
    fields |= {"scheduling": Scheduling(weight, pack), "instruments": Instruments(probe_in(__name__))}
    mode = Mode(name, about, build, devices=("cpu",), listing=listing_in(__name__), **fields)

    def without_phase(tag: str) -> Switch:
        check = f"{runtime_module(__name__, 'check_tag')}.require_tag({tag!r})"
        return Switch(f"rewrites.{tag}", f"the {tag} rewrites", mode.with_options({tag: False}), check)

    on_python = Switch(f"linker.{linker}", f"the {linker} linker", mode.with_options({"linker": "py"}))
    return mode.with_switches([*map(without_phase, _PHASES), on_python])


def shared_modes(library: str, imports: str, flags: str) -> tuple[Mode, ...]:
    # With a C++ compiler in sight, even the Python linker would compile each constant that it folds.
    python: dict[str, Any] = {"environment": {f"{library.upper()}_FLAGS": f"{flags},cxx="}}
    # The first function that is compiled as C also compiles the virtual machine.
    warmup = f'{imports}\nx = pt.vector()\ncompile_function([x], x + 1, mode=Mode("cvm", None))'
    execution = Execution(warmup, timeout=180)
    plain = 'return function(Mode("py", None))'
    return (
        Mode("plain", "no rewrites, on the Python linker", plain, devices=("cpu",), **python),
        rewriting("rewritten", "all rewrites, on the Python linker", "py", 2, **python),
        rewriting("no_inplace", "the same with in-place rewrites off", "py", 0.5, ["inplace"], **python),
        rewriting("no_fusion", "the same with fusion off", "py", 0.5, ["fusion"], **python),
        rewriting("c", "all rewrites, compiled as C", "cvm", 1, needs=Needs(cpp_compiler=True), execution=execution),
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
        rewriting("numba", "all rewrites, compiled by Numba", "numba", 2, pack=8, execution=Execution(timeout=180)),
    ),
    not_implemented=r"^NotImplementedError|^NullTypeGradError|^MethodNotDefined",
    lacks={
        **dict.fromkeys(HALVES, "it does not compute in half types"),
        **dict.fromkeys(("bitwise_left_shift", "bitwise_right_shift", "copysign", "hypot"), "it has no such op"),
    },
    autodiff=Autodiff("inside", "gradients({ys}, {xs}, {dys})"),
    allowances=(),
    writing=Writing(
        wrap_result=marking_size_one_axes("pt.specify_broadcastable({}, {})"),
        has_strides=True,
        outside_table=NUMPY_VIEWS,
    ),
    installation=Installation(
        # Numba compiles the functions of link.numba, and cannot compile the notes that coverage puts in them.
        covered_modules=r"pytensor\.(graph|tensor|scalar|compile|link(?!\.numba))\b"
    ),
    process=Process(
        environment={"PYTENSOR_FLAGS": _FLAGS, "NUMBA_NUM_THREADS": "1"},
        before_import=runtime_module(__name__, "private_cache") + "\n",
        gibibytes=0.8,
    ),
)
