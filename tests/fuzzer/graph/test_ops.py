"""What every op must have, so that nothing is forgotten when an op or an attribute is added."""

import re
from collections import defaultdict
from random import Random

import numpy as np
import pytest

from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.ops import OPS, plain_name
from fuzzer.graph.ops.record import REQUIRED
from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import signature_of, to_text
from fuzzer.graph.types import FLOATS
from fuzzer.targets.frameworks import real_frameworks
from mutators.generate.draft import Draft, Options
from mutators.generate.recipes import grow
from oracles.conformance.examples import dtypes_of, example
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import ROOT, check_table, evaluated


def check_recipe(op):
    """The generator can make the op, and gives each optional attribute another value than its default."""
    missing = {op.name, *(param.name for param in op.attributes if param.default is not REQUIRED)}
    for seed in range(2000):
        draft = Draft(Random(seed), Options())
        draft.attempt(grow, op.name)
        for node in (node for node in draft.builder.nodes.values() if node.op == op.name):
            missing -= {op.name, *(param.name for param in op.attributes if node.attrs[param.name] != param.default)}
        if not missing:
            return
    pytest.fail(f"the generator never draws {missing}")


def check_rule(op):
    """The envelope has a rule for each dtype, which admits what NumPy gives."""
    for dtype in dtypes_of(op.name):
        graph = example(op.name, dtype)
        passing = ("ok", "inconclusive") if dtype == "bfloat16" else ("ok",)
        assert judge(PortableReference(graph), evaluated(graph)).verdict in passing, dtype


def check_derivative(op):
    """Each float operand has a derivative. test_gradients.py checks their values."""
    graph = example(op.name, "float64")
    [y] = graph.outputs
    sources = [node.name for node in graph.inputs if node.dtype in FLOATS]
    if graph.type_of(y).dtype in FLOATS and sources:
        gradients = ", ".join(f"grad({y}, {x})" for x in sources)
        backward = parse(to_text(graph).replace(f"output({y})", f"output({gradients})"))
        assert [evaluate(backward)[name].shape for name in backward.outputs] == [
            graph.type_of(x).shape for x in sources
        ]
        assert not judge(PortableReference(backward), evaluated(backward)).is_finding


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_every_op_has_a_recipe_a_rule_and_a_derivative(op):
    check_rule(op)
    if op.family != "boundary":  # the generator puts these around a finished graph
        check_recipe(op)
        if "float64" in op.dtypes:
            check_derivative(op)


def test_an_op_that_numpy_lacks_says_what_it_means():
    assert {name for name, op in OPS.items() if not (op.about or hasattr(np, name))} == {"getitem", "setitem"}


def test_the_page_of_ops_is_up_to_date(request):
    rows = []
    for op in (op for op in OPS.values() if op.about):
        needs = "; ".join(condition.text for condition in op.preconditions)
        rows.append([f"`{signature_of(op)}`", op.about, needs])
    check_table(request, "ops.md", rows)


def test_the_other_names_of_ops_are_up_to_date(request):
    """What the frameworks call each op, for the hint that an unknown name gets."""
    called = defaultdict(dict, view={"reshape": None})
    for framework in real_frameworks():
        for op in OPS:
            if re.fullmatch(r"[\w.]+", name := framework.name_of(op) or "") and OPS[op].family != "write":
                called[plain_name(name)][op] = None
    others = sorted(called.keys() - set(map(plain_name, OPS)))
    path, text = (
        ROOT / "fuzzer/graph/ops/other_names.txt",
        "".join(f"{one} {' '.join(called[one])}\n" for one in others),
    )
    if request.config.getoption("--write-docs"):
        path.write_text(text)
    assert path.read_text() == text
