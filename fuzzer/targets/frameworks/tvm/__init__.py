"""Apache TVM, through Relax. `model` emits one dataflow block."""

from collections.abc import Sequence
from dataclasses import replace

from fuzzer.targets.emit.constants import numpy_constant
from fuzzer.targets.framework import Autodiff, Framework, IssueForm, Mode
from fuzzer.targets.frameworks.tvm.table import LACKS, TABLE

IMPORTS = """
import ml_dtypes
import numpy as np
import tvm
from tvm import relax
from tvm.relax import op as R
"""

HELPERS = """
def to_tensor(dtype, array):
    return tvm.runtime.tensor(np.array(array, dtype, order="C"), tvm.device(DEVICE))


def to_numpy(tensor):
    array = tensor.numpy()
    return array.dtype.name, array.astype(np.float32) if array.dtype == ml_dtypes.bfloat16 else array


def emit(expression):
    return relax.BlockBuilder.current().emit(expression)


def module(body, types):
    builder, parameters = relax.BlockBuilder(), [relax.Var("p%d" % at, one) for at, one in enumerate(types)]
    with builder.function("main", parameters):
        with builder.dataflow():
            result = builder.emit_output(body(*parameters))
        builder.emit_func_output(result)
    return builder.get()


def machine(*passes):
    machines = {}

    def compiled(*arguments):
        shapes = tuple(tuple(x.shape) for x in arguments)
        if shapes not in machines:
            types = [relax.TensorType(tuple(x.shape), str(x.dtype)) for x in arguments]
            mod = module(lambda *parameters: relax.Tuple(model(*parameters)), types)
            with tvm.target.Target("llvm" if DEVICE == "cpu" else "cuda") as target:
                for name in ("DispatchSortScan", *passes):
                    mod = (getattr(relax.transform, name, None) or getattr(relax.backend, name))()(mod)
            machines[shapes] = relax.VirtualMachine(tvm.compile(mod, target), tvm.device(DEVICE))
        return list(machines[shapes]["main"](*arguments))

    return compiled
"""

# Relax differentiates a function with one scalar result.
GRADIENT_HELPERS = """

def gradients(forward, arguments, ys, xs, dys):
    arguments = [*arguments, *(dy for dy in dys if dy is not None)]

    def loss(*parameters):
        count = len(parameters) - sum(dy is not None for dy in dys)
        results, weights = forward(*parameters[:count]), list(parameters[count:])
        terms = [results[y] if dy is None else R.multiply(results[y], weights.pop(0)) for y, dy in zip(ys, dys)]
        totals = [R.sum(term) for term in terms]
        return sum([R.astype(total, emit(totals[0]).ty.dtype) for total in totals[1:]], totals[0])

    mod, sources = module(loss, [one.ty for one in arguments]), sorted(set(xs))
    adjoint = relax.transform.Gradient("main", [mod["main"].params[at] for at in sources])(mod)["main_adjoint"]
    # Only the gradients are returned, since FuseOps fails on any tuple that is taken out of a tuple.
    body = relax.SeqExpr(adjoint.body.blocks, adjoint.body.body[1])
    flat = relax.Function(adjoint.params, body, adjoint.ret_ty.fields[1])
    builder = relax.BlockBuilder.current()
    found = emit(builder.add_func(builder.normalize(flat), "adjoint")(*arguments))
    return [emit(found[sources.index(at)]) for at in xs]
"""

_FUSION = ("LegalizeOps", "AnnotateTIROpPattern", "FoldConstant", "FuseOps", "FuseTIR")
# No pipeline applies these by itself.
_REWRITES = (
    "CanonicalizeBindings",
    "EliminateCommonSubexpr",
    "ExpandMatmulOfSum",
    "AdjustMatmulOrder",
    "ReorderTakeAfterMatmul",
    "ReorderPermuteDimsAfterConcat",
    "CombineParallelMatmul",
    "RemoveRedundantReshape",
    "DeadCodeElimination",
)
_LISTING = """from unittest import mock
with mock.patch.object(tvm, "compile", wraps=tvm.compile) as compile_:
    compiled(*arguments)
return relax.transform.LegalizeOps()(compile_.call_args[0][0]).script()"""
# A fused function is named after its ops, in order. Whole names would nearly all be new, so neighbours are noted.
_PROBE = """import re, tvm

def compiling(module, *_, **__):
    for name in (one.name_hint for one in module.get_global_vars()):
        words = re.sub(r"\\d+|tir_", "", name).split("_")
        for pair in zip(words[1:], words[2:]) if words[0] == "fused" else ():
            note("fused %s %s" % pair)

spy(tvm, "compile", before=compiling)
"""


def _build(passes: Sequence[str]) -> str:
    return f"return machine({', '.join(map(repr, passes))})"


def _pipeline(name: str, about: str, passes: Sequence[str], weight: float = 1) -> Mode:
    mode = Mode(name, about, _build(passes), pack=1, weight=weight, listing=_LISTING, probe=_PROBE)
    switches = (
        replace(mode, name=f"Relax's {off}", build=_build([one for one in passes if one != off]))
        for off in passes
        if off not in ("LegalizeOps", "AnnotateTIROpPattern", "FuseTIR")
    )
    return replace(mode, switches=tuple(switches))


FRAMEWORK = Framework(
    name="tvm",
    about="Apache TVM (Relax)",
    module="tvm",
    tested_version="0.27.0.post1",
    requirements=lambda version, device: [f"apache-tvm{'[cuda]' * (device == 'cuda')}=={version}"],
    imports=IMPORTS,
    helpers=HELPERS,
    has_cuda='tvm.runtime.enabled("cuda") and tvm.cuda().exist',
    issue_form=IssueForm(
        "https://github.com/apache/tvm/issues", reproducer="Steps to reproduce", versions="Environment"
    ),
    table=TABLE,
    constant=lambda call: f'relax.const({numpy_constant(call)}, "{call.result.dtype}")',
    scalar=lambda text, dtype: f'relax.const({text}, "{dtype}")',
    takes_number=lambda _value, _dtype: False,
    modes=(
        _pipeline("unfused", "one kernel for each op", ()),
        # The next mode runs these passes too, and so meets nearly all of their bugs.
        _pipeline("fused", "the default pipeline: constants folded and ops fused", _FUSION, weight=0.15),
        _pipeline("rewritten", "the same, after the optional rewrites", (*_REWRITES, *_FUSION)),
    ),
    wrap_result=lambda _call, text: f"emit({text})",
    environment={"TVM_NUM_THREADS": "1"},
    not_implemented=(
        r"^NotImplementedError|requires the input tensor to have float|FPrimalGradient has not been registered"
        r"|only (support|applies to|accepts)|not supported for|Unsupported input dtype|unknown intrinsic"
        r"|Only Tensors of floating point dtype|differentiation target must be a float"
    ),
    lacks=LACKS,
    autodiff=Autodiff("transform", "gradients(forward, {arguments}, {ys}, {xs}, {dys})", GRADIENT_HELPERS),
    matmuls_in_half=True,  # out_dtype, in which they accumulate, is by default that of the operands
    # It is documented as log(1 + exp(x)). That sum rounds in the operand's dtype, which moves the log by half an eps.
    library_errors={"softplus": {"absolute": 1, "half_absolute": 0.5}},
    gibibytes=0.6,
)
