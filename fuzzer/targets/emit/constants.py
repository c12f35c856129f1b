"""Arrays as source text."""

from weakref import WeakKeyDictionary

from fuzzer.graph.data import Data
from fuzzer.graph.text.printer import is_uniform, shortest_values
from fuzzer.graph.types import Array, dtype_of, float_format
from fuzzer.targets.emit.lowering import Call, number_text

# A model is emitted many times, and spelling out its biases is the slow part.
_TEXTS: "WeakKeyDictionary[Data, str]" = WeakKeyDictionary()


def nested_text(array: Array) -> str:
    """A non-empty array as nested Python lists."""
    items = [number_text(value) for value in shortest_values(array)]
    for size in reversed(array.shape):
        items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return items[0]


def fill_text(array: Array) -> str | None:
    """The one number that fills the array, if there is one. Any number fills an empty array."""
    if array.size == 0:
        return "False" if array.dtype == bool else "0"
    if not is_uniform(array):
        return None
    [value], dtype = shortest_values(array.ravel()[:1]), array.dtype.name
    # The largest float's shortest text is a little larger still, and a fill may refuse that where a cast would round.
    if dtype_of(dtype).is_float and abs(value) > float_format(dtype).max:
        value = float(array.flat[0])
    return number_text(value)


def numpy_constant(call: Call) -> str:
    """The node's values as a NumPy array."""
    assert call.node.data is not None
    if (data := call.node.data) not in _TEXTS:
        array, dtype = data.array, data.type.dtype
        fill = fill_text(array) if array.ndim else None
        _TEXTS[data] = (
            f'np.full({array.shape}, {fill}, "{dtype}")' if fill else f'np.array({nested_text(array)}, "{dtype}")'
        )
    return _TEXTS[data]
