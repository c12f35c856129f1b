"""Runs a program's baseline again in ways that change only its rounding, to learn how far that can move each result.

In every run, an op with a strided operand takes its values from the same op on contiguous copies.
"""

import contextlib
import math
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzzer.targets.child.provided import build, call, to_numpy, to_tensor

HALF_TYPES = (torch.float16, torch.bfloat16)
# Signed overflow has no defined result, and shows as a difference from the run in int64.
WIDER = {
    **dict.fromkeys((*HALF_TYPES, torch.float32), torch.float64),
    **dict.fromkeys((torch.int8, torch.int16, torch.int32), torch.int64),
}
EXACT_ON_WHOLES = (
    "add",
    "sub",
    "rsub",
    "mul",
    "neg",
    "_to_copy",
    "_unsafe_view",
    "clone",
    "where",
    "cat",
    "ones",
    "full",
)
MOST_WHOLE = 256


def tensors_in(*values: Any) -> list[torch.Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.layout == torch.strided]


def contiguous_copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class Contiguous(TorchDispatchMode):
    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.apply(op, args, kwargs or {})

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        result, operands = op(*args, **kwargs), tensors_in(args, kwargs)
        is_strided = not all(operand.is_contiguous() for operand in operands)
        if is_strided and not op._schema.is_mutable and "strided" not in op.name() and self.made(op, result, operands):
            # The first result has the layout that later views and writes count on. Every operand is copied, since
            # some ops, such as native_batch_norm, write to one and do not declare it.
            args, kwargs = tree_map_only(torch.Tensor, contiguous_copy, (args, kwargs))
            for ours, plain in zip(tensors_in(result), tensors_in(op(*args, **kwargs))):
                ours.copy_(plain)
        return result

    def made(self, op: Any, result: Any, operands: list[torch.Tensor]) -> list[torch.Tensor]:
        """The results that the op computed, as against views."""
        given = set() if op._schema.is_mutable else {operand.untyped_storage().data_ptr() for operand in operands}
        return [tensor for tensor in tensors_in(result) if tensor.untyped_storage().data_ptr() not in given]


class Watched(Contiguous):
    """Notes what leaves results open."""

    def __init__(self) -> None:
        super().__init__()
        self.undefined, self.unchecked, self.meets_nonfinite = "", "", False

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        name = op._schema.name[len("aten::") :].rstrip("_")
        result = super().apply(op, args, kwargs)
        floats = [tensor for tensor in tensors_in(args, result) if tensor.is_floating_point() and "empty" not in name]
        self.meets_nonfinite = self.meets_nonfinite or not all(tensor.isfinite().all() for tensor in floats)
        if name in ("_to_copy", "copy") and is_out_of_range(args[name == "copy"], result.dtype):
            self.undefined = "a cast from float that is out of range"
        self.unchecked = self.unchecked or broken_promise(op, args, kwargs, result)
        if writes_twice(name, op, args, kwargs):
            self.undefined = "two writes to one element"
        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags and overlaps(*tensors_in(args)):
            self.undefined = "a write to memory that overlaps itself or another operand"
        return result


def broken_promise(op: Any, args: Any, kwargs: Any, result: Any) -> str:
    """Some arguments are filled in by PyTorch's own callers, and its kernels do not check them."""
    given = {**dict(zip((argument.name for argument in op._schema.arguments), args)), **kwargs}
    if given.get("input_dtype") not in (None, getattr(result, "dtype", None)):
        return "input_dtype is not the dtype of the gradient"
    samples = given.get("random_samples")
    return "" if samples is None or ((samples >= 0) & (samples < 1)).all() else "random samples must be from 0 up to 1"


def addresses(tensor: torch.Tensor) -> torch.Tensor:
    size = tensor.untyped_storage().nbytes() // tensor.element_size()
    positions = torch.arange(size).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return positions.flatten() * tensor.element_size()


def overlaps(target: Any = None, *others: torch.Tensor) -> bool:
    """Eager refuses only the cases that are cheap to see, and documents the rest as undefined."""
    if target is None:
        return False
    written, storage = addresses(target), target.untyped_storage().data_ptr()
    read = [addresses(other) for other in others if other.untyped_storage().data_ptr() == storage]
    is_read = any(torch.isin(places, written).any() and not torch.equal(places, written) for places in read)
    return is_read or written.unique().numel() < written.numel()


def is_out_of_range(source: Any, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool or not source.is_floating_point():
        return False
    values, limits = source.double().trunc(), torch.iinfo(dtype)
    return not ((values >= limits.min) & (values < limits.max + 1.0)).all()


def writes_twice(name: str, op: Any, args: Any, kwargs: Any) -> bool:
    """PyTorch documents that either value may then win."""
    if name in ("index_put", "_index_put_impl") and not (args[3:4] == (True,) or kwargs.get("accumulate")):
        counts = torch.zeros(args[0].shape, device=args[0].device)
        return bool((torch.ops.aten.index_put(counts, args[1], counts.new_ones(()), True) > 1).any())
    if name == "scatter" and op._overloadname == "src" and args[2].numel():
        counts = torch.zeros(args[0].shape, device=args[0].device)
        return bool((counts.scatter_add(args[1], args[2], counts.new_ones(args[2].shape)) > 1).any())
    if name == "index_copy" or (name == "put" and args[3:4] != (True,)):
        index = args[2] if name == "index_copy" else args[1] % max(args[0].numel(), 1)
        return bool(index.unique().numel() < index.numel())
    return False


class Wide(Contiguous):
    """Works in float64 and int64."""

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        if kwargs.get("dtype") in WIDER:
            kwargs = {**kwargs, "dtype": WIDER[kwargs["dtype"]]}
        if op._schema.is_mutable:
            return super().apply(op, args, kwargs)
        # Weights were made before the run, and so are still narrow.
        return self.widened(super().apply(op, self.widened(args), kwargs))

    def widened(self, values: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, values)


def is_whole(value: Any) -> bool:
    """Whether it is no float, or holds only whole numbers that every float type has."""
    if isinstance(value, float):
        return value.is_integer() and abs(value) <= MOST_WHOLE
    if not (isinstance(value, torch.Tensor) and value.is_floating_point()):
        return True
    return all(
        bool((part == part.round().clamp(-MOST_WHOLE, MOST_WHOLE)).all()) for part in (value.flatten()[:8], value)
    )


class Noisy(Contiguous):
    """Whole numbers are added and multiplied exactly, and a mask such as `(1 - m) * -1e38` counts on that.

    So they get their noise only where some other op reads them.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(seed)
        self.exact: dict[int, torch.Tensor] = {}  # by the address of its memory, which it keeps from being used again

    def apply(self, op: Any, args: Any, kwargs: Any) -> Any:
        is_exact = op._opname in EXACT_ON_WHOLES and all(map(is_whole, tree_leaves((args, kwargs))))
        if not (is_exact or op.is_view):
            kept = op._schema.is_mutable
            args = (*args[:kept], *tree_map_only(torch.Tensor, self.with_noise_owed, args[kept:]))
        result, operands = super().apply(op, args, kwargs), tensors_in(args, kwargs)
        for tensor in self.made(op, result, operands):
            if "empty" in op.name():
                tensor.copy_(self.uniform(tensor) * 100)
            elif is_exact and is_whole(tensor):
                self.exact[tensor.untyped_storage().data_ptr()] = tensor
            elif tensor.is_floating_point() and torch.Tag.inplace_view not in op.tags:
                terms = max((operand.numel() for operand in operands), default=1) / max(tensor.numel(), 1)
                tensor.copy_(self.moved(tensor, terms))
            elif tensor.dtype == torch.uint8 and "upsample" in op.name() and "nearest" not in op.name():
                # Eager rounds to a byte after each axis, and a decomposition only once.
                tensor.copy_((tensor + self.uniform(tensor)).round().clamp(0, 255))
        return result

    def with_noise_owed(self, tensor: torch.Tensor) -> torch.Tensor:
        is_owed = tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() in self.exact
        return self.moved(tensor) if is_owed and tensor.is_floating_point() else tensor

    def uniform(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty(like.shape, dtype=torch.float64).uniform_(-1, 1, generator=self.generator).to(like.device)

    def moved(self, tensor: torch.Tensor, terms: float = 1) -> torch.Tensor:
        """By up to 4 eps, or what adding that many terms one by one leaves. Half types add in float32."""
        size = 1 if tensor.dtype in HALF_TYPES else max(4, math.sqrt(terms) / 2)
        return (tensor * (1 + size * torch.finfo(tensor.dtype).eps * self.uniform(tensor))).to(tensor.dtype)

    def argument(self, tensor: torch.Tensor, crosses_zero: bool) -> torch.Tensor:
        """At a kink, the derivative from either side is right. So in a gradient's source, a zero moves too."""
        if not tensor.is_floating_point():
            return tensor
        if is_whole(tensor) and not crosses_zero:
            self.exact[tensor.untyped_storage().data_ptr()] = tensor
            return tensor
        near_zero = self.uniform(tensor).sign() * math.sqrt(torch.finfo(tensor.dtype).tiny) * crosses_zero / 64
        return torch.where(tensor == 0, tensor + near_zero.to(tensor.dtype), self.moved(tensor))


def results_under(mode: Any, tensors: list[torch.Tensor]) -> list[Any]:
    with mode:
        results = call(build(), *tensors)
    return [to_numpy(tensor) for tensor in results]


def results_on_filled_memory(arguments: list[Any]) -> list[Any]:
    """With this setting, every new tensor starts full of NaN or of the largest integer."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        return results_under(Contiguous(), [to_tensor(*argument) for argument in arguments])
    finally:
        torch.use_deterministic_algorithms(False)


def dtypes_unwatched(arguments: list[Any]) -> list[str]:
    """A dispatch mode hides from autocast the ops that a kernel itself calls."""
    results = results_under(contextlib.nullcontext(), [to_tensor(*argument) for argument in arguments])
    return [dtype for dtype, _ in results]


def plain_run(arguments: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    watched, state = Watched(), torch.get_rng_state()
    results = results_under(watched, [to_tensor(*argument) for argument in arguments])
    if not torch.equal(state, torch.get_rng_state()):
        watched.undefined = "it draws random numbers"
    elif any(a.tobytes() != b.tobytes() for (_, a), (_, b) in zip(results, results_on_filled_memory(arguments))):
        watched.undefined = watched.undefined or "it reads memory that nothing wrote"
    elif dtypes_unwatched(arguments) != [dtype for dtype, _ in results]:
        watched.undefined = watched.undefined or "it has no reference, since autocast acts inside one of its ops"
    undefined = watched.unchecked or watched.undefined
    return results, {"undefined": undefined, "unchecked": watched.unchecked, "meets_nonfinite": watched.meets_nonfinite}


def shadow_runs(arguments: list[Any], seeds: range, sources: list[int], numbers: list[int]) -> list[Any]:
    """Noise may break a precondition, such as that a probability is at most one, or that a saved mask is 0 or 1.

    That run then has exact inputs, or else exact ops.
    """
    runs = []
    for seed in seeds:
        for moves_inputs, moves_results in ((True, True), (False, True), (True, False)):
            noisy, tensors = Noisy(seed), [to_tensor(*argument) for argument in arguments]
            tensors = [
                noisy.argument(x, at in sources) if moves_inputs and at not in numbers else x
                for at, x in enumerate(tensors)
            ]
            with contextlib.suppress(Exception):
                runs.append(results_under(noisy if moves_results else Contiguous(), tensors))
                break
    tensors = [to_tensor(*argument) for argument in arguments]
    with contextlib.suppress(Exception):
        runs.append(results_under(Wide(), [x.to(WIDER.get(x.dtype, x.dtype)) for x in tensors]))
    return runs
