"""The core knows dialects only through their interface."""

import pickle
import re

import pytest

from fuzzer.graph.dialect import native_dialects
from fuzzer.graph.text.parser import parse
from fuzzer.targets.frameworks import real_frameworks
from tests.support.helpers import ROOT

COMPILERS = ("aten", "dynamo", "grappler", "inductor", "pytorch", "triton", "xla")
NAMES = {*COMPILERS, *native_dialects(), *(framework.name for framework in real_frameworks())}
X = 'x = input((2, 3), "float32", seed=1)\n'


def frameworks_named_in(text):
    return NAMES.intersection(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


@pytest.mark.parametrize("text", ['== "torch"', "# as PyTorch does", "def _onnx_conv():", "class JaxDialect:"])
def test_a_frameworks_name_is_seen_in_code_and_in_comments(text):
    assert frameworks_named_in(text)


@pytest.mark.parametrize("package", ["fuzzer/graph", "mutators", "oracles"])
def test_no_framework_is_named_in_the_core(package):
    files = [path for path in (ROOT / package).rglob("*.*") if path.suffix != ".pyc"]
    assert files
    assert not {path: names for path in files if (names := frameworks_named_in(path.read_text()))}


def test_a_native_graph_keeps_its_digest_and_survives_pickling():
    graph = parse(X + 'y = torch.nn.functional.pad(x, [1, -1], mode="constant")  # -> float32[2, 3]\noutput(-y)')
    assert graph.digest == "6673b9ced8f6deb0"
    assert pickle.loads(pickle.dumps(graph)).dialect is graph.dialect
