"""Every op and dtype in every framework's baseline. `--write-docs` rewrites docs/support.md from the results."""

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


def bug(verdict, ops, dtypes):
    return {f"{op}:{dtype}": verdict for op in ops.split() for dtype in dtypes.split()}


# Where these plain examples meet a real bug, and its verdict. Any other failure is a wrong lowering. A bug that is
# gone fails the test too, so that no entry goes on excusing an op.
BUGS = {}


@pytest.mark.parametrize(("name", "mode"), BASELINES)
def test_every_op_and_dtype_is_right_or_listed_as_unsupported(name, mode, examiner_of, request):
    examiner = examiner_of(name)
    baseline = find_mode(examiner.framework, mode)
    judged = judgements(examiner, baseline)
    ours = section(examiner.framework, baseline, judged)
    head, *sections = re.split(r"\n(?=## )", PAGE.read_text())
    by_title = {text.partition("\n")[0]: text for text in sections}
    if request.config.getoption("--write-docs"):
        by_title[f"## {name}:{mode}"] = ours
        PAGE.write_text("\n".join([head, *by_title.values()]))
    failing = {f"{op}:{dtype}": one for (op, dtype), one in judged.items() if one.verdict not in ("ok", "unsupported")}
    details = "\n".join(f"{case} {judgement.verdict}: {judgement.detail}" for case, judgement in failing.items())
    assert {case: judgement.verdict for case, judgement in failing.items()} == BUGS.get(name, {}), details
    assert by_title.get(f"## {name}:{mode}") == ours
