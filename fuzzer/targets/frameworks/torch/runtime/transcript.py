"""Writes a sequence of PyTorch calls as graph text."""

from typing import Any

import torch

from fuzzer.targets.frameworks.torch.runtime.harvest import Sample
from fuzzer.targets.frameworks.torch.runtime.names import tensor_ops

NAMES: dict[Any, str] = {}
for _name, _function in tensor_ops().items():
    NAMES.setdefault(_function, _name)
LISTED = set(NAMES.values())


def name_of(function: Any) -> str:
    """Raises ValueError for a function that a graph cannot name."""
    if function in NAMES:
        return NAMES[function]
    if getattr(function, "overloadpacket", None) in NAMES:
        return f"torch.ops.{function}"
    if (method := f"torch.Tensor.{function.__name__.strip('_')}") in LISTED:  # an operator, such as __eq__
        return method
    raise ValueError("it is no tensor op")


class Transcript(Sample):
    """A tensor that no call has made becomes an input."""

    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.calls: list[str] = []
        self.named: dict[int, tuple[str, torch.Tensor]] = {}  # holding each tensor keeps its id from being reused

    def leaf(self, tensor: torch.Tensor) -> str:
        if id(tensor) not in self.named:
            number, dtype = len(self.inputs), str(tensor.dtype)[6:]
            source = f"values={tensor.flatten().tolist()}" if tensor.dtype == torch.int64 else f"seed={number}"
            self.inputs.append(f'x{number} = input({tuple(tensor.shape)}, "{dtype}", {source})')
            self.named[id(tensor)] = (f"x{number}", tensor)
        return self.named[id(tensor)][0]

    def note(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        keywords = [f"{key}={'DEVICE' if key == 'device' else self.literal(value)}" for key, value in kwargs.items()]
        call = f"{name_of(function)}({', '.join([*map(self.literal, args), *keywords])})"
        tensors = [result] if torch.is_tensor(result) else list(result)
        names = [f"v{len(self.calls)}_{at}" for at in range(len(tensors))]
        self.named.update((id(tensor), (name, tensor)) for name, tensor in zip(names, tensors))
        self.calls.append(f"{', '.join(names)}{'' if torch.is_tensor(result) else ','} = {call}")

    def ending_with(self, result: Any) -> str:
        outputs = ", ".join(map(self.leaf, torch.utils._pytree.tree_leaves(result)))
        return "\n".join([*self.inputs, *self.calls, f"output({outputs})"])


class Transcribing(torch.overrides.TorchFunctionMode):
    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.transcript = transcript

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.is_tensor(result):
            self.transcript.note(function, args, kwargs or {}, result)
        return result
