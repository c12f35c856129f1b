"""Finds out, by running a user's model eagerly, which calls it takes. The plans for its checks come of that."""

from typing import Any

import torch

from fuzzer.targets.frameworks.torch.runtime.calling import Caller
from fuzzer.targets.frameworks.torch.runtime.loader import is_mask, is_scenario, tensors_among
from fuzzer.targets.frameworks.torch.runtime.scenario import Scenario
from fuzzer.targets.models.runtime.problems import Problem, explained
from fuzzer.targets.models.runtime.source import SOURCE

FIRST_CALL = {"calls": 1, "grad": False, "backward": False, "varied": [], "sources": []}


def first_call(plan: dict[str, Any], step: str) -> tuple[Caller, list[tuple[str, Any]]]:
    caller = Caller(dict(plan))
    with explained(step):
        return caller, caller.call(0, caller.module)


def with_later_calls(caller: Caller) -> dict[str, Any]:
    """Its plan, with as many calls as eager takes. A call that eager refuses has no result to check."""
    has_batch = any(x.dim() for x in tensors_among(caller.arguments))
    for number in range(1, 3 if has_batch else 2):
        try:
            caller.call(number, caller.module)
        except Exception:
            break
        caller.plan["calls"] += 1
    return {**caller.plan, "draws": bool(caller.draws)}


def forward_plan() -> dict[str, Any]:
    try:
        caller, _ = first_call(FIRST_CALL, "the model raises on its inputs")
    except Problem:
        # A function that takes gradients by itself, such as a training step, needs them enabled.
        caller, _ = first_call({**FIRST_CALL, "grad": True}, "the model raises on its inputs")
    arguments = tensors_among(caller.arguments)
    caller.plan["varied"] = [
        name
        for name, x in caller.inputs().items()
        if any(x is argument for argument in arguments)
        and x.is_floating_point()
        and x.layout == torch.strided
        and not is_mask(x)
        and f"0 argument {name}" not in caller.seen.changed
    ]
    return with_later_calls(caller)


def training_plan(varied: list[str]) -> dict[str, Any] | None:
    """None if the model has nothing to differentiate. Raises Problem if eager cannot take its gradients."""
    plan = {**FIRST_CALL, "grad": True, "backward": True, "varied": varied, "sources": varied}
    try:
        caller, outputs = first_call(plan, "eager raises with gradients on")
    except Problem:
        # The model may do something with an input that autograd refuses, and still train its parameters.
        caller, outputs = first_call({**plan, "sources": []}, "eager raises with gradients on")
    if not any(torch.is_tensor(y) and y.requires_grad for _, y in outputs):
        return None
    return with_later_calls(caller)


def scenario_plan() -> dict[str, Any]:
    scenario = Scenario({"raising": None, "finishes": False, "draws": False}, lambda function, **_: function)
    with explained(f"{SOURCE['function']}(compile) raises in eager"):
        scenario.play()
    plan = {"calls": len(scenario.calls), "is_scenario": True, "draws": bool(scenario.draws)}
    if not scenario.calls:
        return {**plan, "problem": "the scenario never calls anything that it has passed to its `compile`"}
    return {**plan, "raising": list(scenario.errors), "finishes": not scenario.has_ended_early}


def surveyed(_remarks: list[str]) -> dict[str, Any]:
    if is_scenario():
        return {"forward": scenario_plan()}
    plans: dict[str, Any] = {"forward": forward_plan()}
    try:
        plans["training"] = training_plan(plans["forward"]["varied"])
    except Problem as problem:
        if not plans["forward"]["grad"]:  # a training step has taken its own gradients, and has none left to take
            plans["training"] = {"calls": 0, "problem": f"{problem}; --no-gradients leaves this out"}
    return plans
