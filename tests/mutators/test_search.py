"""The search by itself: no campaign, no corpus and no framework."""

from collections import Counter
from random import Random

from fuzzer.graph.patterns import pattern_of
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from mutators.generate.draft import Options
from mutators.mutate import MUTATORS
from mutators.search.avoid import AvoidList
from mutators.search.chooser import GraphChooser, Guidance, Observation
from mutators.search.features import features
from mutators.search.seed_pool import SeedPool
from mutators.search.signal import SearchReport, SeedCandidate, Signal
from tests.support.helpers import with_x

DEFAULT_WEIGHTS = {mutator.__name__: weights.portable for mutator, weights in MUTATORS.items()}
PARENT = to_text(with_x("output(hypot(erf(x), x))"))


def candidate(graph, features=(), activity=(), mutators=()):
    return SeedCandidate(graph, Signal(set(features), set(activity)), mutators)


def guided(count, guidance=None, seconds_per_graph=0, skip=lambda _: 0):
    return GraphChooser(0, Options(calls=1)).guided(
        range(count), guidance or Guidance(), "mode", seconds_per_graph, skip
    )


def has_op(graph, op):
    return any(node.op == op for node in graph.ops)


def test_features_tell_dtypes_attribute_classes_and_pairs_apart_but_not_sizes():
    def of(text, leaf='(3, 4), "float32"'):
        return features(parse(f"x = input({leaf}, seed=1)\noutput({text})"))

    assert of("exp(x[1:])") == of("exp(x[2:])", '(5, 2), "float32"')
    others = ("exp(x[::-1])", "exp(x[-2:])", "exp(x)[1:]", "exp(x[:0])")
    assert all(of(text) - of("exp(x[1:])") for text in others)
    assert of("exp(x[1:])", '(3, 4), "float16"') - of("exp(x[1:])")


def test_a_graph_becomes_a_seed_only_for_signal_that_is_new():
    pool = SeedPool(Random(0))
    pool.add("old", Signal({"f"}, {"a"}))
    report = SearchReport(
        [candidate("1", "f", "a"), candidate("2", "fg"), candidate("3", "g"), candidate("4", "", "b")]
    )
    assert pool.learn(report) == [candidate("2", "g"), candidate("4", "", "b")]
    parents = Counter(pool.pick_parent() for _ in range(1000))
    assert parents.keys() == {"old", "2", "4"}
    assert min(parents["old"], parents["4"]) > parents["2"]


def test_mutators_are_weighted_by_their_yield():
    pool = SeedPool(Random(0))
    assert pool.mutator_weights() == DEFAULT_WEIGHTS
    gains = [candidate(str(at), activity=[str(at)], mutators=("rewire",)) for at in range(20)]
    pool.learn(SearchReport(gains, Counter(dict.fromkeys(DEFAULT_WEIGHTS, 100)), Counter({"splice": 1})))
    factors = {name: weight / DEFAULT_WEIGHTS[name] for name, weight in pool.mutator_weights().items() if weight}
    assert (factors["rewire"], factors["change_dtype"]) == (4, 1 / 4)
    assert factors["splice"] > 1


def test_a_chooser_reports_a_passing_graph_once_and_a_failing_one_never():
    chooser = GraphChooser(0, Options(calls=1, max_ops=3, families=("grown",)))
    chooser.reproducible(range(2), Guidance())
    batch = [Observation(0, True, Signal(activity={"fused"})), Observation(1, False, Signal(activity={"crashed"}))]
    chooser.observe("torch", batch)
    assert [seed.signal.activity for seed in chooser.take_reports()["torch"].candidates] == [{"fused"}]
    chooser.observe("torch", batch)
    assert not chooser.take_reports()["torch"].candidates


def test_mutants_resemble_their_parent():
    graphs = guided(60, Guidance(dict.fromkeys(range(60), PARENT)))
    assert sum(has_op(graph, "hypot") for graph in graphs) > len(graphs) / 2


def test_a_parent_that_is_no_graph_gives_way_to_a_new_graph():
    chooser, guidance = GraphChooser(0, Options(calls=1)), Guidance({0: "__import__('os').abort()"})
    assert chooser.reproducible([0], guidance)[0].digest == chooser.reproducible([0], Guidance())[0].digest


def test_an_expensive_mode_gets_the_most_novel_of_several_candidates():
    def offered(seconds_per_graph):
        candidates = []
        [chosen] = guided(1, Guidance({0: PARENT}), seconds_per_graph, lambda graph: candidates.append(graph) or 0)
        return chosen, candidates

    def novelty(graph):
        return len(features(graph)) / (len(graph.ops) + 3)

    assert len(offered(0)[1]) == 1
    chosen, candidates = offered(1)
    assert (len(candidates), novelty(chosen)) == (6, max(map(novelty, candidates)))


def test_a_candidate_that_is_certain_to_be_skipped_is_drawn_again():
    assert not any(has_op(graph, "add") for graph in guided(40, skip=lambda graph: has_op(graph, "add") and 1))


def test_graphs_that_are_only_refused_or_fail_for_a_known_cause_are_avoided():
    failing, innocent = with_x("output(concat([x, x]))"), with_x("output(sin(x + 1))")
    refused, known, avoid = with_x("output(cos(x))"), [pattern_of(failing, ())], AvoidList()
    assert avoid.skip_probability(failing) == avoid.skip_probability(refused) == 0
    for _ in range(3):
        avoid.note_run(failing, known, failed=True)
        avoid.note_run(innocent, known, failed=False)
        avoid.note_refusal("cos:float32")
    assert 0.9 < avoid.skip_probability(failing) < 1
    assert 0.9 < avoid.skip_probability(refused) < 1
    assert avoid.skip_probability(innocent) == 0


def test_a_pattern_that_seldom_fails_is_not_avoided():
    graph, avoid = with_x("output(concat([x, x]))"), AvoidList()
    for run in range(10):
        avoid.note_run(graph, [pattern_of(graph, ())], failed=run == 0)
    assert avoid.skip_probability(graph) == 0
