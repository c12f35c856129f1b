from contextlib import suppress
from itertools import islice
from random import Random

import pytest

from fuzzer.errors import InputError
from fuzzer.graph.ops import OPS
from fuzzer.graph.rewrite.decompose import decomposed
from fuzzer.graph.rewrite.fallbacks import FALLBACKS
from fuzzer.graph.rewrite.functionalize import without_writes
from fuzzer.graph.rewrite.renaming import under_other_names
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import DTYPES, NUMBERS, GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import real_frameworks
from fuzzer.targets.target import find_mode
from mutators.generate.draft import Options
from mutators.generate.families.near_miss import instance_of
from mutators.generate.families.rules import RULES
from mutators.generate.family import weights_of
from mutators.generate.generator import FAMILIES, GROWN, check_options, generate, graph_at, offspring
from mutators.generate.native import NATIVE_FAMILIES
from mutators.generate.values import with_further_calls
from mutators.mutate import MUTATORS
from mutators.mutate.slicing import respell_negative
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import FAULTS, evaluated, result_in, with_x

# No test here depends on a lucky seed. Each draws until it has seen what it looks for, up to a generous limit.
MOST_DRAWS = 20_000


def drawn(options=None):
    return (graph_at(0, index, options or Options(calls=1)) for index in range(MOST_DRAWS))


def missing_from(graphs, wanted, found_in):
    missing = set(wanted)
    for graph in graphs:
        missing.difference_update(found_in(graph))
        if not missing:
            break
    return missing


def test_a_seed_gives_the_same_graphs():
    texts = [to_text(graph_at(0, index, Options())) for index in range(20)]
    assert [to_text(graph_at(0, index, Options())) for index in (7, 3)] == [texts[7], texts[3]]
    assert to_text(graph_at(1, 7, Options())) != texts[7]
    assert len(set(texts)) == len(texts)


def traits_of(graph):
    for node in graph.nodes:
        yield from (node.op, node.type.dtype, f"rank {node.type.rank}", f"{len(node.results)} results")
        yield from (f"size {size}" for size in node.type.shape)
        for entry in node.attrs.get("index", ()):
            if isinstance(entry, slice):
                yield from (f"step {entry.step}", f"negative stop {(entry.stop or 0) < 0}")


def test_it_reaches_every_op_dtype_and_awkward_shape():
    wanted = {*OPS, "input", "constant", *DTYPES, "2 results", "negative stop True"}
    wanted |= {f"rank {rank}" for rank in range(6)} | {f"step {step}" for step in (None, 2, -1, -2)}
    wanted |= {f"size {size}" for size in (0, 1, 7, 8, 9, 16, 17, 33, 4099)}
    assert not missing_from(drawn(), wanted, traits_of)


@pytest.mark.parametrize(
    ("fault", "focus"),
    [
        ("slice_fusion", "getitem"),
        ("crash", "cumulative_sum"),
        ("hang", "roll"),
        ("error", "concat"),
        ("kept_axis", "sum"),
        ("widened", "matmul"),
        ("clobber", "tanh"),
        ("wrong_gradient", "subtract"),
        ("unordered_sum", "sum"),
        ("name_clobber", "multiply"),
        ("imprecise", "sqrt"),
    ],
)
def test_it_reaches_every_planted_fault(fault, focus, canary):
    mode = find_mode(canary.framework, fault)

    def verdicts(graph):
        with suppress(Unsupported):
            programs = [
                emit(one, canary.framework, each, "cpu")
                for one in (graph, under_other_names(graph))
                for each in (mode, canary.baseline)
            ]
            if programs[0] != programs[1] or programs[2] != programs[3]:  # else the fault was not planted in it
                yield result_in(canary, graph, fault).judgement.verdict

    assert not missing_from(drawn(Options(focus=(focus,), max_ops=3, calls=1)), [FAULTS[fault][0]], verdicts)


def test_a_large_input_gets_every_kind_of_values_and_stays_one_line():
    graph = parse('x = input((300, 300), "float16", seed=1)\noutput(sum(x))')
    graphs = (with_further_calls(Random(seed), graph, 4) for seed in range(MOST_DRAWS))

    def kinds(called):
        assert len(to_text(called)) < 1000
        assert parse(to_text(called)).digest == called.digest
        return [call["x"].distribution.kind for call in called.calls]

    assert not missing_from(graphs, ["normal", "edge_cases", "integers", "uniform", "powers_of_two"], kinds)


@pytest.mark.parametrize("op", OPS)
def test_focus_puts_the_op_in_every_graph(op):
    for index in range(4):
        assert op in {node.op for node in graph_at(0, index, Options(focus=(op,), max_ops=4, calls=1)).ops}


def test_dtypes_limits_the_data():
    nodes = [node for index in range(100) for node in graph_at(0, index, Options(dtypes=("float16",), calls=1)).nodes]
    assert {"float16"} <= {node.type.dtype for node in nodes} <= {"float16", "bool", "int32", "int64"}


def test_a_focus_that_no_dtype_fits_is_refused():
    with pytest.raises(InputError, match="sin takes none"):
        check_options(Options(focus=("sin",), dtypes=("int8",)))


@pytest.mark.parametrize(
    "mutator", [mutator for mutator in MUTATORS if MUTATORS[mutator].portable], ids=lambda mutator: mutator.__name__
)
def test_every_mutator_changes_some_graphs(mutator):
    def mutants():
        for number, graph in enumerate(drawn()):
            with suppress(GraphError):
                if (mutant := mutator(Random(number), graph, Options())).digest != graph.digest:
                    yield mutant

    assert len([evaluated(mutant) for mutant in islice(mutants(), 5)]) == 5


def test_a_respelled_index_selects_the_same_elements():
    graph = with_x("output(x[1, 0:4:2])")
    mutant = respell_negative(Random(0), graph, Options())
    assert "x[-2, -5:-1:2]" in to_text(mutant)
    assert evaluated(mutant).calls[0][0].tolist() == evaluated(graph).calls[0][0].tolist()


def instances(form):
    for seed in range(1000):
        with suppress(GraphError):
            yield instance_of(form, Random(seed), Options())


@pytest.mark.parametrize("forms", RULES, ids=lambda forms: forms[0])
def test_every_form_of_a_rule_gives_varied_graphs(forms):
    for form in forms:
        assert len({graph.structure_digest for graph in islice(instances(form), 5)}) >= 2, form


def test_a_family_holds_the_rule_itself_and_misses_it_in_each_way():
    def details(graph):
        for node in (node for node in graph.ops if node.op == "pow"):
            yield from (node.dtype, *map(repr, node.numbers.values()))
            yield "wider exponent" if node.type.size > node.operands[0].type.size else ""
        yield "second use" if len(graph.outputs) > 1 else ""

    assert not missing_from(instances("x ** 2"), ["2", "2.0", "wider exponent", "second use", *NUMBERS], details)


def test_the_memory_family_writes_to_what_was_copied_and_to_arguments_that_overlap():
    graphs = (generate(Random(seed), Options(families=("memory",), calls=1)) for seed in range(MOST_DRAWS))
    writing = (graph for graph in graphs if any(node.is_write for node in graph.ops))
    assert not missing_from(writing, ["argument", "slice_update"], traits_of)


def test_a_mutant_of_a_kept_graph_keeps_to_the_options():
    parent = with_x("y = tanh(x) + x\noutput(grad(y, x))")
    options, made = Options(focus=("tanh",), dtypes=("float32",), max_ops=4), []
    for seed in range(60):
        with suppress(GraphError):
            made.append(offspring(Random(seed), parent, options, {}, gradients=False)[0])
    assert len({graph.structure_digest for graph in made}) > 1
    assert all("tanh" in {node.op for node in graph.ops} and len(graph.ops) <= 4 for graph in made)
    assert not any(graph.gradients for graph in made)
    with pytest.raises(GraphError):
        offspring(Random(0), with_x('output(astype(x, "int8"), x)'), options, {}, gradients=False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trunc_divide(x, 2)", [[-3, -1, 0], [0, 1, 3]]),
        ("trunc_divide(x, -2)", [[3, 1, 0], [0, -1, -3]]),
        ("trunc_divide(astype(x, 'float32'), 2)", [[-3, -1, 0], [0, 1, 3]]),
        ("diagonal(x, 1)", [-2, 7]),
        ("diagonal(x, -1)", [0]),
        ("sliding_window(x, 2)", [[[-7, -2], [-2, -1]], [[0, 3], [3, 7]]]),
        ("sliding_window(x, 1, step=2, axis=0)", [[[-7], [-2], [-1]]]),
        ("vector_norm(astype(x, 'float32'), axis=1, ord=1)", [10, 10]),
        ("vector_norm(astype(x, 'float32'), ord=inf)", 7),
        ("vector_norm(astype(x[:, 1] + 1, 'float64'))", 17**0.5),
    ],
)
def test_what_some_composite_ops_mean(text, expected):
    graph = parse(f"x = input((2, 3), 'int8', values=[-7, -2, -1, 0, 3, 7])\noutput({text})")
    assert evaluated(graph).calls[0][0].tolist() == expected


@pytest.mark.parametrize("op", FALLBACKS)
def test_an_op_that_is_spelled_out_means_the_same(op):
    for index in range(12):
        graph = without_writes(graph_at(0, index, Options(focus=(op,), max_ops=2, calls=1, gradients=False))).graph
        spelled = decomposed(graph, OPS.keys() - FALLBACKS.keys())
        assert FALLBACKS.keys().isdisjoint(node.op for node in spelled.ops)
        assert not judge(PortableReference(graph), evaluated(spelled)).is_finding, to_text(graph)


def test_a_mode_can_weigh_families_its_own_way_but_a_named_family_always_runs():
    assert GROWN not in weights_of(FAMILIES, Options(family_weights={"grown": 0}))
    assert weights_of(FAMILIES, Options(family_weights={"grown": 5}))[GROWN] == 5
    assert list(weights_of(FAMILIES, Options(families=("grown",), family_weights={"grown": 0}))) == [GROWN]


def test_modes_weigh_only_families_that_exist():
    named = {name for one in real_frameworks() for mode in one.modes for name in mode.scheduling.family_weights}
    assert named <= {family.name for family in (*FAMILIES, *NATIVE_FAMILIES)}
