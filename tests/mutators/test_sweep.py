"""Planned sweeps, on a catalogue of a few samples. The faults are planted in the text of PyTorch's calls."""

from itertools import permutations
from random import Random

import pytest

from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import DTYPES
from fuzzer.targets.mode import Code, Compilation, Mode
from fuzzer.targets.native.catalogue import Catalogue
from mutators.generate.draft import Options
from mutators.generate.native import new_native_graph
from mutators.generate.samples import Compiler, Samples
from mutators.mutate import forms
from mutators.search.chooser import GraphChooser, Guidance
from mutators.sweep.sweeper import Sweeper

pytestmark = pytest.mark.frameworks
X = 'x0 = input((3, 4), "float32", seed=0)\n'
Y = 'x1 = input((3, 4), "float32", seed=1)\n'
ENTRIES = {
    "add": [f"# aten.add\n{X}{Y}output(torch.add(x0, x1, alpha=3))"],
    "pool": [f"# aten.pool\n{X}output(torch.nn.functional.adaptive_avg_pool1d(x0, 3))"],
    "det": [f"# aten.det\n{X}output(torch.linalg.matrix_rank(x0))"],
}


@pytest.fixture
def samples(torch):
    samples = Samples(ENTRIES, torch.eager, torch.parse)
    samples.compiler = Compiler(decomposed=frozenset(["aten.add", "aten.pool"]))
    return samples


def graphs_of(samples, entry, kind):
    sweeper = Sweeper(samples)
    steps = [step for step in sweeper.plan("decompositions").steps if (step.entry, step.kind.name) == (entry, kind)]
    return (planned.graph for planned in map(sweeper.graph_of, steps) if planned)


def planted(function, fault):
    """Gives a mode in which `function` is `fault`, an expression that may call it as `right`."""
    patch = f"__import__('unittest.mock').mock.patch({function!r}, (lambda right: {fault})({function}))"
    return Mode("planted", "", Compilation(Code(f"{patch}(model)")))


def test_torch_a_plan_is_the_same_for_every_worker_and_puts_fallbacks_last(samples):
    first, second = (Sweeper(samples).plan("lowerings") for _ in range(2))
    assert first.outline == second.outline
    assert len(set(first.steps)) == len(first.steps)
    assert "det" not in [step.entry for step in first.steps[:10]]
    assert "det" in [step.entry for step in first.steps]
    assert "det" not in [step.entry for step in Sweeper(samples).plan("decompositions").steps]


def test_torch_a_plan_has_every_pair_of_dtypes(samples):
    calls = [node for graph in graphs_of(samples, "add", "pairs of dtypes") for node in graph.native_calls]
    assert {tuple(one.type.dtype for one in node.tensors) for node in calls} == set(permutations(DTYPES, 2))


@pytest.mark.parametrize(
    ("entry", "kind", "function", "fault"),
    [
        ("add", "edges", "torch.add", "lambda x, y, alpha: right(x, y, alpha=alpha or 1)"),
        ("pool", "edges", "torch.nn.functional.adaptive_avg_pool1d", "lambda x, n: right(x, n) + (n == x.shape[-1])"),
        ("add", "layouts", "torch.add", "lambda x, y, alpha: right(x, y, alpha=alpha) * all(y.stride())"),
        ("add", "special values", "torch.add", "lambda x, y, alpha: right(x, y, alpha=alpha).nan_to_num()"),
        ("add", "gradients", "torch.add", "lambda x, y, alpha: right(x, y, alpha=alpha).detach() + 0 * x + 0 * y"),
    ],
)
def test_torch_a_sweep_meets_a_planted_fault(torch, samples, entry, kind, function, fault):
    mode = planted(function, fault)
    assert not torch.examine(samples.parsed(ENTRIES[entry][0]), mode).judgement.is_finding
    verdicts = (torch.examine(graph, mode).judgement.verdict for graph in graphs_of(samples, entry, kind))
    assert any(verdict in ("wrong-value", "wrong-gradient", "nonfinite") for verdict in verdicts)


def test_torch_every_planned_graph_gets_a_place_until_its_entry_keeps_failing(samples):
    sweeper = Sweeper(samples)
    planned = sweeper.graphs("decompositions", range(4))
    chooser = GraphChooser(0, Options(samples=samples, native_share=0.1))
    graphs = chooser.guided(range(5), Guidance(), "mode", 0, lambda _: 0, planned)
    assert all(one.graph in graphs for one in planned)
    for _ in range(3):
        chooser.observe_failure(graphs.index(planned[0].graph))
    assert planned[0].entry not in [one.entry for one in sweeper.graphs("decompositions", range(8))]


def test_torch_a_mutant_that_eager_refuses_is_handed_out(torch, samples):
    samples.refused = ENTRIES
    graph, _ = new_native_graph(Random(0), Options(samples=samples, families=("refused",)), gradients=False)
    assert graph.refused_call
    assert torch.run_baseline(graph).outcome.status == "error"


def test_torch_out_and_foreach_forms_are_valid_and_show_a_lost_write(torch, samples):
    sample = samples.parsed(ENTRIES["add"][0])
    into_slice, in_place = (
        forms.with_out(sample, sample.ops[0], forms.DESTINATIONS[0]),
        forms.over_lists(sample, sample.ops[0], in_place=True),
    )
    for graph, function in ((into_slice, "torch.add"), (in_place, "torch._foreach_add_")):
        assert to_text(torch.parse(to_text(graph))) == to_text(graph)
        assert torch.run_baseline(graph).judgement.passed
        assert torch.examine(graph, planted(function, "lambda *_, **__: None")).judgement.verdict == "wrong-value"


def test_torch_several_results_in_out_can_be_unpacked(torch):
    text = f'{X}{Y}at = input((3, 4), "int64", seed=2)\nvalues, places = torch.sort(x0, out=(x1, at))\noutput(places)'
    graph = torch.parse(text)
    assert (graph.outputs, torch.run_baseline(graph).judgement.passed) == (("at",), True)


def test_torch_lists_that_overlap_across_places_are_undefined(torch):
    graph = torch.parse(f"{X}{Y}torch._foreach_add_([x0, x1], [x1, x0])\noutput(x0)")
    assert torch.run_baseline(graph).judgement.verdict == "undefined"


def test_torch_inductors_patterns_are_harvested(torch):
    found = Catalogue(torch.session, "harvest_compiler").contents()
    assert "aten.celu" in found["decomposed"]
    assert "aten.cumsum" in found["lowered"]
    for name in ("sfdp_pattern_15", "pointless_cumsum_replacement", "splitwithsizes_cat_replace"):
        assert torch.run_baseline(torch.parse(found["patterns"][name][0])).judgement.passed
