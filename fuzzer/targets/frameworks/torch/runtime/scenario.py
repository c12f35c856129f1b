"""Runs a scenario, which is a user's function that takes `compile`, and notes each call of what it has compiled."""

import contextlib
import dis
import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import _disable_current_modes

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.loader import (
    by_parameter,
    fresh_scenario,
    seed_generators,
    without_nested_tensors,
)
from fuzzer.targets.frameworks.torch.runtime.realigning import WhereValuesMayDiffer
from fuzzer.targets.frameworks.torch.runtime.recorder import Place, Recorder, named_outputs, was_written, zeros_if_none
from fuzzer.targets.frameworks.torch.runtime.state import held_by, owners_in, uncompiled
from fuzzer.targets.frameworks.torch.runtime.undefined import has_memory
from fuzzer.targets.models.runtime.observation import leaves
from fuzzer.targets.models.runtime.source import SOURCE

STOCK_GRAD = torch.autograd.grad


class Stop(BaseException):
    """Ends a run that has left eager's path. A scenario's own `except Exception` does not catch it."""


class CompiledModule(torch.nn.Module):
    """What `compile` gives for a module. Like the result of torch.compile, it holds that module as `_orig_mod`."""

    def __init__(self, module: torch.nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__()
        self.training = module.training
        self.forward = forward
        self._orig_mod = module

    def __getattr__(self, name: str) -> Any:
        module = vars(self).get("_modules", {}).get("_orig_mod")
        if module is None:
            raise AttributeError(name)
        return module if name == "_orig_mod" else getattr(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_orig_mod" in self._modules and name not in vars(self):
            setattr(self._orig_mod, name, value)
        else:
            super().__setattr__(name, value)


def scenario_variables() -> dict[str, Any]:
    """Gives the local variables of the functions of the user's file that are running, the outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_code.co_filename == SOURCE["path"]]
    variables: dict[str, Any] = {}
    for frame in reversed(frames):
        variables.update((name, value) for name, value in frame.f_locals.items() if name not in variables)
    return variables


def is_owner(value: Any) -> bool:
    """Of the scenario's local tensors, those that get gradients are watched in every call."""
    return not torch.is_tensor(value) or (value.requires_grad and value.is_leaf)


def outcome_of(error: Exception) -> str:
    """Gives "raises", with the error's type if that must be the same in every mode.

    A compiler may raise an error of its own in place of an op's or of a failed `assert`. It may not change what a
    `raise` statement raises. So the reference names only such types, and a mode names any that is not PyTorch's.
    """
    if SOURCE["task"] == "mode":
        is_named = not type(error).__module__.startswith("torch.")
    else:
        last: Any = error.__traceback__
        while last.tb_next:
            last = last.tb_next
        is_statement = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
        package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
        is_named = is_statement and package not in ("torch", "fuzzer") and not isinstance(error, AssertionError)
    return f"raises {type(error).__name__}" if is_named else "raises"


def memory_of(value: Any) -> tuple[Any, ...] | None:
    """It is equal for a parameter and its entry in a `state_dict`."""
    return (
        (value.data_ptr(), value.shape)
        if type(value) in (torch.Tensor, torch.nn.Parameter) and has_memory(value)
        else None
    )


class Scenario(Recorder):
    """One run of a scenario.

    The plan has `raising`, the numbers of the calls in which eager raises, and `finishes`, which says whether the
    scenario reaches its end in eager. While the survey finds those out, `raising` is None.
    """

    def __init__(self, plan: dict[str, Any], compiled: Callable[..., Any]) -> None:
        super().__init__(plan)
        self.compiled = compiled
        self.names: list[str] = []  # of the function in each call so far
        self.calls: list[str] = []  # such as "call 2 of decode"
        self.first_digests: dict[Place, Any] = {}  # of all state, before the first call that could use it
        self.arguments: dict[str, Any] = {}
        self.errors: dict[int, Exception] = {}  # by call
        self.start = 0  # a digest of the weights and inputs of the first call
        self.has_ended_early = False
        self.devices: set[str] = set()  # of the tensors that the calls returned and used

    def inputs(self) -> dict[str, Any]:
        """A module among the arguments counts as an owner."""
        named = [
            pair for pair in self.arguments.items() if not isinstance(pair[1], (torch.nn.Module, torch.optim.Optimizer))
        ]
        return dict(pair for name, value in named for pair in leaves(name, value, torch.is_tensor))

    def compile(self, function: Any = None, **keywords: Any) -> Any:
        """This is what the scenario is given. It takes what torch.compile takes."""
        if function is None:
            return functools.partial(self.compile, **keywords)
        if keywords.get("disable"):
            return function
        function = uncompiled(function)
        compiled = self.compiled(function, **keywords)
        self.find_owners(function)

        def observed(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling() or self.running:  # it is called by other compiled code
                return compiled(*args, **kwargs)
            return self.call(function, compiled, args, kwargs)

        if isinstance(function, torch.nn.Module):
            return CompiledModule(function, observed)
        return functools.wraps(function, updated=())(observed)

    def find_owners(self, function: Any) -> None:
        """The scenario's own names come first. It may also train what no compiled function holds, such as a head."""
        variables = [*scenario_variables().items(), *self.arguments.items()]
        found = [pair for name, value in variables for pair in owners_in(name, value) if is_owner(pair[1])]
        found += held_by(function).items()
        self.owners = {}
        met = set()
        for name, owner in found:
            if id(owner) not in met or not is_owner(owner):
                met.add(id(owner))
                self.owners[name + "'" * (name in self.owners)] = owner
        without_nested_tensors(self.modules().values())
        if SOURCE.get("kind") == "wide":  # autograd gives a tensor only a gradient of its own dtype
            with _disable_current_modes():
                for x in self.trainable().values():
                    if x.is_floating_point() and x.dtype != torch.float64:
                        x.data = x.data.double()
                        x.grad = None if x.grad is None else x.grad.double()

    def begin_call(self, function: Any, args: Any, kwargs: Any) -> None:
        self.number, self.function = len(self.calls), function
        self.arguments = by_parameter(function, (args, kwargs))
        self.find_owners(function)
        own_name = getattr(function, "__name__", type(function).__name__)
        self.names.append(next((name for name, owner in self.owners.items() if owner is function), own_name))
        self.calls.append(f"call {self.names.count(self.names[-1])} of {self.names[-1]}")
        if SOURCE["task"] == "mode":  # a run that crashes sends no answer
            with open(os.path.join(SOURCE["scratch"], "latest"), "w", encoding="utf-8") as file:
                file.write(str(self.number))

    def call(self, function: Any, compiled: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.begin_call(function, args, kwargs)
        raising, key = self.plan["raising"], f"{self.number} call the outcome"
        is_survey = raising is None
        before = {} if is_survey else self.digests()
        self.first_digests = {**before, **self.first_digests}
        if self.number == 0:
            self.start = self.start_of(before)
        try:
            with mock.patch.object(torch.autograd, "grad", STOCK_GRAD):  # Dynamo has rules for that very function
                returned = self.call_once(compiled, args, kwargs)
        except Exception as error:
            self.errors[self.number] = error
            self.seen.facts[key] = outcome_of(error)
            if is_survey or self.number in raising:
                raise
            raise Stop from error
        self.seen.facts[key] = "returns"
        if is_survey:
            return returned
        if self.number in raising:
            raise Stop
        outputs = named_outputs(returned)
        self.note_outputs(outputs, grad=True)
        self.note_state(before)
        self.devices.update(
            x.device.type for x in (*dict(outputs).values(), *self.state().values()) if torch.is_tensor(x)
        )
        self.realign(outputs)
        if self.plan["draws"]:
            self.realigner.realign_generator(f"{self.number} generator")
        return returned

    def note_gradients(self) -> None:
        if not self.calls:  # nothing compiled has run yet, so they are eager's
            return
        if not self.running:
            self.find_owners(self.function)
        super().note_gradients()

    def grad(self, outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the place of torch.autograd.grad between the calls. A gradient of higher order may still need these."""
        if self.running or not self.calls or isinstance(inputs, dict):
            return STOCK_GRAD(outputs, inputs, *args, **kwargs)
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
        with self.step("backward"):
            gradients = STOCK_GRAD(outputs, inputs, *args, **kwargs)
        self.find_owners(self.function)
        names = {id(x): name for name, x in self.trainable().items()}
        pairs = zip(inputs if isinstance(inputs, (list, tuple)) else [inputs], gradients)
        final = [(x, one) for x, one in pairs if id(x) in names and (one is None or not one.requires_grad)]
        self.keep_gradients({names[id(x)]: zeros_if_none(one, x) for x, one in final})
        return gradients

    def play(self) -> None:
        """Raises what the scenario raises, unless that came from a compiled call and ends the scenario in eager too."""
        with _disable_current_modes():
            scenario = fresh_scenario()
        seed_generators()
        try:
            with contextlib.ExitStack() as stack:
                if torch._C._len_torch_dispatch_stack() and SOURCE["task"] != "mode":
                    stack.enter_context(WhereValuesMayDiffer(self.realigner.differing, lambda: bool(self.running)))
                stack.enter_context(self.following_backward_passes())
                stack.enter_context(mock.patch.object(torch.autograd, "grad", self.grad))
                returned = scenario(self.compile)
        except Stop as stop:
            if stop.__cause__:
                raise stop.__cause__ from stop.__cause__.__cause__
        except Exception as error:
            if error is not self.errors.get(self.number) or self.plan["finishes"]:
                raise
            why = f"eager raises {type(error).__name__} there, and the scenario does not catch it"
            self.seen.unchecked[f"{self.number} call the rest of the scenario"] = why
            self.has_ended_early = True
        else:
            self.number = 0
            results = named_outputs(returned, "result")
            self.note_outputs(results, grad=False, kind="result")
            if self.plan["raising"] is not None:
                self.note_final_state(results)

    def note_final_state(self, results: list[tuple[str, Any]]) -> None:
        """Notes what the modules and optimizers hold at the end, since code between the calls writes to them too.

        An optimizer skips a parameter that has no gradient, for example, and decays one whose gradient is zeros.
        """
        last_digests, returned = self.digests(), {memory_of(value) for _, value in results} - {None}
        for place, value in self.state().items():
            kind, name = place
            if kind in ("argument", "variable") or not (torch.is_tensor(value) or ".param_groups[" in name):
                continue
            key = f"0 final {kind} {name}"
            is_changed = was_written(self.first_digests.get(place, ()), last_digests.get(place, ()))
            if is_changed:
                self.seen.changed.append(key)
            self.keep(key, value, if_wanted=not is_changed or memory_of(value) in returned)

    def observed(self) -> list[torch.Tensor]:
        self.play()
        if self.devices and PROGRAM.DEVICE not in self.devices:
            advice = "move its model and inputs there, or name their device with --device"
            self.remarks["undefined"] = f"the scenario has no tensor on {PROGRAM.DEVICE}; {advice}"
        errors = {number: f"{type(error).__name__}: {error}" for number, error in self.errors.items()}
        return self.handed_over(self.start, calls=self.calls, errors=errors)
