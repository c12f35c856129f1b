"""Says what a user's PyTorch model takes and gives, and what its modules compute.

`fuzzer/targets/models/interface.py` reads the answers.
"""

import functools
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils.weak import WeakIdKeyDictionary

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.frameworks.torch.runtime.calling import Caller
from fuzzer.targets.frameworks.torch.runtime.loader import is_scenario, tensors_among
from fuzzer.targets.frameworks.torch.runtime.recorder import comparable
from fuzzer.targets.models.runtime.observation import leaves
from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.sketches import digest_of_values, sketch
from fuzzer.targets.models.runtime.source import SOURCE
from fuzzer.targets.models.runtime.users_file import NO_SCENARIO
from fuzzer.targets.models.runtime.varying import Inputs, Search


def tensor_inputs(caller: Caller) -> dict[str, torch.Tensor]:
    """Those that --inputs can replace, in the order that it numbers them."""
    named = [(name, x) for name, x in caller.inputs().items() if torch.is_tensor(x)]
    found = {}
    for tensor in tensors_among(caller.arguments):
        found[next(name for name, x in named if x is tensor and name not in found)] = tensor
    return found


def as_array(name: str, tensor: torch.Tensor) -> Any:
    if tensor.is_complex() or (plain := comparable(tensor)) is None:
        raise Problem(f"its input {name} is a tensor of {tensor.dtype}, which misfuse cannot pass to another model")
    return PROGRAM.to_numpy(plain.clone())


def described() -> tuple[dict[str, Any], list[Any]]:
    if is_scenario():
        raise Problem(NO_SCENARIO)
    caller = Caller(SOURCE["plan"])
    floats = {name: x for (kind, name), x in caller.state().items() if kind in ("parameter", "buffer")}
    weights = {name: plain for name, x in floats.items() if (plain := comparable(x)) is not None}
    answer: dict[str, Any] = {
        "inputs": list(tensor_inputs(caller)),
        "shapes": {},
        "options": {name: repr(x) for name, x in caller.inputs().items() if isinstance(x, (int, float, str))},
        # Ones and zeros are equal in any two models, and so they would show nothing.
        "weights": {
            name: digest_of_values(x.cpu().double().numpy())
            for name, x in weights.items()
            if x.numel() and (x != x.flatten()[0]).any()
        },
        "state": {},
    }
    examples = [as_array(*pair) for pair in tensor_inputs(caller).items()]
    with explained("the model raises on its inputs"):
        outputs = [caller.call(number, caller.module) for number in range(SOURCE["plan"]["calls"])]
    for kind, name in caller.state():
        answer["state"].setdefault(kind, []).append(name)
    answer["outputs"] = [name for name, y in outputs[0] if torch.is_tensor(y)]
    answer["other_outputs"] = [name for name, y in outputs[0] if not torch.is_tensor(y)]
    return {**answer, "is_stateless": not caller.seen.changed}, [examples]


def later_calls() -> tuple[dict[str, Any], list[Any]]:
    caller = Caller(SOURCE["plan"])
    examples = {name: as_array(name, x) for name, x in tensor_inputs(caller).items()}

    def call(inputs: Inputs) -> None:
        caller.take_inputs(list(inputs.values()))
        with torch.set_grad_enabled(SOURCE["plan"]["grad"]):
            caller.module(*caller.arguments[0], **caller.arguments[1])

    # On a GPU, an index that is out of range is reported late, and then no later call works.
    search = Search(call, checks_indices=PROGRAM.DEVICE == "cpu")
    answer, calls = search.later_calls({name: array for name, (_, array) in examples.items()})
    return answer, [[(examples[name][0], array) for name, array in inputs.items()] for inputs in calls]


class Flow(TorchDispatchMode):
    """Follows, as a bit mask, the latest boundaries of modules that each tensor was computed from."""

    def __init__(self) -> None:
        super().__init__()
        self.masks = WeakIdKeyDictionary()

    def mask_of(self, values: Any) -> int:
        return functools.reduce(int.__or__, (self.masks.get(x, 0) for x in tensors_among(values)), 0)

    def __torch_dispatch__(self, op: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        mask, result = self.mask_of((args, kwargs)), op(*args, **(kwargs or {}))
        for tensor in tensors_among(result):
            self.masks[tensor] = mask
        return result


class Recorder:
    """Notes the first float tensor that each call of a module takes, and the first that it gives."""

    def __init__(self) -> None:
        self.flow = Flow()
        self.values: list[dict[str, Any]] = []
        self.boundaries: list[dict[str, Any]] = []
        self.running: list[str] = []  # the modules whose calls have begun and not ended
        self.versions = WeakIdKeyDictionary()  # of the tensors that were noted, when that was done

    def before(self, name: str, module: torch.nn.Module, args: Any, kwargs: Any) -> None:
        if name:
            caller = self.running[-1] if self.running else ""
            self.note(floats_in((args, kwargs))[:1], name, type(module).__name__, caller, reader=name)
        self.running.append(name)

    def after(self, name: str, module: torch.nn.Module, _args: Any, result: Any) -> None:
        self.running.pop()
        if name:
            caller = self.running[-1] if self.running else ""
            self.note(floats_in(result)[:1], name, type(module).__name__, None, reader=caller)

    def note(self, tensors: list[torch.Tensor], module: str, kind: str, caller: str | None, reader: str | None) -> None:
        for tensor in tensors:
            with _disable_current_modes():
                self.values.append({**sketch(tensor.detach().cpu().double().numpy()), "readers": [reader]})
            mask, at = self.flow.mask_of(tensor), len(self.boundaries)
            boundary = {"value": at, "module": module, "kind": kind, "caller": caller, "depends_on": f"{mask:x}"}
            is_new = self.versions.get(tensor) != tensor._version
            self.boundaries.append({**boundary, "eps": torch.finfo(tensor.dtype).eps, "is_new": is_new})
            self.flow.masks[tensor], self.versions[tensor] = 1 << at, tensor._version


def floats_in(value: Any) -> list[torch.Tensor]:
    tensors = [x for _, x in leaves("", value, torch.is_tensor) if torch.is_tensor(x)]
    return [x for x in tensors if x.is_floating_point() and x.layout == torch.strided and x.numel()]


def layers() -> tuple[dict[str, Any], list[Any]]:
    caller, recorder = Caller(SOURCE["plan"]), Recorder()
    for name, module in caller.modules().items():
        module.register_forward_pre_hook(functools.partial(recorder.before, name), with_kwargs=True)
        module.register_forward_hook(functools.partial(recorder.after, name))
    with recorder.flow:
        outputs = [y for _, y in caller.call(0, caller.module)]
    recorder.note(floats_in(outputs), "", type(caller.module).__name__, None, reader=None)
    returned = f"{recorder.flow.mask_of(outputs):x}"
    return {"values": recorder.values, "boundaries": recorder.boundaries, "returned": returned}, []
