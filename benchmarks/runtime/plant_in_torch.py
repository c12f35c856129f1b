"""Follows a PyTorch program, and plants a fault in one ATen op of each call. FAULT says which, or is None."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ANSWER = []
sound_call = globals()["call"]


def spoil(tensor, fault):
    if fault == "relative error":
        tensor.copy_(tensor.double() * (1 + 1e-4))
    elif fault == "lost nan":
        tensor.nan_to_num_(0, float("inf"), float("-inf"))
    else:  # the last element is read from the place before it
        tensor[tuple(size - 1 for size in tensor.shape)] = tensor.flatten()[-2].clone()


class Planting(TorchDispatchMode):
    """Lists the ops that compute a tensor, as (name, whether it is in the backward pass, dtype, size)."""

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        made = [tensor for tensor in tree_leaves(result) if isinstance(tensor, torch.Tensor)]
        is_view = op.is_view or torch.Tag.inplace_view in op.tags or "view" in op.name()
        if made and not is_view and "empty" not in op.name() and 0 not in made[0].stride():
            fault = globals()["FAULT"]
            if fault and fault[:2] == (len(self.ops), op.name()) and made[0].numel() > (fault[2] == "wrong index"):
                spoil(made[0], fault[2])
            is_backward = torch._C._current_graph_task_id() != -1
            self.ops.append((op.name(), is_backward, str(made[0].dtype).split(".")[1], made[0].numel()))
        return result


def call(compiled, *arguments):
    with Planting() as planting:
        results = sound_call(compiled, *arguments)
    ANSWER.append(planting.ops)
    return results
