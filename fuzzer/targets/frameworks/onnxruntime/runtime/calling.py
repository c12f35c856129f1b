"""Notes what the calls of a user's ONNX model return."""

from typing import Any

import numpy as np

from fuzzer.targets.child.current import PROGRAM
from fuzzer.targets.models.runtime.observation import Observation, leaves
from fuzzer.targets.models.runtime.source import SOURCE


def observed(calls: list[dict[str, Any]]) -> list[Any]:
    """Takes each call's outputs by name. An output may also be a sequence, a map or text."""
    seen = Observation()
    for call, outputs in enumerate(calls):
        for output, value in outputs.items():
            for name, leaf in leaves(output, value, lambda inner: isinstance(inner, np.ndarray)):
                key, array = f"{call} output {name}", np.asarray(leaf)
                if array.dtype.name in SOURCE["dtypes"]:
                    seen.facts[key] = "a tensor"
                    seen.keep(key, array, np.array)
                else:
                    seen.facts[key] = repr(array.tolist())
    return [PROGRAM.to_numpy(array) for array in seen.handed_over()]
