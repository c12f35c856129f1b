"""The names that a native call may have. No other is ever written into a program or a reproducer.

A framework's `names.txt` has those of its tested version. Those of another release are asked of it, and then cached.
"""

from functools import cache
from importlib.resources import files
from pathlib import Path

from fuzzer.errors import suggest
from fuzzer.graph.graph import Graph
from fuzzer.targets.emit.lowering import Unsupported
from fuzzer.targets.framework import Framework, NativeSupport
from fuzzer.targets.install.environments import cache_dir


def catalogue_folder(native: NativeSupport) -> Path:
    return cache_dir() / "catalogues" / native.dialect.name


@cache
def shipped_names(native: NativeSupport) -> frozenset[str]:
    """The file has paragraphs, each a namespace and then the names in it."""
    text = files(native.package).joinpath("names.txt").read_text(encoding="utf-8")
    paragraphs = map(str.split, text.split("\n\n"))
    return frozenset(f"{namespace}{name}" for namespace, *names in paragraphs for name in names)


def is_tensor_op(native: NativeSupport, name: str) -> bool:
    listed = native.dialect.listed_name(name)
    if name in native.dialect.operators.values() or listed in shipped_names(native):
        return True
    return any(listed in path.read_text().split() for path in catalogue_folder(native).glob("*.names"))


def no_tensor_op(native: NativeSupport, name: str) -> str:
    return f"{name} is not among the tensor ops of {native.dialect.name}{suggest(name, shipped_names(native))}"


def check_native_calls(graph: Graph, framework: Framework) -> None:
    """Raises Unsupported unless each native call is one of this framework's tensor ops."""
    if graph.is_portable:
        return
    if framework.native is None or framework.native.dialect is not graph.dialect:
        if any(node.type.is_python for node in graph.inputs):
            raise Unsupported("native", f"only {graph.dialect.name} takes a scalar(...)")
        raise Unsupported("native", f"the graph has {graph.dialect.name}'s own calls")
    for node in graph.native_calls:
        if not is_tensor_op(framework.native, node.op):
            raise Unsupported(node.op, no_tensor_op(framework.native, node.op))
