"""Reads the literal parts of graph text: numbers, tuples, indices, and the values of a leaf."""

import ast
import math
import re
from typing import Any

import numpy as np

from fuzzer.errors import suggest
from fuzzer.graph.data import Data
from fuzzer.graph.distributions import Distribution
from fuzzer.graph.ops.attributes import check_attribute, is_int
from fuzzer.graph.ops.record import Param
from fuzzer.graph.stored import Lookup, nowhere
from fuzzer.graph.types import (
    DTYPES,
    MAX_ELEMENTS_IN_MODEL,
    GraphError,
    TensorType,
    check_scalar,
    check_shape,
    dtype_of,
)

NAMED_NUMBERS = {"inf": math.inf, "nan": math.nan}
_DISTRIBUTION_FIELDS = ("kind", "low", "high")
# Other spellings of these keywords, which users bring from their frameworks.
_OTHER_KEYWORDS = {"dim": ("axis", "axes"), "dims": ("axes", "axis"), "keepdim": ("keepdims",)}


def literal_of(node: ast.expr) -> Any:
    """Lists come back as tuples."""
    match node:
        case ast.Constant(value=value) if not isinstance(value, bytes | complex):
            if isinstance(value, int) and value.bit_length() > 1000:
                raise GraphError("this integer is too large for any dtype")
            return value
        case ast.Name(id=name) if name in NAMED_NUMBERS:
            return NAMED_NUMBERS[name]
        case ast.Name(id=name) if name in DTYPES:
            raise GraphError(f'a dtype is written in quotes, as "{name}"')
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand) if is_number(operand):
            return -literal_of(operand) if isinstance(sign, ast.USub) else literal_of(operand)
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(literal_of, items))
        case ast.Subscript(value=ast.Name(id="s_"), slice=index):
            return index_of(index)
    raise GraphError(f"expected a number, a string or a tuple, not `{ast.unparse(node)[:60]}`")


def is_number(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=int() | float()):
            return True
        case ast.Name(id=name):
            return name in NAMED_NUMBERS
        case ast.UnaryOp(op=ast.USub() | ast.UAdd(), operand=operand):
            return is_number(operand)
    return False


def index_of(node: ast.expr) -> tuple[Any, ...]:
    return tuple(map(_index_entry, node.elts if isinstance(node, ast.Tuple) else [node]))


def _index_entry(node: ast.expr) -> Any:
    if isinstance(node, ast.Slice):
        return slice(*(part and literal_of(part) for part in (node.lower, node.upper, node.step)))
    return literal_of(node)


def bind(call: ast.Call, what: str, names: list[str]) -> dict[str, ast.expr]:
    """The call's arguments by parameter name."""
    if len(call.args) > len(names):
        raise GraphError(f"{what}: takes at most {len(names)} arguments ({', '.join(names)})")
    bound = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg not in names:
            keyword.arg = next(
                (name for name in _OTHER_KEYWORDS.get(keyword.arg or "", ()) if name in names), keyword.arg
            )
        if keyword.arg not in names:
            raise GraphError(f"{what}: has no argument {keyword.arg or '**'!r}{suggest(keyword.arg or '', names)}")
        if keyword.arg in bound:
            raise GraphError(f"{what}: {keyword.arg} is given twice")
        bound[keyword.arg] = keyword.value
    return bound


def data_of(call: ast.Call, what: str, stored: Lookup = nowhere) -> Data:
    """The values of `input(...)` or `constant(...)`."""
    bound = bind(call, what, ["shape", "dtype", "values", "seed", *_DISTRIBUTION_FIELDS, "stored"])
    given = {name: literal_of(value) for name, value in bound.items()}
    if "stored" in given:
        return _looked_up(given, stored)
    if "shape" not in given or "dtype" not in given or ("values" in given) == ("seed" in given):
        raise GraphError(f'{what} needs a shape, a dtype, and either values or seed: {what}((2, 3), "float32", seed=1)')
    shape = check_shape(check_attribute(Param("shape", "shape"), given["shape"]))
    type_ = TensorType(shape, given["dtype"])
    distribution = {name: given[name] for name in _DISTRIBUTION_FIELDS if name in given}
    if "values" in given and distribution:
        raise GraphError(f"{next(iter(distribution))} goes with seed, and not with values")
    if "values" in given:
        return _listed(type_, given["values"])
    if not isinstance(distribution.get("kind", ""), str):
        raise GraphError('kind is a word in quotes, such as "uniform"')
    if not is_int(given["seed"]) or not 0 <= given["seed"] < 2**32:
        raise GraphError(f"seed must be an integer from 0 to {2**32 - 1}")
    return Data.seeded(type_, given["seed"], Distribution(**distribution))


def _looked_up(given: dict[str, Any], stored: Lookup) -> Data:
    if given.keys() != {"shape", "dtype", "stored"} or not re.fullmatch("[0-9a-f]{1,16}", key := str(given["stored"])):
        raise GraphError("stored takes the key that misfuse wrote, and goes with only a shape and a dtype")
    shape = check_shape(check_attribute(Param("shape", "shape"), given["shape"]), MAX_ELEMENTS_IN_MODEL)
    type_ = TensorType(shape, given["dtype"])
    if (data := stored(key, type_)).type != type_:
        raise GraphError(f"the stored values {key} are {data.type}, and not {type_}")
    return data


def number_of(call: ast.Call) -> Data:
    """The value of `scalar(...)`."""
    if len(call.args) != 1 or call.keywords or not is_number(call.args[0]):
        raise GraphError("scalar takes one number, as in scalar(4)")
    return Data.number(literal_of(call.args[0]))


def _listed(type_: TensorType, values: Any) -> Data:
    if isinstance(values, tuple) and any(isinstance(item, tuple) for item in values):
        values = _flattened(values, type_.shape)
    items = values if isinstance(values, tuple) else (values,)
    if not all(isinstance(item, int | float) for item in items):
        raise GraphError("values must be one number, or a list of numbers that is flat or nested as the shape is")
    if isinstance(values, tuple) and len(values) != type_.size:
        raise GraphError(f"shape {type_.shape} holds {type_.size} values, and {len(values)} are given")
    array = np.array([_element(item, type_.dtype) for item in items], "float64" if type_.dtype.is_float else "int64")
    data = Data.of(
        array.reshape(type_.shape) if isinstance(values, tuple) else np.full(type_.shape, array[0]), type_.dtype
    )
    if type_.dtype.is_float and np.isfinite(array).any():
        check_scalar(float(max(array[np.isfinite(array)], key=abs)), type_.dtype)
    return data


def _flattened(values: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[Any, ...]:
    level: tuple[Any, ...] = (values,)
    for size in shape:
        if not all(isinstance(part, tuple) and len(part) == size for part in level):
            raise GraphError(f"these values are not nested as the shape {shape} is")
        level = tuple(item for part in level for item in part)
    return level


def _element(value: float, dtype: str) -> float:
    if dtype_of(dtype).is_float:
        return float(value)
    if isinstance(value, float) and not value.is_integer():
        raise GraphError(f"the value {value!r} is no whole number, so {dtype} cannot hold it")
    if dtype == "bool":
        if value not in (0, 1):
            raise GraphError(f"a bool is True, False, 1 or 0, not {value!r}")
    else:
        check_scalar(int(value), dtype)
    return int(value)
