"""A finding's inputs, as a framework's users would write them."""

from corpus.export.script import drawn_text
from fuzzer.graph.data import Data
from fuzzer.graph.types import Array
from fuzzer.targets.emit.constants import fill_text, nested_text
from fuzzer.targets.emit.lowering import number_text
from fuzzer.targets.idiom import Idiom

_MOST_LISTED_IF_DRAWN = 12


def input_text(data: Data, idiom: Idiom, device: str) -> str:
    if data.is_python:
        return number_text(data.array.item())
    drawn = drawn_text(data) if data.array.size > _MOST_LISTED_IF_DRAWN else None
    text = idiom.tensor.format(values=drawn, dtype=data.type.dtype) if drawn else tensor_text(data.array, idiom)
    return text + (idiom.on_gpu if device == "cuda" else "")


def tensor_text(array: Array, idiom: Idiom) -> str:
    if array.size != 1 and (fill := fill_text(array)):
        return idiom.filled.format(shape=array.shape, value=fill, dtype=array.dtype.name)
    return idiom.tensor.format(values=nested_text(array), dtype=array.dtype.name)
