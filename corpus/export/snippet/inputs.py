"""A finding's inputs, as a framework's users would write them."""

import numpy as np

from corpus.export.script import drawn_text
from fuzzer.graph.data import Data
from fuzzer.graph.types import Array
from fuzzer.targets.emit.constants import fill_text, nested_text
from fuzzer.targets.emit.lowering import number_text
from fuzzer.targets.idiom import Idiom

_MOST_LISTED_IF_DRAWN = 12
_MOST_LISTED_IF_SPARSE, _MOST_EXCEPTIONS = 32, 4


def input_text(data: Data, idiom: Idiom, device: str) -> str:
    if data.is_python:
        return number_text(data.array.item())
    drawn = drawn_text(data) if data.array.size > _MOST_LISTED_IF_DRAWN else None
    text = idiom.tensor.format(values=drawn, dtype=data.type.dtype) if drawn else tensor_text(data.array, idiom)
    return text + (idiom.on_gpu if device == "cuda" else "")


def tensor_text(array: Array, idiom: Idiom) -> str:
    if array.size != 1 and (fill := fill_text(array)):
        return idiom.filled.format(shape=array.shape, value=fill, dtype=array.dtype.name)
    return idiom.tensor.format(values=_sparse_text(array) or nested_text(array), dtype=array.dtype.name)


def _sparse_text(array: Array) -> str | None:
    """Shrinking leaves a tensor that has to be large with one value nearly everywhere."""
    if array.size <= _MOST_LISTED_IF_SPARSE:
        return None
    bits = array.ravel().view(f"u{array.itemsize}")  # so that NaNs are equal, and the zeros are not
    _, firsts, counts = np.unique(bits, return_index=True, return_counts=True)
    usual = firsts[counts.argmax()]
    if len(exceptions := np.flatnonzero(bits != bits[usual])) > _MOST_EXCEPTIONS:
        return None
    text, *others = (fill_text(array.ravel()[at : at + 1]) for at in (usual, *exceptions))
    for at, value in zip(exceptions, others, strict=True):
        text = f"np.where(np.arange({array.size}) == {at}, {value}, {text})"
    # A bfloat16 is left for the framework to round.
    rounding = "" if array.dtype.name == "bfloat16" else f'.astype("{array.dtype.name}")'
    return f"{text}.reshape({array.shape}){rounding}"
