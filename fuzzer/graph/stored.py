"""Values that graph text holds by reference. They are in an .npz file beside the text, or in a finding's row."""

import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fuzzer.graph.data import Data
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import GraphError, TensorType

# From the key in the text, and the type that the text gives, to the values. Raises GraphError.
Lookup = Callable[[str, TensorType], Data]
# A minimal graph is for people to pass on, so its text holds as much as it can.
MOST_LISTED_IN_FINDING = 4096
_HEADER_BYTES = 4096
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, MemoryError)


def with_stored_values(graph: Graph, most_listed: int) -> Graph:
    """A leaf with more elements than that is stored, unless it has a seed. The others are listed in the text."""

    def placed(data: Data) -> Data:
        is_stored = data.seed is None and data.type.size > most_listed
        return data if is_stored == data.is_stored else replace(data, is_stored=is_stored)

    return replace(graph, nodes=tuple(replace(node, data=node.data and placed(node.data)) for node in graph.nodes))


def nowhere(key: str, _type: TensorType) -> Data:
    raise GraphError(f"the values {key} are stored beside a graph's file, and this text comes without them")


def among(values: Callable[[], Iterable[Data]]) -> Lookup:
    """`values` is called when the first is asked for."""
    by_key: dict[str, Data] = {}

    def lookup(key: str, _type: TensorType) -> Data:
        by_key.update({} if by_key else {data.key: data for data in values()})
        if key not in by_key:
            raise GraphError(f"the stored values {key} are missing or damaged")
        return by_key[key]

    return lookup


def values_path(graph_path: str | Path) -> Path:
    """The text names no file, so a stranger's graph can reach no other."""
    return Path(f"{graph_path}.npz")


def beside(graph_path: str | Path) -> Lookup:
    path = values_path(graph_path)

    def lookup(key: str, type_: TensorType) -> Data:
        try:
            data = _read_member(path, key, type_)
        except OSError as error:
            raise GraphError(f"its stored values are in {path}, which cannot be read: {error.strerror}") from None
        except KeyError:
            raise GraphError(f"{path} lacks the values {key}, so it was written for another graph") from None
        except _DAMAGE as error:
            raise GraphError(f"{path} is damaged: {error}") from None
        if data.key != key:
            raise GraphError(f"the values {key} in {path} have been changed")
        return data

    return lookup


def _read_member(path: Path, key: str, type_: TensorType) -> Data:
    dtype = type_.dtype.numpy
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(f"{key}.npy").file_size > type_.size * dtype.itemsize + _HEADER_BYTES:
            raise ValueError(f"{key} is larger than {type_}")
        array = np.lib.format.read_array(archive.open(f"{key}.npy"), allow_pickle=False)
    return Data(array.view(dtype), is_stored=True)  # NumPy saves bfloat16 as plain pairs of bytes


def write_values(graph: Graph, graph_path: str | Path) -> None:
    """Raises OSError."""
    np.savez(values_path(graph_path), allow_pickle=False, **{data.key: data.array for data in graph.stored.values()})
