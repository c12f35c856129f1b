"""Takes the place of a program's `model` and `call`, so that a mode or a shadow runs the user's own code."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.export.graph_signature import OutputKind, TensorArgument
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_flatten, tree_unflatten

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.calling import Caller
from fuzzer.targets.frameworks.torch.runtime.compiling import Compiler, built
from fuzzer.targets.frameworks.torch.runtime.dispatch_modes import Disturbed
from fuzzer.targets.frameworks.torch.runtime.loader import tensors_among, with_tensors
from fuzzer.targets.frameworks.torch.runtime.recorder import UNREGISTERED
from fuzzer.targets.frameworks.torch.runtime.scenario import CompiledModule, Scenario
from fuzzer.targets.models.runtime.observation import ANSWER
from fuzzer.targets.models.runtime.source import SOURCE


def taken_branch(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return (true_fn if pred else false_fn)(*operands)


def left_uncompiled(function: Any = None, *_: Any, **keywords: Any) -> Any:
    """Stands for torch.compile in an eager run. A module is still wrapped, since that changes its names."""
    if function is None:
        return left_uncompiled
    if isinstance(function, torch.nn.Module) and not keywords.get("disable"):
        return CompiledModule(function, function.__call__)
    return function


def compile_in_baseline(function: Any = None, **keywords: Any) -> Any:
    """The user's own calls compile nothing. PyTorch's do, since that is how eager runs ops such as `cond`."""
    caller = sys._getframe(1).f_globals.get("__name__", "")
    if caller.startswith("torch.") and caller != torch.nn.Module.__module__:
        return COMPILER.with_breaks(function, **keywords)
    return left_uncompiled(function, **keywords)


if SOURCE["task"] != "mode":
    # The shadows must see every op, so nothing is compiled for them, and `cond` is the `if` that it stands for.
    torch.compile = left_uncompiled
    torch.cond = taken_branch
    importlib.import_module("torch._higher_order_ops.cond").CondOp.__call__ = staticmethod(taken_branch)

Disturbed.keeps_levels = True
IS_SCENARIO = SOURCE["plan"]["is_scenario"]
CALLER: Any = None if IS_SCENARIO else Caller(SOURCE["plan"])
COMPILER = Compiler()
PLAIN_OPTIONS = {"is_users": True}
IS_PACKAGED = "packaged" in vars(PROGRAM)  # a program has that helper only if its mode is AOTInductor
if "recorded_per_shape" in vars(PROGRAM):  # and that one only if its mode exports the model
    CALLER.copied_kinds = (*UNREGISTERED, "buffer", "parameter") if IS_PACKAGED else UNREGISTERED
EXPORTED_NUMBERS: set[int] = set()  # the positions of the outputs that are no tensors


def model(*args: Any, **kwargs: Any) -> Any:
    return CALLER.module(*args, **kwargs)


class OnTensors(torch.nn.Module):
    """The model for modes such as export, which take only tensors as arguments, and give a list."""

    def __init__(self) -> None:
        super().__init__()
        self.module, self.arguments = CALLER.module, CALLER.arguments

    def forward(self, *xs: torch.Tensor) -> list[Any]:
        args, kwargs = with_tensors(self.arguments, list(xs))
        return [self.module(*args, **kwargs)]


def exported(arguments: tuple[Any, ...]) -> Any:
    program = torch.export.export(model, arguments)
    outputs = [spec.arg for spec in program.graph_signature.output_specs if spec.kind == OutputKind.USER_OUTPUT]
    EXPORTED_NUMBERS.update(at for at, output in enumerate(outputs) if not isinstance(output, TensorArgument))
    return program


def with_python_numbers(returned: Any) -> Any:
    """A package of AOTInductor returns nothing but tensors, so it gives each Python number as one."""
    ys, structure = tree_flatten(returned)
    ys = [y.item() if at in EXPORTED_NUMBERS and torch.is_tensor(y) else y for at, y in enumerate(ys)]
    return tree_unflatten(ys, structure)


if SOURCE["task"] == "mode":
    torch.compile = compile_in_baseline if SOURCE.get("runs_eagerly") else COMPILER.with_breaks
if SOURCE["on_tensors"]:
    model = OnTensors()


def as_users_function(compiled: Callable[..., Any]) -> Callable[..., Any]:
    def on_arguments(*args: Any, **kwargs: Any) -> Any:
        [returned] = compiled(*tensors_among((args, kwargs)))
        return with_python_numbers(returned) if IS_PACKAGED else returned

    return on_arguments if SOURCE["on_tensors"] else compiled


def mode_run() -> list[Any]:
    if IS_SCENARIO:
        tensors = Scenario(SOURCE["plan"], COMPILER.compiled).observed()
    else:
        tensors = CALLER.observed(as_users_function(COMPILER.compiled(model)))
    ANSWER.update(ran_eagerly=COMPILER.compiled_nothing, gave_up=COMPILER.limit.message)
    return [PROGRAM.to_numpy(tensor) for tensor in tensors]


def gradient_sources() -> list[torch.Tensor]:
    if IS_SCENARIO:
        return []
    return [x for name, x in CALLER.inputs().items() if name in SOURCE["plan"]["sources"]]


def starting_values() -> tuple[list[Any], list[int]]:
    """The arguments for the shadows, and the positions of those that gradients are taken for, which here are all."""
    sources = [PROGRAM.to_numpy(x.clone()) for x in gradient_sources()]
    return sources, list(range(len(sources)))


def call(compiled: Callable[..., Any], *sources: torch.Tensor) -> list[torch.Tensor]:
    """One run for the shadows. It loads the model afresh, since earlier calls may have changed anything in it."""
    if IS_SCENARIO:
        return Scenario(SOURCE["plan"], built).observed()
    global CALLER
    CALLER = Caller(SOURCE["plan"])
    with _disable_current_modes():
        for own, given in zip(gradient_sources(), sources):
            if own.dtype != given.dtype or not torch.equal(own, given):
                own.data = given
        if SOURCE.get("kind") == "wide":  # autograd gives a tensor only a gradient of its own dtype
            for x in CALLER.state().values():
                if torch.is_tensor(x) and x.is_floating_point():
                    x.data = x.data.double()
    return CALLER.observed(compiled)


PROGRAM.model, PROGRAM.call, PROGRAM.exported = model, call, exported
