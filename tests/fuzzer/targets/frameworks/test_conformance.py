"""Every op and dtype in every framework's baseline. `--write-docs` rewrites docs/reference/support.md."""

import re

import pytest

from fuzzer.targets.frameworks import BUILT_IN, find_framework
from fuzzer.targets.install.environments import cache_dir
from fuzzer.targets.run.session import Session
from fuzzer.targets.target import find_mode
from oracles.examiner import Examiner
from tests.support.conformance import judgements, section
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
PAGE = ROOT / "docs" / "reference" / "support.md"
# Attention in bfloat16 is inconclusive where its sums are in that dtype too.
PASSING = ("ok", "inconclusive", "unsupported")
BASELINES = [
    pytest.param(framework.name, mode.name, marks=[pytest.mark.slow] if framework.name == "tvm" else [])
    for framework in map(find_framework, BUILT_IN)
    for mode in framework.modes
    if mode is framework.baseline_of(mode) and not (framework.planted or mode.contract.is_own_reference)
]


def bug(verdict, ops, dtypes):
    return {f"{op}:{dtype}": verdict for op in ops.split() for dtype in dtypes.split()}


# Where these plain examples meet a real bug, and its verdict. Any other failure is a wrong lowering. A bug that is
# gone fails the test too, so that no entry goes on excusing an op.
NARROW = "bool int8 uint8 int16 int32"
# The Python linker's scans give int64, whatever the graph says.
WIDENED_SCANS = bug("wrong-dtype", "cumulative_sum cumulative_prod", NARROW)
BUGS = {
    # Their constants are rounded to float32.
    "tensorflow": bug("wrong-value", "gelu leaky_relu", "float64"),
    "mxnet": bug("wrong-value", "leaky_relu layer_norm", "float64"),
    "theano": WIDENED_SCANS,
    "pytensor": {
        **WIDENED_SCANS,
        **bug("wrong-dtype", "pad", f"{NARROW} int64 float32"),  # the result is always floatX
        **bug("error", "triu", "bool"),
    },
    "tvm": {
        **bug("error", "logaddexp argmax argmin pow grad", "bfloat16"),  # bfloat16 is not taken for a float
        **bug("error", "atan2 asin acos atan sinh cosh asinh acosh", "float16"),  # the code generator has no intrinsic
        **bug("error", "negative sign", "uint8"),
        **bug("error", "equal not_equal", "bool"),
        **bug("wrong-value", "sort argsort top_k argtop_k", "bfloat16"),
        **bug("wrong-dtype", "batch_norm batch_norm_train", "float16 bfloat16"),
    },
}


@pytest.fixture
def examiner(name, examiner_of, monkeypatch):
    """JAX compiles each op by itself, so here it gets its own cache of compiled programs. Probes cannot use that."""
    if name != "jax":
        yield examiner_of(name)
        return
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache_dir() / "test-compiles" / "jax"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with Session(examiner_of(name).session.target) as session:
        yield Examiner(session)


@pytest.mark.parametrize(("name", "mode"), BASELINES)
def test_every_op_and_dtype_is_right_or_listed_as_unsupported(name, mode, examiner, request):
    baseline = find_mode(examiner.framework, mode)
    judged = judgements(examiner, baseline)
    ours = section(examiner.framework, baseline, judged)
    head, *sections = re.split(r"\n(?=## )", PAGE.read_text())
    by_title = {text.partition("\n")[0]: text for text in sections}
    if request.config.getoption("--write-docs"):
        by_title[f"## {name}:{mode}"] = ours
        PAGE.write_text("\n".join([head, *by_title.values()]))
    failing = {f"{op}:{dtype}": each for (op, dtype), each in judged.items() if each.verdict not in PASSING}
    details = "\n".join(f"{case} {judgement.verdict}: {judgement.detail}" for case, judgement in failing.items())
    assert {case: judgement.verdict for case, judgement in failing.items()} == BUGS.get(name, {}), details
    assert by_title.get(f"## {name}:{mode}") == ours
