"""Values that cross to and from a system which misfuse cannot run, as .npz files."""

import re
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from io import BytesIO, FileIO
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.builder import MAX_TOTAL_ELEMENTS
from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Graph
from fuzzer.graph.types import MAX_ELEMENTS, Array, cast, numpy_dtype
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import portable
from oracles.judge import differs

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    NotImplementedError,
    OverflowError,
    SyntaxError,
    TokenError,
)
Opener = Callable[[], IO[bytes]]


def inputs_file(graph: Graph) -> bytes:
    """Gives an .npz file with the first call's inputs, under their names. The same inputs give the same bytes."""
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in graph.calls[0].items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, portable(data.array)[1], allow_pickle=False)
    return content.getvalue()


def read_arrays(path: str | Path) -> dict[str, Array]:
    """An .npy file counts as an archive of one array."""
    try:
        if str(path).endswith(".npy") and not zipfile.is_zipfile(path):
            arrays = _read_members(path, {"arr_0": partial(FileIO, path)})
        else:
            with zipfile.ZipFile(path) as archive:
                members = [name for name in archive.namelist() if name.endswith(".npy") and "/" not in name]
                arrays = _read_members(path, {name[:-4]: partial(archive.open, name) for name in members})
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: is truncated, or is no .npz file ({error}); write it with numpy.savez") from None
    return {name: array.astype(array.dtype.newbyteorder("=")) for name, array in arrays.items()}


def _read_members(path: str | Path, members: Mapping[str, Opener]) -> dict[str, Array]:
    if sum(_checked_size(path, *member) for member in members.items()) > MAX_TOTAL_ELEMENTS:
        raise InputError(f"{path}: past the limit of {MAX_TOTAL_ELEMENTS:,} elements in all")
    arrays = {}
    for name, opened in members.items():
        with opened() as member:
            arrays[name] = np.lib.format.read_array(member, allow_pickle=False)
    return arrays


def _checked_size(path: str | Path, name: str, opened: Opener) -> int:
    """From the header alone, so that nothing large or pickled is ever loaded."""
    with opened() as member:
        is_first_version = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    if dtype.hasobject:
        raise InputError(f"{path}: {name} holds pickled objects, which are refused; save plain numeric arrays")
    if dtype.kind not in "biufc" and dtype != "V2":
        raise InputError(f"{path}: {name} holds {dtype}, and not numbers")
    size = int(np.prod(shape, dtype=object))
    if max([size, *shape]) > MAX_ELEMENTS:
        raise InputError(f"{path}: {name} is past the limit of {MAX_ELEMENTS:,} elements in one tensor")
    return size


def _as_bfloat16(array: Array, wanted: str) -> Array:
    """An .npz has no bfloat16. It comes as its two raw bytes, or as a float32 that holds it exactly."""
    if array.dtype == "V2":
        return array.view(numpy_dtype("bfloat16"))
    if wanted == "bfloat16" and array.dtype == np.float32 and not differs(cast(array, wanted), array).any():
        return cast(array, wanted)
    return array


def _in_order(path: str | Path, arrays: Mapping[str, Array], names: Sequence[str], what: str) -> list[Array]:
    numbered = [f"arr_{at}" for at in range(len(names))]
    # A variable that is assigned again gets a number after its name, which its author never wrote.
    as_written = [name if name in arrays else re.sub(r"_\d+$", "", name) for name in names]
    for keys in (numbered, names, *([as_written] if len(set(as_written)) == len(set(names)) else [])):
        if arrays.keys() == set(keys):
            return [arrays[key] for key in keys]
    held = ", ".join(list(arrays)[:10]) or "no array"
    raise InputError(f"{path}: holds {held}, and the graph's {what} need {', '.join(numbered)} or {', '.join(names)}")


def with_inputs_from(graph: Graph, path: str | Path) -> Graph:
    names = [node.name for node in graph.inputs]
    call = {}
    for node, array in zip(graph.inputs, _in_order(path, read_arrays(path), names, "inputs"), strict=True):
        array = _as_bfloat16(array, node.type.dtype)
        if (array.shape, array.dtype.name) != (node.type.shape, node.type.dtype):
            raise InputError(f"{path}: {node.name} is {array.dtype.name}{list(array.shape)}, and must be {node.type}")
        call[node.name] = Data(np.array(array, order="C"))
    return with_calls(graph, [call])


def outcome_from(graph: Graph, path: str | Path) -> Outcome:
    """Only outputs are known, so the inputs are taken to have ended as they should."""
    arrays = _in_order(path, read_arrays(path), graph.outputs, "outputs")
    outputs = [
        _as_bfloat16(array, graph.type_of(name).dtype) for name, array in zip(graph.outputs, arrays, strict=True)
    ]
    inputs = {name: data.array for name, data in graph.calls[0].items()}
    if any(node.is_write for node in graph.ops):
        inputs = evaluate(graph, graph.calls[0])
    return Outcome("ran", [[*outputs, *(inputs[node.name] for node in graph.inputs)]])
