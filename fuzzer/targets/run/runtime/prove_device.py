"""Checks that a program for a GPU ran there. Frameworks fall back to the CPU without a word."""

import functools
from collections.abc import Callable
from typing import Any


def proving_device(call: Callable[..., list[Any]], is_on_gpu: Callable[[Any], bool]) -> Callable[..., list[Any]]:
    @functools.wraps(call)
    def checked(compiled: Any, *inputs: Any) -> list[Any]:
        results = call(compiled, *inputs)
        if not any(map(is_on_gpu, results[: len(results) - len(inputs)])):
            raise RuntimeError("no output was computed on the GPU")
        return results

    return checked
