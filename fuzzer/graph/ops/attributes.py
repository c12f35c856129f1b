"""The kinds of attribute, and what each accepts."""

from collections.abc import Callable
from typing import Any

from fuzzer.graph.ops.record import Param
from fuzzer.graph.types import GraphError, dtype_of


def is_int(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and -(2**63) <= value < 2**63


def _is_ints(value: Any) -> bool:
    return is_int(value) or (isinstance(value, tuple) and all(map(is_int, value)))


def _is_number(value: Any) -> bool:
    return is_int(value) or isinstance(value, float)


def _is_index_entry(entry: Any) -> bool:
    if isinstance(entry, slice):
        return all(part is None or is_int(part) for part in (entry.start, entry.stop, entry.step))
    return entry is None or entry is ... or is_int(entry)


def _is_pad_width(value: Any) -> bool:
    return is_int(value) or (isinstance(value, tuple) and all(map(_is_ints, value)))


_KINDS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "axis": (is_int, "an integer"),
    "new_axis": (is_int, "an integer"),
    "permutation": (_is_ints, "a tuple of integers"),
    "axes": (_is_ints, "an integer or a tuple of integers"),
    "int": (is_int, "an integer"),
    "ints": (_is_ints, "an integer or a tuple of integers"),
    "shape": (_is_ints, "a tuple of integers"),
    "number": (_is_number, "a number"),
    "fill": (lambda value: isinstance(value, bool) or _is_number(value), "a number"),
    "flag": (lambda value: isinstance(value, bool), "True or False"),
    "word": (lambda value: isinstance(value, str), "a string"),
    "dtype": (lambda value: bool(dtype_of(value)), "a dtype"),
    "pad_width": (_is_pad_width, "a (before, after) pair for each axis"),
    "index": (
        lambda value: isinstance(value, tuple) and all(map(_is_index_entry, value)),
        "made of integers, slices, None and ...",
    ),
}


def check_attribute(param: Param, value: Any) -> Any:
    """The value as a node stores it. None is accepted wherever it is the default."""
    if value is None and param.default is None:
        return None
    accepts, wanted = _KINDS[param.kind]
    if not accepts(value):
        raise GraphError(f"{param.name} must be {wanted}, not {value!r:.60}")
    return (value,) if param.kind in ("shape", "permutation") and is_int(value) else value
