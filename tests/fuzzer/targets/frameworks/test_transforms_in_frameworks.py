"""Branches, loops, vmap, forward mode and second derivatives, in real frameworks."""

import pytest

from fuzzer.graph.pack import pack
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
