"""A framework's atlas: for each function of its compiler, graphs that are known to reach it.

Lines are counted from the start of their function, so the atlas serves other versions and patched builds too.
benchmarks/atlas.py writes it from a campaign's kept graphs.
"""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fuzzer.targets.patches.changes import ChangedLine

_PLACE = pa.struct({"file": pa.string(), "function": pa.string(), "offsets": pa.list_(pa.int32())})
SCHEMA = pa.schema({"graph": pa.string(), "places": pa.list_(_PLACE)})


def atlas_path(framework: str) -> Path:
    return Path(str(files("fuzzer.targets.frameworks")), framework, "atlas.parquet")


def graphs_near(framework: str, changes: Sequence[ChangedLine]) -> list[tuple[str, list[str]]]:
    """Each with the blocks of the changed functions that it should reach, as this build numbers their lines."""
    if not (path := atlas_path(framework)).exists():
        return []
    functions = {(change.file, change.function.name): change.function for change in changes if change.function}
    found = []
    for row in pq.read_table(path).to_pylist():
        blocks = [
            f"{place['file']}:{min(function.first + offset, function.last)}"
            for place in row["places"]
            if (function := functions.get((place["file"], place["function"])))
            for offset in place["offsets"]
        ]
        found += [(row["graph"], blocks)] if blocks else []
    return found
