"""Each allowance, on both sides of its bound and outside its scope. `--write-docs` rewrites their table."""

import math
from typing import NamedTuple

import numpy as np
import pytest

from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import FLOATS
from fuzzer.targets.allowances import DECOMPOSED_ELU, EVERYWHERE, USUAL
from fuzzer.targets.frameworks import BUILT_IN, find_framework
from fuzzer.targets.target import find_mode
from oracles.judge import judge
from oracles.portable import PortableReference
from tests.support.helpers import check_table, outcome_of

F32, F64 = 2.0**-23, 2.0**-52
TENTHS = [0.1] * 1000


class Case(NamedTuple):
    where: str  # a framework and a mode, and perhaps a device
    dtype: str
    x: list
    expression: str
    inside: float  # needs the allowance
    outside: float


def softplus(x):
    return float(np.logaddexp(0, x))


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def relative(where, dtype, x, expression, exact, inside, outside):
    eps = F64 if dtype == "float64" else F32
    return Case(where, dtype, [x], expression, exact * (1 + inside * eps), exact * (1 + outside * eps))


def absolute(where, dtype, x, expression, exact, inside, outside):
    eps = F64 if dtype == "float64" else F32
    return Case(where, dtype, [x], expression, exact + inside * eps, exact + outside * eps)


def for_each(targets, make):
    return [make(target) for target in targets.split()]


XLA = "jax:jit tensorflow:xla"
CASES = [
    *for_each("torch:eager mxnet:imperative tvm:unfused", lambda at: Case(at, "float32", [math.nan], "sign(x)", 0, 1)),
    *for_each("torch:eager tvm:unfused", lambda at: Case(at, "float64", [21], "softplus(x)", 21, 21 - 3e-9)),
    *for_each("torch:eager tvm:unfused", lambda at: Case(at, "float64", [21], "grad(softplus(x), x)", 1, 1 - 4e-9)),
    absolute("torch:eager", "bfloat16", 1e-7, "erf(x)", 1.13e-7, 5, 7),
    absolute("torch:inductor", "float32", 1e-7, "erf(x)", 1.13e-7, 5, 7),
    absolute("canary:plain", "float32", 1e-7, "erf(x)", 1.13e-7, 5, 7),
    *for_each(XLA, lambda at: relative(at, "float64", 600, "sinh(x)", math.sinh(600), 290, 330)),
    *for_each(XLA, lambda at: relative(at, "float64", 600, "cosh(x)", math.cosh(600), 290, 330)),
    *for_each(XLA, lambda at: relative(at, "float64", -0.4, "log1p(x)", math.log1p(-0.4), 150, 170)),
    *for_each(XLA, lambda at: relative(at, "float64", 0.4, "atanh(x)", math.atanh(0.4), 150, 170)),
    *for_each(
        "tensorflow:eager mxnet:imperative tvm:unfused jax:eager canary:plain",
        lambda at: Case(at, "float16", TENTHS, "sum(x)", 105.2, 160),
    ),
    Case("tensorflow:xla", "float16", [0], f"x + sum(constant(({len(TENTHS)},), 'float16', values=0.1))", 105.2, 160),
    absolute("tensorflow:litert", "float32", -20, "softplus(x)", softplus(-20), 0.4, 0.6),
    Case("torch:eager:cuda", "float16", TENTHS, "cumulative_sum(x, axis=0)[-1]", 105.2, 160),
    Case("tvm:unfused", "float16", TENTHS, "x @ ones_like(x)", 105.2, 160),
    *for_each(
        "tensorflow:eager mxnet:imperative onnxruntime:all external pytensor:plain",
        lambda at: Case(at, "float32", [-1e-8], "elu(x)", 0, -3e-6),
    ),
    *for_each(
        "tensorflow:graph canary:plain torch:eager:cuda",
        lambda at: relative(at, "float32", 1.9375, "x / 1.0625", 1.9375 / 1.0625, 2.9, 5),
    ),
    Case("tensorflow:eager", "bfloat16", [3], "softplus(x)", 2.96875, 2.875),
    Case("mxnet:imperative", "float32", [0], "log_softmax(x)", -40 * F32, -60 * F32),
    absolute("mxnet:imperative", "float32", -20, "softplus(x)", softplus(-20), 40, 56),
    absolute("tvm:unfused", "float32", -20, "softplus(x)", softplus(-20), 0.9, 1.1),
    *(
        Case("theano:plain", dtype, [-31], f"{name}(x)", 0, 2e-13)
        for name in ("sigmoid", "softplus")
        for dtype in ("float32", "float64")
    ),
    relative("jax:eager", "float64", -500, "grad(softplus(x), x)", sigmoid(-500), 1000, 1100),
    absolute("onnxruntime:all", "float32", -20, "sigmoid(x)", sigmoid(-20), 1.9, 2.1),
    absolute("onnxruntime:all", "float64", math.pi, "sin(x)", math.sin(math.pi), 3.9, 4.1),
    absolute("onnxruntime:all", "float64", math.pi / 2, "cos(x)", math.cos(math.pi / 2), 3.9, 4.1),
    Case("jax:jit", "float32", [-6], "gelu(x)", -3 * 12 * F32, -3 * 24 * F32),
]


def allowances_at(where):
    if where == "external":
        return (*EVERYWHERE, *USUAL)
    name, mode, device = [*where.split(":"), "cpu"][:3]
    framework = find_framework(name)
    return framework.allowances_for(find_mode(framework, mode), device)


def is_finding(case, value, allowances):
    graph = parse(f'x = input(({len(case.x)},), "{case.dtype}", values={case.x})\noutput({case.expression})')
    result = np.full(graph.type_of(graph.outputs[0]).shape, value).tolist()
    return judge(PortableReference(graph, allowances), outcome_of(graph, result)).is_finding


def needed_by(case):
    """The allowances without which the case's inner value is a finding."""
    given = allowances_at(case.where)
    return [gone for gone in given if is_finding(case, case.inside, [kept for kept in given if kept != gone])]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.where} {case.dtype} {case.expression}")
def test_an_allowance_reaches_as_far_as_its_reason_and_no_further(case):
    allowances = allowances_at(case.where)
    assert is_finding(case, case.inside, ())
    assert not is_finding(case, case.inside, allowances)
    assert is_finding(case, case.outside, allowances)


def test_every_allowance_has_a_case():
    everything = {*EVERYWHERE, DECOMPOSED_ELU, *(each for name in BUILT_IN for each in find_framework(name).allowances)}
    assert everything - {allowance for case in CASES for allowance in needed_by(case)} == set()


@pytest.mark.parametrize(
    ("where", "dtype", "x", "expression", "value"),
    [
        # Another op, or a result of the wrong sign.
        ("mxnet:imperative", "float32", [1.000001], "log(x)", 4e-6),
        ("mxnet:imperative", "float32", [-20], "softplus(x)", -5e-6),
        ("torch:inductor", "float32", [1e-7], "erf(x)", -3e-7),
        # Another dtype.
        ("onnxruntime:all", "float32", [math.pi], "sin(x)", 3e-7),
        ("jax:jit", "float32", [-0.4], "log1p(x)", math.log1p(-0.4) * (1 + 100 * F32)),
        # Another mode, device or framework.
        ("tensorflow:graph", "float64", [-0.4], "log1p(x)", math.log1p(-0.4) * (1 + 100 * F64)),
        ("torch:eager", "float32", [1e-7], "erf(x)", 6e-7),
        ("torch:inductor:cuda", "float32", [1e-7], "erf(x)", 6e-7),
        ("torch:inductor", "float32", [-1e-8], "elu(x)", 0),
        ("torch:eager", "bfloat16", [3], "softplus(x)", 2.96875),
        ("onnxruntime:all", "float16", TENTHS, "sum(x)", 105.2),
        # Another range.
        ("onnxruntime:all", "float64", [1e-17], "sin(x)", 5e-16),
        ("theano:plain", "float64", [-29], "softplus(x)", 2e-13),
        ("jax:jit", "float64", [0.4], "log1p(x)", math.log1p(0.4) * (1 + 100 * F64)),
    ],
)
def test_an_allowance_covers_nothing_outside_its_scope(where, dtype, x, expression, value):
    assert is_finding(Case(where, dtype, x, expression, value, value), value, allowances_at(where))


def scope_of(allowance):
    parts = [f"`{allowance.function}`", *(f"inside `{op}`" for op in allowance.inside)]
    if allowance.dtypes != FLOATS:
        parts.append(" and ".join(allowance.dtypes))
    if allowance.ranges != ((-math.inf, math.inf),):
        parts.append(" and ".join(f"{low:g} to {high:g}" for low, high in allowance.ranges))
    if len(allowance.devices) == 1:
        parts.append(f"on {allowance.devices[0]}")
    return ", ".join([*parts, *(f"`{mode}`" for mode in allowance.modes)])


def size_of(allowance):
    units = {
        "relative": "w relative",
        "absolute": "w absolute",
        "growth": "abs(x) w relative",
        "own_relative": "eps relative",
        "own_absolute": "eps absolute",
    }
    sizes = [f"{size:.3g} {unit}" for name, unit in units.items() if (size := getattr(allowance, name))]
    return ", ".join(sizes) or "another formula"


def test_the_page_of_allowances_is_up_to_date(request):
    owners = {"all": [*EVERYWHERE, DECOMPOSED_ELU], "plug-ins, `judge`": USUAL}
    owners |= {name: find_framework(name).allowances for name in BUILT_IN if name != "canary"}
    rows = [[owner, scope_of(each), size_of(each), each.reason] for owner, its in owners.items() for each in its]
    check_table(request, "allowances.md", rows)
