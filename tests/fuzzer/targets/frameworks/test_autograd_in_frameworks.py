"""Hooks, a backward of one's own and their like, in real frameworks."""

from dataclasses import replace

import pytest

from corpus.export.snippet.draft import SnippetWriter
from fuzzer.graph.text.printer import to_text
from fuzzer.targets.target import find_mode
from tests.support.autograd_programs import HOOK, NO_GRAD, OWN_BACKWARD, PROGRAMS, SELECTIVE
from tests.support.helpers import with_x

pytestmark = pytest.mark.frameworks

# For each program: what is replaced while it runs, the faulty replacement, and the verdict that this must get.
SKIPPED_BACKWARD = "classmethod(lambda cls, *xs: cls.forward(mock.Mock(), *xs))"
FAULTS = {
    "own_backward": ("torch.autograd.Function.apply", SKIPPED_BACKWARD, "wrong-gradient"),
    "dirty": ("torch.autograd.Function.apply", SKIPPED_BACKWARD, "wrong-gradient"),
    "hook": ("torch.Tensor.register_hook", "lambda *_: None", "wrong-gradient"),
    "no_grad": ("torch.no_grad", "torch.enable_grad", "wrong-gradient"),
    "autocast": ("torch.autocast", "lambda *args, stock=torch.autocast, **_: stock(*args)", "wrong-dtype"),
    "custom_op": ("torch.Tensor.copy_", "lambda x, _: x", "wrong-value"),
    "random": ("torch.set_rng_state", "lambda _: None", "wrong-gradient"),
    "written_argument": ("torch.Tensor.__imul__", "lambda x, y: (x.data.mul_(y), x)[1]", "wrong-gradient"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_eager_is_right_and_a_planted_fault_is_caught(torch, name):
    target, replacement, verdict = FAULTS[name]
    sound = torch.run_baseline(with_x(PROGRAMS[name]))
    assert sound.judgement.verdict == "ok", sound.judgement.detail
    planting = f"\nfrom unittest import mock\nrun = mock.patch({target!r}, {replacement})(run)\n"
    outcome = torch.session.run(sound.graph, torch.baseline, addition=planting)
    assert torch.judged(sound, torch.baseline, outcome).judgement.verdict == verdict


def test_the_partitioner_gets_the_budget(torch):
    noting = """
from unittest import mock
from torch._functorch import partitioners
ANSWER = []
def noting(*args, memory_budget, stock=partitioners.choose_saved_values_set):
    ANSWER.append(memory_budget)
    return stock(*args, memory_budget=memory_budget)
run = mock.patch.object(partitioners, "choose_saved_values_set", noting)(run)
"""
    sound, mode = torch.run_baseline(with_x(SELECTIVE)), find_mode(torch.framework, "aot_eager")
    outcome = torch.session.run(sound.graph, mode, addition=noting)
    assert outcome.answer == [0.25] and torch.judged(sound, mode, outcome).judgement.verdict == "ok"


def test_a_gradient_passes_through_an_argument_that_a_native_call_writes(torch):
    graph = torch.parse('x = input((3,), "float32", seed=1)\ntorch.Tensor.mul_(x, 3)\ny = x + 1\noutput(grad(y, x))')
    run = torch.run_baseline(graph)
    assert run.judgement.verdict == "ok" and run.outcome.calls[0][0].tolist() == [3, 3, 3]


@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_other_frameworks_have_these_gradients_too(examiner_of, framework):
    for text in (OWN_BACKWARD, HOOK, NO_GRAD):
        assert examiner_of(framework).run_baseline(with_x(text)).judgement.verdict == "ok", text


def test_a_snippet_has_the_function_as_a_person_would_write_it(torch, planted_findings):
    place = {"call": 0, "position": 1, "index": [0, 0]}
    finding = replace(planted_findings("imprecise")[0], graph=to_text(with_x(OWN_BACKWARD)), framework="torch", **place)
    framework = torch.framework
    text = SnippetWriter(finding, framework, framework.idiom, framework.baseline, is_plain=True, has_eager=False).text()
    assert "(torch.autograd.Function):\n    @staticmethod\n    def forward(ctx, a):" in text
    # Its last line holds eager's gradient to that of misfuse's evaluator.
    outcome = torch.session.run(with_x(HOOK), torch.baseline, addition=f"\nexec({text!r}, {{}})\n")
    assert outcome.status == "ran", outcome.message
