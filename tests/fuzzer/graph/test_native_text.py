"""Native calls as text. No framework is needed, since printed text carries their types."""

import pytest

from fuzzer.graph.text.parser import parse
from fuzzer.graph.text.printer import to_text
from fuzzer.graph.types import GraphError
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.emit.program import emit
from fuzzer.targets.frameworks import find_framework

X = 'x = input((2, 3), "float32", seed=1)\n'
TORCH = find_framework("torch")


def untyped_by_a_framework(text):
    return parse(X + text, eager_for=lambda _: None)


@pytest.mark.parametrize(
    "text",
    [
        'y = torch.nn.functional.pad(x, [1, -1], mode="constant", value=-inf)  # -> float32[2, 3]\noutput(y)',
        "y = torch.ops.aten.sum.dim_IntList(x, (0,), dtype=torch.float64)  # -> float64[3]\noutput(y)",
        "v, i = torch.median(x, 0)  # -> float32[3], int64[3]\noutput(v, i)",
        "k = scalar(4)\ntorch.Tensor.add_(x, k)\noutput(x)\nagain(k=scalar(5))",
        'rows = input((1,), "int64", values=1)\nx[rows] = 0.0\ny = x[rows, ::2]  # -> float32[1, 2]\noutput(y)',
        "y = onnx.Softmax(x, axis=-1)  # -> float32[2, 3]\noutput(y)",
    ],
)
def test_printed_text_reads_back_as_the_same_graph(text):
    printed = to_text(untyped_by_a_framework(text))
    assert to_text(parse(printed, eager_for=lambda _: None)) == printed
    assert text.partition("\n")[0].partition("  #")[0] in printed


@pytest.mark.parametrize(
    "call",
    [
        'os.system("true")',
        "torch.__builtins__.eval(x)",
        "torch.Tensor.__class__(x)",
        "torch.abs(x).numpy()",
        "torch.abs(*x)",
        "torch.abs(**x)",
        "torch.abs(lambda: 1)",
        "torch.abs([y for y in x])",
        "torch.abs(torch.load)",
        'torch.abs(x, mode="/some/file")',
        'torch.abs(x, mode="a\\"); print(1) #")',
        'torch.abs(x, mode=f"{x}")',
        'torch.abs(x, mode=b"bytes")',
    ],
)
def test_an_argument_is_an_operand_or_a_plain_literal(call):
    with pytest.raises(GraphError):
        untyped_by_a_framework(f"y = {call}  # -> float32[2, 3]\noutput(y)")


@pytest.mark.parametrize(
    "name",
    [
        "torch.load",
        "torch.save",
        "torch.from_file",
        "torch.hub.load",
        "torch.compile",
        "torch.manual_seed",
        "torch.os.system",
        "torch.ops.load_library",
        "torch.ops.aten.from_file.default",
        "torch.ops.aten._print.default",
        "torch.ops.aten.set_.source_Storage",
        "torch.Tensor.data_ptr",
        "torch.Tensor.apply_",
        "torch.Tensor.resize_",
        "torch.Tensor.untyped_storage",
    ],
)
def test_no_program_is_written_for_a_name_that_is_no_tensor_op(name):
    """A stranger's corpus can claim any type for any name, so the emitter is where it must stop."""
    graph = untyped_by_a_framework(f"y = {name}(x)  # -> float32[2, 3]\noutput(y, x)")
    with pytest.raises(Unsupported, match="not among the tensor ops"):
        emit(graph, TORCH, TORCH.baseline, "cpu")


def test_a_native_call_is_unsupported_in_another_framework():
    graph, jax = untyped_by_a_framework("y = torch.abs(x)  # -> float32[2, 3]\noutput(y)"), find_framework("jax")
    assert "torch.abs(x)" in emit(graph, TORCH, TORCH.baseline, "cpu").source
    with pytest.raises(Unsupported, match="torch's own calls"):
        emit(graph, jax, jax.baseline, "cpu")
    with pytest.raises(Unsupported, match="only torch takes a scalar"):
        emit(untyped_by_a_framework("k = scalar(2.0)\noutput(x)"), jax, jax.baseline, "cpu")
