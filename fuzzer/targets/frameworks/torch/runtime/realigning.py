"""Keeps a run of many steps in line with eager's, so that each step is judged from the same start.

Rounding errors grow from step to step. Adam even turns a gradient that is zero in theory into a full step. So the plain
run records its values. A mode or a shadow first notes its own value, which is what gets judged, and then goes on with
the recorded one. That is written into the tensor's own memory, so whatever shares the memory still does.
"""

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _get_current_dispatch_mode_stack

from fuzzer.targets.frameworks.torch.runtime.undefined import has_memory, made_by, overlaps_itself, tensors_in
from fuzzer.targets.models.runtime.source import SOURCE


def recording_path() -> str:
    return os.path.join(SOURCE["scratch"], "eager.pt")


@functools.cache
def recorded() -> dict[str, torch.Tensor]:
    if SOURCE["task"] not in ("mode", "shadows") or not os.path.exists(recording_path()):
        return {}
    with _disable_current_modes():
        return dict(torch.load(recording_path(), mmap=True, weights_only=True))


class Realigner:
    def __init__(self) -> None:
        self.to_record: dict[str, torch.Tensor | None] = {}  # None stands for the tensor that the run has kept
        self.differing: Any = weakref.WeakSet()  # the storages whose values may differ from eager's
        self.sums: list[tuple[torch.Tensor, int, torch.Tensor]] = []  # gradients, with their versions and own values

    def realign(self, tensors: dict[str, Any]) -> None:
        """Takes them by their keys. One whose shape or dtype is not eager's is left as it is, and is a finding."""
        self.to_record.update(dict.fromkeys(tensors))
        marks: list[Any] = [
            self.differing,
            *(getattr(mode, "noisy_storages", set()) for mode in _get_current_dispatch_mode_stack()),
        ]
        for key, x in tensors.items():
            if key not in recorded() or not has_memory(x):
                continue
            with _disable_current_modes(), torch.inference_mode(x.is_inference()):
                own, eagers = x.data, recorded()[key]  # autograd does not count a write through `data`
                own = torch.view_as_real(own) if own.is_complex() and not own.is_conj() else own
                is_widened = SOURCE.get("kind") == "wide" and own.dtype == torch.float64
                if own.shape != eagers.shape or (own.dtype != eagers.dtype and not is_widened) or overlaps_itself(own):
                    continue
                # The judge ignores the sign of a zero, so that stays as it is, and a later step may show it.
                if (differs := own != (eagers := eagers.to(own))).any():
                    own.copy_(torch.where(differs, eagers, own))
            if x.untyped_storage().nbytes() == x.numel() * x.element_size():
                for storages in marks:
                    storages.discard(x.untyped_storage())

    def realign_gradients(self, gradients: dict[str, torch.Tensor]) -> None:
        if SOURCE.get("kind") == "wide":
            with _disable_current_modes():
                self.sums = [(x, x._version, x.detach().clone()) for x in gradients.values() if has_memory(x)]
        self.realign(gradients)

    def restore_sums(self) -> None:
        """The run in float64 tells which gradients are zero in theory. So it adds to its own, and not to eager's."""
        with _disable_current_modes():
            for x, version, own in self.sums:
                if x._version == version:
                    x.data.copy_(own)

    def realign_generator(self, key: str) -> None:
        """A compiler may drop a draw that nothing uses. The later batches must still be eager's."""
        with _disable_current_modes():
            self.to_record[key] = torch.get_rng_state()
            if key in recorded():
                torch.set_rng_state(recorded()[key].clone())

    def record(self, kept: dict[str, torch.Tensor]) -> None:
        """Only the first of the plain runs writes the file, since that run is the reference."""
        if SOURCE["task"] == "plain" and self.to_record and not os.path.exists(recording_path()):
            tensors = {key: kept.get(key) if x is None else x for key, x in self.to_record.items()}
            with _disable_current_modes():
                torch.save({key: x for key, x in tensors.items() if type(x) is torch.Tensor}, recording_path())


class WhereValuesMayDiffer(TorchDispatchMode):
    """Passes an op on to the shadows only if compiled code runs it, or if an operand came from compiled code.

    Any other op has the same operands and the same kernel in every run. Noise on it would only widen the bands.
    """

    def __init__(self, differing: Any, is_in_step: Callable[[], bool]) -> None:
        super().__init__()
        self.differing, self.is_in_step = differing, is_in_step

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_in_backward = torch._C._current_graph_task_id() != -1
        if not (self.is_in_step() or is_in_backward or any(map(self.may_differ, tensors_in(args, kwargs)))):
            with _disable_current_modes():
                return op(*args, **kwargs)
        result = op(*args, **kwargs)
        self.differing.update(x.untyped_storage() for x in made_by(op, args, kwargs, result) if has_memory(x))
        return result

    def may_differ(self, x: torch.Tensor) -> bool:
        is_widened = SOURCE.get("kind") == "wide" and x.dtype == torch.float64
        return is_widened or x.untyped_storage() in self.differing


@contextlib.contextmanager
def with_step_sizes_as_tensors() -> Iterator[None]:
    """Lets the shadows see how a compiled optimizer rounds its step size.

    Eager works out Adam's `1 - beta ** step` in Python floats. Compiled code uses float32, and loses three digits.
    """
    with contextlib.ExitStack() as patches:
        if SOURCE["task"] == "shadows":
            for name, module in list(sys.modules.items()):
                if name.startswith("torch.optim.") and "_get_value" in vars(module):
                    patches.enter_context(mock.patch.object(module, "_get_value", lambda x: x))
        yield
