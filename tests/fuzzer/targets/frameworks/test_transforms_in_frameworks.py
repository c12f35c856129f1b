"""Branches, loops, vmap, forward mode and second derivatives, in real frameworks."""

from dataclasses import replace

import pytest

from corpus.triage.caveats import DISCLAIMED, caveats_of
from fuzzer.graph.pack import pack
from fuzzer.graph.text.printer import to_text
from tests.fuzzer.graph.test_regions import CHECKPOINT, TRAINING, verdict_in
from tests.fuzzer.graph.test_transforms import COND, JVP, PROGRAMS, SCAN, SECOND_ORDER, VMAP, WHILE, with_gradient
from tests.support.helpers import with_x

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(("framework", "mode"), [("torch", "aot_eager"), ("jax", "jit"), ("tensorflow", "xla")])
def test_each_transform_is_right(examiner_of, framework, mode):
    for texts in ([COND, WHILE, SCAN, VMAP], [JVP, SECOND_ORDER]):
        assert verdict_in(examiner_of(framework), pack([with_x(text) for text in texts]), mode) == "ok"


def test_tensorflow_recomputes_a_checkpoint_and_takes_gradients_of_bodies(examiner_of):
    for text in (CHECKPOINT, TRAINING):
        assert verdict_in(examiner_of("tensorflow"), with_x(text), "graph") == "ok"


def test_what_a_framework_documents_as_a_limit_is_unsupported(examiner_of):
    assert verdict_in(examiner_of("jax"), with_x(with_gradient(WHILE)), "jit") == "unsupported"
    under_vjp = PROGRAMS["cond"].replace("output(y, z)", "output(grad(y, x) + 1)")
    assert verdict_in(examiner_of("torch"), with_x(under_vjp), "aot_eager") == "unsupported"


def test_a_gradient_through_torchs_while_loop_has_a_caveat(planted_findings):
    def caveats(text):
        graph = to_text(with_x(with_gradient(text)))
        return caveats_of(replace(planted_findings("error")[-1], graph=graph, framework="torch", minimal=True))

    assert DISCLAIMED in caveats(WHILE) and DISCLAIMED not in caveats(SCAN)


def test_export_finds_the_module_of_a_branch_that_reads_a_global(examiner_of):
    text = """
p = input((), "bool", values=True)
def branches():
    order = torch.argsort(x)
    return order, order
output(cond(branches, pred=p))
"""
    examiner = examiner_of("torch")
    assert verdict_in(examiner, examiner.parse(f'x = input((3,), "float32", seed=1){text}'), "export") == "ok"


def test_pytorchs_rules_for_a_carry_raise_no_false_alarm(examiner_of):
    empty = 'e = input((0,), "float32", values=[])\ndef step(carry, row):\n    return -carry\noutput(scan(step, e, x))'
    assert verdict_in(examiner_of("torch"), with_x(empty), "aot_eager") == "ok"
    cast = "def step(carry):\n    return x @ (x.T @ carry)\noutput(while_loop(step, x, steps=1))"
    assert verdict_in(examiner_of("torch"), with_x(cast), "autocast") == "unsupported"
