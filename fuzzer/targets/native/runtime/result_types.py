"""Runs a program, and answers with the types of its outputs."""

import inspect
from typing import Any

from fuzzer.targets.child.current import PROGRAM


def type_of(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [type_of(item) for item in value]
    if value is None or type(value) in (bool, int, float):
        return type(value).__name__
    dtype, array = PROGRAM.to_numpy(value)
    return {"dtype": dtype, "shape": array.shape}


def result_types(calls: list[Any]) -> list[Any]:
    # On a GPU, `call` is wrapped in the proof of its device, which takes only tensors. These results may be anything.
    call = inspect.unwrap(PROGRAM.call)
    results = call(PROGRAM.build(), *[PROGRAM.to_tensor(*argument) for argument in calls[0]])
    PROGRAM.ANSWER = [type_of(result) for result in results]
    return []
