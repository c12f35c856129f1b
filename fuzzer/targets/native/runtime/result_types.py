"""Takes the place of a program's own `run`, and answers with the types of its outputs."""

from typing import Any

from fuzzer.targets.child.provided import build, call, to_numpy, to_tensor

ANSWER: list[object] = []


def type_of(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [type_of(item) for item in value]
    if value is None or type(value) in (bool, int, float):
        return type(value).__name__
    dtype, array = to_numpy(value)
    return {"dtype": dtype, "shape": array.shape}


def run(calls: list[Any]) -> list[Any]:
    ANSWER.extend(map(type_of, call(build(), *[to_tensor(*argument) for argument in calls[0]])))
    return []
