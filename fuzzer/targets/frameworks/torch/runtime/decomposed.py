"""Runs a program eagerly, with each op replaced by the decomposition that Inductor would use. Nothing is traced."""

from collections.abc import Callable
from typing import Any

from torch._dispatch.python import enable_python_dispatcher
from torch._inductor.decomposition import select_decomp_table
from torch.utils._python_dispatch import TorchDispatchMode

decompositions = select_decomp_table()


class Decomposing(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op in decompositions and not op._schema.is_mutable and not op.is_view:
            with self:
                result = decompositions[op](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return op(*args, **(kwargs or {}))


def decomposing(function: Callable[..., Any]) -> Callable[..., Any]:
    def decomposed(*arguments: Any) -> Any:
        with enable_python_dispatcher(), Decomposing():
            return function(*arguments)

    return decomposed


if "gradients" in globals():
    globals()["gradients"] = decomposing(globals()["gradients"])
