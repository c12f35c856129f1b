"""Keeps an invalid operand away from a GPU's kernel, which would assert and so end the CUDA context."""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class TriedOnCpu(TorchDispatchMode):
    """Runs each op on copies on the CPU first. There a bad index, or a probability above 1, is an ordinary error."""

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_on_gpu = any(torch.is_tensor(leaf) and leaf.is_cuda for leaf in tree_leaves((args, kwargs)))
        is_view = op.is_view or torch.Tag.inplace_view in op.tags or "strided" in op.name()
        if is_on_gpu and not is_view and torch.Tag.nondeterministic_seeded not in op.tags:
            copies = tree_map_only(torch.Tensor, lambda x: x.to("cpu", copy=True), (args, kwargs))
            try:
                op(*copies[0], **copies[1])
            except RuntimeError as error:
                # An op or a dtype that only the GPU has says nothing about the operands.
                if not isinstance(error, NotImplementedError) and "not implemented" not in str(error):
                    raise
        return op(*args, **kwargs)
