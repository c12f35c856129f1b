"""Notes what a call of compiled code returns and changes, and the gradients that follow from it."""

import contextlib
import random
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.targets.frameworks.torch.runtime import draws
from fuzzer.targets.frameworks.torch.runtime.loader import dtype_of
from fuzzer.targets.frameworks.torch.runtime.realigning import Realigner, with_step_sizes_as_tensors
from fuzzer.targets.frameworks.torch.runtime.state import Contents, is_plain, used_by, users_functions_of
from fuzzer.targets.frameworks.torch.runtime.taps import Taps
from fuzzer.targets.models.runtime.observation import ANSWER, Observation, is_number, leaves
from fuzzer.targets.models.runtime.source import SOURCE

Place = tuple[str, str]  # a kind of state, and a name
UNREGISTERED = ("attribute", "variable")  # the kinds of state that are no arguments, buffers or parameters


def digest(value: Any) -> Any:
    """Equal for equal values. It saves keeping a copy of every weight, to learn whether a call changed it."""
    if not torch.is_tensor(value):
        return zlib.crc32(value.tobytes()) if isinstance(value, np.ndarray) else repr(value)
    if (plain := comparable(value)) is None:
        return None
    if not plain.numel():
        return 0
    return zlib.crc32(plain.cpu().contiguous().as_strided([plain.numel()], [1]).view(torch.uint8).numpy())


def comparable(value: Any) -> torch.Tensor | None:
    """The value as a dense tensor of a dtype that misfuse can judge, or None if it cannot be made one."""
    if is_number(value):
        value = torch.from_numpy(np.array(value))
    if not torch.is_tensor(value) or value.is_nested or value.is_meta:
        return None
    if torch._C._functorch.is_functorch_wrapped_tensor(value):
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
    if isinstance(value, Exception):  # a compiler may raise an error of its own in place of eager's
        return "an exception"
    return repr(value) if is_plain(value) and not is_number(value) else f"of type {type(value).__name__}"


def named_outputs(returned: Any, name: str = "output") -> list[tuple[str, Any]]:
    """A named output goes by its name alone, as `logits`. Others are `output`, or `output[0]` and so on."""
    return [(path.removeprefix(f"{name}."), y) for path, y in leaves(name, returned, torch.is_tensor)]


def other_generators() -> Any:
    """The states of Python's and NumPy's random generators. Dynamo turns NumPy's draws into PyTorch's."""
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2]


def version_of(value: Any) -> int:
    """How often a tensor was written. One from inference mode keeps no count, and its digest must do."""
    with contextlib.suppress(AttributeError, RuntimeError):
        return int(value._version)
    return 0


def was_written(old: tuple[Any, ...], new: tuple[Any, ...]) -> bool:
    """Takes a digest and a version from before and after.

    Eager may write what was there already, where another mode rounds otherwise. So all of eager's writes count.
    """
    return old[:1] != new[:1] if SOURCE["task"] == "mode" else old != new


def zeros_if_none(gradient: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    """To have no gradient is as good as to have zeros."""
    with _disable_current_modes():
        return torch.zeros_like(x) if gradient is None else gradient


class Recorder:
    """One run of a user's program. A subclass makes the calls, and sets `number`, `function` and `owners` for each."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan, self.seen, self.realigner = plan, Observation(), Realigner()
        self.taps = Taps()
        self.is_shadow = SOURCE["task"] == "shadows"
        self.number = 0  # of the latest call
        self.function: Any = None  # what that call runs
        self.owners: dict[str, Any] = {}  # the modules, optimizers and tensors that it may use, by name
        self.remarks: dict[str, str] = {}  # fields of the PlainRun that the shadows cannot know of
        self.copied_kinds: tuple[str, ...] = ()  # the kinds of state that the compiled model has its own copies of
        self.draws: list[str] = []  # the steps that drew random numbers, such as "0 call" and "0 backward"
        self.running: list[str] = []  # the steps that have started and not ended, the outermost first
        self.backward_passes: dict[int, int] = {}  # by call, how many the user's code has made since it started
        self.first_attributes: Any = weakref.WeakKeyDictionary()  # by module

    def inputs(self) -> dict[str, Any]:
        """Gives everything inside the arguments of the latest call, by name."""
        raise NotImplementedError

    def modules(self) -> dict[str, torch.nn.Module]:
        met: set[torch.nn.Module] = set()
        owners = [(prefix, owner) for prefix, owner in self.owners.items() if isinstance(owner, torch.nn.Module)]
        found = [pair for prefix, owner in owners for pair in owner.named_modules(met, prefix)]
        return {path.replace("._orig_mod", ""): module for path, module in found}

    def state(self) -> dict[Place, Any]:
        """All that a call could write to, by kind and name."""
        state: dict[Place, Any] = {}
        names: dict[int, str] = {}  # of the parameters by identity, since several modules may share one

        def add(name: str, x: torch.Tensor, *, is_parameter: bool) -> None:
            if not is_parameter:
                state["buffer", name] = x
            elif names.setdefault(id(x), name) == name:
                state["parameter", name] = x

        inputs = {("argument", name): x for name, x in self.inputs().items() if torch.is_tensor(x) or is_plain(x)}
        modules = self.modules()
        contents = Contents([*modules.values(), *self.owners.values()])
        for path, module in modules.items():
            for name, x in module.named_buffers(path, recurse=False):
                add(name, x, is_parameter=False)
            for name, x in module.named_parameters(path, recurse=False):
                add(name, x, is_parameter=True)
            at_first = self.first_attributes.setdefault(module, set(vars(module)))
            state.update((("attribute", name), x) for name, x in contents.of_module(path, module, at_first))
        for name, owner in self.owners.items():
            if torch.is_tensor(owner):
                add(name, owner, is_parameter=owner.requires_grad and owner.is_leaf)
        for name, owner in self.owners.items():
            if isinstance(owner, torch.optim.Optimizer):
                state.update(contents.of_optimizer(name, owner, names))
        for variable, value in self.variables(modules.values()).items():
            for name, x in contents.of(variable, value):
                if not torch.is_tensor(x) or (id(x) not in names and self.owners.get(name) is not x):
                    state["variable", name] = x
        return {**inputs, **state}

    def variables(self, modules: Iterable[torch.nn.Module]) -> dict[str, Any]:
        """Gives what the called code and its hooks use from outside.

        A model's file is run only once in a process, so its globals would carry over from one run to the next.
        """
        functions = dict.fromkeys(function for module in modules for function in users_functions_of(module))
        found: dict[str, Any] = {}
        for function in [*functions, self.function]:
            found.update(used_by(function, with_globals=self.plan.get("is_scenario", False)))
        return found

    def trainable(self) -> dict[str, torch.Tensor]:
        """Every known tensor that gets a gradient, under the first of its names."""
        found: dict[int, tuple[str, torch.Tensor]] = {}
        for (_, name), x in sorted(self.state().items(), key=lambda item: item[0][0] != "parameter"):
            if torch.is_tensor(x) and x.requires_grad and x.is_leaf:
                found.setdefault(id(x), (name, x))
        return dict(found.values())

    @contextlib.contextmanager
    def step(self, kind: str) -> Iterator[None]:
        """Is put round a "call" or a "backward" pass, which is where compiled code runs."""
        generators, state = other_generators(), draws.state()
        self.running.append(kind)
        try:
            with draws.pinned(self.plan.get("pins_draws", False)), with_step_sizes_as_tensors():
                yield
        finally:
            self.running.pop()
        if state != draws.state():
            self.draws.append(f"{self.number} {kind}")
        if generators != other_generators():
            self.remarks["undefined"] = "it draws random numbers from Python's or NumPy's generator"

    def call_once(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.taps.before_call(self.number, self.modules())
        with self.step("call"):
            return function(*args, **kwargs)

    def following_backward_passes(self) -> Any:
        """Gives a context in which gradients are noted, and realigned, whenever the user's code has taken them.

        Dynamo breaks its graph at a backward pass anyway, so this works inside a compiled training step too.
        """
        stock = torch.autograd.backward

        def backward(*args: Any, **kwargs: Any) -> None:
            if "backward" in self.running:  # a reentrant checkpoint starts a pass inside another
                return stock(*args, **kwargs)
            self.realigner.restore_sums()
            with self.step("backward"):
                stock(*args, **kwargs)
            return self.note_gradients()

        untraced = torch._disable_dynamo(backward) if SOURCE["task"] == "mode" else backward
        return mock.patch.object(torch.autograd, "backward", untraced)

    def note_gradients(self) -> None:
        self.keep_gradients({name: zeros_if_none(x.grad, x) for name, x in self.trainable().items()})

    def keep_gradients(self, gradients: dict[str, torch.Tensor]) -> None:
        """Takes those of one backward pass, by the names of their tensors."""
        passes = self.backward_passes[self.number] = self.backward_passes.get(self.number, 0) + 1
        suffix = f" (backward pass {passes})" if passes > 1 else ""
        by_key = {f"{self.number} gradient {name}.grad{suffix}": gradient for name, gradient in gradients.items()}
        for key, gradient in by_key.items():
            self.keep(key, gradient)
        self.realigner.realign_gradients(by_key)

    def note_outputs(self, outputs: list[tuple[str, Any]], *, grad: bool, kind: str = "output") -> None:
        for name, value in outputs:
            key = f"{self.number} {kind} {name}"
            self.seen.facts[key] = described(value, grad=grad)
            self.keep(key, value)

    def digests(self) -> dict[Place, Any]:
        """A shadow that is told which tensors to send back need not find out what changed."""
        with _disable_current_modes():
            state = {} if self.is_shadow and SOURCE["wanted"] else self.state()
            return {place: (digest(value), version_of(value)) for place, value in state.items()}

    def start_of(self, digests: dict[Place, Any]) -> int:
        """Gives one digest of the weights and inputs, which must be the same in every run."""
        # A number on a module may be a time or an id, which is another at each load and changes no result.
        plain = {place for place, x in self.state().items() if place[0] in UNREGISTERED and not torch.is_tensor(x)}
        return zlib.crc32(repr([value for place, (value, _) in digests.items() if place not in plain]).encode())

    def note_state(self, before: dict[Place, Any]) -> None:
        after = self.digests()
        for (kind, name), value in self.state().items():
            if kind in self.copied_kinds:
                continue
            key = f"{self.number} {kind} {name}"
            is_changed = was_written(before.get((kind, name), ()), after.get((kind, name), ()))
            if is_changed:
                self.seen.changed.append(key)
            if torch.is_tensor(value):
                # A stored tensor, such as an auxiliary loss, is of no use if it has lost its gradient.
                if kind in UNREGISTERED and (SOURCE["task"] == "mode" or (is_changed and not value.is_leaf)):
                    self.seen.facts[key] = described(value, grad=True)
            elif is_changed and (kind == "argument" or not is_number(value)):
                self.seen.facts[key] = described(value, grad=False)
            self.keep(key, value, if_wanted=not is_changed)

    def realign(self, outputs: list[tuple[str, Any]]) -> None:
        """Gives what the call returned and wrote eager's values, so that the next call starts as it did in eager.

        A backward pass that is yet to come may have saved some of these tensors, and must find them as they were: that
        of a maximum looks for it among the operands by `==`. Only what an optimizer writes is then realigned.
        """
        values = {f"{self.number} {kind} {name}": x for (kind, name), x in self.state().items()}
        values.update((f"{self.number} output {name}", y) for name, y in outputs)
        tensors = {key: x for key, x in values.items() if torch.is_tensor(x)}
        if any(not x.is_leaf for x in tensors.values()) and self.number not in self.backward_passes:
            tensors = {key: x for key, x in tensors.items() if " parameter " in key or ".state[" in key}
        self.realigner.realign(tensors)

    def keep(self, key: str, value: Any, *, if_wanted: bool = False) -> None:
        with _disable_current_modes():
            if (tensor := comparable(value)) is not None:
                self.seen.keep(key, tensor, lambda part: part.to("cpu", copy=True), if_wanted=if_wanted)
            elif not if_wanted and (isinstance(value, np.ndarray) or is_number(value) or not is_plain(value)):
                what = f"such a tensor of {dtype_of(value)}" if torch.is_tensor(value) else f"a {type(value).__name__}"
                self.seen.unchecked[key] = f"misfuse cannot compare {what}"

    def handed_over(self, start: int, **more: Any) -> list[torch.Tensor]:
        self.realigner.record(self.seen.tensors)
        self.seen.tensors.update(self.taps.noted())
        ANSWER["modules"] = list(self.taps.modules)
        starts = [*ANSWER.get("starts", []), start]  # the plain run loads the model several times
        ANSWER["copied_kinds"] = self.copied_kinds
        return self.seen.handed_over(starts=starts, remarks=self.remarks, draws=self.draws, **more)
