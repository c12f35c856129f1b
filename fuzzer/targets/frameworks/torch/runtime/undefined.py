"""Tells from one ATen op and its arguments whether PyTorch leaves the result open."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

# Batch norm writes to these arguments, and some of its schemas do not say so.
RUNNING_STATISTICS = ("running_mean", "running_var")
PER_CHANNEL = ("weight", "bias", *RUNNING_STATISTICS)
UNTAGGED_ELEMENT_WISE = ("copy", "fill", "masked_fill", "floor_divide")
FUNCTIONAL_WRITES = ("copy", "slice_scatter", "select_scatter", "diagonal_scatter", "as_strided_scatter")
# For each op that writes at indices, the position of the argument that holds the new values.
PLACE_OF_VALUES = {"index_put": 2, "_index_put_impl": 2, "put": 2, "scatter": 3, "index_copy": 3}


class Invalid(Exception):
    """A call breaks a condition that eager does not check. It is not run, since it may read stray memory."""


def has_memory(value: Any) -> bool:
    """Whether it is an ordinary tensor. One on the meta device has no memory, nor has a zero that autograd makes."""
    is_strided = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_strided and not (value.is_meta or value._is_zerotensor())


def tensors_in(*values: Any) -> list[torch.Tensor]:
    return list(filter(has_memory, tree_leaves(values)))


@functools.cache
def name_of(op: Any) -> str:
    """The name without its namespace and overload. An in-place op has the name of its functional form."""
    return str(op._schema.name.partition("::")[2].rstrip("_"))


def by_name(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {**dict(zip((argument.name for argument in op._schema.arguments), args)), **kwargs}


def written_by(op: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    """The tensors whose elements the op may write."""
    if torch.Tag.inplace_view in op.tags or not (op._schema.is_mutable or "_norm" in op._schema.name):
        return []
    given = by_name(op, args, kwargs)
    names = [one.name for one in op._schema.arguments if one.alias_info and one.alias_info.is_write]
    if given.get("training", True) and "backward" not in op._schema.name and "no_training" not in op._schema.name:
        names += [name for name in RUNNING_STATISTICS if name not in names]
    return tensors_in([given.get(name) for name in names])


def made_by(op: Any, args: Any, kwargs: Any, result: Any) -> list[torch.Tensor]:
    """The tensors that the op computed or wrote, as against views."""
    given = {operand.untyped_storage().data_ptr() for operand in tensors_in(args, kwargs)}
    new = [tensor for tensor in tensors_in(result) if tensor.untyped_storage().data_ptr() not in given]
    return [*new, *written_by(op, args, kwargs)]


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in op.tags


def random_state() -> list[bytes]:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [state.numpy().tobytes() for state in (torch.get_rng_state(), *on_gpus)]


def broken_promise(op: Any, args: Any, kwargs: Any) -> str:
    """Some arguments are filled in by PyTorch's own callers, and its kernels do not check them."""
    given = by_name(op, args, kwargs)
    if given.get("input_dtype") is not None and "softmax_backward" in op._schema.name:
        is_half_to_float = args[0].is_cuda and (args[0].dtype, given["input_dtype"]) == (torch.float32, torch.float16)
        if given["input_dtype"] != args[0].dtype and not is_half_to_float:
            return "input_dtype is not the dtype of the gradient"
    if "batch_norm" in op._schema.name and "input" in given and given["input"].dim() > 1:
        sizes = {parameter.numel() for parameter in tensors_in([given.get(name) for name in PER_CHANNEL])}
        if sizes - {given["input"].shape[1]}:
            return "a batch norm needs one parameter for each channel"
    samples = given.get("random_samples")
    if samples is not None and not ((samples >= 0) & (samples < 1)).all():
        return "random samples must be from 0 up to 1"
    return ""


def offsets(shape: Any, strides: Any, start: int = 0) -> torch.Tensor:
    """Where in its storage each element of a tensor with this layout is."""
    positions = torch.tensor(start)
    for size, stride in zip(shape, strides):
        positions = positions[..., None] + torch.arange(size) * stride
    return positions.flatten()


def repeats_elements(shape: Any, strides: Any) -> bool:
    """Whether two elements of a tensor with this layout are the same memory."""
    if 0 in shape:
        return False
    reach = 0
    for stride, size in sorted((stride, size) for stride, size in zip(strides, shape) if size > 1):
        if stride == 0:
            return True
        if stride <= reach:
            positions = offsets(shape, strides)
            return bool(positions.unique().numel() < positions.numel())
        reach += stride * (size - 1)
    return False


def overlaps_itself(tensor: torch.Tensor) -> bool:
    return repeats_elements(tensor.shape, tensor.stride())


def overlap(target: torch.Tensor, other: torch.Tensor, may_be_equal: bool) -> bool:
    """Whether the two share memory. With `may_be_equal`, sharing it element for element does not count."""
    if other.untyped_storage().data_ptr() != target.untyped_storage().data_ptr() or (may_be_equal and other is target):
        return False
    written, read = (offsets(x.shape, x.stride(), int(x.storage_offset())) * x.element_size() for x in (target, other))
    return bool(torch.isin(read, written).any()) and not (may_be_equal and torch.equal(read, written))


@functools.cache
def is_element_wise(name: str) -> bool:
    """PyTorch tags only some overloads of such an op, so one tag counts for all of them."""
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return name in UNTAGGED_ELEMENT_WISE or any(torch.Tag.pointwise in overload.tags for overload in overloads)


def writes_an_operand(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether the op writes memory that it also reads, so that the result depends on the order of its steps.

    An element-wise op, such as `x.add_(x)`, reads each element before it writes it. A scatter or a batch norm does not,
    and a foreach op does so only within one place of its lists. A custom op's own code fixes its order.
    """
    if op.namespace not in ("aten", "prims"):
        return False
    name, written = name_of(op), written_by(op, args, kwargs)
    if name.startswith("_foreach") and written:
        lists = [tensors_in(one) for one in args if isinstance(one, (list, tuple))]
        others = [(at, x) for one in lists for at, x in enumerate(one)]
        return any(overlap(target, x, at == own) for own, target in enumerate(written) for at, x in others)
    operands, may_be_equal = tensors_in(args, kwargs), is_element_wise(name)
    for target in written:
        own = next(at for at, x in enumerate(operands) if x is target)
        if any(overlap(target, x, may_be_equal) for at, x in enumerate(operands) if at != own):
            return True
    return False


def scatters_into_overlap(op: Any, args: Any, kwargs: Any) -> bool:
    """The functional form of a write copies its base with the same strides, unless one of those is zero."""
    if name_of(op) not in FUNCTIONAL_WRITES or op._schema.is_mutable:
        return False
    given, base = by_name(op, args, kwargs), args[0]
    if "stride" in given and (repeats_elements(given["size"], given["stride"]) or overlaps_itself(base)):
        return True
    is_expanded = any(stride == 0 and size > 1 for stride, size in zip(base.stride(), base.shape))
    return overlaps_itself(base) and not is_expanded


def out_of_range(op: Any, args: Any, result: Any) -> torch.Tensor | None:
    """For a cast from float to integer, marks the elements that do not fit. It gives None if there is none."""
    if name_of(op) not in ("_to_copy", "copy"):
        return None
    source, dtype = args[1] if name_of(op) == "copy" else args[0], result.dtype
    is_from_float = isinstance(source, torch.Tensor) and source.is_floating_point()
    if dtype.is_floating_point or dtype.is_complex or dtype == torch.bool or not is_from_float:
        return None
    values, limits = source.double().trunc(), torch.iinfo(dtype)
    fits = (values >= limits.min) & (values < limits.max + 1.0)
    return None if fits.all() else ~fits.to(result.device)


def pools_only_padding(op: Any, args: Any, result: Any) -> bool:
    """Whether a dilated window misses every element, so that its maximum has no index."""
    if not (name_of(op).startswith("max_pool") and name_of(op).endswith("with_indices")):
        return False
    return bool(result[0].isneginf().any() and not args[0].isneginf().any())


def is_polynomial_of_nan(op: Any, args: Any) -> bool:
    """PyTorch's recurrences stop at a NaN before their first step, and return a variable that nothing has set."""
    return "_polynomial_" in op.name() and bool(torch.as_tensor(args[0]).isnan().any())


def _are_all_equal(values: Any) -> bool:
    return not torch.is_tensor(values) or bool((values == values.flatten()[:1]).all())


def writes_twice(op: Any, args: Any, kwargs: Any) -> bool:
    """Whether an index repeats. PyTorch documents that either value may then win."""
    name = name_of(op)
    if name in PLACE_OF_VALUES and _are_all_equal(args[PLACE_OF_VALUES[name]]):  # as in `seen[tokens] = True`
        return False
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
