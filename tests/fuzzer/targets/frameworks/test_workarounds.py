"""The one list of places where misfuse writes something unusual to step round a framework's fault."""

import re
from dataclasses import dataclass, replace

import pytest

from fuzzer.targets.emit.program import emit
from fuzzer.targets.target import find_mode
from tests.support.helpers import check_table, with_x


@dataclass(frozen=True)
class Workaround:
    target: str
    what: str
    why: str
    graph: str
    ours: str  # a regular expression for the workaround in the program
    usual: str  # what would stand there
    verdict: str  # with that


NAN_BESIDE_A_GRADIENT = "y = tanh(x * x)\noutput(y, sqrt(x), grad(y, x))"
WORKAROUNDS = [
    Workaround(
        "torch:aot_eager",
        "Outputs that no gradient is taken of are detached, in every mode.",
        "A compiled backward pass sends zeros through them, and zero times NaN is NaN.",
        NAN_BESIDE_A_GRADIENT,
        r"(?<=\d)\.detach\(\)",
        "",
        "wrong-gradient",
    ),
    Workaround(
        "torch:eager",
        "Floats are detached before a sum or product with an integer `dtype`.",
        "Autograd raises instead of recording no gradient.",
        "output(sum(x, axis=0, dtype='int32'), grad(x * x, x))",
        r"\bx\.detach\(\)",
        "x",
        "error",
    ),
    Workaround(
        "tvm:fused",
        "The function that Relax's Gradient pass makes returns only the gradients.",
        "FuseOps fails on a tuple that is taken out of a tuple.",
        "output(grad(x * x, x))",
        r"builder\.normalize\(flat\), .adjoint.\)\(\*arguments\)\)",
        "adjoint.without_attr('global_symbol'), 'adjoint')(*arguments))\n    found = emit(found[1])",
        "error",
    ),
    Workaround(
        "mxnet:hybridized",
        "Gradients come from a block that has only the differentiated outputs.",
        "A hybridized backward pass sends zeros through the others, even blocked ones.",
        NAN_BESIDE_A_GRADIENT,
        r"compiled\(\*arguments, pick=pick\)",
        "pick(compiled(*arguments))",
        "wrong-gradient",
    ),
]


@pytest.mark.frameworks
@pytest.mark.parametrize("workaround", WORKAROUNDS, ids=lambda workaround: workaround.target)
def test_a_workaround_is_still_needed(workaround, examiner_of, monkeypatch):
    examiner, graph = examiner_of(workaround.target), with_x(workaround.graph)
    mode = find_mode(examiner.framework, workaround.target.partition(":")[2])
    assert examiner.examine(graph, mode).judgement.verdict == "ok"

    def emit_the_usual(*arguments):
        program = emit(*arguments)
        return replace(program, source=re.sub(workaround.ours, workaround.usual, program.source))

    monkeypatch.setattr("fuzzer.targets.run.session.emit", emit_the_usual)
    judgement = examiner.examine(graph, mode).judgement
    assert judgement.verdict == workaround.verdict, judgement.detail


def test_the_page_of_workarounds_is_up_to_date(request):
    rows = [[f"`{each.target}`", each.what, each.why, f"`{each.verdict}`"] for each in WORKAROUNDS]
    check_table(request, "workarounds.md", rows)
