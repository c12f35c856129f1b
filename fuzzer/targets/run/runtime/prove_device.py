"""Follows a program for a GPU. Frameworks fall back to the CPU without a word, which must not pass as its work."""

from collections.abc import Callable
from typing import Any

from fuzzer.targets.child.provided import is_on_gpu


def proving_device(call: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    def checked(compiled: Any, *inputs: Any) -> list[Any]:
        results = call(compiled, *inputs)
        if not any(map(is_on_gpu, results[: len(results) - len(inputs)])):
            raise RuntimeError("no output was computed on the GPU")
        return results

    return checked
