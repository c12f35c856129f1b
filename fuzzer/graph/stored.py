"""Values that graph text holds by reference. They are in an .npz file beside the text, or in a finding's row."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.npz import read_arrays
from fuzzer.graph.types import GraphError, TensorType

# From the key in the text, and the type that the text gives, to the values. Raises GraphError.
Lookup = Callable[[str, TensorType], Data]
# A minimal graph is for people to pass on, so its text holds as much as it can.
MOST_LISTED_IN_FINDING = 4096


def with_stored_values(graph: Graph, most_listed: int) -> Graph:
    """Stores each leaf that has more than `most_listed` elements and no seed. The text lists the other leaves."""

    def placed(data: Data) -> Data:
        is_stored = data.seed is None and data.type.size > most_listed
        return data if is_stored == data.is_stored else replace(data, is_stored=is_stored)

    return replace(graph, nodes=tuple(replace(node, data=node.data and placed(node.data)) for node in graph.nodes))


def nowhere(key: str, _type: TensorType) -> Data:
    raise GraphError(f"the values {key} are stored beside a graph's file, and this text comes without them")


def among(values: Callable[[], Iterable[Data]]) -> Lookup:
    """Looks values up among those that `values` gives. It is called only if the text refers to some."""
    by_key: dict[str, Data] = {}

    def lookup(key: str, _type: TensorType) -> Data:
        if not by_key:
            by_key.update((data.key, data) for data in values())
        if key not in by_key:
            raise GraphError(f"the stored values {key} are missing or damaged")
        return by_key[key]

    return lookup


def values_path(graph_path: str | Path) -> Path:
    """Gives the file of a graph's stored values. The text cannot name it, so a stranger's graph reaches no other."""
    return Path(f"{graph_path}.npz")


def beside(graph_path: str | Path) -> Lookup:
    """Looks values up in the .npz file that is beside a graph's file."""
    path = values_path(graph_path)

    def lookup(key: str, type_: TensorType) -> Data:
        array = read_arrays(path, only=key, most_elements=max([type_.size, *type_.shape])).get(key)
        if array is None:
            raise GraphError(f"{path} lacks the values {key}, so it was written for another graph")
        dtype = type_.dtype.numpy
        if array.itemsize == dtype.itemsize:
            data = Data(array.view(dtype), is_stored=True)  # NumPy saves bfloat16 as plain pairs of bytes
            if data.key == key:
                return data
        raise GraphError(f"the values {key} in {path} have been changed")

    return lookup


def write_values(graph: Graph, graph_path: str | Path) -> None:
    """Writes a graph's stored values beside its file. Raises OSError."""
    np.savez(values_path(graph_path), allow_pickle=False, **{data.key: data.array for data in graph.stored.values()})
