"""Tells whether code draws random numbers, and can make each draw independent of those before it."""

import contextlib
import functools
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.undefined import is_random, random_state

PINNING: list[bool] = []  # for each step that is running


def state() -> list[bytes]:
    with _disable_current_modes():
        return random_state()


@contextlib.contextmanager
def pinned(is_wanted: bool) -> Iterator[None]:
    """In this context, what an op draws depends only on its shape: not on its layout, nor on what was drawn before.

    A compiler may reorder draws, drop one, or change its layout. A failure that stays here has none of those causes.
    """
    if is_wanted:
        replace_random_kernels()
    PINNING.append(is_wanted)
    try:
        yield
    finally:
        PINNING.pop()


@functools.cache
def replace_random_kernels() -> Any:
    """A dispatch mode would keep Dynamo from compiling, so this replaces the kernels. The result keeps them alive."""
    library, device = torch.library.Library("aten", "IMPL"), PROGRAM.DEVICE.upper()
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and torch._C._dispatch_has_kernel_for_dispatch_key(name, device):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if is_random(op):
                kernel = functools.partial(pinned_kernel, op, torch.library.get_kernel(op, device))
                library.impl(op, torch.compiler.disable(kernel), device, with_keyset=True)
    return library


def pinned_kernel(op: Any, stock: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    if not any(PINNING):
        return stock.call_boxed(keys, *args, **kwargs)
    later_seed = zlib.crc32(b"".join(state()))
    torch.manual_seed(0)
    if op._schema.name.endswith("_") and not args[0].is_contiguous():
        result = args[0].copy_(stock.call_boxed(keys, args[0].contiguous(), *args[1:], **kwargs))
    else:
        result = stock.call_boxed(keys, *args, **kwargs)
    torch.manual_seed(later_seed)  # the shadows tell a draw by the generator's having moved
    return result
