"""Gathers all that a reader could get out of some files, to search it for a user's private values."""

import zipfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def everything_in(folder):
    """Gives the bytes of every file, and of every decoded value in tables and archives, one character for each."""
    parts = []
    for path in (path for path in Path(folder).rglob("*") if path.is_file()):
        parts.append(path.read_bytes())
        if path.suffix == ".parquet":
            parts += _leaves(pq.read_table(path).to_pylist())
        elif path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                parts += map(archive.read, archive.namelist())
    return b"\n".join(parts).decode("latin-1")


def _leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for inner in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(inner)]
    return [value if isinstance(value, bytes) else str(value).encode()]


def traces_of(values, text):
    """Gives those of these float32 values that are in the text of `everything_in`, as digits or as their bytes."""
    values = np.asarray(values, "float32").ravel()
    spellings = [(str(abs(one))[:8], repr(abs(float(one)))[:9], one.tobytes().decode("latin-1")) for one in values]
    return [float(one) for one, its in zip(values, spellings, strict=True) if any(form in text for form in its)]
