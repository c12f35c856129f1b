"""Taps the values that pass between a model's modules, forward and backward, so that each module can be judged alone.

In a mode's run, a tap is an op that the compiler cannot look into, and it records what passes. In a shadow, a tap notes
eager's value and passes on the recorded one. Eager thus runs each module on exactly what the compiled module was given.

`SOURCE["taps"]` names the modules that are opened. Without that key, the run has no taps.
"""

import functools
import os
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes, _get_current_dispatch_mode_stack

from fuzzer.targets.models.runtime.source import SOURCE

CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList, torch.nn.ModuleDict)
MOST_TENSORS = 4  # only so many of a module's first arguments, or of its results, are tapped
LATEST: list["Taps"] = []  # those of the run that is going on


def recording_path() -> str:
    return os.path.join(SOURCE["scratch"], "taps.pt")


@functools.cache
def recorded() -> dict[str, torch.Tensor]:
    return dict(torch.load(recording_path(), mmap=True, weights_only=True))


@functools.cache
def define_op() -> None:
    """A tap's number is a tensor, so that modules of one class still share their compiled code after a graph break."""

    @torch.library.custom_op("misfuse::tap", mutates_args=())
    def tap(x: torch.Tensor, number: torch.Tensor, is_gradient: bool) -> torch.Tensor:
        return LATEST[0].passed(x, int(number), is_gradient)

    def save_number(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[1])

    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        return tap(gradient, ctx.saved_tensors[0], True), None, None

    tap.register_fake(lambda x, number, is_gradient: torch.empty_like(x))
    tap.register_autograd(backward, setup_context=save_number)


class EagerTap(torch.autograd.Function):
    """Takes the place of the op in a shadow, whose dispatch mode would add noise to an op, or run it twice."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, number: torch.Tensor, is_gradient: bool) -> torch.Tensor:
        ctx.number = number
        with _disable_current_modes():
            passed = LATEST[0].passed(x, int(number), is_gradient)
        # The compiled module got exactly this, so it needs no noise. But a quantizing op rounds as it scales its
        # operand, and only noise on that operand shows which levels may flip.
        if not SOURCE.get("quantizes"):
            for mode in _get_current_dispatch_mode_stack():
                getattr(mode, "noisy_storages", set()).add(passed.untyped_storage())
        return passed

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return EagerTap.apply(gradients[0], ctx.number, True), None, None


class Hook:
    """The taps on one side of a module."""

    def __init__(self, first: int) -> None:
        self.numbers = [torch.tensor(first + at, device="cpu") for at in range(MOST_TENSORS)]
        self.tap = torch.ops.misfuse.tap.default if SOURCE["task"] == "mode" else EagerTap.apply

    def on_outputs(self, _module: Any, _args: Any, returned: Any) -> Any:
        if type(returned) in (tuple, list):
            return type(returned)(self.each(returned))
        return self.each([returned])[0]

    def on_inputs(self, _module: Any, args: Any, kwargs: Any) -> Any:
        values = self.each([*args, *kwargs.values()])
        return tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :]))

    def each(self, values: Any) -> list[Any]:
        tapped = list(values)
        for at, x in enumerate(tapped[:MOST_TENSORS]):
            if type(x) is torch.Tensor and x.is_floating_point() and x.layout == torch.strided and x.element_size() > 1:
                tapped[at] = self.tap(x, self.numbers[at], False)
        return tapped


def is_block(name: str, modules: dict[str, torch.nn.Module]) -> bool:
    """Whether the module's outputs are always tapped. The layers inside a block are not, so that they still fuse."""
    module, parent = modules[name], name.rpartition(".")[0]
    if next(module.children(), None) is not None:
        return True
    is_at_top = parent.rpartition(".")[0] not in modules or not parent
    is_listed = is_at_top or isinstance(modules.get(parent), CONTAINERS)
    return is_listed and next(module.parameters(), None) is not None


class Taps:
    """The taps of one run. Their keys are "CALL KIND MODULE SIDE POSITION", such as "0 tap blocks.3 output 0"."""

    def __init__(self) -> None:
        self.call = 0
        self.names: list[str] = []  # by number
        self.modules: dict[str, None] = {}  # the names of all that were met, with or without a tap
        self.hooked: set[torch.nn.Module] = set()
        self.values: dict[str, torch.Tensor | None] = {}  # None for a tap that was passed twice in one call
        self.size = 0

    def before_call(self, call: int, modules: dict[str, torch.nn.Module]) -> None:
        self.modules.update(dict.fromkeys(filter(None, modules)))
        if "taps" not in SOURCE:
            return
        LATEST[:] = [self]
        self.call = call
        if SOURCE["task"] == "mode":
            define_op()
        for name, module in modules.items():
            if not name or module in self.hooked or isinstance(module, torch.jit.ScriptModule):
                continue
            self.hooked.add(module)
            is_in_opened = name.rpartition(".")[0] in SOURCE["taps"]
            if is_in_opened:
                module.register_forward_pre_hook(self.hook(name, "input").on_inputs, with_kwargs=True)
            if is_in_opened or is_block(name, modules):
                module.register_forward_hook(self.hook(name, "output").on_outputs)

    def hook(self, module: str, side: str) -> Hook:
        first = len(self.names)
        self.names += [f"{module} {side} {at}" for at in range(MOST_TENSORS)]
        with _disable_current_modes():
            return Hook(first)

    def passed(self, x: torch.Tensor, number: int, is_gradient: bool) -> torch.Tensor:
        """Notes the value, and gives what is to go on in its place.

        A compiler may reorder, merge or drop the calls of one module. So a tap that is passed twice is not compared.
        """
        key = f"{self.call} {'gradient_tap' if is_gradient else 'tap'} {self.names[number]}"
        self.size += x.numel()
        is_kept = key not in self.values and self.size <= SOURCE["limits"]["observed"]
        self.values[key] = x.detach().to("cpu", copy=True) if is_kept else None
        given = x if SOURCE["task"] == "mode" else recorded().get(key, x)
        return torch.empty_like(x).copy_(given if given.shape == x.shape else x)

    def noted(self) -> dict[str, torch.Tensor]:
        """A shadow gives an empty tensor for a tap that has no value in it."""
        if "taps" not in SOURCE:
            return {}
        values = {key: x for key, x in self.values.items() if x is not None}
        if SOURCE["task"] == "mode":
            torch.save(values, recording_path())
            return values
        with _disable_current_modes():
            wanted = [key for key in SOURCE["wanted"] if key.split()[1] in ("tap", "gradient_tap")]
            return {key: values.get(key, torch.zeros(0)) for key in wanted}
