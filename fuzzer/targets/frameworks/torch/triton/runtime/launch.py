"""Runs a kernel in the interpreter, and holds each of its loads and stores to the buffer that its pointer came from."""

import dataclasses
import itertools
import time
from typing import Any

import numpy as np
import torch
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from triton.runtime import interpreter

from fuzzer.targets.frameworks.torch.triton.runtime.arithmetic import Builder, Handle, binary, handle_of
from fuzzer.targets.frameworks.torch.triton.runtime.compile_client import check_that_it_compiles, interpreter_fault

KERNEL_SECONDS = 10
# Above an address's 56 bits, a pointer has the number of the argument that it was made from.
ADDRESS_BITS = np.uint64(56)
buffers: list[range] = []


class KernelFault(Exception):
    pass


def checked(pointers: Any, mask: Any, access: str) -> Any:
    """The pointers as plain addresses."""
    owners = pointers.data >> ADDRESS_BITS
    addresses = pointers.data - (owners << ADDRESS_BITS)
    is_used = np.broadcast_to(mask.data, addresses.shape).astype(bool)
    for owner in np.unique(owners[is_used]).tolist():
        used = addresses[is_used & (owners == owner)]
        if owner >= len(buffers) or int(used.min()) not in buffers[owner] or int(used.max()) not in buffers[owner]:
            raise KernelFault(f"a Triton kernel {access} outside its buffer")
    return Handle(addresses, pointers.dtype)


def load(builder: Any, pointers: Any, mask: Any, *rest: Any, stock: Any = Builder.create_masked_load) -> Any:
    return stock(builder, checked(pointers, mask, "loads from"), mask, *rest)


def store(
    builder: Any, pointers: Any, values: Any, mask: Any, *rest: Any, stock: Any = Builder.create_masked_store
) -> Any:
    return stock(builder, checked(pointers, mask, "stores"), values, mask, *rest)


def atomic(
    builder: Any, op: Any, pointers: Any, values: Any, mask: Any, *rest: Any, stock: Any = Builder.create_atomic_rmw
) -> Any:
    # The stock one reads a broadcast operand as if it were contiguous, and cannot add in a half type.
    operands = [pointers, values, mask]
    arrays = np.broadcast_arrays(*(operand.data for operand in operands))
    pointers, values, mask = (Handle(np.array(x, order="C"), one.dtype) for x, one in zip(arrays, operands))
    if op.name == "FADD" and values.dtype.scalar.primitive_bitwidth == 16:
        return add_in_rounds(builder, pointers, values, mask.data.astype(bool))
    return stock(builder, op, checked(pointers, mask, "stores"), values, mask, *rest)


def add_in_rounds(builder: Any, pointers: Any, values: Any, is_left: np.ndarray) -> Any:
    """Each round adds one value to every address that has any left."""
    before = Handle(np.zeros_like(values.data), values.dtype)
    while is_left.any():
        places = np.flatnonzero(is_left)
        now = Handle(np.zeros_like(is_left), tl.int1)
        now.data.flat[places[np.unique(pointers.data.flat[places], return_index=True)[1]]] = True
        before = load(builder, pointers, now, before, None, None, False)
        store(builder, pointers, binary(builder, before, values, np.add), now, None, None)
        is_left = is_left & ~now.data
    return before


def check_assertion(_builder: Any, condition: Any, message: str) -> None:
    if not condition.data.all():
        raise KernelFault(f"an assertion in a Triton kernel fails: {message}")


def argument(value: Any, type_name: str) -> Any:
    """With the type that the kernel is compiled for."""
    if type_name == "constexpr":
        return tl.constexpr(value)
    dtype = tl.str_to_ty(type_name, None)
    if not torch.is_tensor(value):
        return tl.tensor(handle_of(np.array([value]), dtype), dtype)
    storage = value.untyped_storage()
    buffers.append(range(storage.data_ptr(), storage.data_ptr() + storage.nbytes()))
    pointer = value.data_ptr() + ((len(buffers) - 1) << int(ADDRESS_BITS))
    return tl.tensor(Handle(np.array([pointer], np.uint64), dtype), dtype)


def interpret(tuner: Any, values: Any) -> None:
    config, builder, ends_at = tuner.configs[0], interpreter.interpreter_builder, time.process_time() + KERNEL_SECONDS
    values, grid = tuner._interpret_args_grid(values, config)
    buffers.clear()
    types = {name: type_name for name, type_name in tuner.triton_meta["signature"].items() if name not in config.kwargs}
    arguments = {name: argument(value, types[name]) for name, value in zip(types, values)}
    arguments.update({name: tl.constexpr(value) for name, value in config.kwargs.items()})
    builder.set_grid_dim(*grid)
    for place in itertools.product(*map(range, grid)):
        builder.set_grid_idx(*place)
        tuner.fn.rewrite()(**arguments)
        if time.process_time() > ends_at:
            raise TimeoutError("it is too large")


def launch(tuner: Any, *values: Any, **_options: Any) -> None:
    check_that_it_compiles(tuner.filename, tuner.fn.__name__)
    try:
        with np.errstate(all="ignore"):
            interpret(tuner, values)
    except KernelFault as fault:
        raise RuntimeError(str(fault)) from None
    except Exception as error:
        # The kernel compiles, so whatever else goes wrong is the fault of the interpreter or of these shims.
        raise interpreter_fault(repr(error)) from error


triton_heuristics.CachingAutotuner.run = launch
Builder.create_masked_load, Builder.create_masked_store = load, store
Builder.create_atomic_rmw, Builder.create_assert = atomic, check_assertion
# As Inductor compiles its kernels: with their assertions, and without checks for overflow.
options = dataclasses.replace(interpreter.interpreter_builder.options, debug=True, sanitize_overflow=False)
interpreter.interpreter_builder.options = options
# The interpreter would patch the language anew at every call of a helper, which is most of its time.
interpreter._patch_lang(triton_helpers.promote_to_tensor.fn)
interpreter._patch_lang(tl.standard.sum.fn)
interpreter.InterpretedFunction.__call__ = lambda function, *args, **keywords: function.rewrite()(*args, **keywords)
