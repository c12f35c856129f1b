"""The text of programs. No framework is needed to write one."""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import pytest

from fuzzer.graph.builder import Builder
from fuzzer.graph.data import Data
from fuzzer.graph.memory import Memory
from fuzzer.graph.ops import OPS
from fuzzer.graph.ops.record import Param
from fuzzer.graph.regions import nested
from fuzzer.graph.text.parser import parse
from fuzzer.graph.types import GraphError, TensorType
from fuzzer.targets.emit.common import from_template
from fuzzer.targets.emit.lowering import Call, Lowering, Unsupported
from fuzzer.targets.emit.program import UnreadAttribute, emit
from fuzzer.targets.emit.script import imports_for
from fuzzer.targets.emit.source import runtime_file, used_helpers
from fuzzer.targets.frameworks import BUILT_IN, find_framework
from fuzzer.targets.target import find_mode
from oracles.conformance.examples import example
from tests.support.helpers import ROOT, with_x

APIS = [
    mode.api or framework
    for framework in map(find_framework, BUILT_IN)
    for mode in framework.modes
    if mode is framework.baseline_of(mode)
]
VALUES_BY_KIND = {
    "axis": (0, -1),
    "new_axis": (0, -1),
    "axes": ((), 0, (0,), (0, 1)),
    "flag": (True, False),
    "dtype": ("float32", "int32"),
    "int": (0, 1, 2, -1),
    "ints": (1, 2),
    "word": ("edge", "reflect"),
    "number": (0.5, 1),
}


def variants(op):
    """The op's example with every combination of some values for its attributes, and on other shapes."""
    for dtype in {"float32", "int32"} & set(op.dtypes):
        graph = example(op.name, dtype)
        node = next(node for node in reversed(graph.ops) if node.op == op.name)
        choices = [
            [node.attrs[param.name], *VALUES_BY_KIND.get(param.kind, ()), *param.samples] for param in op.attributes
        ]
        choices = [list({repr(value): value for value in values}.values()) for values in choices]
        shapes = [None, (), (1,), (3,), (0, 2)] if len(node.reads) == 1 else [None]
        for shape, values in product(shapes, product(*choices)):
            builder = Builder()
            with suppress(GraphError):
                for earlier in graph.nodes[: graph.nodes.index(node)]:
                    is_resized = shape is not None and earlier.name == node.reads[0]
                    builder.copy(
                        replace(earlier, data=Data.seeded(TensorType(shape, dtype), 0)) if is_resized else earlier
                    )
                builder.copy(node, attrs=dict(zip(node.attrs, values, strict=True)))
                yield builder


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.attributes], ids=lambda op: op.name)
def test_every_lowering_reads_every_attribute_that_is_given(op):
    unread, count = set(), 0
    for builder in variants(op):
        *_, node = builder.nodes.values()
        graph = builder.finish(node.reads[:1] if node.is_write else node.names)
        region = nested(graph.nodes)[-1] if node.operation.body else None
        for api in (api for api in APIS if op.name in api.table):
            with suppress(Unsupported):
                api.writing.check_support(Call(api, graph, Memory(), node))
                lowering, call = api.table[op.name], Call(api, graph, builder.memory, node, region)
                (lowering.steps or lowering.text)(call)
                unread.update((api.name, api.table[op.name].name, name) for name in call.unread_attributes())
                count += 1
    assert count > 0
    assert not unread


@pytest.mark.parametrize("name", BUILT_IN)
def test_attributes_that_depend_on_the_shapes_are_read_too(name):
    framework = find_framework(name)
    graph = parse(
        'x = input((1, 4, 5, 5), "float32", seed=1)\nw = input((2, 2, 2, 2), "float32", seed=2)\n'
        "output(conv2d(x, w, groups=2, dilation=2))"
    )
    for mode in framework.modes:
        with suppress(Unsupported):
            assert emit(graph, framework, mode, "cpu")  # which raises if an attribute is not read


@pytest.mark.parametrize("name", ["torch", "tensorflow", "mxnet", "tvm", "jax", "onnxruntime"])
def test_a_new_attribute_is_refused_until_the_lowering_reads_it(name, monkeypatch):
    pool = OPS["max_pool2d"]
    with_ceil_mode = replace(
        pool,
        params=(*pool.params, Param("ceil_mode", "flag", False)),
        infer_type=lambda x, ceil_mode, **attrs: pool.infer_type(x, **attrs),
    )
    monkeypatch.setitem(OPS, "max_pool2d", with_ceil_mode)
    framework = find_framework(name)
    assert emit(with_x("output(max_pool2d(x[None, None], 2))"), framework, framework.baseline, "cpu")
    with pytest.raises(UnreadAttribute, match=f"max_pool2d in {name} does not read ceil_mode"):
        emit(with_x("output(max_pool2d(x[None, None], 2, ceil_mode=True))"), framework, framework.baseline, "cpu")


def softmax_disregarding_its_axis(call):
    call.disregard("axis")
    return f"softmax({call.x}, -1)"


@pytest.mark.parametrize(
    ("lowering", "verdict"),
    [(from_template("softmax({0}, -1)"), "aborted"), (Lowering("softmax", softmax_disregarding_its_axis), "ok")],
)
def test_a_lowering_that_skips_an_attribute_must_say_so(lowering, verdict, examiner_of):
    examiner = examiner_of("canary")
    examiner.session.framework = replace(examiner.framework, table={**examiner.framework.table, "softmax": lowering})
    judgement = examiner.run_baseline(with_x("output(softmax(x, axis=1))")).judgement
    assert (judgement.verdict, "does not read axis" in judgement.detail) == (verdict, verdict == "aborted")


@pytest.mark.parametrize(
    ("name", "mode", "call"),
    [
        ("torch", "eager", "torch.topk("),
        ("tensorflow", "eager", "tf.math.top_k("),
        ("jax", "eager", "lax.top_k("),
        ("tvm", "unfused", "R.topk("),
        ("onnxruntime", "unoptimized", '"TopK"'),
        ("mxnet", "legacy_imperative", "F.topk("),
    ],
)
def test_both_results_of_top_k_come_from_one_call(name, mode, call):
    framework = find_framework(name)
    source = emit(with_x("v, i = top_k(x, 2)\noutput(v, i)"), framework, find_mode(framework, mode), "cpu").source
    assert source.count(call) == 1


def test_a_program_gets_only_the_helpers_that_it_needs():
    helpers = "LIMIT = 1\n# Why.\ndef used():\n    return inner()\ndef unused():\n\n\n    pass\n\n\nclass inner: ...\n"
    assert used_helpers(helpers, "used()") == [
        "LIMIT = 1",
        "# Why.\ndef used():\n    return inner()",
        "class inner: ...",
    ]


@pytest.mark.parametrize("name", BUILT_IN)
def test_what_is_pasted_into_programs_needs_nothing_from_misfuse_or_from_typing(name):
    framework = find_framework(name)
    for mode in framework.modes:
        api, code = mode.api or framework, mode.compilation.code(with_x("output(-x)"))
        text = "\n".join(
            [
                imports_for(api, "cuda"),
                api.helpers,
                code.statements.replace("\nreturn ", "\n").removeprefix("return "),
                *script_endings(),
            ]
        )
        assert "_misfuse" not in text
        assert not {"fuzzer", "Any", "Callable"} & set(compile(text, mode.name, "exec").co_names), mode.name


def script_endings():
    return [runtime_file("fuzzer.targets.emit", path.stem).text for path in ROOT.glob("fuzzer/*/emit/runtime/*.py")]


def test_a_missing_op_whose_definition_does_not_fit_its_dtype_is_unsupported():
    onnxruntime = find_framework("onnxruntime")
    graph = parse('output(var(input((70000,), "float16", seed=1)))')
    with pytest.raises(Unsupported, match="70000 is outside float16"):
        emit(graph, onnxruntime, onnxruntime.baseline, "cpu")
