"""The calls of jax.lax, for which JAX's folder has a dialect and shadows, and no code for any one op."""

import pytest

from cluster.jobs import FuzzJob
from cluster.settings.model import Settings
from cluster.worker.search import Search
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.native.catalogue import live_names
from fuzzer.targets.native.names import shipped_names
from mutators.search.chooser import Guidance
from oracles.selftest import self_test_reference
from tests.support.helpers import findings_of, result_in, run_script

JAX = find_framework("jax")
X = 'x = input((2, 3), "float32", seed=1)\n'
# This compiler forgets the `reverse` of a running maximum.
FAULTY_JIT = """
from unittest import mock
right = jax.lax.cummax
def faulty(*arguments):
    with mock.patch("jax.lax.cummax", lambda x, axis=0, reverse=False: right(x, axis)):
        return model(*arguments)
return jax.jit(faulty)
"""


@pytest.fixture
def jax(examiner_of):
    return examiner_of("jax")


@pytest.mark.parametrize(
    "name",
    [
        *("jax.pure_callback", "jax.debug.print", "jax.numpy.load", "jax.config.update", "jax.lax.add_p.bind"),
        *(f"jax.lax.{name}" for name in ("psum", "axis_index", "create_token", "after_all", "rng_uniform", "empty")),
        *(f"jax.lax.{name}" for name in ("scan", "map", "cond", "reduce", "scatter_apply", "broadcast_shapes")),
    ],
)
def test_no_program_is_written_for_what_is_no_tensor_op(name):
    with pytest.raises(Unsupported, match="not among the tensor ops"):
        emit(parse(f"{X}y = {name}(x)  # -> float32[2, 3]\noutput(y)"), JAX, JAX.baseline, "cpu")


@pytest.mark.frameworks
def test_the_shipped_names_and_the_reference_fit_the_tested_version(jax):
    assert set(live_names(jax.session)) == shipped_names(JAX.native)
    self_test_reference(jax)


@pytest.mark.frameworks
def test_a_call_is_typed_or_refused_by_the_framework(jax):
    graph = jax.parse(X + "top, at = jax.lax.top_k(jax.lax.convert_element_type(x, jnp.float16), 2)\noutput(top, at)")
    assert "top, at = jax.lax.top_k(v1, 2)  # -> float16[2, 2], int32[2, 2]" in to_text(graph)
    with pytest.raises(GraphError, match="jax refuses"):
        jax.parse(X + "output(jax.lax.rev(x, (2,)))")
    with pytest.raises(GraphError, match="gives a Python number"):
        jax.parse(X + "output(jax.lax.stop_gradient(True))")


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("y = jax.lax.cumsum(jax.lax.div(x * x + x, jax.lax.sqrt(x * x)), axis=1)\noutput(y, grad(y, x))", "ok"),
        ("y = jax.lax.neg(x)\ny[0] = 1.0\noutput(jax.lax.mul(y, x))", "ok"),
        ('output(jax.lax.index_in_dim(x, astype(x[0, 0] > 9, "int32")))', "undefined"),
        ('output(jax.lax.convert_element_type(x * 1e30, "int8"))', "undefined"),
    ],
)
def test_sound_calls_are_no_finding_under_jit(jax, text, verdict):
    assert result_in(jax, jax.parse(X + text), "jit").judgement.verdict == verdict


@pytest.mark.frameworks
def test_a_planted_fault_is_judged_shrunk_and_exported(jax, monkeypatch, tmp_path):
    monkeypatch.setitem(vars(JAX.mode_named("jit")), "build", FAULTY_JIT)
    monkeypatch.setitem(vars(JAX.mode_named("jit")), "switches", ())
    graph = jax.parse('output(jax.lax.neg(jax.lax.cummax(input((3,), "float32", values=[1, 2, 3]), reverse=True)))')
    *_, finding = findings_of(jax, graph, "jit")
    [call] = finding.parsed.ops
    assert (finding.verdict, call.op, call.attrs["reverse"], call.type.size) == (
        "wrong-value",
        "jax.lax.cummax",
        True,
        2,
    )
    python = jax.session.target.python
    assert run_script(finding, tmp_path, python).returncode == 1
    mended = run_script(finding, tmp_path, python, lambda text: text.replace("jax.jit(faulty)", "jax.jit(model)"))
    assert mended.returncode == 0, mended.stderr


@pytest.mark.frameworks
def test_a_campaign_mutates_the_calls_that_it_is_given_and_needs_no_catalogue(jax):
    parent = to_text(jax.parse(X + "output(jax.lax.cummax(x, axis=1))"))
    job = FuzzJob(range(6), (), guidance=Guidance(dict.fromkeys(range(5), parent)))
    *mutants, new = Search(Settings.checked(targets=["jax"], graphs=6, seed=0)).graphs(job, jax, jax.baseline)
    assert len({graph.structure_digest for graph in mutants if "jax.lax.cummax" in to_text(graph)}) > 2
    assert new.is_portable
