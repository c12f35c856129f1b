"""The vocabulary of objects, its text, and the programs that are written from it."""

import ast
import builtins
import keyword
from collections import defaultdict
from contextlib import suppress
from functools import cache
from string import Template

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fuzzer.graph.objects.dialect import uses_in, vocabulary
from fuzzer.graph.objects.kinds import IMPORTS, KINDS
from fuzzer.graph.objects.record import BLOCKS, HOLDERS
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.emit.source import words_in
from fuzzer.targets.frameworks import find_framework
from fuzzer.targets.objects.limits import LIMITS
from mutators.generate.draft import Options
from mutators.generate.family import weights_of
from mutators.generate.generator import FAMILIES, OBJECTS, graph_at
from tests.support.helpers import ROOT, check_table
from tests.support.object_programs import X, using

CANARY, TORCH = find_framework("canary"), find_framework("torch")


def generated(framework, count):
    return [graph_at(1, index, Options(families=("objects",), framework=framework)) for index in range(count)]


def texts_of(graph):
    program = {"__name__": __name__}
    exec(emit(graph, CANARY, CANARY.baseline, "cpu").source, program)
    calls = program["run"]([[("float32", np.float32([1, 2, 4]))]] * len(graph.calls))
    assert not program["LOGGED_FAILURES"]
    return [[array.tobytes().decode() for _, array in call] for call in calls]


def test_generated_graphs_survive_printing():
    for graph in generated("torch", 60):
        assert graph.objects
        assert to_text(parse(to_text(graph))) == to_text(graph)


def test_they_are_made_only_on_request():
    assert OBJECTS not in weights_of(FAMILIES, Options())
    assert weights_of(FAMILIES, Options(family_weights={"objects": 3}))[OBJECTS] == 3


@pytest.mark.parametrize("name, mode", [("torch", "dynamo"), ("jax", "jit"), ("tensorflow", "graph")])
def test_generated_graphs_keep_within_their_frameworks_limits(name, mode):
    framework = find_framework(name)
    for graph in generated(name, 30):
        assert ast.parse(emit(graph, framework, framework.mode_named(mode), "cpu").source)


def test_every_action_of_pythons_own_kinds_runs_and_shows_no_address():
    for kind in KINDS:
        variables = {"__name__": __name__, "x": np.ones(3)}
        exec(f"{IMPORTS}\n{kind.source}", variables)
        for action in kind.actions.values():
            text = Template(f"{kind.reset}\no = {kind.new}\n{action.text}\nstate = {kind.shown}\n{kind.reset}")
            exec(text.substitute(o="o", x="x", v=5), variables)
            assert "0x" not in repr(variables["state"]), (kind.name, action.name)


@pytest.mark.parametrize("held", ["global", "closure", "attribute", "item", "self"])
@pytest.mark.parametrize("inside", BLOCKS)
def test_a_write_reaches_the_caller_from_every_holder_and_block(held, inside):
    lines = f'n = python.number(held="{held}")\nn.set(7, inside="{inside}")\ny = n.value(x, inside="{inside}")\n'
    assert texts_of(parse(f"{X}{lines}output(y)")) == [
        ["array([9.0, 10.0, 12.0], float32)", "array([1.0, 2.0, 4.0], float32)", "7"]
    ]


def test_a_description_tells_types_order_and_sharing():
    rows = "o = python.nested_lists()\noutput(x)\no.share()\nagain()\no.separate()\nagain()"
    states = [call[-1] for call in texts_of(parse(X + rows))]
    assert states == ["[[1, 2], [1, 2]]", "[[1, 2], the same [1, 2]]", "[[1, 2], [1, 2]]"]
    table = "o = python.ordered_dict()\no.to_bool()\no.move_to_end()\noutput(x)"
    assert texts_of(parse(X + table))[0][-1] == "(OrderedDict('a': True, 'c': 3, 'b': 2), {})"


@pytest.mark.parametrize(
    "lines, message",
    [
        ("o = python.open()", "python.open is no kind of object"),
        ('o = python.list(held="attic")', "held must be one of"),
        ("o = python.list()\no.__class__()", "list has no read or write '__class__'"),
        ("o = python.list()\no.append(100)", "takes a whole number from 0 to 99"),
        ("o = python.list()\ny = o.len()", "takes a tensor"),
        ("o = python.list()\ny = o.len(o)", "takes a tensor"),
        ("o = python.list()\ny = tanh(x)", "only float32 inputs and graph_break"),
        ("o = python.list()\noutput(o)", "compared without being outputs"),
        ("o = python.list()\noutput(x)\no.len(x)\nagain()", "the caller only writes"),
        ("o = python.list()\noutput(x)\no.pop()", "no call would see"),
    ],
)
def test_bad_text_is_refused_with_its_cause(lines, message):
    with pytest.raises(GraphError, match=message):
        parse(X + lines + ("" if "output" in lines else "\noutput(x)"))


@cache
def words_of_the_vocabulary():
    """Those of every record, and of the files that write programs. No graph's text is among them."""
    texts = [f"{kind.variable} {kind.new} {kind.shown} {kind.reset} {kind.source}" for kind in vocabulary().values()]
    texts += [action.text for kind in vocabulary().values() for action in kind.actions.values()]
    texts += [path.read_text() for path in (ROOT / "fuzzer" / "targets" / "objects").rglob("*.py")]
    plain = emit(parse(X + "o = python.list()\noutput(x)"), TORCH, TORCH.mode_named("dynamo"), "cpu").source
    return set(words_in(" ".join([*texts, plain, "_dynamo graph_break nn Module forward roll"])))


_FOREIGN = ["__builtins__", "__globals__", "__import__", "eval", "exec", "system", "subprocess", "getrefcount"]
_WORDS = st.sampled_from(_FOREIGN) | st.from_regex(r"zq[a-z_]{1,6}", fullmatch=True)


@st.composite
def hostile_texts(draw):
    """A valid graph, in which some words are replaced by names from outside the vocabulary."""
    kind = draw(st.sampled_from(list(vocabulary().values())))
    action = draw(st.sampled_from(list(kind.actions.values())))
    text = to_text(
        using(kind, action, held=draw(st.sampled_from(HOLDERS[:-1] if len(kind.holders) > 1 else kind.holders)))
    )
    places = ["x", "o", "y", "python", kind.name, action.name, "held", "global", "self", "5"]
    for word in draw(st.lists(st.sampled_from(places), min_size=1, max_size=2)):
        pieces = text.replace("\n", " \n ")
        for sign in '().,="':
            pieces = pieces.replace(sign, f" {sign} ")
        other = draw(_WORDS)
        other = draw(st.sampled_from([other, other, f"{word}.{other}", f"{other}()", f'"{other}"']))
        text = "".join(other if piece == word else piece for piece in pieces.split(" "))
    return text


@settings(max_examples=150)
@given(hostile_texts())
@example(X + 'forward_zq = python.list(held="self")\n__builtins__ = python.dict(held="global")\noutput(x)')
def test_no_text_can_name_anything_outside_the_vocabulary(text):
    with suppress(GraphError, Unsupported):
        graph = parse(text)
        words = {word.rstrip("0123456789") for word in words_in(emit(graph, TORCH, TORCH.baseline, "cpu").source)}
        assert not graph.objects or words <= {"", *(word.rstrip("0123456789") for word in words_of_the_vocabulary())}


def test_the_vocabulary_reaches_no_code_by_a_name_that_it_is_given():
    texts = [action.text for kind in vocabulary().values() for action in kind.actions.values()]
    assert not {"exec", "compile", "open", "__import__", "system"} & set(words_in(" ".join(texts)))
    variables = {kind.variable for kind in vocabulary().values()}
    assert not variables & {*dir(builtins), *keyword.kwlist}


def test_two_kinds_never_give_one_name_two_definitions():
    definitions = defaultdict(set)
    for kind in vocabulary().values():
        for node in ast.parse(kind.source).body:
            definitions[getattr(node, "name", ast.unparse(node))].add(ast.unparse(node))
    assert all(len(texts) == 1 for texts in definitions.values())
    assert not definitions.keys() & {kind.variable for kind in vocabulary().values()}


@pytest.mark.parametrize("limit", LIMITS, ids=lambda limit: f"{limit.framework[0]}-{limit.what[:30]}")
def test_each_documented_limit_makes_some_program_unsupported(limit):
    framework = find_framework(limit.framework)
    reasons = set()
    for kind in (*framework.objects.own_kinds, *KINDS):
        for action in kind.actions.values():
            graph = using(kind, action)
            if any(limit.applies(use) for _, use in uses_in(graph)):
                with pytest.raises(Unsupported) as refusal:
                    emit(graph, framework, framework.modes[1], "cpu")
                reasons.add(refusal.value.args[1])
            if limit.what in reasons:
                return
    pytest.fail("no program meets it")


def test_the_table_of_limits_is_up_to_date(request):
    rows = [[find_framework(limit.framework).about, f"{limit.what}.", limit.source] for limit in LIMITS]
    check_table(request, "state.md", rows)
