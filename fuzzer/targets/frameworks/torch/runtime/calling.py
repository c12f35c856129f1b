"""Calls a user's PyTorch model as a plan says, and notes all that each call returns or changes.

A plan has the number of `calls`, whether `grad` is enabled, whether a `backward` pass follows each call, the `varied`
inputs, which the second call scales, and the `sources`, which are the inputs that gradients are taken for.
"""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.loader import (
    Calling,
    by_parameter,
    loaded_model,
    tensors_among,
    with_tensors,
    without_nested_tensors,
)
from fuzzer.targets.frameworks.torch.runtime.recorder import (
    Recorder,
    digest,
    named_outputs,
    version_of,
    was_written,
    zeros_if_none,
)
from fuzzer.targets.frameworks.torch.runtime.state import held_by
from fuzzer.targets.models.runtime.observation import leaves
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.varying import SCALE, saved_inputs

# The mode `decomposed` wraps the program's function of this name, to decompose the backward pass too.
PROGRAM.gradients = torch.autograd.backward


def taken_gradient(x: torch.Tensor) -> torch.Tensor:
    """Gives the tensor's gradient and clears it."""
    with _disable_current_modes():
        gradient, x.grad = x.grad, None
        return zeros_if_none(gradient, x).detach().to_dense()


class Caller(Recorder):
    """One freshly loaded model with its arguments. Its calls change both."""

    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(plan)
        self.sources: list[torch.Tensor] = []  # of all calls so far
        self.sums: dict[str, torch.Tensor] = {}  # each parameter's gradient, over all calls so far
        with _disable_current_modes(), torch.random.fork_rng([0] if PROGRAM.DEVICE == "cuda" else []):
            self.module, self.arguments = loaded_model()
            self.owners = {"": self.module}
            if isinstance(self.module, Calling):
                self.function, self.owners = self.module.function, held_by(self.module.function)
            without_nested_tensors(self.modules().values())
        self.first_attributes.update((module, set(vars(module))) for module in self.modules().values())

    @property
    def is_training_step(self) -> bool:
        """Whether the user's function takes gradients by itself."""
        return bool(self.plan["grad"] and not self.plan["backward"])

    def inputs(self) -> dict[str, Any]:
        named = by_parameter(self.module, self.arguments).items()
        return dict(pair for name, value in named for pair in leaves(name, value, torch.is_tensor))

    def parameters(self) -> dict[str, torch.Tensor]:
        """Every tensor that gets a gradient, but for the plan's sources, which are new in each call."""
        return {name: x for name, x in self.trainable().items() if not any(x is one for one in self.sources)}

    def call(self, number: int, function: Callable[..., Any]) -> list[tuple[str, Any]]:
        """Makes one call of the plan, and gives its outputs by name."""
        self.number = number
        if number and self.plan.get("later_inputs"):
            self.take_inputs(saved_inputs(self.plan["later_inputs"][number - 1]))
        elif number:
            self.change_arguments(resize=number == 2)
        sources = {name: x.requires_grad_() for name, x in self.inputs().items() if name in self.plan["sources"]}
        self.sources += sources.values()
        before = self.digests()
        torch.manual_seed(number + 1)  # for dropout
        following = self.following_backward_passes() if self.is_training_step else contextlib.nullcontext()
        with torch.set_grad_enabled(self.plan["grad"]), following:
            outputs = named_outputs(self.call_once(function, *self.arguments))
        self.note_outputs(outputs, grad=self.plan["grad"])
        if self.plan["backward"]:
            self.backward(number, outputs)
            for name, x in sources.items():
                self.keep(f"{number} gradient {name}.grad", taken_gradient(x))
        self.note_state(before)
        if self.is_training_step:
            self.realign(outputs)
        return outputs

    def take_inputs(self, arrays: list[np.ndarray]) -> None:
        """Puts these in place of the tensors among its arguments, in their order."""
        with _disable_current_modes():
            pairs = zip(arrays, tensors_among(self.arguments))
            tensors = [torch.tensor(array).to(x).requires_grad_(x.requires_grad) for array, x in pairs]
        self.arguments = with_tensors(self.arguments, tensors)

    def change_arguments(self, *, resize: bool) -> None:
        """The second call gets other values, and the third one more row in its batch."""
        varied = [x for name, x in self.inputs().items() if name in self.plan["varied"]]
        batch = next((len(x) for x in tensors_among(self.arguments) if x.dim()), None)

        def changed(x: torch.Tensor) -> torch.Tensor:
            if resize and x.dim() and len(x) == batch:
                return torch.cat([x[-1:], x]).detach()
            return x.detach() * SCALE if any(x is one for one in varied) else x

        self.arguments = tree_map_only(torch.Tensor, changed, self.arguments)

    def backward(self, number: int, outputs: list[tuple[str, Any]]) -> None:
        """Each output gets random weights. With ones, the gradient of a norm or a softmax would be zero."""
        ends, weights = [], []
        for name, y in outputs:
            if torch.is_tensor(y) and y.requires_grad:
                shared_name = self.plan.get("reference_names", {}).get(name, name)  # a reference gets equal weights
                generator = np.random.default_rng([number, zlib.crc32(shared_name.encode())])
                ends.append(y)
                weights.append(torch.from_numpy(np.asarray(generator.standard_normal(y.shape))).to(y))
        self.note_unknown_leaves(ends)
        with self.step("backward"):
            PROGRAM.gradients(ends, weights)
        # The sums are misfuse's own and need no noise. They are copies, since compiled code may use its memory again.
        with _disable_current_modes():
            for name, x in self.parameters().items():
                gradient = taken_gradient(x)
                if self.is_shadow and not self.seen.is_wanted(f"0 gradient {name}.grad"):
                    continue
                self.sums[name] = self.sums[name].add_(gradient) if name in self.sums else gradient.clone()

    def note_unknown_leaves(self, ends: list[torch.Tensor]) -> None:
        """A tensor may require grad though no module or argument has it. It has no name to be compared by."""
        known = {id(x) for x in self.state().values()}
        waiting, met = [y.grad_fn for y in ends], set()
        while waiting and SOURCE["task"] == "plain":
            if (node := waiting.pop()) is None or node in met:
                continue
            met.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable") and id(node.variable) not in known:
                key = f"0 gradient the gradient of a tensor of shape {list(node.variable.shape)}"
                self.seen.unchecked[key] = "that tensor is no parameter of the model and none of its inputs"

    def digests_of(self, outputs: dict[str, torch.Tensor]) -> dict[str, tuple[Any, int]]:
        with _disable_current_modes():
            return {} if self.is_shadow else {name: (digest(y), version_of(y)) for name, y in outputs.items()}

    def observed(self, function: Callable[..., Any]) -> list[torch.Tensor]:
        """Makes all the calls. The parameters' gradients add up over them, as they do in training."""
        start = self.start_of(self.digests())
        # CUDA graphs document that a call overwrites the outputs of the last one, so only a CPU's are watched.
        first = {name: y for name, y in self.call(0, function) if torch.is_tensor(y) and not y.is_cuda}
        as_returned = self.digests_of(first)
        for number in range(1, self.plan["calls"]):
            self.call(number, function)
        for name, now in self.digests_of(first).items():
            if was_written(as_returned[name], now):
                self.seen.changed.append(f"0 output {name}")
        for name in sorted(self.sums, key=lambda name: self.sums[name].numel()):
            self.keep(f"0 gradient {name}.grad", self.sums.pop(name))
        return self.handed_over(start)
