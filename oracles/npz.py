"""Values that cross to and from a system which misfuse cannot run, as .npz files."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np

from fuzzer.errors import InputError
from fuzzer.graph.calls import with_calls
from fuzzer.graph.data import Data
from fuzzer.graph.evaluate import evaluate
from fuzzer.graph.graph import Graph
from fuzzer.graph.npz import read_arrays
from fuzzer.graph.types import Array, cast, dtype_of
from fuzzer.targets.run.outcome import Outcome
from fuzzer.targets.run.session import portable
from oracles.judge import differs


def inputs_file(graph: Graph) -> bytes:
    """Gives an .npz file with the first call's inputs, under their names. The same inputs give the same bytes."""
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in graph.calls[0].items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(member, portable(data.array)[1], allow_pickle=False)
    return content.getvalue()


def _as_bfloat16(array: Array, wanted: str) -> Array:
    """An .npz has no bfloat16. It comes as its two raw bytes, or as a float32 that holds it exactly."""
    if array.dtype == "V2":
        return array.view(dtype_of("bfloat16").numpy)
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
