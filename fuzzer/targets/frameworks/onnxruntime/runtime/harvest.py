"""Turns the one-node cases of ONNX's own back-end tests into graph text."""

import warnings
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

from fuzzer.targets.frameworks.onnxruntime.runtime.names import tensor_ops
from fuzzer.targets.native.runtime.skipping import skipping_errors

MOST_LISTED, MOST_SEEDED = 400, 20_000
DTYPES = ("bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64")


def leaf_text(array: np.ndarray, at: int) -> str:
    """The first input is taken to be free. The others may be sizes or scales, which real models hold as constants."""
    if array.dtype.name not in DTYPES or array.size > MOST_SEEDED:
        raise ValueError("no input can hold it")
    head, is_float = f'{array.shape}, "{array.dtype.name}"', array.dtype.kind == "f"
    if at == 0 and array.ndim and array.dtype.name != "int64":
        return f"input({head}, seed=0)"
    if is_float and array.size > 8 and np.isfinite(array).all():
        bounds = "" if array.min() < 0 else f', kind="uniform", low={float(array.min())}, high={float(array.max())}'
        return f"input({head}, seed={at}{bounds})"
    if array.size > MOST_LISTED:
        raise ValueError("too large")
    return f"{'constant' if at else 'input'}({head}, values={array.flatten().tolist()})"


def literal(value: Any) -> Any:
    if isinstance(value, list):
        return [literal(item) for item in value]
    if not isinstance(value, (int, float, bytes)):
        raise ValueError("no literal")
    return value.decode() if isinstance(value, bytes) else value


def sample_text(case: Any) -> str:
    [node], (given, _) = case.model.graph.node, case.data_sets[0]
    arrays = [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in given]
    names = {value.name: f"x{at}" for at, value in enumerate(case.model.graph.input)}
    lines = [f"x{at} = {leaf_text(array, at)}" for at, array in enumerate(arrays)]
    arguments = [names[name] if name else "None" for name in node.input]
    arguments += [f"{each.name}={literal(onnx.helper.get_attribute_value(each))!r}" for each in node.attribute]
    results = ", ".join(f"y{at}" for at in range(len(node.output)))
    return "\n".join([*lines, f"{results} = onnx.{node.op_type}({', '.join(arguments)})", f"output({results})"])


def harvest() -> dict[str, list[str]]:
    warnings.simplefilter("ignore")
    names, entries = tensor_ops(), dict[str, list[str]]()
    for case in collect_testcases(None):
        if len(case.model.graph.node) == 1 and f"onnx.{(op := case.model.graph.node[0].op_type)}" in names:
            with skipping_errors():
                entries[op] = list(dict.fromkeys([*entries.get(op, []), sample_text(case)]))
    return entries
