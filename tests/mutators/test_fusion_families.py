"""The families that give a compiler several kernels, and layers with weights."""

from random import Random

import numpy as np

from cluster.worker.preparation import with_same_weights
from fuzzer.graph.calls import changes_shapes
from fuzzer.graph.evaluate import evaluate
from mutators.generate.draft import Options
from mutators.generate.families.fusion import fusion_graph
from mutators.generate.generator import generate
from mutators.search.chooser import GraphChooser, Guidance, Observation
from mutators.search.signal import Signal
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import evaluated

EXACT = Options(families=("fusion",), dtypes=("float32",))


def drawn(options, count):
    return [generate(Random(seed), options) for seed in range(count)]


def test_programs_are_deep_and_have_every_kind_of_loop():
    graphs = drawn(Options(families=("fusion",)), 120)
    sizes = sorted(len(graph.ops) for graph in graphs)
    assert sizes[len(sizes) // 10] >= 10 and sizes[-1] <= 45
    ops = {node.op for graph in graphs for node in graph.ops}
    assert ops >= {"permute_dims", "flip", "pad", "repeat", "sum", "concat", "matmul", "scatter_add", "setitem"}


def test_a_deep_program_keeps_to_whole_numbers_in_its_further_call():
    graphs = [graph for graph in drawn(EXACT, 20) if len(graph.ops) >= 10]
    whole = [all((data.array % 1 == 0).all() for data in graph.calls[-1].values()) for graph in graphs]
    assert sum(whole) >= 0.7 * len(graphs) > 0  # a mutator may have added other values


def test_one_element_that_is_off_by_one_shows_in_a_deep_program():
    graphs = [fusion_graph(Random(seed), EXACT) for seed in range(12)]
    small = [
        graph for graph in graphs if all(np.abs(array).max(initial=0) < 2**16 for array in evaluate(graph).values())
    ]
    caught = 0
    for graph in small:
        reference, outcome = PortableReference(graph), evaluated(graph)
        assert not judge(reference, outcome).is_finding
        at = next(at for at, array in enumerate(outcome.calls[0]) if array.dtype == "float32")
        outcome.calls[0][at] = outcome.calls[0][at].copy()
        outcome.calls[0][at].flat[-1] += 1
        caught += judge(reference, outcome).is_finding
    assert caught >= 0.8 * len(small) > 0


def test_a_deep_program_becomes_a_seed_only_for_what_the_compiler_did():
    chooser = GraphChooser(0, Options(families=("fusion",), max_ops=11))
    graphs = chooser.reproducible(range(20), Guidance())
    first, second, *_ = (index for index, graph in enumerate(graphs) if 16 < len(graph.ops) < 30)
    chooser.observe(
        "torch", [Observation(first, True, Signal()), Observation(second, True, Signal(activity={"split"}))]
    )
    assert [seed.signal for seed in chooser.take_reports()["torch"].candidates] == [Signal(activity={"split"})]


def test_layers_keep_their_weights_and_some_get_a_larger_batch():
    graphs = [with_same_weights(graph) for graph in drawn(Options(families=("inference",)), 40)]
    assert {node.op for graph in graphs for node in graph.ops} >= {"conv2d", "linear", "matmul", "relu", "add"}
    for graph in graphs:
        for weight in graph.inputs[1:]:
            assert len({call[weight.name].array.tobytes() for call in graph.calls}) == 1
    assert 0 < sum(map(changes_shapes, graphs)) < len(graphs)
