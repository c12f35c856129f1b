"""Watches that a body writes only to memory that it makes. The text of a native call need not show its writes."""

import contextlib
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils.checkpoint

from fuzzer.targets.child.current import is_ours
from fuzzer.targets.frameworks.torch.runtime.undefined import Invalid, made_by, name_of, tensors_in, written_by


class Bodies:
    def __init__(self) -> None:
        self.made: list[Any] = []  # for each body that is running, outermost first, the storages that it has made

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        """Follows the bodies that are passed to PyTorch meanwhile."""
        originals = torch.utils.checkpoint.checkpoint, torch.func.vjp
        torch.utils.checkpoint.checkpoint, torch.func.vjp = map(self.following, originals)
        try:
            yield
        finally:
            torch.utils.checkpoint.checkpoint, torch.func.vjp = originals

    def following(self, take_body: Any) -> Any:
        def taking(function: Any, *args: Any, **kwargs: Any) -> Any:
            # The rule is one of graphs, and a user's own model is not held to it.
            if inspect.isfunction(function) and is_ours(function.__code__.co_filename):
                function = self.running()(function)
            return take_body(function, *args, **kwargs)

        return taking

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self.made.append(weakref.WeakSet())
        try:
            yield
        finally:
            self.made.pop()

    def apply(self, run: Callable[..., Any], op: Any, args: Any, kwargs: Any) -> Any:
        """Runs the op. Raises Invalid if it declares a write to memory from outside the body, or changes any."""
        if not self.made:
            return run(op, args, kwargs)
        written = args[0] if torch.Tag.inplace_view in op.tags else written_by(op, args, kwargs)
        before = [(x, x.clone()) for x in self.from_outside(args, kwargs)]
        result = run(op, args, kwargs)
        if self.from_outside(written) or not all(torch.allclose(x, was, 0, 0, equal_nan=True) for x, was in before):
            raise Invalid("a body writes to memory that it did not make")
        # torch.tensor(...) makes its memory before any op runs, and then passes it through lift_fresh.
        new = tensors_in(result) if name_of(op) == "lift_fresh" else made_by(op, args, kwargs, result)
        for storages in self.made:
            storages.update(x.untyped_storage() for x in new)
        return result

    def from_outside(self, *values: Any) -> list[torch.Tensor]:
        return [x for x in tensors_in(values) if x.numel() and x.untyped_storage() not in self.made[-1]]
