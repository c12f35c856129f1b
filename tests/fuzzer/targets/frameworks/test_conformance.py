"""Every op and dtype in every framework's baseline. `--write-support` rewrites docs/support.md from the results."""

import re

import pytest

from fuzzer.targets.frameworks import BUILT_IN, find_framework
from fuzzer.targets.target import find_mode
from tests.support.conformance import judgements, section
from tests.support.helpers import ROOT

pytestmark = pytest.mark.frameworks
PAGE = ROOT / "docs" / "support.md"
BASELINES = [
    (framework.name, mode.name)
    for framework in map(find_framework, BUILT_IN)
    for mode in framework.modes
    if mode is framework.baseline_of(mode) and not framework.planted
]
# Where these plain examples meet a real bug: "op" or "op:dtype". Anything else that fails is a wrong lowering.
_WIDENED_SCANS = dict.fromkeys(("cumulative_sum", "cumulative_prod"), "the Python linker widens, against the op's type")
BUGS = {
    "tensorflow": dict.fromkeys(("gelu:float64", "leaky_relu:float64"), "a constant is rounded to float32"),
    "tvm": {
        **{f"{op}:bfloat16": "it is not taken for a float" for op in ("logaddexp", "argmax", "argmin")},
        **{f"{op}:bfloat16": "the order is wrong" for op in ("sort", "argsort", "top_k", "argtop_k")},
        **dict.fromkeys(("negative:uint8", "sign:uint8"), "it makes an unsigned -1"),
        **dict.fromkeys(("equal:bool", "not_equal:bool"), "LLVM is given a float comparison"),
        **{
            f"{op}:{dtype}": "the result is float32, against the op's type"
            for op in ("batch_norm", "batch_norm_train")
            for dtype in ("float16", "bfloat16")
        },
    },
    "pytensor": {**_WIDENED_SCANS, "pad": "the result is always floatX", "triu:bool": "it subtracts from a bool mask"},
    "theano": _WIDENED_SCANS,
}


@pytest.mark.parametrize(("name", "mode"), BASELINES)
def test_every_op_and_dtype_is_right_or_listed_as_unsupported(name, mode, examiner_of, request):
    examiner = examiner_of(name)
    baseline = find_mode(examiner.framework, mode)
    judged = judgements(examiner, baseline)
    ours = section(examiner.framework, baseline, judged)
    head, *sections = re.split(r"\n(?=## )", PAGE.read_text())
    by_title = {text.partition("\n")[0]: text for text in sections}
    if request.config.getoption("--write-support"):
        by_title[f"## {name}:{mode}"] = ours
        PAGE.write_text("\n".join([head, *by_title.values()]))
    wrong = {
        f"{op}:{dtype}": f"{judgement.verdict}: {judgement.detail}"
        for (op, dtype), judgement in judged.items()
        if judgement.verdict not in ("ok", "unsupported")
        and not (judgement.is_finding and {op, f"{op}:{dtype}"} & BUGS.get(name, {}).keys())
    }
    assert not wrong, "\n".join(f"{case} {why}" for case, why in wrong.items())
    assert by_title.get(f"## {name}:{mode}") == ours
