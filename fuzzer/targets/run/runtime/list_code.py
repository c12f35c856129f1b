"""Runs a program to get the code that its compiler generates. The listing travels as an array, as every result does."""

from typing import Any

import numpy as np

from fuzzer.targets.child.current import PROGRAM


def listed_code(calls: list[Any]) -> list[Any]:
    compiled, texts = PROGRAM.build(), []

    def listed(*arguments: Any) -> Any:
        texts.append(PROGRAM.listing(compiled, *arguments))
        return compiled(*arguments)

    try:
        PROGRAM.call(listed, *[PROGRAM.to_tensor(*argument) for argument in calls[0]])
    except Exception:
        if not texts:
            raise
    return [[("uint8", np.frombuffer(texts[0].encode(), "uint8"))]]
