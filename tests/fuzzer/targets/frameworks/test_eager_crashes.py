"""A native call that kills the baseline is a finding, wherever it is met. The crashes here are planted."""

from dataclasses import replace
from random import Random

import pytest

from fuzzer.errors import MachineError
from fuzzer.graph.native import NoAnswer
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.native.eager import SessionEager
from mutators.generate.draft import Options
from mutators.generate.native import new_native_graph
from mutators.generate.samples import Samples
from oracles.examiner import Examiner
from tests.support.helpers import findings_of

pytestmark = pytest.mark.frameworks
X = 'x = input((4, 3), "float32", seed=1)\n'
CRASHING = f"{X}y = onnx.Elu(tanh(x), alpha=2.0)\n"


@pytest.fixture
def planted_in_elu(examiner_of):
    """From an expression to an examiner whose baseline evaluates it for each Elu, unless its alpha is 1."""

    def examiner(expression="__import__('os').abort()"):
        session = examiner_of("onnxruntime:all").session
        native = session.framework.native

        def text(call):
            is_hit = call.node.op == "onnx.Elu" and call.node.attrs.get("alpha", 1) != 1
            return expression if is_hit else native.text(call)

        session.framework = replace(session.framework, native=replace(native, text=text))
        return Examiner(session)

    return examiner


@pytest.mark.parametrize("rest", ["output(y)", "z = y @ x.T\noutput(onnx.Relu(z))"])
def test_onnxruntime_a_file_whose_call_crashes_is_a_crash(rest, planted_in_elu):
    examiner = planted_in_elu()
    graph = examiner.parse(CRASHING + rest)
    assert "alpha=2.0)  # -> unknown\noutput(y)" in to_text(graph)
    assert to_text(parse(to_text(graph))) == to_text(graph)
    assert examiner.run_baseline(graph).judgement.verdict == "crash"


@pytest.mark.parametrize(("rest", "verdict"), [("output(y)", "ok"), ("output(y + 1)", "aborted")])
def test_onnxruntime_without_the_crash_passes_only_a_file_that_was_read_whole(
    rest, verdict, planted_in_elu, examiner_of
):
    graph = planted_in_elu().parse(CRASHING + rest)
    assert examiner_of("onnxruntime").run_baseline(graph).judgement.verdict == verdict


def test_onnxruntime_a_crash_is_confirmed_and_shrunk(planted_in_elu):
    examiner = planted_in_elu()
    *_, shrunk = findings_of(examiner, examiner.parse(CRASHING + "output(y)"), examiner.baseline.name)
    graph = parse(shrunk.graph)
    assert (shrunk.verdict, [node.op for node in graph.ops], graph.inputs[0].type.size) == ("crash", ["onnx.Elu"], 1)


def test_onnxruntime_the_generator_hands_out_a_mutant_that_crashes(planted_in_elu):
    examiner = planted_in_elu()
    samples = Samples({"Elu": [f"{X}y = onnx.Elu(x, alpha=1.0)\noutput(y)"]}, examiner.eager, examiner.parse)
    options, rng = Options(samples=samples, native_focus=("onnx.Elu",)), Random(0)
    graphs = (new_native_graph(rng, options, gradients=False)[0] for _ in range(200))
    assert examiner.run_baseline(next(one for one in graphs if one.fatal_call)).judgement.verdict == "crash"


@pytest.mark.parametrize(
    ("expression", "error"),
    [("__import__('signal').raise_signal(9)", NoAnswer), ("open('/dev/full', 'wb', 0).write(b'1')", MachineError)],
)
def test_onnxruntime_an_aborted_run_is_no_refusal(expression, error, planted_in_elu):
    eager = SessionEager(planted_in_elu(expression).session)
    with pytest.raises(error):
        parse(CRASHING + "output(y)", eager_for=lambda _: eager)
