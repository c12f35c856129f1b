"""Theano: PyTensor's lowering, less what came later and with the layers that PyTensor dropped."""

import math
from dataclasses import replace

from fuzzer.graph.ops.shapes import normal_axes
from fuzzer.graph.types import float_format
from fuzzer.targets.allowances import Allowance, either_sign
from fuzzer.targets.emit.common import from_template
from fuzzer.targets.emit.lowering import Call, Lowering
from fuzzer.targets.emit.source import runtime_file
from fuzzer.targets.framework import Installation, IssueForm
from fuzzer.targets.frameworks import pytensor
from fuzzer.targets.frameworks.pytensor.table import SHARED

_API = runtime_file(__name__, "api")


def _squeeze(call: Call) -> str:
    shape = call.type().shape
    gone = [at for at in normal_axes(call.axis, len(shape)) if shape[at] == 1]
    return f"{call.x}.dimshuffle({[at for at in range(len(shape)) if at not in gone]})"


def _tile(call: Call) -> str:
    """pt.tile needs one count for each axis."""
    counts = (1,) * (call.result.rank - len(call.repetitions)) + call.repetitions
    return f"pt.tile({call.x}, {counts})" if counts else call.x


def _batch_norm(call: Call) -> str:
    x, *vectors = call.args
    shuffle = ["x", 0, *["x"] * (call.result.rank - 2)]
    operands = ", ".join([x, *(f"{vector}.dimshuffle({shuffle})" for vector in vectors)])
    options = f'axes="spatial", epsilon={call.eps}'
    if len(vectors) == 2:
        return f"pt.nnet.bn.batch_normalization_train({operands}, {options})[0]"
    return f"pt.nnet.bn.batch_normalization_test({operands}, {options})"


TABLE: dict[str, Lowering] = {
    **SHARED,
    **dict.fromkeys(("batch_norm", "batch_norm_train"), Lowering("pt.nnet.bn.batch_normalization", _batch_norm)),
    **{name: Lowering(f"pt.nnet.{name}") for name in ("sigmoid", "softplus", "elu")},
    "reciprocal": Lowering("pt.inv"),
    "sign": Lowering("pt.sgn"),
    "matmul": Lowering("pt.dot", lambda call: f"matmul({call.x}, {call.arg(1)})", operator=False),
    "expand_dims": from_template("pt.shape_padaxis({0}, {axis})"),
    "squeeze": Lowering("DimShuffle", _squeeze),
    "broadcast_to": from_template("pt.alloc({0}, *{shape})"),
    "tile": Lowering("pt.tile", _tile),
}

_FLAGS = f"{pytensor.FLAGS},blas.ldflags="
_ALLOWANCES = tuple(
    Allowance(
        name,
        "It is cut off beyond 30 on either side, which costs up to exp(-30).",
        (dtype,),
        ranges=either_sign(30),
        absolute=math.exp(-30) / float_format(dtype).eps,
    )
    for name in ("sigmoid", "softplus")
    for dtype in ("float32", "float64")
)
FRAMEWORK = replace(
    pytensor.FRAMEWORK,
    name="theano",
    about="Theano",
    module="theano",
    tested_version="1.0.5",
    requirements=lambda version, _device: [f"theano=={version}", "numpy==1.23.5", "scipy<1.11", "setuptools<60"],
    imports=_API.imports,
    helpers=_API.body + pytensor.SHARED_HELPERS,
    issue_form=IssueForm(),
    table=TABLE,
    modes=pytensor.shared_modes("theano", _API.imports, _FLAGS),
    writing=replace(pytensor.FRAMEWORK.writing, wrap_result=pytensor.marking_size_one_axes("pt.addbroadcast({}, {})")),
    process=replace(pytensor.FRAMEWORK.process, environment={"THEANO_FLAGS": _FLAGS}, gibibytes=0.5),
    allowances=_ALLOWANCES,
    installation=Installation((3, 11), covered_modules=r"theano\.(gof|tensor|scalar|compile)\b"),
    lacks={**pytensor.FRAMEWORK.lacks, "logaddexp": "it has no such op"},
)
