"""Takes the place of a program's own `run`. The listing travels as an array, as every result does."""

from typing import Any

import numpy as np

from fuzzer.targets.child.provided import build, call, listing, to_tensor


def run(calls: list[Any]) -> list[Any]:
    compiled, texts = build(), []

    def listed(*arguments: Any) -> Any:
        texts.append(listing(compiled, *arguments))
        return compiled(*arguments)

    try:
        call(listed, *[to_tensor(*argument) for argument in calls[0]])
    except Exception:
        if not texts:
            raise
    return [[("uint8", np.frombuffer(texts[0].encode(), "uint8"))]]
