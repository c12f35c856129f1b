"""Tells from a primitive's operands whether XLA leaves its result to the implementation."""

from typing import Any

import numpy as np

from fuzzer.targets.native.runtime.arrays import is_out_of_range


def has_equal_rows(rows: np.ndarray) -> bool:
    return rows.size > 0 and len(np.unique(rows, axis=0)) < len(rows)


def may_tie(keys: np.ndarray, axis: int) -> bool:
    ordered = np.sort(keys.astype(np.float64), axis)
    return not (np.diff(ordered, axis=axis) > 0).all()


def left_open(name: str, params: dict[str, Any], operands: list[np.ndarray]) -> str:
    """Why this primitive has no one result on these operands. It is empty if there is one."""
    if name == "convert_element_type" and is_out_of_range(operands[0], np.dtype(params["new_dtype"])):
        return "a cast from float that is out of range"
    if name in ("div", "rem") and operands[1].dtype.kind in "iu":
        overflows = (operands[0] == np.iinfo(operands[0].dtype).min) & (operands[1].astype(np.int64) == -1)
        if (overflows | (operands[1] == 0)).any():
            return "an integer division by zero, or one that overflows"
    if name == "sort" and len(operands) > 1 and not params["is_stable"] and may_tie(operands[0], params["dimension"]):
        return "an unstable sort of equal keys"
    if name == "scatter" and operands[1].size and has_equal_rows(operands[1].reshape(-1, operands[1].shape[-1])):
        return "two writes to one element"
    return ""
