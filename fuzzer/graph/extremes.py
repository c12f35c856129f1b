"""Whether a graph has a value that ordinary programs never meet."""

import numpy as np

from fuzzer.graph.graph import Graph, Number
from fuzzer.graph.types import Array, cast, float_format, holds_floats


def has_extreme_value(graph: Graph) -> bool:
    arrays = [data.array for call in graph.calls for data in call.values()]
    arrays += [node.data.array for node in graph.nodes if node.op == "constant" and node.data]
    numbers = [(one.value, node) for node in graph.ops for one in node.operands if isinstance(one, Number)]
    arrays += [cast(value, node.dtype) for value, node in numbers if node.dtype.is_float]
    return any(map(_is_extreme, arrays))


def _is_extreme(array: Array) -> bool:
    """A float whose square overflows or vanishes in float32, or that is near an end of float16. Or a huge integer."""
    sizes = np.abs(array.astype(np.float64))
    if not holds_floats(array):
        return bool((sizes >= 2**31 - 2).any())
    most, least = (float_format("float16").max / 2, 2**-14) if array.dtype.name == "float16" else (1e19, 1e-19)
    return bool((~(sizes <= most) | ((sizes > 0) & (sizes < least))).any())
