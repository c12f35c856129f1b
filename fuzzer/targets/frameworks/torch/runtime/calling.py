"""Calls a user's PyTorch model as a plan says, and notes all that each call returns or changes.

A plan has the number of `calls`, whether `grad` is enabled, whether a `backward` pass follows each call, the `varied`
inputs, which the second call scales, and the `sources`, which are the inputs that gradients are taken for.
"""

import contextlib
import functools
import inspect
import random
import zlib
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.loader import Calling, by_parameter, dtype_of, loaded_model, tensors_among
from fuzzer.targets.models.runtime.observation import ANSWER, PLAIN_VALUES, Observation, leaves, members
from fuzzer.targets.models.runtime.source import SOURCE

# Probabilities and positive numbers stay valid when they are scaled by this.
SECOND_CALL_SCALE = 0.875
MODULES_OWN = frozenset(vars(torch.nn.Module()))
# The mode `decomposed` wraps the program's function of this name, to decompose the backward pass too.
PROGRAM.gradients = torch.autograd.backward


def held_by(function: Any) -> dict[str, Any]:
    """The modules and tensors that a plain function uses from outside, by their variables' names."""
    if isinstance(function, functools.partial):
        found = {
            **held_by(function.func),
            **{f"arr_{at}": x for at, x in enumerate(function.args)},
            **function.keywords,
        }
    elif inspect.ismethod(function):
        found = {"self": function.__self__}
    elif inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        found = {**variables.globals, **variables.nonlocals}
    else:
        found = {"self": function}
    return {name: value for name, value in found.items() if isinstance(value, (torch.nn.Module, torch.Tensor))}


def attributes_of(path: str, module: torch.nn.Module, at_first: Collection[str]) -> list[tuple[str, Any]]:
    """The tensors and numbers that a module keeps without registering them, directly or in a list or a dict.

    `at_first` names the attributes that it had when it was loaded. Compilers and libraries add marks of their own under
    names with a leading underscore, so the numbers in such a new attribute do not count. Nor do a GraphModule's.
    """
    found = []
    for attribute, value in vars(module).items():
        if attribute in MODULES_OWN:
            continue
        name = f"{path}.{attribute}" if path else attribute
        held = [(name + step, x) for step, x in members(value) or [("", value)]]
        found += [pair for pair in held if torch.is_tensor(pair[1])]
        is_mark = attribute.startswith("_") and attribute not in at_first
        if not is_mark and not isinstance(module, torch.fx.GraphModule):
            found += [pair for pair in held if is_number(pair[1])]
            if isinstance(value, list):
                found.append((f"len({name})", len(value)))
    return found


def digest(value: Any) -> Any:
    """Equal for equal values. It saves keeping a copy of every weight, to learn whether a call changed it."""
    if not torch.is_tensor(value):
        return zlib.crc32(value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
    if (plain := comparable(value)) is None:
        return None
    return zlib.crc32(plain.cpu().contiguous().flatten().view(torch.uint8).numpy()) if plain.numel() else 0


def comparable(value: Any) -> torch.Tensor | None:
    """The value as a dense tensor of a dtype that misfuse can judge, or None if it cannot be made one."""
    if is_number(value):
        value = torch.from_numpy(np.array(value))
    if not torch.is_tensor(value) or value.is_nested or value.is_meta:
        return None
    value = value.detach().dequantize() if value.is_quantized else value.detach().to_dense()
    if value.is_complex():
        value = torch.view_as_real(value.resolve_conj())
    return value.resolve_neg() if dtype_of(value) in SOURCE["dtypes"] else None


def described(value: Any, *, grad: bool) -> str:
    """What must be the same in every mode, besides the values of a tensor."""
    if torch.is_tensor(value):
        if not grad:
            return "a tensor"
        return f"a tensor that {'requires' if value.requires_grad else 'does not require'} grad"
    return repr(value) if is_plain(value) and not is_number(value) else f"of type {type(value).__name__}"


def is_number(value: Any) -> bool:
    """Or an array of them. Rounding may move either, so they are judged as tensors are."""
    return isinstance(value, (int, float, complex, np.generic, np.ndarray)) and np.asarray(value).dtype.kind in "bifc"


def is_plain(value: Any) -> bool:
    return isinstance(value, (*PLAIN_VALUES, torch.dtype, torch.device))


def other_generators() -> Any:
    """The states of Python's and NumPy's random generators. The shadows watch PyTorch's."""
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]


def taken_gradient(x: torch.Tensor) -> torch.Tensor:
    """Gives the tensor's gradient and clears it. To have no gradient is as good as to have zeros."""
    with _disable_current_modes():
        gradient, x.grad = x.grad, None
        return torch.zeros_like(x) if gradient is None else gradient.detach().to_dense()


class Caller:
    """One freshly loaded model with its arguments. Its calls change both."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan, self.seen = plan, Observation()
        self.is_shadow = SOURCE["task"] == "shadows"
        self.remarks: dict[str, str] = {}  # fields of the PlainRun that the shadows cannot know of
        self.sources: list[torch.Tensor] = []  # of all calls so far
        self.sums: dict[str, torch.Tensor] = {}  # each parameter's gradient, over all calls so far
        self.copied_kinds: tuple[str, ...] = ()  # the kinds of state that the compiled model has its own copies of
        with _disable_current_modes(), torch.random.fork_rng([0] if PROGRAM.DEVICE == "cuda" else []):
            self.module, self.arguments = loaded_model()
            self.owners = held_by(self.module.function) if isinstance(self.module, Calling) else {"": self.module}
            for part in self.modules().values():
                # With nested tensors, eager gives zeros for padding, and any other path gives values of no meaning.
                if isinstance(part, torch.nn.TransformerEncoder):
                    part.use_nested_tensor = False
        self.first_attributes = {path: set(vars(module)) for path, module in self.modules().items()}

    def modules(self) -> dict[str, torch.nn.Module]:
        owners = [(prefix, owner) for prefix, owner in self.owners.items() if isinstance(owner, torch.nn.Module)]
        return dict(pair for prefix, owner in owners for pair in owner.named_modules(prefix=prefix))

    def inputs(self) -> dict[str, Any]:
        named = by_parameter(self.module, self.arguments).items()
        return dict(pair for name, value in named for pair in leaves(name, value, torch.is_tensor))

    def state(self) -> dict[tuple[str, str], Any]:
        """All that a call could write to, by kind and name."""
        state = {("argument", name): x for name, x in self.inputs().items() if torch.is_tensor(x) or is_plain(x)}
        for prefix, owner in self.owners.items():
            if torch.is_tensor(owner):
                state["parameter" if owner.requires_grad else "buffer", prefix] = owner
            else:
                state.update((("buffer", name), x) for name, x in owner.named_buffers(prefix))
                state.update((("parameter", name), x) for name, x in owner.named_parameters(prefix))
        for path, module in self.modules().items():
            attributes = attributes_of(path, module, self.first_attributes.get(path, ()))
            state.update((("attribute", name), x) for name, x in attributes)
        return state

    def parameters(self) -> dict[str, torch.Tensor]:
        """Every tensor that gets a gradient, but for the plan's sources, which are new in each call."""
        found: dict[int, tuple[str, torch.Tensor]] = {}  # by identity, since a tensor may have several names
        for (_, name), x in self.state().items():
            if torch.is_tensor(x) and x.requires_grad and x.is_leaf and not any(x is one for one in self.sources):
                found.setdefault(id(x), (name, x))
        return dict(found.values())

    def call(self, number: int, function: Callable[..., Any]) -> list[tuple[str, Any]]:
        """Makes one call of the plan, and gives its outputs by name."""
        if number:
            self.change_arguments(resize=number == 2)
        sources = {name: x.requires_grad_() for name, x in self.inputs().items() if name in self.plan["sources"]}
        self.sources += sources.values()
        before = self.digests()
        generators = other_generators()
        with torch.set_grad_enabled(self.plan["grad"]):
            returned = function(*self.arguments[0], **self.arguments[1])
        # A named output goes by its name alone, as `logits`. Others are `output`, or `output[0]` and so on.
        outputs = [(name.removeprefix("output."), y) for name, y in leaves("output", returned, torch.is_tensor)]
        if generators != other_generators():
            self.remarks["undefined"] = "it draws random numbers"
        self.note_outputs(number, outputs)
        if self.plan["backward"]:
            self.backward(number, outputs)
            for name, x in sources.items():
                self.keep(f"{number} gradient {name}.grad", taken_gradient(x))
        self.note_state(number, before)
        return outputs

    def change_arguments(self, *, resize: bool) -> None:
        """The second call gets other values, and the third one more row in its batch."""
        varied = [x for name, x in self.inputs().items() if name in self.plan["varied"]]
        batch = next((len(x) for x in tensors_among(self.arguments) if x.dim()), None)

        def changed(x: torch.Tensor) -> torch.Tensor:
            if resize and x.dim() and len(x) == batch:
                return torch.cat([x[-1:], x]).detach()
            return x.detach() * SECOND_CALL_SCALE if any(x is one for one in varied) else x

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
        PROGRAM.gradients(ends, weights)
        # The sums are misfuse's own and need no noise. They are copies, since compiled code may use its memory again.
        with _disable_current_modes():
            for name, x in self.parameters().items():
                gradient = taken_gradient(x)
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

    def note_outputs(self, number: int, outputs: list[tuple[str, Any]]) -> None:
        for name, value in outputs:
            key = f"{number} output {name}"
            self.seen.facts[key] = described(value, grad=self.plan["grad"])
            self.keep(key, value)

    def digests(self) -> dict[tuple[str, str], Any]:
        """A shadow is told what to send back, so it need not find out what changed."""
        with _disable_current_modes():
            state = {} if self.is_shadow else self.state()
            return {place: (digest(value), version_of(value)) for place, value in state.items()}

    def note_state(self, number: int, before: dict[tuple[str, str], Any]) -> None:
        after = self.digests()
        for (kind, name), value in self.state().items():
            key, old, new = f"{number} {kind} {name}", before.get((kind, name), ()), after.get((kind, name), ())
            # Eager may write what was there already, where another mode rounds otherwise. So its writes all count.
            is_changed = old[:1] != new[:1] if SOURCE["task"] == "mode" else old != new
            if is_changed:
                self.seen.changed.append(key)
                if kind == "argument" and not torch.is_tensor(value):
                    self.seen.facts[key] = described(value, grad=False)
            if kind not in self.copied_kinds:
                self.keep(key, value, if_wanted=not is_changed)
        for kind in self.copied_kinds:
            self.seen.give_up(number, kind, "this mode keeps a copy of its own, which cannot be read")

    def keep(self, key: str, value: Any, *, if_wanted: bool = False) -> None:
        with _disable_current_modes():
            if (tensor := comparable(value)) is not None:
                self.seen.keep(key, tensor, lambda part: part.to("cpu", copy=True), if_wanted=if_wanted)
            elif not if_wanted and (isinstance(value, np.ndarray) or is_number(value) or not is_plain(value)):
                what = f"such a tensor of {dtype_of(value)}" if torch.is_tensor(value) else f"a {type(value).__name__}"
                self.seen.unchecked[key] = f"misfuse cannot compare {what}"

    def observed(self, function: Callable[..., Any]) -> list[torch.Tensor]:
        """Makes all the calls. The parameters' gradients add up over them, as they do in training."""
        # A number on a module may be a time or an id, which is another at each load and changes no result.
        numbers = {place for place, x in self.state().items() if place[0] == "attribute" and not torch.is_tensor(x)}
        start = [value for place, (value, _) in self.digests().items() if place not in numbers]
        for number in range(self.plan["calls"]):
            self.call(number, function)
        for name in sorted(self.sums, key=lambda name: self.sums[name].numel()):
            self.keep(f"0 gradient {name}.grad", self.sums.pop(name))
        starts = [*ANSWER.get("starts", []), zlib.crc32(repr(start).encode())]  # the plain run loads it several times
        return self.seen.handed_over(starts=starts, remarks=self.remarks)


def version_of(value: Any) -> int:
    """How often a tensor was written. One from inference mode keeps no count, and its digest must do."""
    with contextlib.suppress(AttributeError, RuntimeError):
        return int(value._version)
    return 0
