"""Turns the samples of PyTorch's own test catalogue, OpInfo, into graph text."""

import itertools
import sys
import types
import unittest
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch.testing
from torch.utils._python_dispatch import TorchDispatchMode

from fuzzer.targets.frameworks.torch.runtime.names import tensor_ops
from fuzzer.targets.native.runtime.skipping import skipping_errors

SAMPLES_READ, SAMPLES_KEPT = 150, 24
MOST_LISTED, MOST_SEEDED = 1500, 20_000
SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "pow": "**", "matmul": "@"}
SYMBOLS |= {"and": "&", "or": "|", "xor": "^"}
# The bounds that each random tensor was drawn within, by its bytes. Any other tensor was built to meet a precondition.
drawn: "dict[bytes, tuple[Any, Any]]" = {}


def bytes_of(tensor: torch.Tensor) -> bytes:
    return str(tensor.dtype).encode() + tensor.detach().double().numpy().tobytes()


def load_op_db() -> Any:
    stock = torch.testing.make_tensor

    def make_tensor(*shape: Any, **options: Any) -> torch.Tensor:
        tensor = stock(*shape, **options)
        if not (tensor.is_complex() or (options.get("exclude_zero") and not tensor.is_floating_point())):
            drawn[bytes_of(tensor)] = (options.get("low"), options.get("high"))
        return tensor

    torch.testing.make_tensor = make_tensor
    # The catalogue imports this package only for the base class of PyTorch's tests.
    sys.modules["expecttest"] = types.SimpleNamespace(TestCase=unittest.TestCase)  # type: ignore[assignment]
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def source_of(tensor: torch.Tensor, seed: int) -> str:
    """A range around zero is only a scale, so such floats are as free as those without one."""
    if (bounds := drawn.get(bytes_of(tensor))) is None or (tensor.numel() < 2 and not tensor.is_floating_point()):
        if tensor.numel() > MOST_LISTED:
            raise ValueError("too large")
        return f"values={[float(f'{x:.9g}') if isinstance(x, float) else x for x in tensor.flatten().tolist()]}"
    low, high = (default if bound is None else bound for bound, default in zip(bounds, (-9, 9)))
    if tensor.dtype == torch.bool or bounds == (None, None) or (tensor.is_floating_point() and low < 0 < high):
        return f"seed={seed}"
    if tensor.is_floating_point():
        return f'seed={seed}, kind="uniform", low={max(low, -1e4)}, high={min(high, 1e4)}'
    return f"values={tensor.flatten().tolist()}"


class Sample:
    """One call as graph text."""

    def __init__(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        self.leaves: dict[int, str] = {}
        if name == "__getitem__":
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            call = f"{self.literal(args[0])}[{', '.join(map(self.literal, index))},]"
        elif name.startswith("__r"):
            call = f"{self.literal(args[1])} {SYMBOLS[name[3:-2]]} {self.literal(args[0])}"
        else:
            keywords = [(key, "DEVICE" if key == "device" else self.literal(value)) for key, value in kwargs.items()]
            keywords = [(key, text) for key, text in keywords if key not in ("requires_grad", "pin_memory")]
            call = f"{name}({', '.join([*map(self.literal, args), *map('='.join, keywords)])})"
        self.text = "\n".join([*self.leaves.values(), f"output({call})"])

    def literal(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self.leaf(value)
        if isinstance(value, (list, tuple)):
            items = "".join(f"{self.literal(item)}, " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, slice):
            return ":".join(
                "" if part is None else self.literal(part) for part in (value.start, value.stop, value.step)
            )
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)) and "complex" not in str(value):
            return str(value)
        if value is None or type(value) in (bool, int, float, str) or value is ...:
            return "..." if value is ... else repr(value)
        raise ValueError("no literal")

    def leaf(self, tensor: torch.Tensor) -> str:
        if tensor.numel() > MOST_SEEDED or tensor.is_complex():
            raise ValueError("no input can hold it")
        if id(tensor) not in self.leaves:
            number, dtype = len(self.leaves), str(tensor.dtype)[6:]
            self.leaves[id(tensor)] = (
                f'x{number} = input({tuple(tensor.shape)}, "{dtype}", {source_of(tensor, number)})'
            )
        return self.leaves[id(tensor)].partition(" ")[0]


class Recorder(torch.overrides.TorchFunctionMode):
    """An entry may wrap its op, as in a lambda. This sees the calls that it really makes."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Any] = []

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls.append((function, args, kwargs or {}))
        return function(*args, **(kwargs or {}))


class Dispatched(TorchDispatchMode):
    """Notes the ATen ops that a call is made of, so that --focus can name them."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(str(op.overloadpacket))
        return op(*args, **(kwargs or {}))


def name_of(function: Any, entry: str, names: dict[Any, list[str]]) -> Any:
    if isinstance(function, torch._ops.OpOverload):
        return function.overloadpacket in names and f"torch.ops.{function}"
    if entry.startswith("__"):
        return entry if function is getattr(torch.Tensor, entry) else None
    known = names.get(function, [])
    return next((name for name in known if name.endswith(f".{entry}")), known and known[0])


def outputs_of(function: Any, args: Any, kwargs: Any, *, fills_memory: bool) -> list[bytes]:
    torch.use_deterministic_algorithms(fills_memory, warn_only=True)
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
    leaves = torch.utils._pytree.tree_leaves(function(*args, **kwargs))
    torch.use_deterministic_algorithms(False)
    if any(torch.is_tensor(leaf) and (leaf.is_complex() or leaf.layout != torch.strided) for leaf in leaves):
        raise ValueError("no graph can hold it")
    return [bytes_of(leaf) for leaf in leaves if torch.is_tensor(leaf)]


def sample_text(info: Any, sample: Any, names: dict[Any, list[str]]) -> str:
    """Raises if the call cannot be written, or if it is random or reads memory that nothing wrote."""
    calls = [(info.op, (sample.input, *sample.args), sample.kwargs)]
    if not name_of(info.op, info.name, names):
        with Recorder() as recorder:
            info.op(sample.input, *sample.args, **sample.kwargs)
        calls = recorder.calls
    function, args, kwargs = [call for call in calls if name_of(call[0], info.name, names)][-1]
    state = torch.get_rng_state()
    first, second = (outputs_of(function, args, kwargs, fills_memory=fills) for fills in (False, True))
    if first != second or not torch.equal(state, torch.get_rng_state()):
        raise ValueError("it has no one result")
    text = Sample(name_of(function, info.name, names), args, kwargs).text
    with Dispatched() as dispatched:
        function(*args, **kwargs)
    return f"# {' '.join(sorted(dispatched.names))}\n{text}"


def samples_of(info: Any, names: dict[Any, list[str]]) -> Iterator[str]:
    dtypes = [dtype for dtype in (torch.float32, torch.int64, torch.bool) if info.supports_dtype(dtype, "cpu")]
    samples = list(itertools.islice(info.sample_inputs("cpu", dtypes[0]), SAMPLES_READ))
    for at in torch.randperm(len(samples), generator=torch.Generator().manual_seed(0)).tolist():
        with skipping_errors():
            yield sample_text(info, samples[at], names)


def harvest() -> dict[str, list[str]]:
    warnings.simplefilter("ignore")
    names: dict[Any, list[str]] = {}
    for name, function in tensor_ops().items():
        names.setdefault(function, []).append(name)
    entries = {}
    for info in load_op_db():
        drawn.clear()
        # What these give depends on strides, which a compiler may choose for itself.
        if "as_strided" not in info.name:
            with skipping_errors():
                entries[info.full_name] = list(dict.fromkeys(itertools.islice(samples_of(info, names), SAMPLES_KEPT)))
    return {name: samples for name, samples in entries.items() if samples}
