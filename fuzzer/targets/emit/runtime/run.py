"""The entry point of every program."""

from typing import Any

from fuzzer.targets.child.provided import build, call, to_numpy, to_tensor


def run(calls: list[Any]) -> list[Any]:
    """For each call, and for the first once more: the outputs, then the inputs as the call left them."""
    compiled = build()
    results = [call(compiled, *[to_tensor(*argument) for argument in arguments]) for arguments in [*calls, calls[0]]]
    return [[to_numpy(tensor) for tensor in tensors] for tensors in results]
